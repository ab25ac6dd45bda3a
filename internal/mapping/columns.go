package mapping

import (
	"cmp"
	"slices"
	"strings"

	"github.com/trailhook/trailhook/filters"
	"github.com/trailhook/trailhook/internal/convert"
	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/paramfile/ast"
	"github.com/trailhook/trailhook/trail/change"
)

// buildTarget maps columns by name in source order, so that a mirror's rows need no copying, and then as COLMAP lists them.
func (b *builder) buildTarget(table *db.Table) {
	rule := b.plan.Rule
	target := &Target{Table: table, Reach: table.Family}
	b.plan.Target = target
	colMap := cmp.Or(rule.ColMap, &ast.Assignments{UseDefaults: true})
	listed, names := make([]*db.Column, len(colMap.Entries)), table.ColumnNames()
	for i, entry := range colMap.Entries {
		index, err := filters.Find(entry.Name, names, "column", table.Name.String())
		if err != nil && b.File.CreateTargets && entry.Name.Find(names) == nil {
			err = b.lacksColumn(entry, table.Name)
		}
		if b.problems.Add(entry.Name.Pos, err); err != nil {
			continue
		}
		if listed[i] = table.Columns[index]; listed[i].Generated || slices.Contains(listed[:i], listed[i]) {
			b.problems.Report(diag.Errorf(entry.Name.Pos, "column %s of %s is generated or mapped already", entry.Name, table.Name).Fix("take it out of COLMAP"))
		}
	}
	if slices.Contains(listed, nil) {
		return
	}
	var unmatched []change.Column
	if colMap.UseDefaults {
		unmatched = b.mapByName(target, listed)
	}
	for i, entry := range colMap.Entries {
		b.scope.Width = listed[i].Type.Length
		value, uses := b.stored(entry, listed[i].Type)
		target.add(listed[i], newColumnValue(value, uses, entry.Name.Pos))
		if applied := b.plan.As[change.Delete]; applied != 0 && applied != change.Delete {
			b.need(uses)
		}
		unmatched = slices.DeleteFunc(unmatched, func(column change.Column) bool {
			return slices.ContainsFunc(uses.Columns, func(input int) bool { return b.plan.Source.Columns[input].Name == column.Name })
		})
	}
	b.checkUnmatched(unmatched)
	if b.problems != nil {
		return
	}
	target.mirror = len(target.values) == len(b.plan.Source.Columns)
	for i, value := range target.values {
		target.mirror = target.mirror && value.Column != nil && value.Index == i && value.Apply == nil
	}
	b.chooseLocator(target)
}

func newColumnValue(value filters.Stored, uses filters.Uses, pos diag.Pos) columnValue {
	inputs := slices.Compact(slices.Sorted(slices.Values(uses.Columns)))
	return columnValue{Stored: value, uses: uses, pos: pos, alone: len(inputs) == 1 && !uses.Varies}
}

func (t *Target) add(column *db.Column, value columnValue) {
	value.name = column.Name
	t.Columns, t.values = append(t.Columns, column), append(t.values, value)
}

// mapByName returns the source columns that have no namesake in the target.
func (b *builder) mapByName(target *Target, listed []*db.Column) (unmatched []change.Column) {
	source, table, pos := b.plan.Source, target.Table, b.plan.Rule.Pos
	names, sourceNames := table.ColumnNames(), source.ColumnNames()
	namesake := func(name string) *db.Column {
		found := findNamesake(b.plan.Rule.ColMatch, name, names)
		if len(found) != 1 || names[found[0]] != name && slices.Contains(sourceNames, names[found[0]]) {
			return nil
		}
		return table.Columns[found[0]]
	}
	open := func(column *db.Column) bool {
		return column != nil && !column.Generated && !slices.Contains(listed, column)
	}
	for i, from := range source.Columns {
		column := namesake(from.Name)
		if column == nil || slices.Contains(target.Columns, column) {
			unmatched = append(unmatched, from)
			continue
		} else if !open(column) {
			continue
		}
		if from.Retyped && from.Type.Name != column.Type.Name && !b.plan.Rule.ExceptionsOnly && !(from.Intact && (b.File.DDL || convert.Holds(column.Type, from.Type))) {
			b.problems.Report(diag.Errorf(pos, "column %s of %s has become %s on the source, and is %s in %s", from.Name, source.Name, from.Type.Name, column.Type.Name, table.Name).
				Fix("change its type on the target too, or keep it with COLMAP (USEDEFAULTS, %s = %s)", column.Name, from.Name))
		}
		value := b.storeAs(pos, "column "+from.Name+" of "+source.Name.String(), filters.ColumnExpr(source, i), column.Type)
		target.add(column, columnValue{Stored: value, uses: filters.Uses{Columns: []int{i}}, pos: pos, alone: true})
	}
	if b.plan.Rule.ExceptionsOnly {
		return unmatched
	}
	for _, name := range source.Dropped {
		if column := namesake(name); open(column) && !slices.Contains(target.Columns, column) {
			b.problems.Report(diag.Errorf(pos, "column %s of %s has been dropped or renamed on the source, and is still in %s", name, source.Name, table.Name).
				Fix("do the same on the target, or keep it with COLMAP (USEDEFAULTS, %s = @COLSTAT (MISSING))", column.Name))
		}
	}
	for _, name := range source.Computed {
		if column := namesake(name); open(column) {
			b.problems.Report(diag.Errorf(pos, "column %s of %s is generated, so the log does not carry it, and in %s it is not", name, source.Name, table.Name).
				Fix("make it generated on the target, or compute it in COLMAP"))
		}
	}
	return unmatched
}

// findNamesake tries COLMATCH's pairs, then the name itself, then the name without COLMATCH's affixes.
func findNamesake(match ast.ColMatch, name string, names []string) []int {
	for _, pair := range slices.Backward(match.Names) {
		if found := pair[0].Find(names); pair[1].Matches(name) && found != nil {
			return found
		}
	}
	found := ast.Ident{Text: name}.Find(names)
	if found == nil && len(match.Prefixes)+len(match.Suffixes) > 0 {
		for i, candidate := range names {
			if strings.EqualFold(match.Simplify(candidate), match.Simplify(name)) {
				found = append(found, i)
			}
		}
	}
	return found
}

// checkUnmatched lets a COLMAP leave columns behind, unless they are newer than the capture and so than the COLMAP.
func (b *builder) checkUnmatched(unmatched []change.Column) {
	rule, source, table := b.plan.Rule, b.plan.Source.Name, b.plan.Target.Table.Name
	var left []string
	for _, column := range unmatched {
		switch {
		case rule.ExceptionsOnly:
		case column.Added:
			b.problems.Report(diag.Errorf(rule.Pos, "column %s (%s) has been added to %s on the source, and %s has no such column", column.Name, column.Type.Name, source, table).
				Fix("add it to the target as it was added to the source, or list the columns to keep in a COLMAP without USEDEFAULTS"))
		case rule.ColMap == nil:
			b.problems.Report(diag.Errorf(rule.Pos, "column %s of %s has no column of that name in %s", column.Name, source, table).
				Fix("add it to the target, or leave it behind with COLMAP (USEDEFAULTS)"))
		default:
			left = append(left, column.Name)
		}
	}
	if left != nil {
		b.plan.Notes.Report(diag.Errorf(rule.Pos, "%s is not carried from %s to %s", strings.Join(left, ", "), source, table).Rank(diag.Note))
	}
	if len(b.plan.Target.Columns) == 0 && b.problems == nil {
		b.problems.Report(diag.Errorf(rule.Pos, "no column of %s is mapped to %s", source, table).Fix("list them in COLMAP"))
	}
}
