package paramfile

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/alecthomas/participle/v2/lexer"

	"github.com/trailhook/trailhook/internal/diag"
)

const typographicQuotes = "‘’“”„‚"

// looseToken reads a quoted string, a parenthesis, a comma or a run of anything else.
func (s *scanner) looseToken() {
	ends := "(),;"
	if s.follows("PASSWORD") || s.current.keyword == "PASSWORD" && len(s.current.tokens) == 0 {
		ends = ","
	}
	first, _ := utf8.DecodeRuneInString(s.rest())
	if strings.ContainsRune(`'"`+ends+typographicQuotes, first) {
		s.commonToken()
		return
	}
	word := s.rest()
	if end := strings.IndexFunc(word, func(r rune) bool { return isBlank(r) || strings.ContainsRune(ends, r) }); end >= 0 {
		word = word[:end]
	}
	if ends != "," {
		word = strings.TrimRight(word, "&")
	}
	s.emit(tokenWord, len(word))
}

// lineToken reads the rest of a line, without a comment that follows it.
func (s *scanner) lineToken() {
	rest, size := s.rest(), 0
	for size < len(rest) && rest[size] != '\n' && (size == 0 || !strings.HasPrefix(rest[size-1:], " --") && !strings.HasPrefix(rest[size-1:], "\t--") && !strings.HasPrefix(rest[size-1:], ")--")) {
		if line, _, _ := strings.Cut(rest[size:], "\n"); rest[size] == '"' || rest[size] == '\'' {
			size += max(quotedLength(line)-1, 0)
		}
		size++
	}
	s.emit(tokenWord, size)
}

// clauseToken reads a table pattern where one is due, else a name, number, function or operator.
func (s *scanner) clauseToken() {
	rest := s.rest()
	if s.patternIsDue() {
		if size := patternLength(rest); size > 0 {
			s.emit(tokenPattern, size)
			return
		}
	}
	switch name, number := nameLength(rest), numberLength(rest); {
	case number > 0 && number >= name:
		s.emit(tokenNumber, number)
	case name > 0:
		s.emit(s.wordKind(rest[:name]), name)
	case rest[0] == '?' && nameLength(rest[1:]) > 0:
		s.emit(tokenWord, 1+nameLength(rest[1:]))
	case rest[0] == '@' && nameLength(rest[1:]) > 0:
		s.emit(tokenFunction, 1+nameLength(rest[1:]))
	case len(rest) > 1 && (rest[:2] == "<=" || rest[:2] == ">=" || rest[:2] == "<>" || rest[:2] == "!="):
		s.emit(tokenOperator, 2)
	case strings.IndexByte(`=<>+-*/\`, rest[0]) >= 0:
		s.emit(tokenOperator, 1)
	default:
		s.commonToken()
	}
}

func (s *scanner) wordKind(word string) lexer.TokenType {
	if strings.EqualFold(word, "AND") || strings.EqualFold(word, "OR") {
		return tokenOperator
	}
	if !strings.EqualFold(word, "BEFORE") || s.follows(".") {
		return tokenWord
	}
	next := strings.TrimLeftFunc(s.rest()[len(word):], isBlank)
	if column := next[:nameLength(next)]; strings.HasPrefix(next, `"`) || column != "" && !strings.EqualFold(column, "AND") && !strings.EqualFold(column, "OR") {
		return tokenPrefix
	}
	return tokenWord
}

func (s *scanner) patternIsDue() bool {
	if len(s.current.tokens) == 0 {
		return s.current.keyword != "SQLEXEC"
	}
	return s.follows("TARGET") && (len(s.open) == 0 || len(s.open) == s.nested)
}

func (s *scanner) commonToken() {
	rest := s.rest()
	switch rest[0] {
	case '\'', '"':
		s.quotedToken()
		return
	case '(':
		if s.follows("MAPEXCEPTION") {
			s.nested = len(s.open) + 1
		}
		if s.open = append(s.open, s.pos(s.offset)); len(s.open) > MaxNesting {
			s.fail(diag.Errorf(s.pos(s.offset), "parentheses are nested deeper than the limit of %d", MaxNesting))
		}
	case ')':
		if len(s.open) == 0 {
			s.fail(diag.Errorf(s.pos(s.offset), "this parenthesis closes nothing"))
		} else if s.open = s.open[:len(s.open)-1]; len(s.open) < s.nested {
			s.nested = 0
		}
	case ',', '.':
	default:
		s.failOnCharacter()
	}
	_, size := utf8.DecodeRuneInString(rest)
	s.emit(tokenPunct, size)
}

func (s *scanner) quotedToken() {
	size := quotedLength(s.rest())
	switch {
	case size == 0:
		s.fail(diag.Errorf(s.pos(s.offset), "this quote is never closed"))
		s.offset++
	case s.text[s.offset] == '"':
		s.emit(tokenQuoted, size)
	default:
		s.emit(tokenString, size)
	}
}

func (s *scanner) failOnCharacter() {
	r, _ := utf8.DecodeRuneInString(s.rest())
	pos := s.pos(s.offset)
	switch {
	case strings.ContainsRune(typographicQuotes, r):
		s.fail(diag.Errorf(pos, "%c is a typographic quote", r).Fix(`retype it as ' or "`))
	case r == '#':
		s.fail(diag.Errorf(pos, "# begins a macro's name, not a comment").Fix("a comment begins with --"))
	case r == utf8.RuneError || r == 0:
		s.fail(notUTF8(pos))
	default:
		s.fail(diag.Errorf(pos, "unexpected character %q", r))
	}
}

func notUTF8(pos diag.Pos) *diag.Problem {
	return diag.Errorf(pos, "this text is not UTF-8").Fix("save the file as UTF-8, or name its encoding on line 1, as in CHARSET windows-1252")
}

// quotedLength returns zero if the quote that text begins with is not closed.
func quotedLength(text string) int {
	for i := 1; i < len(text); i++ {
		if text[i] == text[0] {
			if i+1 == len(text) || text[i+1] != text[0] {
				return i + 1
			}
			i++
		}
	}
	return 0
}

func isNamePart(r rune) bool {
	return unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r) || r == '_' || r == '$'
}

func nameLength(text string) int {
	for i, r := range text {
		if !isNamePart(r) && (r != '#' || i == 0) {
			return i
		}
	}
	return len(text)
}

var number = regexp.MustCompile(`^(\d+(\.\d+)?|\.\d+)([eE][-+]?\d+)?`)

func numberLength(text string) int {
	if c := text[0]; c != '.' && (c < '0' || c > '9') {
		return 0
	}
	return len(number.FindString(text))
}

func patternLength(text string) int {
	size := 0
	for size < len(text) && !strings.HasPrefix(text[size:], "--") {
		r, width := utf8.DecodeRuneInString(text[size:])
		if r == '"' {
			width = quotedLength(text[size:])
		} else if !isNamePart(r) && !strings.ContainsRune(".*?-", r) && (r != '#' || size == 0) {
			width = 0
		}
		if width == 0 {
			break
		}
		size += width
	}
	return size
}
