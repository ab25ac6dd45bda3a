package db

import (
	"context"

	"github.com/trailhook/trailhook/trail/change"
)

// Calls prepares the SQL of hooks, changing nothing.
type Calls interface {
	Syntax() *Syntax
	// DescribeCall asks the server about a statement's types and about what it touches.
	DescribeCall(ctx context.Context, sql Template) (*Call, error)
	// Routines lists procedures and functions. A non-empty name limits it to those so called, in any case.
	Routines(ctx context.Context, name string) ([]*Routine, error)
	// Invocation calls a routine with the chosen parameters, in order. The others take their defaults.
	Invocation(routine *Routine, supplied []bool) Template
	// Results runs a call in a transaction of its own. It passes the call's outputs
	// as set 0 and its result sets from 1 on, a bounded run of rows at a time.
	Results(ctx context.Context, request ResultsRequest) error
}

// Prober can look into the routines that a statement calls.
type Prober interface {
	// Probe reports whether SQL surely changes nothing and uses no state of its session, and what it may read.
	Probe(ctx context.Context, sql string) (reads TableSet, harmless bool, err error)
}

// ResultsRequest is the argument of Results.
type ResultsRequest struct {
	Call *Call
	Args change.Row
	// Streams means that the call's own rows are a result set rather than its outputs.
	Streams bool
	// Rows is called at least once for each set. It may be called with no rows.
	Rows func(set int, fields []Field, rows []change.Row) error
	// Commit is asked at the end whether the call's writes are to stay.
	Commit func() (bool, error)
}

// Template is SQL cut at its placeholders: Parts[0], parameter Params[0], Parts[1] and so on.
type Template struct {
	Parts  []string
	Params []int
	// Types are those of the values for each parameter, for an engine that does not work them out.
	Types []change.Type
	// Routine is what an Invocation calls, with the parameters that are Supplied.
	Routine  *Routine
	Supplied []bool
}

// Call is a hook's statement and what is known of it.
type Call struct {
	Statement
	// First yields only the first row. It is nil unless the call is Pure.
	First *Statement
	// Set, if not nil, runs it for many inputs, which Pack makes into arguments. Each row of its
	// result is the input's number from 1 and then that input's first row.
	Set  *Statement
	Pack func(inputs []change.Row) change.Row
	// Returns means that the last of its outputs is a procedure's return code.
	Returns bool
	// Open means that it may yield result sets whose columns are known only once it has run.
	Open bool
	// Select means that the statement is a query, though it may call something that writes.
	Select bool
	// Pure means that the server has shown it to depend on nothing but its inputs and Reads.
	Pure bool
	// Reason says in a few words why it is not Pure.
	Reason string
	Reads  TableSet
	// Tables names what it reads, for people.
	Tables []string
}

// Routine is a procedure or function.
type Routine struct {
	Schema, Name string
	// Visible means that its bare name finds it, and System that it came with the server or an extension.
	Visible, System bool
	Procedure       bool
	Params          []Param
	// Returns is a function's result type.
	Returns    string
	ReturnsSet bool
	// Unseen says how to let Trailhook see which parameters have defaults, if it can't.
	Unseen string
}

// ReturnValue names a function's result, or a procedure's return code.
const ReturnValue = "RETURN_VALUE"

// Param is a routine's parameter. One without a name is called p1, p2... by its place among the inputs.
type Param struct {
	Name     string
	Unnamed  bool
	In, Out  bool
	Variadic bool
	Type     change.Type
	Cast     string
	Optional bool
}
