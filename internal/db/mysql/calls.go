package mysql

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/trailhook/trailhook/internal/convert"
	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/internal/db/mysql/ddl"
	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/trail/change"
)

// Syntax implements db.Calls.
func (c *Conn) Syntax() *db.Syntax { return ddl.Syntax }

// DescribeCall implements db.Calls. A query's inputs keep the types of their values.
func (c *Conn) DescribeCall(ctx context.Context, sql db.Template) (*db.Call, error) {
	defer context.AfterFunc(ctx, c.interrupt)()
	call := &db.Call{Statement: db.Statement{SQL: sql.Render(Placeholder), Role: db.AsClient}, Reads: db.AllTables}
	if slices.ContainsFunc(sql.Parts, func(part string) bool { return strings.Contains(part, "\x00") }) {
		return nil, diag.Faultf("42000", "it holds a NUL character")
	}
	parts, err := c.prepare(call.SQL)
	if err != nil {
		return nil, err
	}
	call.Outputs = describeFields(parts[0].fields)
	if sql.Routine != nil {
		describeRoutine(call, sql.Routine)
		return call, nil
	}
	for _, t := range sql.Types {
		call.Inputs = append(call.Inputs, inputType(t))
	}
	text := sql.Render(func(int) string { return "?" })
	words := ddl.Split(text, ddl.Mode{})
	if call.Open = words.Is("CALL"); call.Open {
		call.Outputs, call.Reason = nil, "it calls a procedure"
		return call, nil
	}
	if err := c.describeOutputs(call, sql); err != nil {
		return nil, err
	}
	if err := c.judge(ctx, call, text); err != nil || !call.Pure {
		return call, err
	}
	call.Role, call.First = db.AnyRole, &call.Statement
	if limited := call.Statement; !slices.ContainsFunc(words.Rest, func(word string) bool { return strings.EqualFold(word, "LIMIT") || strings.EqualFold(word, "FETCH") }) {
		limited.SQL += "\nLIMIT 1"
		if _, err := c.prepare(limited.SQL); err == nil {
			call.First = &limited
		}
	}
	return call, c.addSetForm(ctx, call, sql, parts[0].fields)
}

func describeRoutine(call *db.Call, routine *db.Routine) {
	call.Select, call.Open, call.Reason = !routine.Procedure, routine.Procedure, "it calls "+routine.Name+", which may read or change anything"
	if routine.Procedure {
		call.Outputs = nil
	}
	for _, param := range routine.Params {
		if param.In {
			call.Inputs = append(call.Inputs, param.Type)
		}
		if param.Out {
			call.Outputs = append(call.Outputs, db.Field{Name: param.Name, Type: param.Type})
		}
	}
}

// inputType returns the type in which a value of any engine is bound.
func inputType(t change.Type) change.Type {
	switch t.Class {
	case change.Bool:
		return convert.Integer
	case change.Int:
		if t.Unsigned && t.Bits == 64 {
			return ddl.TypeOf("bigint unsigned", "")
		}
		return convert.Integer
	case change.Decimal:
		return change.Type{Class: change.Decimal, Name: "decimal", Precision: 2 * 65, Scale: 65, Finite: true}
	case change.Float:
		return change.Type{Class: change.Float, Name: t.Name, Bits: t.Bits, Finite: true}
	case change.Bytes:
		return convert.Binary
	case change.Date, change.Timestamp, change.Instant:
		return t
	}
	return convert.String
}

var casts = map[change.Class]string{
	change.Int: "SIGNED", change.Decimal: "DECIMAL(65, 30)", change.Float: "DOUBLE", change.Bytes: "BINARY",
}

// describeOutputs asks again with typed inputs: of a bare placeholder, the server can only guess what it makes.
func (c *Conn) describeOutputs(call *db.Call, sql db.Template) error {
	if len(call.Inputs) == 0 || len(call.Outputs) == 0 {
		return nil
	}
	typed, err := c.prepare(sql.Render(func(i int) string {
		cast := cmp.Or(casts[call.Inputs[i].Class], "CHAR")
		if call.Inputs[i].Unsigned {
			cast = "UNSIGNED"
		}
		return "CAST(" + Placeholder(i) + " AS " + cast + ")"
	}))
	if diag.IsTransient(err) {
		return err
	} else if err == nil {
		for i, f := range typed[0].fields {
			call.Outputs[i].Type = f.fieldType()
		}
	}
	return nil
}
