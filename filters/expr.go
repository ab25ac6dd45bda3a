// Package filters compiles expressions and @functions, once for each table shape. It does no I/O.
package filters

import (
	"github.com/trailhook/trailhook/internal/convert"
	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/trail/change"
)

// Env is the row that an expression is evaluated on.
type Env struct {
	Record *change.Record
	// Row is the image that a bare column reads.
	Row change.Row
	// Results holds each hook's outputs by slot: nil until it has run, empty if it gave none.
	Results []change.Row
	// Waits is set, with Slot, when evaluation met a hook that has not run. Its value is then void.
	Waits bool
	Slot  int
	// Absent is the last column that was read and that the log lacks.
	Absent *change.Column
	// OldImage means that Row is an update's old row, which is being handled as a record of its own.
	OldImage bool
	// LastError is why the row has come to an exceptions map.
	LastError *LastError
}

// LastError is what @GETENV ('LASTERR', ...) tells.
type LastError struct {
	Code, Message string
	// Number is the server's own, or zero.
	Number int
	// FromDatabase tells the target's errors from those of the mapping.
	FromDatabase bool
}

// Expr is a compiled expression.
type Expr struct {
	Type change.Type
	Eval func(*Env) change.Value
	// Constant means that Eval needs no Env.
	Constant bool
	// Column is set for a bare source column, and Index is then its place.
	Column *change.Column
	Index  int
	// asTime is what a @DATE yields for a date or time column, whatever its format.
	asTime *Expr
}

// Uses is what a whole expression depends on.
type Uses struct {
	// Columns and Befores are the source columns read as they are and as they were.
	Columns, Befores []int
	// Tested are the columns whose absence the expression asks about.
	Tested []int
	// Slots are the hooks whose outputs it reads.
	Slots []int
	// Varies means that the row alone does not decide the value.
	Varies bool
	// Branches means that it asks which operation it is looking at.
	Branches bool
}

var (
	missing = change.Value{}
	null    = change.Value{State: change.Null}
	invalid = change.Value{State: change.Invalid}
	yes, no = change.Of("1"), change.Of("0")
)

func constant(t change.Type, value change.Value) Expr {
	return Expr{Type: t, Constant: true, Eval: func(*Env) change.Value { return value }}
}

func truth(holds bool) change.Value {
	if holds {
		return yes
	}
	return no
}

// IsTrue reports whether the value of a condition lets a row pass.
func IsTrue(value change.Value) bool { return value.State == change.Present && value.Data != no.Data }

// worst returns the state that a function of two values passes on, if one is not present.
func worst(a, b change.Value) change.Value {
	switch {
	case a.State == change.Missing || b.State == change.Missing:
		return missing
	case a.State == change.Invalid || b.State == change.Invalid:
		return invalid
	}
	return null
}

// Stored is an expression whose values are checked against a type on their way into it.
type Stored struct {
	Expr
	convert.Conversion
}

// StoreAs prepares an expression for a column or parameter. A constant is checked at once.
func (e Expr) StoreAs(to change.Type, policy convert.Policy) (Stored, error) {
	if e.asTime != nil && to.Temporal() {
		e = *e.asTime
	}
	if !e.Constant {
		conversion, err := policy.Plan(e.Type, to)
		return Stored{Expr: e, Conversion: conversion}, err
	}
	value, err := e.Eval(nil), error(nil)
	if value.State == change.Present {
		value.Data, err = convert.Literal(value.Data, e.Type, to)
	}
	conversion, _ := convert.Plan(convert.String, to)
	return Stored{Expr: constant(to, value), Conversion: convert.Conversion{Proven: conversion.Proven}}, err
}

// Value evaluates and converts. It never returns an invalid value.
func (s *Stored) Value(env *Env) (value change.Value, err error) {
	switch value = s.Eval(env); {
	case value.State == change.Present && s.Apply != nil:
		if value.Data, err = s.Apply(value.Data); err == convert.ErrNull { //nolint:errorlint // It is never wrapped.
			return null, nil
		}
	case value.State == change.Invalid:
		err = ErrInvalid
	}
	return value, err
}

// ErrInvalid is the fault of an invalid value that was about to be used.
var ErrInvalid error = diag.Faultf(diag.CodeBadValue, "the expression's value is invalid: an operator or function got input that it can't use").
	Fix("test for it with @COLTEST (..., INVALID)")

// as converts inside an expression, where a value that does not fit is invalid.
func (e Expr) as(to change.Type) (Expr, error) {
	stored, err := e.StoreAs(to, convert.Policy{})
	if err != nil || stored.Apply == nil {
		stored.Type = to
		return stored.Expr, err
	}
	return Expr{Type: to, Eval: func(env *Env) change.Value {
		value, err := stored.Value(env)
		if err != nil {
			return invalid
		}
		return value
	}}, nil
}
