package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/trailhook/trailhook/internal/convert"
	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/internal/db/postgres/binform"
	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/trail/change"
)

// DescribeCall implements db.Calls.
func (c *Conn) DescribeCall(ctx context.Context, sql db.Template) (*db.Call, error) {
	call := &db.Call{Statement: db.Statement{SQL: sql.Render(Placeholder), Role: db.AsClient}, Reads: db.AllTables}
	description, tree, err := c.parseTree(ctx, call.SQL)
	if err != nil {
		return nil, err
	}
	if call.Outputs, err = c.fields(ctx, description.Fields); err != nil {
		return nil, err
	}
	call.Open = slices.ContainsFunc(call.Outputs, func(field db.Field) bool { return field.Cursor })
	arrays := make([]Array, len(description.ParamOIDs))
	for i, oid := range description.ParamOIDs {
		t, err := c.TypeOf(ctx, oid, -1)
		if err != nil {
			return nil, err
		}
		var form *binform.Form
		if t.Class == change.Int || t.Class == change.Bytes { // The server is left to say what is wrong with any other value.
			form = binform.Of(t.Cast)
		}
		call.Inputs, arrays[i] = append(call.Inputs, t.Type), ArrayOf(form, t.Cast)
	}
	if err := c.judge(ctx, call, tree); err != nil {
		return nil, err
	} else if !call.Pure {
		return call, c.noteKeyReaders(ctx, call)
	}
	call.Role = db.AnyRole
	first := call.Statement
	first.SQL = firstRow(call.SQL)
	call.First = &call.Statement
	if fits, err := c.yields(ctx, first.SQL, description.Fields); err != nil || !fits {
		return call, err
	}
	call.First = &first
	return call, c.addSetForm(ctx, call, sql, arrays, description.Fields)
}

// noteKeyReaders looks for a use of the last generated key, which a rollback does not take back.
func (c *Conn) noteKeyReaders(ctx context.Context, call *db.Call) error {
	found, err := c.Text(ctx, "SELECT $1 ~* $2 OR EXISTS (SELECT FROM pg_proc WHERE oid >= 16384 AND prosrc ~* $2)", call.SQL, "lastval|currval")
	c.session.readsKeys = c.session.readsKeys || found == change.True
	return err
}

// Syntax implements db.Calls.
func (c *Conn) Syntax() *db.Syntax { return db.UsualSyntax }

// firstRow puts the query on lines of its own, so that a comment at its end stays a comment.
func firstRow(query string) string {
	return "SELECT * FROM (\n" + query + "\n) trailhook_query LIMIT 1"
}

// addSetForm joins the query to arrays of inputs, if the server takes it that way.
func (c *Conn) addSetForm(ctx context.Context, call *db.Call, sql db.Template, arrays []Array, fields []pgconn.FieldDescription) error {
	if len(arrays) == 0 {
		return nil
	}
	var sources, names []string
	for i, array := range arrays {
		sources, names = append(sources, array.Unnest(i+1)), append(names, fmt.Sprintf("trailhook_%d", i))
	}
	query := sql.Render(func(i int) string { return "(" + arrays[i].Typed("trailhook_in."+names[i]) + ")" })
	set := &db.Statement{
		SQL: fmt.Sprintf("SELECT trailhook_in.trailhook_number, trailhook_out.* FROM ROWS FROM (%s) WITH ORDINALITY trailhook_in(%s, trailhook_number), LATERAL (%s) trailhook_out",
			strings.Join(sources, ", "), strings.Join(names, ", "), firstRow(query)),
		Inputs:  slices.Repeat([]change.Type{convert.Binary}, len(arrays)),
		Outputs: append([]db.Field{{Type: convert.Integer}}, call.Outputs...),
		Replan:  true,
	}
	fits, err := c.yields(ctx, set.SQL, fields)
	if fits {
		call.Set = set
		call.Pack = func(inputs []change.Row) change.Row {
			args := make(change.Row, len(arrays))
			for i, array := range arrays {
				args[i] = array.Pack(len(inputs), func(row int) change.Value { return inputs[row][i] })
			}
			return args
		}
	}
	return err
}

// yields reports whether the server accepts a statement, and its columns end with the given ones.
func (c *Conn) yields(ctx context.Context, sql string, fields []pgconn.FieldDescription) (fits bool, err error) {
	err = c.Try(ctx, func() error {
		description, err := c.pg.Prepare(ctx, "", sql, nil)
		fits = err == nil && len(description.Fields) >= len(fields) && slices.EqualFunc(description.Fields[len(description.Fields)-len(fields):], fields,
			func(a, b pgconn.FieldDescription) bool { return a.DataTypeOID == b.DataTypeOID })
		return Classify(err)
	})
	if diag.IsTransient(err) {
		return false, err
	}
	return fits, nil
}

func (c *Conn) fields(ctx context.Context, described []pgconn.FieldDescription) ([]db.Field, error) {
	var fields []db.Field
	for _, field := range slices.Clone(described) {
		t, err := c.TypeOf(ctx, field.DataTypeOID, field.TypeModifier)
		if err != nil {
			return nil, err
		}
		fields = append(fields, db.Field{Name: field.Name, Type: t.Type, Cursor: field.DataTypeOID == refcursorOID, Void: field.DataTypeOID == voidOID})
	}
	return fields, nil
}
