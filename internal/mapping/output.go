package mapping

import (
	"slices"
	"strings"

	"github.com/trailhook/trailhook/filters"
	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/paramfile/ast"
	"github.com/trailhook/trailhook/trail/change"
)

// chosen returns the source columns that a COLS or FETCHCOLS list takes. With no list, it takes all.
func (b *builder) chosen(choice *ast.ColumnChoice) []int {
	source := b.plan.Source
	var indexes []int
	for index, column := range source.Columns {
		if takes(choice, column.Name) {
			indexes = append(indexes, index)
		}
	}
	if choice != nil {
		for _, name := range choice.Names {
			b.checkChosen(name, choice.Except && slices.ContainsFunc(indexes, func(index int) bool { return source.Columns[index].Added }))
		}
	}
	return indexes
}

// checkChosen keeps a misspelt or renamed column from reaching the trail. A wildcard's tables need not all have it.
func (b *builder) checkChosen(name ast.Ident, takesNewColumn bool) {
	source := b.plan.Source
	switch dropped := slices.ContainsFunc(source.Dropped, name.Matches); {
	case dropped && takesNewColumn:
		b.problems.Report(diag.Errorf(name.Pos, "column %s of %s is gone and another has come, which may be the same one renamed", name, source.Name).
			Fix("take %s out of the list, and put the new name in if it is", name))
	case dropped || slices.ContainsFunc(source.Computed, name.Matches):
	case !b.plan.Rule.Source.Wild() || !b.KnownColumns[strings.ToLower(name.Text)]:
		_, err := filters.FindColumn(source, name)
		b.problems.Add(name.Pos, err)
	}
}

func takes(choice *ast.ColumnChoice, column string) bool {
	return choice == nil || choice.Except != slices.ContainsFunc(choice.Names, func(name ast.Ident) bool { return name.Matches(column) })
}

// buildOutput makes the shape that a TABLE writes to the trail.
func (b *builder) buildOutput(name change.Name) {
	rule, source := b.plan.Rule, b.plan.Source
	if b.plan.Output = source; rule.Cols == nil && rule.ColMap == nil && rule.KeyCols == nil && name == source.Name {
		return
	}
	output := *source
	output.Name, output.Columns, b.plan.Output = name, nil, &output
	keeps := func(name string) bool {
		return takes(rule.Cols, name) && (rule.ColMap == nil || rule.ColMap.UseDefaults)
	}
	var values []columnValue
	for _, index := range b.chosen(rule.Cols) {
		if column := source.Columns[index]; keeps(column.Name) {
			value := newColumnValue(filters.Stored{Expr: filters.ColumnExpr(source, index)}, filters.Uses{Columns: []int{index}}, rule.Pos)
			value.name = column.Name
			output.Columns, values = append(output.Columns, column), append(values, value)
		}
	}
	if rule.ColMap != nil {
		for _, entry := range rule.ColMap.Entries {
			values = b.outputColumn(entry, values)
		}
	}
	leftOut := func(name string) bool { return !keeps(name) || slices.Contains(output.ColumnNames(), name) }
	output.Dropped, output.Computed = slices.DeleteFunc(slices.Clone(source.Dropped), leftOut), slices.DeleteFunc(slices.Clone(source.Computed), leftOut)
	if len(values) == 0 && b.problems == nil {
		b.problems.Report(diag.Errorf(rule.Pos, "no column of %s is left for the trail", source.Name))
	}
	b.chooseOutputKey(values)
	if rule.Cols != nil || rule.ColMap != nil {
		b.plan.projection = values
	}
}

// outputColumn adds a COLMAP entry, in place of the source column of its name if there is one.
func (b *builder) outputColumn(entry ast.Assignment, values []columnValue) []columnValue {
	source, output := b.plan.Source, b.plan.Output
	expr, uses, err := b.scope.Compile(entry.Value)
	if b.problems.Add(entry.Value.Pos, err); err != nil {
		return values
	}
	value := newColumnValue(filters.Stored{Expr: expr}, uses, entry.Name.Pos)
	column := change.Column{Name: entry.Name.Text, Type: expr.Type}
	column.Logged = value.recomputable() && !slices.ContainsFunc(uses.Columns, func(input int) bool { return !source.Columns[input].Logged })
	if namesakes := entry.Name.Find(source.ColumnNames()); len(namesakes) == 1 {
		column.ID, column.Name = source.Columns[namesakes[0]].ID, source.Columns[namesakes[0]].Name
	}
	value.name = column.Name
	if index := slices.Index(output.ColumnNames(), column.Name); index >= 0 {
		output.Columns[index], values[index] = column, value
		return values
	}
	output.Columns = append(output.Columns, column)
	return append(values, value)
}

// chooseOutputKey takes KEYCOLS, or else for each of the source's key columns the one that is computed from it alone.
func (b *builder) chooseOutputKey(values []columnValue) {
	rule, source, output := b.plan.Rule, b.plan.Source, b.plan.Output
	for i := range output.Columns {
		output.Columns[i].Key = false
	}
	mark := func(index int, pos diag.Pos) {
		if output.Columns[index].Key = true; !values[index].recomputable() && !source.ResultSet {
			b.problems.Report(diag.Errorf(pos, "key column %s depends on more than the row", output.Columns[index].Name).Fix("name others in KEYCOLS"))
		}
		b.checkLogged(pos, "KEYCOLS", filters.Uses{}, values[index].uses.Columns)
	}
	for _, name := range rule.KeyCols {
		index, err := filters.FindColumn(output, name)
		if b.problems.Add(name.Pos, err); err == nil {
			mark(index, name.Pos)
		}
	}
	for input, column := range source.Columns {
		if !column.Key || rule.KeyCols != nil || b.problems != nil {
			continue
		}
		derived := func(value columnValue) bool { return value.alone && value.uses.Columns[0] == input }
		index := slices.Index(output.ColumnNames(), column.Name)
		if index < 0 {
			index = slices.IndexFunc(values, derived)
		}
		if index >= 0 {
			mark(index, rule.Pos)
		} else if b.plan.operations() != ast.OnInsert {
			b.problems.Report(diag.Errorf(rule.Pos, "key column %s of %s is left out of the trail", column.Name, source.Name).Fix("keep it, or name another key in KEYCOLS"))
		}
	}
}

// Carries reports whether a TABLE writes a source column as it is, under its own name.
func (p *Plan) Carries(name string) bool {
	index := slices.IndexFunc(p.Output.Columns, func(c change.Column) bool { return c.Name == name })
	return index >= 0 && (p.projection == nil || p.projection[index].Column != nil && p.Source.Columns[p.projection[index].Index].Name == name)
}

// project makes the images for the trail. The old one is computed as the new one is, so that it gives nothing away.
func (t *Task) project(rows *change.Arena) {
	record, values := t.Record, t.Plan.projection
	if t.Kind != change.Delete {
		if t.New = t.Row; values != nil {
			if t.New = rows.Row(len(values)); !t.fill(values) {
				return
			}
		}
	}
	if t.Plan.tokens != nil {
		t.buildTokens()
	}
	if t.Kind == change.Insert || record.Before == nil {
		return
	} else if t.Old = record.Before; values == nil {
		return
	}
	current := t.Row
	t.Row, t.Old = record.Before, rows.Row(len(values))
	for i := range values {
		if value := &values[i]; value.recomputable() {
			if old := value.Eval(&t.Env); old.State != change.Invalid && t.Plan.Output.Columns[i].Logged {
				t.Old[i] = old
			}
		}
	}
	t.Row = current
}
