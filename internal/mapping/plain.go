package mapping

import (
	"slices"

	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/paramfile/ast"
)

// PlainColumn returns the target's column that a MAP fills with a source column as it is, or nil.
func PlainColumn(rule *ast.Rule, target *db.Table, source string) *db.Column {
	names := target.ColumnNames()
	found := findNamesake(rule.ColMatch, source, names)
	if colMap := rule.ColMap; colMap != nil {
		taken := !colMap.UseDefaults
		for _, entry := range colMap.Entries {
			if value := entry.Value; value.Kind == ast.Name && value.Qualifier.Text == "" && value.Ident().Matches(source) {
				found, taken = entry.Name.Find(names), false
				break
			}
			taken = taken || slices.Equal(entry.Name.Find(names), found)
		}
		if taken {
			return nil
		}
	}
	if len(found) != 1 {
		return nil
	}
	return target.Columns[found[0]]
}

// TagsRows reports whether a MAP puts a literal in a key of its target, as those do that share one with other sources.
func TagsRows(rule *ast.Rule, target *db.Table) bool {
	return rule.ColMap != nil && slices.ContainsFunc(rule.ColMap.Entries, func(entry ast.Assignment) bool {
		return (entry.Value.Kind == ast.String || entry.Value.Kind == ast.Number) && slices.ContainsFunc(target.Keys, func(key db.Key) bool {
			return slices.ContainsFunc(key.Columns, func(column *db.Column) bool { return entry.Name.Matches(column.Name) })
		})
	})
}
