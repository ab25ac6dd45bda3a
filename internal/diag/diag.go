// Package diag describes problems by where they are, what causes them and how to cure them.
package diag

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"
)

// Pos is a place in a parameter file. Lines and columns count from 1, columns in characters.
type Pos struct {
	File      string
	Line, Col int
	// Text is the whole line.
	Text string
	// From is the macro call or INCLUDE that led here, if one did.
	From *Origin
}

// Origin is a step on the way to a position.
type Origin struct {
	// How completes "in ... at", such as "macro #cols, called".
	How string
	Pos Pos
}

// Root returns the place in the group's own file that led to p.
func (p Pos) Root() Pos {
	for p.From != nil {
		p = p.From.Pos
	}
	return p
}

func (p Pos) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Col)
}

// Severity says whether a problem stops a group.
type Severity string

// The severities.
const (
	Error Severity = "error"
	// Refusal is an error in a file that is sound GoldenGate, but that Trailhook can't run here.
	Refusal Severity = "refusal"
	Warning Severity = "warning"
	Note    Severity = "note"
)

// Stops reports whether a problem of this severity keeps a group from running.
func (s Severity) Stops() bool { return s == Error || s == Refusal }

// Problem is one finding, fit to show to a user.
type Problem struct {
	Pos      Pos
	Severity Severity
	Cause    error
	Remedy   string
}

// Errorf returns an error at pos, which may be the zero Pos.
func Errorf(pos Pos, format string, args ...any) *Problem {
	return &Problem{Pos: pos, Severity: Error, Cause: fmt.Errorf(format, args...)}
}

// Fix sets the remedy and returns p.
func (p *Problem) Fix(format string, args ...any) *Problem {
	p.Remedy = fmt.Sprintf(format, args...)
	return p
}

// Rank sets the severity and returns p.
func (p *Problem) Rank(severity Severity) *Problem {
	p.Severity = severity
	return p
}

func (p *Problem) Error() string {
	var text strings.Builder
	if p.Pos.File != "" {
		text.WriteString(p.Pos.String() + ": ")
	}
	if !p.Severity.Stops() {
		text.WriteString(string(p.Severity) + ": ")
	}
	text.WriteString(p.Cause.Error())
	if p.Remedy != "" {
		text.WriteString("; " + p.Remedy)
	}
	if from := p.Pos.From; from != nil {
		text.WriteString(" (from " + p.Pos.Root().String() + ")")
	}
	return OneLine(text.String())
}

// OneLine keeps a name or a server's words from forging lines or steering a terminal.
func OneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

func (p *Problem) Unwrap() error { return p.Cause }

// List gathers problems so that all are reported at once.
type List []*Problem

// Add appends the problems that err holds, placing at pos those that have no place yet.
func (l *List) Add(pos Pos, err error) {
	if err == nil {
		return
	}
	var problems List
	switch err := err.(type) { //nolint:errorlint // A wrapped problem keeps the words around it.
	case List:
		problems = err
	case *Problem:
		problems = List{err}
	default:
		problems = List{{Severity: Error, Cause: err}}
	}
	for _, problem := range problems {
		placed := *problem
		if placed.Pos.File == "" {
			placed.Pos = pos
		}
		*l = append(*l, &placed)
	}
}

// Report appends a problem.
func (l *List) Report(problem *Problem) { *l = append(*l, problem) }

// Err returns the errors of the list as one, or nil if it holds only warnings and notes.
func (l List) Err() error {
	failures := slices.DeleteFunc(slices.Clone(l), func(p *Problem) bool { return !p.Severity.Stops() })
	if len(failures) == 0 {
		return nil
	}
	return failures
}

func (l List) Error() string { return errors.Join(l.Unwrap()...).Error() }

func (l List) Unwrap() []error {
	all := make([]error, len(l))
	for i, problem := range l {
		all[i] = problem
	}
	return all
}

// Sort orders the problems of one file by line.
func (l List) Sort() {
	slices.SortStableFunc(l, func(a, b *Problem) int { return a.Pos.Root().Line - b.Pos.Root().Line })
}

// Distinct drops the problems that repeat an earlier one.
func (l List) Distinct() List {
	seen := map[string]bool{}
	return slices.DeleteFunc(l, func(problem *Problem) bool {
		text := problem.Error()
		repeated := seen[text]
		seen[text] = true
		return repeated
	})
}

// At places err at pos unless it has a place already.
func At(pos Pos, err error) error {
	var list List
	list.Add(pos, err)
	return list.Err()
}

// Suggest returns "did you mean X?" for the candidate nearest to word, or fallback if none is near.
func Suggest(word string, candidates []string, fallback string) string {
	const longestWord = 128
	if len(word) > longestWord {
		return fallback
	}
	best, nearest := "", min(len(word)/3+1, 3)+1
	for _, candidate := range slices.Sorted(slices.Values(candidates)) {
		if distance := levenshtein.ComputeDistance(strings.ToUpper(word), strings.ToUpper(candidate)); distance < nearest {
			best, nearest = candidate, distance
		}
	}
	if best == "" {
		return fallback
	}
	return "did you mean " + best + "?"
}
