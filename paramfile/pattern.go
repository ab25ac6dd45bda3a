package paramfile

import (
	"strings"

	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/paramfile/ast"
)

func ident(t token) ast.Ident {
	return ast.Ident{Pos: t.pos, Text: t.value(), Quoted: t.kind == tokenQuoted}
}

// pattern splits a dotted name, which may begin with ?VARIABLE.
func pattern(w *words, t token) ast.Pattern {
	if rest, variable := strings.CutPrefix(t.text, "?"); variable && wordLength(rest) > 0 {
		t.text = w.variable(t.pos, rest[:wordLength(rest)]) + rest[wordLength(rest):]
	}
	parsed, err := ParsePattern(t.pos, t.text)
	if err != nil {
		w.fail(err)
	}
	return parsed
}

// sourcePattern takes its database from SOURCECATALOG if it names none.
func (p *parser) sourcePattern(w *words, t token) ast.Pattern {
	parsed := pattern(w, t)
	if parsed.Database.Text == "" && parsed.Schema.Text != "" {
		parsed.Database = p.database
	}
	return parsed
}

// ParsePattern reads [[database.]schema.]name, whose parts may be quoted or hold wildcards.
func ParsePattern(pos diag.Pos, text string) (ast.Pattern, *diag.Problem) {
	parsed, sound := ast.Pattern{Pos: pos}, patternLength(text) == len(text)
	for rest, more := text, true; more && sound; {
		part, size := ast.Ident{Pos: pos}, len(rest)
		if end := strings.IndexAny(rest, `."`); end >= 0 {
			size = end
		}
		if part.Text = rest[:size]; strings.HasPrefix(rest, `"`) {
			size = quotedLength(rest)
			part.Text, part.Quoted = unquote(rest[:size]), true
		}
		rest, more = strings.CutPrefix(rest[size:], ".")
		sound = part.Text != "" && (more || rest == "") && parsed.Database.Text == ""
		parsed.Database, parsed.Schema, parsed.Name = parsed.Schema, parsed.Name, part
	}
	if !sound {
		return ast.Pattern{}, diag.Errorf(pos, "%.60s is not a name", text).Fix(`write schema.name, with "double quotes" around a part that needs them`)
	}
	return parsed, nil
}
