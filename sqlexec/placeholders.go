package sqlexec

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/paramfile/ast"
)

// plainSpace mends the no-break space that SQL pasted from a page has between its words.
func plainSpace(token string) string {
	if token == "\u00a0" {
		return " "
	}
	return token
}

var transactionControl = []string{"ABORT", "BEGIN", "COMMIT", "END", "PREPARE", "RELEASE", "ROLLBACK", "SAVE", "SAVEPOINT", "START", "XA"}

// sessionControl would upset the statements that Trailhook runs beside a hook.
var sessionControl = []string{"COPY", "DEALLOCATE", "DISCARD", "RESET", "SET", "USE"}

// ParseQuery cuts a hook's SQL at its placeholders and returns their names, of which ? and $n are p1, p2...
// A ? is an operator in a query that has named placeholders or takes no parameters.
func ParseQuery(clause *ast.Hook, syntax *db.Syntax) (db.Template, []string, error) {
	tokens := syntax.Lex(clause.Query)
	for len(tokens) > 0 && (db.Blank(tokens[len(tokens)-1]) || tokens[len(tokens)-1] == ";") {
		tokens = tokens[:len(tokens)-1]
	}
	if err := checkStatement(tokens); err != nil {
		return db.Template{}, nil, diag.At(clause.Pos, err)
	}
	named := slices.ContainsFunc(tokens, func(token string) bool { return token != "?" && db.Placeholder.MatchString(token) })
	marks, names, sql := 0, []string{}, db.Template{Parts: []string{""}}
	for _, token := range tokens {
		name := ""
		switch {
		case token == "?" && !named && len(clause.Params.Entries) > 0:
			marks++
			name = "p" + strconv.Itoa(marks)
		case token == "?" || !db.Placeholder.MatchString(token):
			sql.Parts[len(sql.Parts)-1] += plainSpace(token)
			continue
		case token[1] >= '0' && token[1] <= '9':
			name = "p" + token[1:]
		default:
			name = token[1:]
		}
		index := slices.IndexFunc(names, func(known string) bool { return strings.EqualFold(known, name) })
		if index < 0 {
			index, names = len(names), append(names, name)
		}
		sql.Parts, sql.Params = append(sql.Parts, ""), append(sql.Params, index)
	}
	return sql, names, nil
}

func checkStatement(tokens []string) error {
	start := slices.IndexFunc(tokens, func(token string) bool { return !db.Blank(token) })
	if start < 0 {
		return errors.New("the QUERY holds no SQL")
	}
	switch keyword := strings.ToUpper(tokens[start]); {
	case slices.Contains(tokens, ";"):
		return diag.Errorf(diag.Pos{}, "a QUERY holds one statement").Fix("use one SQLEXEC for each, or a procedure")
	case slices.Contains(transactionControl, keyword):
		return diag.Errorf(diag.Pos{}, "a hook can't run %s: it works inside Trailhook's transaction", keyword).Fix("remove it")
	case slices.Contains(sessionControl, keyword):
		return diag.Errorf(diag.Pos{}, "a hook can't run %s", keyword).Fix("use a standalone SQLEXEC 'sql'")
	}
	return nil
}

// Lint finds what is wrong with a clause without asking a database.
func Lint(clause *ast.Hook, syntax *db.Syntax) diag.List {
	var problems diag.List
	entries := clause.Params.Entries
	given := make([]string, len(entries))
	for i, entry := range entries {
		if given[i] = entry.Name.Text; slices.ContainsFunc(given[:i], entry.Name.Matches) {
			problems.Report(diag.Errorf(entry.Name.Pos, "parameter %s is given twice", entry.Name))
		}
	}
	if clause.Routine != nil {
		return problems
	}
	_, names, err := ParseQuery(clause, syntax)
	if err != nil {
		problems.Add(clause.Pos, err)
		return problems
	}
	for _, name := range names {
		if !clause.Params.UseDefaults && !slices.ContainsFunc(given, ast.Ident{Text: name}.Matches) {
			problems.Report(noParameter(clause, name))
		}
	}
	for _, entry := range entries {
		if !slices.ContainsFunc(names, ast.Ident{Text: entry.Name.Text}.Matches) {
			problems.Report(diag.Errorf(entry.Name.Pos, "the QUERY has no placeholder for parameter %s", entry.Name).
				Fix("%s", diag.Suggest(entry.Name.Text, names, "write :"+entry.Name.Text+" in it, or ? for p1, p2...")))
		}
	}
	return problems
}

func noParameter(clause *ast.Hook, name string) *diag.Problem {
	return diag.Errorf(clause.Pos, "the placeholder %s has no parameter", name).Fix("add PARAMS (%s = column)", name)
}
