package paramfile

import (
	"strings"

	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/paramfile/ast"
)

// These read the clauses of TABLE and MAP that are plain words.

func (p *parser) targetClause(rule *ast.Rule, w *words, _ string) {
	if rule.Target != nil {
		w.fail(diag.Errorf(w.last, "%s has a second TARGET", rule).Fix("write one %s for each target", rule.Keyword))
	}
	rule.Target = new(pattern(w, w.argument("a table name")))
}

func (p *parser) columnsClause(rule *ast.Rule, w *words, keyword string) {
	choice, field := &ast.ColumnChoice{Pos: w.last, Except: strings.HasSuffix(keyword, "EXCEPT")}, &rule.Cols
	if strings.HasPrefix(keyword, "FETCH") {
		field = &rule.Fetch
	}
	if *field != nil {
		w.fail(diag.Errorf(w.last, "%s has a second list of this kind", rule).Fix("join the two"))
	}
	if *field = choice; len(w.tokens) > 2 && w.tokens[1].is("*") && !choice.Except {
		choice.Except = true
		w.skipGroup()
	} else {
		choice.Names = w.names(keyword + " (column, ...)")
	}
}

// beforeColumnsClause asks for whole old rows unless the key is all that is wanted. PostgreSQL logs either.
func (p *parser) beforeColumnsClause(rule *ast.Rule, w *words, _ string) {
	w.group("GETBEFORECOLS (ON UPDATE ALL, ON DELETE KEY)", func() {
		for first := true; first || w.inside(); first = false {
			w.choose("ON")
			on := operation(w)
			if w.choose("ALL", "KEY", "KEYINCLUDING", "ALLEXCLUDING", "KEYANDMOD") != "KEY" {
				rule.WholeRows |= on
			}
			w.skipGroup()
		}
	})
}

func (p *parser) scheduleClause(rule *ast.Rule, w *words, keyword string) {
	switch {
	case rule.From == nil:
		w.fail(diag.Errorf(w.last, "%s belongs to a TABLE that has a FROM", keyword))
	case keyword == "REPLACE":
		rule.From.Replace = true
	default:
		readSchedule(w, keyword, &rule.From.Schedule)
	}
}

func (p *parser) eventsClause(rule *ast.Rule, w *words, _ string) {
	events := &rule.Events
	events.Pos = w.last
	w.group("EVENTACTIONS (action, ...)", func() {
		for first := true; first || w.inside(); first = false {
			switch action := w.choose("STOP", "ABORT", "IGNORE", "DISCARD", "LOG", "FORCESTOP", "SUSPEND", "REPORT", "ROLLOVER", "SHELL", "TRACE", "CHECKPOINT", "SYNC"); action {
			case "STOP":
				events.Stop = true
			case "ABORT":
				events.Abort = true
			case "DISCARD":
				events.Discard = true
			case "IGNORE":
				if events.Ignore = true; !w.accept("RECORD") && w.accept("TRANSACTION") {
					p.only(ast.Replicat, "IGNORE TRANSACTION", w.last)
					events.IgnoreWholeTxn = true
				}
			case "LOG":
				if events.Log = "INFO"; !w.accept("INFO") && w.accept("WARNING") {
					events.Log = "WARNING"
				}
			default:
				w.refuse("EVENTACTIONS "+action, "use STOP, ABORT, IGNORE, DISCARD or LOG")
			}
		}
	})
}
