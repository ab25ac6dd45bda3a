package mysql

import (
	"fmt"
	"slices"
	"strings"

	"github.com/trailhook/trailhook/apply"
	"github.com/trailhook/trailhook/apply/plan"
	"github.com/trailhook/trailhook/internal/db"
	my "github.com/trailhook/trailhook/internal/db/mysql"
	"github.com/trailhook/trailhook/trail/change"
)

// longestSet keeps what the server parses a statement into within its cache.
const longestSet = 32 << 10

// Statements implements apply.Target.
func (t *Target) Statements(shape *plan.Shape) *apply.Statements {
	w := writer{shape: shape, columns: shape.ArgColumns(), table: my.QuoteTable(shape.Target.Table.Name)}
	statements := &apply.Statements{One: &db.Statement{SQL: w.sql(), Role: shape.Role}, Uncounted: shape.Kind == change.Upsert || shape.Lenient}
	for _, column := range w.columns {
		statements.One.Inputs = append(statements.One.Inputs, column.Type)
	}
	if set := w.setForm(); set != nil {
		set.limit = min(t.MaxPacket/2, longestSet)
		statements.Many, statements.Fit = set.op, set.fit
	}
	return statements
}

// writer spells a shape's statements.
type writer struct {
	shape   *plan.Shape
	columns []*db.Column
	table   string
}

func list(columns []*db.Column, separator string, item func(index int, name string) string) string {
	items := make([]string, len(columns))
	for i, column := range columns {
		items[i] = item(i, my.Quote(column.Name))
	}
	return strings.Join(items, separator)
}

func names(columns []*db.Column) string {
	return list(columns, ", ", func(_ int, name string) string { return name })
}

func (w writer) written() []*db.Column { return w.columns[:len(w.shape.Set)] }

func (w writer) key() []*db.Column { return w.columns[len(w.shape.Set):] }

func (w writer) into(columns []*db.Column) string {
	return "INSERT INTO " + w.table + " (" + names(columns) + ") "
}

func (w writer) sql() string {
	values := list(w.written(), ", ", func(i int, _ string) string { return my.Placeholder(i) })
	switch w.shape.Kind {
	case change.Insert:
		return w.into(w.written()) + "VALUES (" + values + ")"
	case change.Delete:
		return "DELETE FROM " + w.table + w.where()
	case change.Upsert:
		// ON DUPLICATE KEY would also take a row that only shares another key, and REPLACE would cascade.
		return w.update() + my.Then + w.into(w.written()) + "SELECT " + values + " FROM DUAL WHERE NOT EXISTS (SELECT 1 FROM " + w.table + w.where() + ")"
	}
	return w.update()
}

func (w writer) update() string {
	assignments := list(w.written(), ", ", func(i int, name string) string { return name + " = " + my.Placeholder(i) })
	if assignments == "" {
		assignments = fmt.Sprintf("%s = %[1]s", names(w.key()[:1]))
	}
	return "UPDATE " + w.table + " SET " + assignments + w.where()
}

// where finds the row. Rows with no key are told apart by their bytes, whatever a collation says, and of identical ones it takes one.
func (w writer) where() string {
	whole := w.shape.Target.Whole
	conditions := list(w.key(), " AND ", func(i int, name string) string {
		t, value := w.key()[i].Type, my.Placeholder(len(w.shape.Set)+i)
		switch {
		case t.Class == change.JSON:
			return name + " <=> CAST(" + value + " AS JSON)"
		case t.Class == change.Bytes && t.Custom:
			return "CAST(" + name + " AS BINARY) <=> " + value
		case t.Class != change.Text || !whole:
			return name + " <=> " + value
		case t.Padded:
			value = "RTRIM(" + value + ")"
		}
		return fmt.Sprintf("%s <=> %s AND CAST(CONVERT(%[1]s USING utf8mb4) AS BINARY) <=> CAST(%[2]s AS BINARY)", name, value)
	})
	if whole {
		conditions += " LIMIT 1"
	}
	return " WHERE " + conditions
}

// setForm returns nil if the shape has none.
func (w writer) setForm() *set {
	shape, target := w.shape, w.shape.Target
	rows := &set{statement: &db.Statement{Role: shape.Role}, shape: shape, written: shape.Set, head: w.into(w.written()) + "VALUES ", most: 1 << 20}
	overwrite := " ON DUPLICATE KEY UPDATE " + list(w.written(), ", ", func(_ int, name string) string { return name + " = VALUES(" + name + ")" })
	switch {
	case shape.Kind == change.Insert && len(shape.Set) > 0:
	case target.Key == nil || shape.Kind == change.Insert || slices.ContainsFunc(w.key(), func(column *db.Column) bool { return column.Type.Class == change.JSON }):
		return nil
	case shape.Kind == change.Delete:
		// MariaDB makes a longer list into a subquery, which a DELETE runs for each row of the table.
		rows.matched, rows.head, rows.tail, rows.most = shape.Match, "DELETE FROM "+w.table+" WHERE ("+names(w.key())+") IN (", ")", 900/len(shape.Match)
	case len(target.Table.Keys) > 1 || len(shape.Set) == 0:
		return nil
	case shape.Kind == change.Upsert:
		rows.tail = overwrite
	case w.couldInsert():
		rows.matched, rows.head, rows.tail, rows.statement.SQL = shape.Match, w.into(w.columns)+"VALUES ", overwrite, my.UpdatesByInsert
	default:
		return nil
	}
	return rows
}

// couldInsert reports whether an update's values make a row that the server would accept, as it must before it sees the duplicate key.
func (w writer) couldInsert() bool {
	table := w.shape.Target.Table
	return !slices.ContainsFunc(w.key(), func(column *db.Column) bool { return slices.Contains(w.written(), column) }) &&
		!slices.ContainsFunc(table.Columns, func(column *db.Column) bool {
			return !column.Generated && !slices.Contains(w.columns, column) && (column.NotNull || table.Checked)
		})
}
