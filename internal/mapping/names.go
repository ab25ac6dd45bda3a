package mapping

import (
	"slices"
	"strings"

	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/paramfile/ast"
	"github.com/trailhook/trailhook/trail/change"
)

// Names finds tables by pattern.
type Names struct {
	// Database is the one that holds them, or empty if that is not known.
	Database string
	// DefaultSchema holds the tables of an unqualified pattern.
	DefaultSchema string
	all           []db.TableName
	byFolded      map[string][]db.TableName
}

// NewNames indexes a list of tables.
func NewNames(defaultSchema string, tables []db.TableName) *Names {
	n := &Names{DefaultSchema: defaultSchema, byFolded: map[string][]db.TableName{}}
	for _, table := range tables {
		n.Add(table)
	}
	return n
}

// Add puts in a table, and reports whether it is new.
func (n *Names) Add(table db.TableName) bool {
	folded := strings.ToLower(table.Table)
	if slices.Contains(n.byFolded[folded], table) {
		return false
	}
	n.all, n.byFolded[folded] = append(n.all, table), append(n.byFolded[folded], table)
	return true
}

// Has reports whether a table is among them.
func (n *Names) Has(name change.Name) bool {
	return slices.ContainsFunc(n.byFolded[strings.ToLower(name.Table)], func(table db.TableName) bool { return table.Name == name })
}

// HasSchema reports whether a schema is sure to exist.
func (n *Names) HasSchema(schema string) bool {
	return schema == n.DefaultSchema || slices.ContainsFunc(n.all, func(table db.TableName) bool { return table.Schema == schema })
}

// Match returns the tables of a pattern. A part with no wildcard takes its exact spelling if
// some table has it, and otherwise any case.
func (n *Names) Match(pattern ast.Pattern) []change.Name {
	if pattern.Schema.Text == "" {
		pattern.Schema = ast.Ident{Text: n.DefaultSchema, Quoted: true}
	}
	if pattern.Database.Text != "" && n.Database != "" && !pattern.Database.Matches(n.Database) {
		return nil
	}
	candidates := n.all
	if !pattern.Name.Wild() {
		candidates = n.byFolded[strings.ToLower(pattern.Name.Text)]
	}
	var found []change.Name
	for _, table := range candidates {
		if pattern.Schema.Matches(table.Schema) && pattern.Name.Matches(table.Table) && (!table.Partition || !pattern.Name.Wild()) {
			found = append(found, table.Name)
		}
	}
	found = preferExact(found, func(name change.Name) bool { return name.Schema == pattern.Schema.Text })
	return preferExact(found, func(name change.Name) bool { return name.Table == pattern.Name.Text })
}

// Excluded returns the tables that a file leaves out.
func (n *Names) Excluded(file *ast.File) Exclusions {
	exclusions := Exclusions{names: map[change.Name]bool{}, spareNamed: file.SpareNamed}
	for _, pattern := range file.Excludes {
		for _, name := range n.Match(pattern) {
			exclusions.names[name] = true
		}
	}
	return exclusions
}

// Exclusions is what TABLEEXCLUDE and its kin take away.
type Exclusions struct {
	names      map[change.Name]bool
	spareNamed bool
}

// From removes them from the tables that a statement matches.
func (e Exclusions) From(rule *ast.Rule, matches []change.Name) []change.Name {
	return slices.DeleteFunc(matches, func(name change.Name) bool { return e.names[name] && (rule.Source.Wild() || !e.spareNamed) })
}

func preferExact(names []change.Name, exact func(change.Name) bool) []change.Name {
	if !slices.ContainsFunc(names, exact) {
		return names
	}
	return slices.DeleteFunc(names, func(name change.Name) bool { return !exact(name) })
}

// One returns the table that a pattern with no wildcard names. where says which side was searched.
func (n *Names) One(pattern ast.Pattern, where string) (change.Name, *diag.Problem) {
	found := n.Match(pattern)
	if len(found) == 1 {
		return found[0], nil
	} else if len(found) > 1 {
		return change.Name{}, diag.Errorf(pattern.Pos, "%s could be %s or %s %s", pattern, found[0], found[1], where).Fix(`write it exactly, in "double quotes"`)
	}
	if pattern.Database.Text != "" && !pattern.Database.Matches(n.Database) {
		return change.Name{}, diag.Errorf(pattern.Pos, "the database %s is %s, not %s", where, n.Database, pattern.Database).Fix("write schema.table")
	}
	wanted := change.Name{Schema: pattern.Schema.Text, Table: pattern.Name.Text}
	if wanted.Schema == "" {
		wanted.Schema = n.DefaultSchema
	}
	known := make([]string, 0, len(n.all))
	for _, table := range n.all {
		if diag.Suggest(wanted.Table, []string{table.Table}, "") != "" {
			known = append(known, table.String())
		}
	}
	return change.Name{}, diag.Errorf(pattern.Pos, "there is no table %s %s", wanted, where).Missing().Fix("%s", diag.Suggest(wanted.String(), known, "create it, or correct the name"))
}

// TargetOf fills a TARGET's wildcards, each of which stands for the whole of the source's part.
func TargetOf(rule *ast.Rule, source change.Name) ast.Pattern {
	target := *rule.Target
	fill := func(part *ast.Ident, name string) {
		if part.Wild() {
			part.Text = strings.ReplaceAll(part.Text, "*", name)
			part.Quoted = part.Wild()
		}
	}
	if target.Database.Wild() {
		target.Database = ast.Ident{}
	}
	fill(&target.Schema, source.Schema)
	fill(&target.Name, source.Table)
	return target
}
