package mapping

import (
	"slices"
	"strconv"
	"strings"

	"github.com/trailhook/trailhook/paramfile/ast"
	"github.com/trailhook/trailhook/trail/change"
)

// fetchStep reads from the table itself what an update has not logged.
func (b *builder) fetchStep() {
	source, choice := b.plan.Source, b.plan.Rule.Fetch
	quote := b.Quote
	clause := &ast.Hook{Pos: choice.Pos, ID: ast.Ident{Text: "fetchcols"}, Scope: ast.PerMap, OnError: ast.Final, On: ast.OnUpdate}
	var selected, conditions []string
	fetches := slices.DeleteFunc(b.chosen(choice), func(index int) bool { return source.Columns[index].Logged })
	for _, index := range fetches {
		selected = append(selected, quote(source.Columns[index].Name))
	}
	for _, column := range source.Columns {
		if column.Key {
			conditions = append(conditions, quote(column.Name)+" = ?")
			name := &ast.Expr{Pos: choice.Pos, Text: column.Name, Quoted: true}
			clause.Params.Entries = append(clause.Params.Entries, ast.Assignment{
				Name: ast.Ident{Text: "p" + strconv.Itoa(len(conditions))}, Value: &ast.Expr{Pos: choice.Pos, Kind: ast.Function, Text: "@AFTER", Args: []*ast.Expr{name}},
			})
		}
	}
	if len(selected) == 0 || len(conditions) == 0 {
		return
	}
	clause.Query = "SELECT " + strings.Join(selected, ", ") + " FROM " + quote(source.Schema, source.Table) + " WHERE " + strings.Join(conditions, " AND ")
	if site := b.clauseSite(clause); site != nil {
		site.fetches, b.read[site.Hook] = fetches, true
		b.plan.steps = append(b.plan.steps, step{slot: b.addSite(site)})
	}
}

// fetch reports whether the step is over: nothing is missing, or the result has been filled in.
// If the row has gone meanwhile, its values stay missing.
func (t *Task) fetch(site *Site, result change.Row, rows *change.Arena) bool {
	if result == nil {
		return t.Record.Kind != change.Update || !slices.ContainsFunc(site.fetches, func(index int) bool { return t.Row[index].State == change.Missing })
	}
	t.Row = rows.Copy(t.Row)
	for i, value := range result {
		if index := site.fetches[i]; t.Row[index].State == change.Missing && value != change.Unmatched {
			t.Row[index] = value
		}
	}
	return true
}
