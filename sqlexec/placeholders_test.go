package sqlexec

import (
	"fmt"
	"strings"
	"testing"

	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/paramfile/ast"
)

func FuzzPlaceholders(f *testing.F) {
	for _, query := range []string{"SELECT :a, ?, $2, :1", `SELECT E'\':a', $q$:a$q$ /* /* ? */`, "SELECT $99999999999999999999, x::int"} {
		f.Add(query)
	}
	f.Fuzz(func(t *testing.T, query string) {
		sql, names, err := ParseQuery(&ast.Hook{Query: query, Params: ast.Assignments{Entries: make([]ast.Assignment, 1)}}, db.UsualSyntax)
		if err == nil && (len(sql.Parts) != len(sql.Params)+1 || len(names) > len(sql.Params) || len(strings.Join(sql.Parts, "")) > 3*len(query)) {
			t.Fatalf("got %q with %q", sql.Parts, names)
		}
	})
}

func TestParseQuery(t *testing.T) {
	for query, want := range map[string]string{
		"SELECT :a, :b, :A":                      "SELECT <a>, <b>, <a>",
		"SELECT ?, ?; -- done":                   "SELECT <p1>, <p2>",
		"SELECT $2, :1":                          "SELECT <p2>, <p1>",
		"SELECT x=:a::int, d ? 'k', v[lo:hi]":    "SELECT x=<a>::int, d ? 'k', v[lo:hi]",
		`SELECT ':a''?', ":a", E'\':a', f(x:=?)`: `SELECT ':a''?', ":a", E'\':a', f(x:=<p1>)`,
		"SELECT $q$:a $$ ;$q$, a$1, :é":          "SELECT $q$:a $$ ;$q$, a$1, <é>",
		"/* :a /* ? */ ; */ SELECT -- :a\n?":     "/* :a /* ? */ ; */ SELECT -- :a\n<p1>",
		"SELECT\u00a01, '\u00a0'":                "SELECT 1, '\u00a0'",
		"/* x */ commit":                         "a hook can't run COMMIT",
		"SELECT 1; COMMIT":                       "a QUERY holds one statement",
		"SET session_replication_role = origin":  "a hook can't run SET",
		"-- nothing":                             "the QUERY holds no SQL",
	} {
		sql, names, err := ParseQuery(&ast.Hook{Query: query, Params: ast.Assignments{Entries: make([]ast.Assignment, 1)}}, db.UsualSyntax)
		got := ""
		for i, part := range sql.Parts {
			if got += part; i < len(sql.Params) {
				got += "<" + names[sql.Params[i]] + ">"
			}
		}
		if got != want && !strings.HasPrefix(fmt.Sprint(err), want) {
			t.Errorf("%s: got %s, %v; want %s", query, got, err, want)
		}
	}
}
