package postgres

import (
	"fmt"
	"slices"
	"strings"

	"github.com/trailhook/trailhook/apply"
	"github.com/trailhook/trailhook/apply/plan"
	"github.com/trailhook/trailhook/internal/db"
	pg "github.com/trailhook/trailhook/internal/db/postgres"
	"github.com/trailhook/trailhook/internal/db/postgres/binform"
	"github.com/trailhook/trailhook/trail/change"
)

// Statements implements apply.Target.
func (t *Target) Statements(shape *plan.Shape) *apply.Statements {
	columns := shape.ArgColumns()
	one := &db.Statement{Role: shape.Role, Scans: scansOf(shape)}
	single := writer{shape: shape, columns: columns}
	for i, column := range columns {
		one.Inputs = append(one.Inputs, column.Type)
		single.values = append(single.values, pg.Placeholder(i)+"::"+column.Cast)
	}
	one.SQL = single.sql()
	statements := &apply.Statements{One: one, Uncounted: shape.Kind == change.Upsert || shape.Lenient}
	switch forms, inserts := formsOf(columns), shape.Kind == change.Insert; {
	case len(columns) == 0:
	case inserts && !slices.Contains(forms, nil):
		statements.Many = copyIn(shape, binaryCopy(forms))
	case inserts && !slices.ContainsFunc(columns, func(c *db.Column) bool { return c.Type.Class == change.Bytes }): // A text COPY would take those in hex.
		statements.Many = copyIn(shape, textCopy)
	case inserts || shape.Target.Key != nil || shape.ByRow && shape.Kind != change.Upsert:
		statements.Many, statements.Fit = joinArrays(shape, forms), fitBytes
	}
	return statements
}

// formsOf has a nil for a column whose values only the server can read.
func formsOf(columns []*db.Column) []*binform.Form {
	forms := make([]*binform.Form, len(columns))
	for i, column := range columns {
		if forms[i] = binform.Of(column.Cast); column.Enum {
			forms[i] = binform.Text
		}
	}
	return forms
}

// scansOf leaves the plans of triggers alone.
func scansOf(shape *plan.Shape) db.Scans {
	switch {
	case shape.Order == plan.Observed && shape.SetsOff:
	case shape.Kind == change.Insert:
		return db.AnyScans
	case shape.Target.Key != nil:
		return db.IndexScans
	}
	return db.UsualScans
}

// writer spells a shape's statement. values holds the SQL for each argument, drawn from source if there is one.
type writer struct {
	shape   *plan.Shape
	columns []*db.Column
	values  []string
	source  string
	// located means that source has the place of each row.
	located bool
}

func names(columns []*db.Column) string {
	quoted := make([]string, len(columns))
	for i, column := range columns {
		quoted[i] = pg.Quote(column.Name)
	}
	return strings.Join(quoted, ", ")
}

func (w writer) sql() string {
	switch shape := w.shape; {
	case shape.Kind == change.Insert:
		return w.insert(w.columns, w.values, w.with("FROM"))
	case shape.Kind == change.Upsert:
		return w.upsert()
	case shape.Kind == change.Delete:
		return w.delete()
	case len(shape.Set) == 0:
		return "SELECT FROM " + only(shape.Target.Table) + " t" + strings.Replace(w.with("FROM"), " FROM", ",", 1) + " WHERE " + w.where()
	case shape.Renumbers && !shape.SetsOff:
		return w.renumber()
	}
	return w.update(func(*db.Column) bool { return true })
}

func (w writer) with(keyword string) string {
	if w.source == "" {
		return ""
	}
	return " " + keyword + " " + w.source
}

func (w writer) insert(columns []*db.Column, values []string, rest string) string {
	into := "INSERT INTO " + pg.QuoteTable(w.shape.Target.Table.Name)
	if len(columns) == 0 {
		return into + " DEFAULT VALUES"
	}
	if into += " (" + names(columns) + ") OVERRIDING SYSTEM VALUE "; rest == "" {
		return into + "VALUES (" + strings.Join(values, ", ") + ")"
	}
	return into + "SELECT " + strings.Join(values, ", ") + rest
}

func (w writer) delete() string {
	return "DELETE FROM " + only(w.shape.Target.Table) + " t" + w.with("USING") + " WHERE " + w.where()
}

func (w writer) assignments(wanted func(*db.Column) bool, value func(int) string) string {
	var parts []string
	for i, column := range w.columns[:len(w.shape.Set)] {
		if wanted(column) {
			parts = append(parts, pg.Quote(column.Name)+" = "+value(i))
		}
	}
	return strings.Join(parts, ", ")
}

func (w writer) update(wanted func(*db.Column) bool) string {
	assignments := w.assignments(wanted, func(i int) string { return w.values[i] })
	return "UPDATE " + only(w.shape.Target.Table) + " t SET " + assignments + w.with("FROM") + " WHERE " + w.where()
}

// renumber deletes and inserts the row, since no UPDATE can set an identity that is GENERATED ALWAYS.
func (w writer) renumber() string {
	columns := slices.DeleteFunc(slices.Clone(w.shape.Target.Table.Columns), func(column *db.Column) bool { return column.Generated })
	values := make([]string, len(columns))
	for i, column := range columns {
		if values[i] = "gone." + pg.Quote(column.Name); slices.Contains(w.columns[:len(w.shape.Set)], column) {
			values[i] = w.values[slices.Index(w.columns, column)]
		}
	}
	return "WITH gone AS (" + w.delete() + " RETURNING *) " + w.insert(columns, values, " FROM gone")
}

func (w writer) upsert() string {
	count, key := len(w.shape.Set), w.columns[len(w.shape.Set):]
	changeable := func(column *db.Column) bool { return !column.Identity && !slices.Contains(key, column) }
	changes := slices.ContainsFunc(w.columns[:count], changeable)
	if w.shape.Target.Key == nil {
		found := "SELECT FROM " + only(w.shape.Target.Table) + " t WHERE " + w.where()
		if changes {
			found = w.update(changeable) + " RETURNING 1"
		}
		return "WITH found AS (" + found + ") " + w.insert(w.columns[:count], w.values[:count], " WHERE NOT EXISTS (SELECT FROM found)")
	}
	action := "NOTHING"
	if changes {
		action = "UPDATE SET " + w.assignments(changeable, func(i int) string { return "excluded." + pg.Quote(w.columns[i].Name) })
	}
	// The key's own arguments are mentioned only so that the server learns their types.
	used := " WHERE true OR ROW(" + strings.Join(w.values[count:], ", ") + ") IS NULL"
	return w.insert(w.columns[:count], w.values[:count], w.with("FROM")+used) + " ON CONFLICT (" + names(key) + ") DO " + action
}

// where finds the row. Of identical rows it takes one.
func (w writer) where() string {
	if w.located {
		return "t.tableoid = u.part AND t.ctid = u.place"
	}
	target := w.shape.Target
	var conditions []string
	for i := len(w.shape.Set); i < len(w.columns); i++ {
		conditions = append(conditions, equals(w.columns[i], w.values[i], target.Whole))
	}
	all := strings.Join(conditions, " AND ")
	if !target.Whole {
		return all
	}
	return "(t.tableoid, t.ctid) = (SELECT t.tableoid, t.ctid FROM " + only(target.Table) + " t WHERE " + all + " LIMIT 1)"
}

// equals compares a column with a value. Rows with no key are told apart by their text, because
// some types have no equality, and others call different values equal.
func equals(column *db.Column, value string, identical bool) string {
	name := "t." + pg.Quote(column.Name)
	sameText := fmt.Sprintf(`%s::text COLLATE "C" %s %s::%s::text`, name, map[bool]string{false: "IS NOT DISTINCT FROM", true: "="}[column.NotNull], value, column.Type.Name)
	if identical && !column.Exact {
		return sameText
	}
	condition := name + " = " + value
	if column.Type.Custom {
		condition = name + "::" + column.Cast + " = " + value // A domain over an enum has no operators.
	}
	if !column.NotNull {
		condition = fmt.Sprintf("(%s OR %s IS NULL AND %s IS NULL)", condition, name, value)
	}
	if identical && column.Type.Class == change.Decimal {
		condition += " AND " + sameText
	}
	return condition
}
