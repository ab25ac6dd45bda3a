package db

import (
	"regexp"
	"strings"
	"unicode/utf8"
)

// Syntax is what it takes to cut an engine's SQL into tokens.
type Syntax struct {
	// Opaque matches, at the start of a text, a line comment, a string or a quoted name.
	Opaque *regexp.Regexp
	// Nests means that block comments do, and Dollars that $tag$ quotes text.
	Nests, Dollars bool
}

// UsualSyntax is PostgreSQL's, which also serves where the engine is not known.
var UsualSyntax = &Syntax{Opaque: regexp.MustCompile(`(?s)^(?:--[^\n]*|[eE]'(?:[^'\\]|\\.|'')*'|'[^']*'|"[^"]*")`), Nests: true, Dollars: true}

var (
	word = regexp.MustCompile(`^(?:::+|:=|[\pL\d_][\pL\d_$]*(?::[\pL\d_]+)?)`)
	// Placeholder matches one at the start of a text.
	Placeholder = regexp.MustCompile(`^(?::[\pL\d_]+|\$\d+|\?)`)
	dollarQuote = regexp.MustCompile(`^\$(?:[\pL_][\pL\d_]*)?\$`)
)

// Lex cuts text into tokens that add up to it. Quoted text and comments are single tokens.
func (s *Syntax) Lex(text string) []string {
	var tokens []string
	for text != "" {
		_, size := utf8.DecodeRuneInString(text)
		size = max(len(s.Opaque.FindString(text)), len(word.FindString(text)), len(Placeholder.FindString(text)), size)
		if quote := dollarQuote.FindString(text); quote != "" && s.Dollars {
			body, _, _ := strings.Cut(text[len(quote):], quote)
			size = min(len(body)+2*len(quote), len(text))
		} else if strings.HasPrefix(text, "/*") {
			size = s.blockCommentLength(text)
		}
		tokens, text = append(tokens, text[:size]), text[size:]
	}
	return tokens
}

func (s *Syntax) blockCommentLength(text string) int {
	depth := 1
	for i := 2; i+1 < len(text); i++ {
		switch pair := text[i : i+2]; {
		case pair == "/*" && s.Nests:
			depth, i = depth+1, i+1
		case pair == "*/":
			if depth, i = depth-1, i+1; depth == 0 {
				return i + 1
			}
		}
	}
	return len(text)
}

// Blank reports whether a token is space or a comment.
func Blank(token string) bool {
	return strings.TrimSpace(token) == "" || strings.HasPrefix(token, "--") || strings.HasPrefix(token, "/*") || strings.HasPrefix(token, "#") && len(token) > 1
}

// Render joins a template's parts with the SQL for each parameter.
func (t Template) Render(parameter func(int) string) string {
	var text strings.Builder
	for i, part := range t.Parts {
		if text.WriteString(part); i < len(t.Params) {
			text.WriteString(" " + parameter(t.Params[i]))
		}
	}
	return text.String()
}
