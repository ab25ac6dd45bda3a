package postgres

import (
	"fmt"
	"slices"
	"strings"

	"github.com/trailhook/trailhook/apply/plan"
	"github.com/trailhook/trailhook/internal/convert"
	"github.com/trailhook/trailhook/internal/db"
	pg "github.com/trailhook/trailhook/internal/db/postgres"
	"github.com/trailhook/trailhook/internal/db/postgres/binform"
	"github.com/trailhook/trailhook/trail/change"
)

// fitBytes keeps a statement's arrays within the server's cache.
func fitBytes(writes []*plan.Write) int {
	size := 0
	for i, write := range writes {
		for _, value := range write.New {
			size += len(value.Data)
		}
		if size > 1<<20 {
			return i + 1
		}
	}
	return len(writes)
}

// joinArrays passes an array for each argument, so that the statement's size does not depend on the number of rows.
func joinArrays(shape *plan.Shape, forms []*binform.Form) func([]*plan.Write) db.Op {
	columns := shape.ArgColumns()
	set := writer{shape: shape, columns: columns}
	arrays := make([]pg.Array, len(columns))
	var sources []string
	for i, column := range columns {
		arrays[i] = pg.ArrayOf(forms[i], column.Cast)
		sources = append(sources, fmt.Sprintf("%s AS c%d", arrays[i].Unnest(i+1), i))
		set.values = append(set.values, arrays[i].Typed(fmt.Sprintf("u.c%d", i)))
	}
	set.source = "(SELECT " + strings.Join(sources, ", ") + ") u"
	statement := &db.Statement{SQL: set.sql(), Inputs: slices.Repeat([]change.Type{convert.Binary}, len(columns)), Role: shape.Role, Scans: scansOf(shape), Replan: true}
	indexes := slices.Concat(shape.Set, shape.Match, shape.Confirm)
	return func(writes []*plan.Write) db.Op {
		args := make(change.Row, len(indexes))
		for i, column := range indexes {
			value := func(row int) change.Value { return writes[row].New[column] }
			if i >= len(shape.Set) && i < len(shape.Set)+len(shape.Match) {
				value = func(row int) change.Value { return writes[row].Old[column] }
			}
			args[i] = arrays[i].Pack(len(writes), value)
		}
		if !shape.Target.Whole || shape.Kind == change.Insert {
			return db.Op{Statement: statement, Args: args}
		}
		located := *statement
		located.SQL = set.locating(writes).sql()
		return db.Op{Statement: &located, Args: args}
	}
}

// locating joins the source to a table with no key, so that one pass finds a row for each of its own, which all differ.
// A column is compared in the way that allows a hash join unless one of the writes has a NULL in it.
func (w writer) locating(writes []*plan.Write) writer {
	var conditions []string
	for i, index := range w.shape.Match {
		column := *w.shape.Target.Columns[index]
		column.NotNull = !slices.ContainsFunc(writes, func(write *plan.Write) bool { return write.Old[index].State != change.Present })
		conditions = append(conditions, equals(&column, w.values[len(w.shape.Set)+i], true))
	}
	for i := len(w.shape.Set) + len(w.shape.Match); i < len(w.columns); i++ {
		conditions = append(conditions, equals(w.columns[i], w.values[i], true))
	}
	w.located, w.source = true, "(SELECT DISTINCT ON (u.number) t.tableoid AS part, t.ctid AS place, u.* FROM (SELECT row_number() OVER () AS number, * FROM "+w.source+") u JOIN "+
		only(w.shape.Target.Table)+" t ON "+strings.Join(conditions, " AND ")+") u"
	return w
}
