package mapping

import (
	"fmt"
	"slices"

	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/paramfile/ast"
	"github.com/trailhook/trailhook/sqlexec"
	"github.com/trailhook/trailhook/trail/change"
)

// SketchColumn is a column that a MAP's target would need.
type SketchColumn struct {
	change.Column
	// From is the source column that fills it as it is, if one does.
	From string
}

// Sketch returns the columns of a table that would suit a MAP. It leaves out those that only hooks can give a type: see LacksColumn.
func (c *Compiler) Sketch(source *change.Table, rule *ast.Rule) (columns []SketchColumn) {
	b := &builder{Compiler: c, plan: &Plan{Rule: rule, Source: source}, read: map[*sqlexec.Hook]bool{}, codeRead: map[*sqlexec.Hook]bool{}}
	b.openScope(source, rule.Variables)
	b.scope.QuotedLiterals = b.quotesAreLiterals()
	var entries []ast.Assignment
	if rule.ColMap != nil {
		entries = rule.ColMap.Entries
	}
	for _, column := range source.Columns {
		if rule.ColMap == nil || rule.ColMap.UseDefaults {
			columns = append(columns, SketchColumn{column, column.Name})
		}
	}
	for _, entry := range entries {
		index := slices.IndexFunc(columns, func(c SketchColumn) bool { return entry.Name.Matches(c.Name) })
		expr, uses, err := b.scope.Compile(entry.Value)
		next := SketchColumn{Column: change.Column{Name: entry.Name.Text, Type: expr.Type}}
		switch {
		case err == nil && expr.Column != nil:
			next.Column, next.From, next.Key = *expr.Column, expr.Column.Name, false
			next.Name = entry.Name.Text
		case index >= 0 && (err != nil || expr.Constant):
			next.Type = columns[index].Type
		case err != nil:
			continue
		}
		if index >= 0 {
			next.Name, next.Key = columns[index].Name, columns[index].Key
			columns[index] = next
			continue
		}
		if inputs := slices.Compact(uses.Columns); len(inputs) == 1 && !uses.Varies && source.Columns[inputs[0]].Key && !rule.ColMap.UseDefaults {
			next.Key = next.From != "" || entry.Name.Matches(source.Columns[inputs[0]].Name)
		}
		columns = append(columns, next)
	}
	return sketchKey(columns, source, rule)
}

// sketchKey takes KEYCOLS, or else the source's key if all of it is there. A MAP that inserts a row more than once gets none.
func sketchKey(columns []SketchColumn, source *change.Table, rule *ast.Rule) []SketchColumn {
	lacking := 0
	for _, column := range source.Columns {
		if column.Key {
			lacking++
		}
	}
	for _, column := range columns {
		if column.Key {
			lacking--
		}
	}
	for i, column := range columns {
		if columns[i].Key = column.Key && lacking == 0; rule.KeyCols != nil {
			columns[i].Key = slices.ContainsFunc(rule.KeyCols, func(name ast.Ident) bool { return name.Matches(column.Name) })
		}
		columns[i].Key = columns[i].Key && !KeepsHistory(rule)
	}
	return columns
}

// KeepsHistory reports whether a MAP inserts a row for other changes than inserts.
func KeepsHistory(rule *ast.Rule) bool {
	return rule.InsertsAll || rule.AsInserts != 0 || rule.ExceptionsOnly
}

// LacksColumn is the cause of the problem with a COLMAP entry whose column CREATETARGETS is to add.
type LacksColumn struct {
	Table  change.Name
	Column change.Column
}

func (l LacksColumn) Error() string {
	return fmt.Sprintf("%s has no column %s yet", l.Table, l.Column.Name)
}

func (b *builder) lacksColumn(entry ast.Assignment, table change.Name) error {
	expr, _, err := b.scope.Compile(entry.Value)
	if err != nil {
		return err
	}
	return diag.Errorf(entry.Name.Pos, "%w", LacksColumn{table, change.Column{Name: entry.Name.Text, Type: expr.Type}})
}

// Namesake returns the place of the target's column that takes a source column by name, or -1.
func Namesake(rule *ast.Rule, name string, targets []string) int {
	if found := findNamesake(rule.ColMatch, name, targets); len(found) == 1 {
		return found[0]
	}
	return -1
}
