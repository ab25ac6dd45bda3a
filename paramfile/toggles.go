package paramfile

import (
	"slices"
	"strings"

	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/paramfile/ast"
)

// toggle returns the settings that later rules start from.
func (p *parser) toggle() *ast.Toggles {
	p.unused = new(p.current.statement)
	return &p.toggles
}

func (p *parser) colMatch(w *words) {
	match := &p.toggle().ColMatch
	for first := true; first || w.more(); first = false {
		switch w.choose("NAMES", "PREFIX", "SUFFIX", "RESET") {
		case "NAMES":
			pair := w.argument("target_column = source_column")
			for w.more() && (strings.HasSuffix(pair.text, "=") || !strings.Contains(pair.text, "=")) {
				pair.text += w.pop().text
			}
			pair.text = strings.Replace(pair.text, "=", ".", 1)
			if names := pattern(w, pair); names.Schema.Text == "" {
				w.fail(diag.Errorf(pair.pos, "COLMATCH NAMES needs target_column = source_column"))
			} else {
				match.Names = append(slices.Clip(match.Names), [2]ast.Ident{names.Schema, names.Name})
			}
		case "PREFIX":
			match.Prefixes = append(slices.Clip(match.Prefixes), w.text("a prefix"))
		case "SUFFIX":
			match.Suffixes = append(slices.Clip(match.Suffixes), w.text("a suffix"))
		case "RESET":
			*match = ast.ColMatch{}
		}
	}
}

// operationToggle reads one of a pair such as GETDELETES and IGNOREDELETES, whose keyword ends with its operation.
func operationToggle(field func(*ast.Toggles) *ast.Operations, off ...string) func(*parser, *words) {
	return func(p *parser, w *words) {
		set := field(p.toggle())
		operation := ast.OnInsert << slices.IndexFunc(operationNames, func(name string) bool { return strings.HasSuffix(w.owner, name+"S") })
		if *set |= operation; slices.ContainsFunc(off, func(prefix string) bool { return strings.HasPrefix(w.owner, prefix) }) {
			*set &^= operation
		}
	}
}

// flagToggle reads one of a pair such as HANDLECOLLISIONS and NOHANDLECOLLISIONS.
func flagToggle(field func(*ast.Toggles) *bool) func(*parser, *words) {
	return func(p *parser, w *words) { *field(p.toggle()) = isOn(w.owner) }
}

func isOn(keyword string) bool {
	return !strings.HasPrefix(keyword, "NO") && !strings.HasPrefix(keyword, "IGNORE")
}

func choiceOf(keyword string) ast.Choice {
	if isOn(keyword) {
		return ast.Yes
	}
	return ast.No
}

func onlyReplicat(read func(*parser, *words)) func(*parser, *words) {
	return func(p *parser, w *words) {
		if isOn(w.owner) {
			p.only(ast.Replicat, w.owner, w.last)
		}
		read(p, w)
	}
}
