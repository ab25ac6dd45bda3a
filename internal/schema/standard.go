package schema

import (
	"cmp"
	"strings"

	"github.com/trailhook/trailhook/trail/change"
)

// These spell what most dialects have in common.

// CreateIndex uses the index's Definition, or else its columns.
func CreateIndex(quote func(...string) string, table change.Name, index change.Index) string {
	var columns []string
	for _, name := range index.Columns {
		columns = append(columns, quote(name))
	}
	return "CREATE " + map[bool]string{true: "UNIQUE "}[index.Unique] + "INDEX " + quote(index.Name) + " ON " + quote(table.Schema, table.Table) + " " +
		cmp.Or(index.Definition, "("+strings.Join(columns, ", ")+")")
}

// AddColumn is Dialect.AddColumn, given the beginning of an ALTER TABLE and the quoted name.
func AddColumn(alter, name string, column Column, fill string) string {
	script := alter + "ADD COLUMN " + name + " " + column.Declared + column.Nullability()
	if fill != "" {
		script += " DEFAULT " + fill
	}
	switch column.Default {
	case fill:
		return script
	case "":
		return script + ";\n" + alter + "ALTER COLUMN " + name + " DROP DEFAULT"
	}
	return script + ";\n" + alter + "ALTER COLUMN " + name + " SET DEFAULT " + column.Default
}
