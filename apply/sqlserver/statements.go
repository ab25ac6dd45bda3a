package sqlserver

import (
	"fmt"
	"slices"
	"strings"

	"github.com/trailhook/trailhook/apply"
	"github.com/trailhook/trailhook/apply/plan"
	"github.com/trailhook/trailhook/internal/db"
	ms "github.com/trailhook/trailhook/internal/db/sqlserver"
	"github.com/trailhook/trailhook/trail/change"
)

// Statements implements apply.Target. A set's rows are staged, so no statement has more parameters than two rows have columns.
func (t *Target) Statements(shape *plan.Shape) *apply.Statements {
	columns := shape.ArgColumns()
	one, many := writer{shape: shape, columns: columns}, writer{shape: shape, columns: columns, staged: true}
	var inputs []change.Type
	for _, column := range columns {
		inputs = append(inputs, column.Type)
	}
	statements := &apply.Statements{One: &db.Statement{SQL: one.sql(), Inputs: inputs}, Uncounted: shape.Kind == change.Upsert || shape.Lenient}
	if len(columns) == 0 || shape.Kind != change.Insert && shape.Target.Key == nil {
		return statements
	}
	set := &db.Statement{SQL: many.sql(), Inputs: inputs}
	statements.Many = func(writes []*plan.Write) db.Op {
		rows, values := make([]change.Row, len(writes)), make(change.Row, 0, len(writes)*len(columns))
		for i, write := range writes {
			values = shape.AppendArgs(values, write)
			rows[i] = values[len(values)-len(columns):]
		}
		return db.Op{Statement: set, Rows: rows}
	}
	return statements
}

// writer spells a shape's statement, whose values are parameters or else staged.
type writer struct {
	shape   *plan.Shape
	columns []*db.Column
	staged  bool
}

func (w writer) table() string { return ms.QuoteTable(w.shape.Target.Table.Name) }

func (w writer) value(i int) string {
	if w.staged {
		return ms.Typed(fmt.Sprintf("s.c%d", i), w.columns[i].Type)
	}
	return ms.Typed(ms.Placeholder(i), w.columns[i].Type)
}

func (w writer) sql() string {
	switch w.shape.Kind {
	case change.Insert:
		return w.insert("")
	case change.Upsert:
		return w.update() + ";\n" + w.insert(" WHERE NOT EXISTS (SELECT 1 FROM "+w.table()+" t WHERE "+w.where()+")")
	case change.Delete:
		return "DELETE" + w.changed() + w.found()
	}
	return w.update()
}

func (w writer) insert(condition string) string {
	var names, values []string
	identity := false
	for i, column := range w.columns[:len(w.shape.Set)] {
		names, values, identity = append(names, ms.Quote(column.Name)), append(values, w.value(i)), identity || column.Identity
	}
	sql := "INSERT INTO " + w.table() + " DEFAULT VALUES"
	if w.staged {
		condition = " FROM " + ms.Stage + " s" + condition + " ORDER BY s.n"
	}
	if names != nil {
		sql = fmt.Sprintf("INSERT INTO %s (%s) SELECT %s%s", w.table(), strings.Join(names, ", "), strings.Join(values, ", "), condition)
	}
	if identity { // Only one table at a time can have it on.
		return "SET IDENTITY_INSERT " + w.table() + " ON;\n" + sql + ms.Finally + "SET IDENTITY_INSERT " + w.table() + " OFF"
	}
	return sql
}

func (w writer) update() string {
	var assignments []string
	for i, column := range w.columns[:len(w.shape.Set)] {
		if w.shape.Kind == change.Update || !column.Identity && !slices.Contains(w.columns[len(w.shape.Set):], column) {
			assignments = append(assignments, ms.Quote(column.Name)+" = "+w.value(i))
		}
	}
	if assignments == nil {
		return "SELECT 1 AS found FROM " + w.table() + " t" + w.joined() + " WHERE " + w.where()
	}
	return "UPDATE" + w.changed() + " SET " + strings.Join(assignments, ", ") + w.found()
}

// changed names the table. Of identical rows a statement takes one.
func (w writer) changed() string {
	if w.shape.Target.Whole {
		return " TOP (1) " + w.table()
	}
	return " t"
}

func (w writer) joined() string {
	if w.staged {
		return ", " + ms.Stage + " s"
	}
	return ""
}

func (w writer) found() string {
	if w.shape.Target.Whole {
		return " WHERE " + strings.ReplaceAll(" "+w.where(), " t.[", " [")
	}
	return " FROM " + w.table() + " t" + w.joined() + " WHERE " + w.where()
}

func (w writer) where() string {
	var conditions []string
	for i := len(w.shape.Set); i < len(w.columns); i++ {
		conditions = append(conditions, equals(w.columns[i], w.value(i), w.shape.Target.Whole))
	}
	return strings.Join(conditions, " AND ")
}

// equals compares a column with a value. Rows with no key are told apart by their bytes, whatever a collation says.
func equals(column *db.Column, value string, identical bool) string {
	name, t := " t."+ms.Quote(column.Name), column.Type
	condition := name + " = " + value
	switch {
	case t.Class == change.Text && (identical || ms.Legacy(t) || t.Custom):
		exact := "CAST(CAST(%s AS nvarchar(max)) AS varbinary(max))"
		if t.Padded {
			exact = "CAST(RTRIM(CAST(%s AS nvarchar(max))) AS varbinary(max))"
		}
		condition = fmt.Sprintf(exact+" = "+exact, name, value)
	case t.Class == change.Text && !t.Wide: // Against nvarchar, a varchar column would be converted and its index not used.
		condition = fmt.Sprintf("%s = CAST(%s COLLATE %s AS varchar(8000))", name, value, column.Collation)
	case t.Class == change.Text:
		condition += " COLLATE " + column.Collation
	case t.Class == change.Bytes && (identical || t.Custom):
		condition = fmt.Sprintf("CAST(%s AS varbinary(max)) = %s AND DATALENGTH(%[1]s) = DATALENGTH(%[2]s)", name, value)
	}
	if column.NotNull {
		return condition
	}
	return fmt.Sprintf("(%s OR %s IS NULL AND %s IS NULL)", condition, name, value)
}
