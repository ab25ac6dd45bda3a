package paramfile

import (
	"maps"
	"regexp"
	"strings"
	"time"

	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/paramfile/ast"
)

const defaultRetries = 10

var errorCode = regexp.MustCompile(`^(\d{1,9}|[0-9A-Z][0-9A-Z][0-9P][0-9A-Z]\d|DEFAULT2?)$`)

// errorRule reads a REPERROR into the settings of one rule, or of all later ones.
func (p *parser) errorRule(w *words, toggles *ast.Toggles) {
	p.only(ast.Replicat, "REPERROR", w.last)
	if w.accept("RESET") {
		toggles.Errors = nil
		return
	}
	enclosed := w.accept("(")
	w.accept("-")
	code := strings.TrimPrefix(strings.ToUpper(w.text("an error code or DEFAULT")), "-")
	if len(w.tokens) > 0 && w.tokens[0].kind == tokenWord && w.tokens[0].pos.Col == w.last.Col+len(w.lastText) {
		code += strings.ToUpper(w.pop().text)
	}
	if !errorCode.MatchString(code) {
		w.fail(diag.Errorf(w.last, "%.40s is not an error code", code).Fix("write a SQLSTATE such as 23505, a number, or DEFAULT"))
	}
	rule := ast.ErrorRule{Retries: defaultRetries}
	rule.Action = ast.ErrorAction(w.choose("ABEND", "DISCARD", "IGNORE", "EXCEPTION", "RETRYOP", "TRANSABORT", "TRANSDISCARD", "TRANSEXCEPTION"))
	for retries := rule.Action == ast.RetryOp || rule.Action == ast.TransAbort; retries; {
		switch {
		case w.accept("MAXRETRIES"):
			rule.Retries = w.count()
		case w.accept("DELAYSECS"):
			rule.Delay = time.Duration(w.count()) * time.Second
		case w.accept("DELAYCSECS"):
			rule.Delay = time.Duration(w.count()) * 10 * time.Millisecond
		default:
			retries = false
		}
	}
	rules := ast.ErrorRules{}
	maps.Copy(rules, toggles.Errors)
	rules[code], toggles.Errors = rule, rules
	if enclosed && !w.accept(")") {
		w.finish()
	}
}
