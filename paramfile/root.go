package paramfile

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/paramfile/ast"
)

func (p *parser) statement() {
	keyword := p.current.keyword
	w := p.words(keyword, p.current.pos, p.current.tokens)
	p.empty = false
	switch known, ok := parameterFates()[keyword]; {
	case !ok && strings.HasPrefix(keyword, "_"):
		w.refuse(keyword, "it is one of Oracle's hidden parameters; remove it")
	case !ok:
		w.fail(diag.Errorf(w.last, "unknown parameter %.40s", keyword).
			Fix("%s", diag.Suggest(keyword, slices.Collect(maps.Keys(parameterFates())), "see docs/compatibility.md")))
	case known.read == nil:
		known.report(w, keyword)
	default:
		p.needsGroup = p.needsGroup || !known.global
		known.read(p, w)
		w.finish()
	}
}

var groupName = regexp.MustCompile(`^[a-z0-9_]{1,32}$`)

func (p *parser) group(w *words) {
	if p.file.Kind != "" {
		w.fail(diag.Errorf(w.last, "a file holds one group, and line %d names it already", p.file.Pos.Line).Fix("put each group in a file of its own"))
		return
	}
	p.file.Kind, p.file.Pos = ast.GroupKind(w.owner), w.last
	if p.file.Group = strings.ToLower(w.text("a group name")); !groupName.MatchString(p.file.Group) {
		w.fail(diag.Errorf(w.last, "a group name has 1 to 32 letters, digits or underscores").Rank(diag.Refusal))
	}
}

// path accepts the backslashes of a file from Windows.
func path(w *words) string { return strings.ReplaceAll(w.text("a path"), `\`, "/") }

var assignment = regexp.MustCompile(`^(\()?\s*["']?(\w+)["']?\s*=\s*(.*?)\s*$`)

func (p *parser) setEnv(w *words) {
	text := strings.TrimRightFunc(w.argument("(NAME = value)").text, func(r rune) bool { return isBlank(r) || r == ';' })
	if strings.HasPrefix(text, "(") {
		text = strings.TrimSuffix(text, ")")
	}
	match := assignment.FindStringSubmatch(strings.ReplaceAll(text, "\u00a0", " "))
	if match == nil {
		w.fail(diag.Errorf(w.last, "this SETENV is malformed").Fix("write SETENV (NAME = 'value')"))
		return
	}
	value := match[3]
	if value != "" && (value[0] == '"' || value[0] == '\'') && quotedLength(value) == len(value) {
		value = unquote(value)
	}
	p.file.Env[match[2]] = value
}

func (p *parser) exclude(w *words) {
	next := w.argument("a name or a pattern")
	switch w.owner {
	case "SCHEMAEXCLUDE":
		next.text += ".*"
	case "CATALOGEXCLUDE":
		next.text += ".*.*"
	}
	p.file.Excludes = append(p.file.Excludes, p.sourcePattern(w, next))
	if w.accept("NORENAME") {
		noted("a renamed table stops the Extract").report(w, "NORENAME")
	}
}

func (p *parser) deferApply(w *words) {
	if p.file.Delay = w.durationFrom(0); p.file.Delay > 7*24*time.Hour {
		w.fail(diag.Errorf(w.last, "the delay is longer than the limit of 7 days"))
	}
}

// options reads a parameter whose options have fates of their own. Their arguments are passed over.
func options(fates func() map[string]fate) func(*parser, *words) {
	return func(p *parser, w *words) {
		owner := w.owner
		for first := true; first || w.more(); first = false {
			next := w.argument("an option")
			option := strings.ToUpper(next.text)
			known, ok := fates()[option]
			switch {
			case known.read != nil:
				w.owner = option
				known.read(p, w)
			case ok:
				known.report(w, owner+" "+option)
			case strings.HasPrefix(option, "_"):
				noted("it tunes Oracle's own capture").report(w, owner+" "+option)
			default:
				w.fail(diag.Errorf(next.pos, "unknown option %.40s of %s", option, owner).
					Fix("%s", diag.Suggest(option, slices.Collect(maps.Keys(fates())), "see docs/compatibility.md")))
			}
			for len(w.tokens) > 0 && !w.tokens[0].is(",") && fates()[strings.ToUpper(w.tokens[0].text)].advice == "" {
				if w.skipGroup(); len(w.tokens) > 0 && !w.tokens[0].is(",") {
					w.pop()
				}
			}
		}
	}
}

func (p *parser) batchSQL(w *words) {
	p.file.Plain = false
	for w.more() {
		option := w.choose("BATCHTRANSOPS", "BATCHESPERQUEUE", "BYTESPERQUEUE", "OPSPERBATCH", "OPSPERQUEUE", "BATCHERRORMODE", "NOBATCHERRORMODE", "TRACE", "THREADS")
		if !w.failed {
			noted("batches size themselves, and errors are always narrowed down to the row").report(w, option)
		}
		if w.skipGroup(); strings.Contains(option, "PER") || option == "BATCHTRANSOPS" {
			w.count()
		}
	}
}
