package paramfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/trailhook/trailhook/internal/diag"
)

// Limits on macros and includes.
const (
	MaxDepth = 32
	MaxCalls = 200_000
)

// poison takes the place of what could not be expanded, so that its statement gives no further errors.
const poison = '\x01'

// expander writes out macros and includes. They are text: a body can be any fragment of a statement.
type expander struct {
	home     string
	out      strings.Builder
	spans    []span
	problems *diag.List
	sign     byte
	macros   map[string]*macro
	includes []string
	// active holds the macros and files being expanded.
	active []string
	calls  int
	// halted is set past a limit. incomplete means that an include is missing, and so perhaps its macros.
	halted, incomplete bool
	// The rest follows the statements in the output, to tell a directive from a word inside a statement.
	midLine, continued, inRule, secret bool
	depth                              int
}

// piece is a stretch of a source, with the arguments that its macro was called with.
type piece struct {
	*source
	start, end int
	from       *diag.Origin
	arguments  map[string]piece
	// level is how many expansions were active where an argument was written.
	level int
}

func whole(s *source, from *diag.Origin) piece { return piece{source: s, end: len(s.text), from: from} }

func (p *piece) rest() string { return p.text[p.start:p.end] }

func (p *piece) here() diag.Pos { return p.pos(p.start, p.from) }

func (e *expander) result() *expansion { return &expansion{text: e.out.String(), spans: e.spans} }

func (e *expander) halt(problem *diag.Problem) {
	if !e.halted {
		e.problems.Report(problem)
	}
	e.halted = true
}

// emit writes text that stands for the start of a piece.
func (e *expander) emit(at *piece, text string) {
	next := span{start: e.out.Len(), offset: at.start, source: at.source, from: at.from}
	if last := len(e.spans) - 1; last < 0 || e.spans[last].source != next.source || e.spans[last].from != next.from ||
		e.spans[last].offset-e.spans[last].start != next.offset-next.start {
		e.spans = append(e.spans, next)
	}
	if e.out.WriteString(text); e.out.Len() > MaxFileSize {
		e.halt(diag.Errorf(at.here().Root(), "with its macros and includes, the file is larger than the limit of %d MiB", MaxFileSize>>20))
	}
}

func (e *expander) copy(p *piece, size int) {
	e.emit(p, p.rest()[:size])
	p.start += size
}

func (e *expander) reject(at piece, problem *diag.Problem) {
	e.problems.Report(problem)
	e.emit(&at, string(poison))
}

func (e *expander) expand(p piece) {
	for p.start < p.end && !e.halted {
		rest := p.rest()
		first, size := utf8.DecodeRuneInString(rest)
		switch {
		case strings.HasPrefix(rest, "--"):
			e.copy(&p, lineLength(rest))
		case first == '\n':
			e.midLine = e.continued
			e.copy(&p, 1)
		case isBlank(first):
			e.copy(&p, size)
		case rest[0] == e.sign && macroNameLength(rest[1:]) > 0 && e.call(&p):
		case !e.midLine && !e.inRule && e.depth == 0 && e.directive(&p):
		default:
			e.copy(&p, e.follow(rest, size))
		}
	}
}

func lineLength(text string) int {
	line, _, _ := strings.Cut(text, "\n")
	return len(line)
}

// follow returns the length of the next token, and notes what it does to the statement.
func (e *expander) follow(rest string, size int) int {
	atStart, secret := !e.midLine, e.secret
	e.midLine, e.continued, e.secret = true, rest[0] == '&', false
	if word := wordLength(rest); word > 0 && !secret {
		keyword := rest[:word]
		e.inRule = e.inRule || atStart && e.depth == 0 && (strings.EqualFold(keyword, "MAP") || strings.EqualFold(keyword, "TABLE"))
		e.secret = !e.inRule && strings.EqualFold(keyword, "PASSWORD")
		if !e.inRule && (strings.HasPrefix(rest[word:], "'") || strings.HasPrefix(rest[word:], "##")) {
			word += len(rest[word:]) - len(strings.TrimLeft(rest[word:], "'#"))
		}
		return word
	}
	switch {
	case rest[0] == '\'' || rest[0] == '"':
		return max(quotedLength(rest), 1)
	case secret && !e.continued:
		return max(strings.IndexFunc(rest+" ", func(r rune) bool { return isBlank(r) || r == ',' }), 1)
	case rest[0] == '(':
		e.depth++
	case rest[0] == ')':
		e.depth = max(e.depth-1, 0)
	case rest[0] == ';':
		e.midLine, e.inRule, e.depth = false, false, 0
	case strings.HasPrefix(rest, "##"):
		return len(rest) - len(strings.TrimLeft(rest, "#"))
	}
	e.secret = secret
	return size
}

func wordLength(text string) int {
	if end := strings.IndexFunc(text, func(r rune) bool { return !isNamePart(r) }); end >= 0 {
		return end
	}
	return len(text)
}

// directive handles a statement that the parser never sees, and reports whether there was one.
func (e *expander) directive(p *piece) bool {
	rest, at := p.rest(), *p
	keyword := strings.ToUpper(rest[:min(wordLength(rest), len("MACROCHAR")+1)])
	switch keyword {
	case "MACRO":
		p.start += len(keyword)
		e.define(p, at.here())
		return true
	case "COMMENT", "INCLUDE", "OBEY", "MACROCHAR":
	default:
		return false
	}
	p.start += lineLength(rest)
	argument, _, _ := strings.Cut(rest[len(keyword):lineLength(rest)]+" ", " --")
	argument = strings.Trim(strings.TrimFunc(argument, func(r rune) bool { return isBlank(r) || r == ';' }), `'"`)
	switch {
	case keyword == "COMMENT":
	case keyword != "MACROCHAR":
		e.include(&at, keyword, strings.ReplaceAll(argument, `\`, "/"))
	case len(argument) == 1 && strings.ContainsAny(argument, "#$%^~!|`"):
		e.sign = argument[0]
	default:
		e.problems.Report(diag.Errorf(at.here(), "MACROCHAR takes one of the signs # $ %% ^ ~ ! | `"))
	}
	return true
}

// include looks from the home, then beside the including file, then in dirprm.
func (e *expander) include(at *piece, keyword, name string) {
	if variable, is := strings.CutPrefix(name, "?"); is {
		name = os.Getenv(variable)
	}
	var included *source
	err := fs.ErrNotExist
	for _, folder := range []string{e.home, filepath.Dir(at.path), filepath.Join(e.home, "dirprm")} {
		if filepath.IsAbs(name) {
			folder = ""
		}
		if name != "" && errors.Is(err, fs.ErrNotExist) {
			included, err = readSource(filepath.Join(folder, name))
		}
	}
	if err != nil {
		e.incomplete = true
		e.problems.Report(diag.Errorf(at.here(), "%s %.200s: %w", keyword, name, err).Fix("a path starts at the home or at this file's folder").Rank(diag.Refusal))
		return
	}
	e.readIn(included, &diag.Origin{How: "a file included", Pos: at.here()})
}

func (e *expander) readIn(included *source, from *diag.Origin) {
	absolute, _ := filepath.Abs(included.path)
	e.includes = append(e.includes, absolute)
	body := whole(included, from)
	e.enter(from.Pos, "file "+absolute, body)
	body.start = body.end
	e.emit(&body, "\n")
	e.midLine = false
}

// enter expands a macro's body or a file, within the limits.
func (e *expander) enter(at diag.Pos, name string, body piece) {
	switch e.calls++; {
	case name != "" && slices.Contains(e.active, name):
		e.halt(diag.Errorf(at, "%s leads back to itself", name))
	case len(e.active) == MaxDepth:
		e.halt(diag.Errorf(at, "macros and includes are nested deeper than the limit of %d", MaxDepth))
	case e.calls > MaxCalls:
		e.halt(diag.Errorf(at.Root(), "macros and includes are expanded more often than the limit of %d", MaxCalls))
	default:
		e.active = append(e.active, name)
		e.expand(body)
		e.active = e.active[:len(e.active)-1]
	}
}
