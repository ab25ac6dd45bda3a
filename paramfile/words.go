package paramfile

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/paramfile/ast"
)

// words reads keywords and their arguments off a run of tokens, in which commas are optional.
// After an error it reports no more and is at its end.
type words struct {
	tokens   []token
	problems *diag.List
	env      ast.Env
	// owner names what the words belong to, and last is where the latest one stood.
	owner    string
	last     diag.Pos
	lastText string
	failed   bool
}

func (w *words) more() bool {
	for len(w.tokens) > 0 && w.tokens[0].is(",") {
		w.tokens = w.tokens[1:]
	}
	return len(w.tokens) > 0
}

func (w *words) fail(problem *diag.Problem) {
	if !w.failed {
		w.problems.Report(problem)
	}
	w.failed, w.tokens = true, nil
}

func (w *words) pop() token {
	next := w.tokens[0]
	w.tokens, w.last, w.lastText = w.tokens[1:], next.pos, next.text
	return next
}

func (w *words) accept(keyword string) bool {
	if !w.more() || !w.tokens[0].is(keyword) {
		return false
	}
	w.pop()
	return true
}

// argument returns the next token, which must be there and not be punctuation.
func (w *words) argument(what string) token {
	if !w.more() || w.tokens[0].kind == tokenPunct || w.tokens[0].kind == tokenOperator {
		w.fail(diag.Errorf(w.last, "%s needs %s here", w.owner, what))
		return token{pos: w.last}
	}
	return w.pop()
}

// text returns an argument without its quotes, or the environment variable that ?NAME names.
func (w *words) text(what string) string {
	next := w.argument(what)
	if name, variable := strings.CutPrefix(next.text, "?"); variable {
		return w.variable(next.pos, name)
	}
	return next.value()
}

func (w *words) variable(pos diag.Pos, name string) string {
	value, set := w.env.Lookup(name)
	if !set {
		w.fail(diag.Errorf(pos, "the environment variable %s is not set", name).Fix("export it before starting Trailhook").Rank(diag.Refusal))
	}
	return value
}

// skipGroup passes over the parentheses that come next, if some do.
func (w *words) skipGroup() {
	for depth := 0; len(w.tokens) > 0 && (depth > 0 || w.tokens[0].is("(")); {
		if next := w.pop(); next.is("(") {
			depth++
		} else if next.is(")") {
			if depth--; depth == 0 {
				return
			}
		}
	}
}

// inside reports whether more comes before a closing parenthesis.
func (w *words) inside() bool { return w.more() && !w.tokens[0].is(")") }

// names reads a list in parentheses.
func (w *words) names(form string) (names []ast.Ident) {
	w.group(form, func() {
		for first := true; first || w.inside(); first = false {
			names = append(names, ident(w.argument("a column name")))
		}
	})
	return names
}

// joined returns adjacent quoted strings as one.
func (w *words) joined(what string) string {
	var text strings.Builder
	for w.more(); len(w.tokens) > 0 && (w.tokens[0].kind == tokenString || w.tokens[0].kind == tokenQuoted); {
		text.WriteString(w.pop().value())
	}
	if strings.TrimSpace(text.String()) == "" {
		w.fail(diag.Errorf(w.last, "%s needs %s in quotes here", w.owner, what))
	}
	return text.String()
}

// choose returns the next word in upper case. It must be one of the choices.
func (w *words) choose(choices ...string) string {
	list := strings.Join(choices, ", ")
	next := w.argument("one of " + list)
	word := strings.ToUpper(next.text)
	if !slices.Contains(choices, word) {
		w.fail(diag.Errorf(next.pos, "%s does not take %.40s here", w.owner, next.text).Fix("%s", diag.Suggest(word, choices, "it takes "+list)))
		return ""
	}
	return word
}

func (w *words) count() int { return w.number(1) }

func (w *words) number(least int64) int {
	text := w.text("a number")
	value, err := strconv.ParseInt(text, 10, 32)
	if err != nil || value < least {
		w.fail(diag.Errorf(w.last, "%s needs a whole number from %d to %d, not %.40q", w.owner, least, math.MaxInt32, text))
		return 1
	}
	return int(value)
}

var units = map[string]time.Duration{
	"MS": time.Millisecond, "MSEC": time.Millisecond, "MILLISECOND": time.Millisecond,
	"S": time.Second, "SEC": time.Second, "SECOND": time.Second,
	"MIN": time.Minute, "MINUTE": time.Minute, "HOUR": time.Hour, "DAY": 24 * time.Hour,
}

func (w *words) duration() time.Duration { return w.durationFrom(1) }

func (w *words) durationFrom(least int64) time.Duration {
	const choices = "MILLISECONDS, SECONDS, MINUTES, HOURS or DAYS"
	count := time.Duration(w.number(least))
	word := strings.ToUpper(w.argument("a unit: " + choices).text)
	unit := max(units[word], units[strings.TrimSuffix(word, "S")])
	if unit == 0 {
		w.fail(diag.Errorf(w.last, "%.40s is not a unit of time", word).Fix("write %s", choices))
		return 0
	}
	return w.times(count, unit)
}

func (w *words) times(count, unit time.Duration) time.Duration {
	const longest = 3650 * 24 * time.Hour
	if count > longest/unit {
		w.fail(diag.Errorf(w.last, "the time is longer than the limit of 3650 days"))
	}
	return count * unit
}

// group runs read on the inside of the parentheses that come next.
func (w *words) group(form string, read func()) {
	if !w.accept("(") {
		w.fail(diag.Errorf(w.last, "%s needs parentheses here", w.owner).Fix("write %s", form))
		return
	}
	read()
	if !w.accept(")") {
		w.finish()
	}
}

// finish reports anything that is left.
func (w *words) finish() {
	if w.more() {
		w.fail(diag.Errorf(w.tokens[0].pos, "unexpected %.40s in %s", w.tokens[0].text, w.owner))
	}
}

// refuse reports sound GoldenGate that Trailhook does not run.
func (w *words) refuse(what, instead string) {
	w.fail(&diag.Problem{Pos: w.last, Severity: diag.Refusal, Cause: fmt.Errorf("%s is not supported", what), Remedy: instead})
}
