// Package sqlexec runs hooks: it binds their SQL, batches their calls, and keeps their scopes and schedules.
package sqlexec

import (
	"log/slog"

	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/internal/status"
	"github.com/trailhook/trailhook/paramfile/ast"
	"github.com/trailhook/trailhook/trail/change"
)

// Mode is how a hook's calls are placed among the writes.
type Mode uint8

// The modes.
const (
	// Ordered calls are made one at a time, each after everything before it.
	Ordered Mode = iota
	// Lookup calls of a window are made together, ahead of the writes that they can't see.
	Lookup
	// Effect calls are queued among the rows, and nothing waits for them.
	Effect
)

// Hook is a clause bound to a database. One goroutine uses it.
type Hook struct {
	Clause *ast.Hook
	Call   *db.Call
	// Routine is the overload chosen for SPNAME.
	Routine *db.Routine
	// Inputs are the call's parameters in order.
	Inputs []Input
	// Outputs are the names that expressions can read.
	Outputs []Output
	Mode    Mode
	// Why explains the mode.
	Why string
	// Guarded means that the transaction must outlive a failed call.
	Guarded bool
	// Memo is nil for EXEC MAP.
	Memo   *Memo
	Counts *status.Hook
	trace  *slog.Logger
	cache  *cache
	round  round
}

// Input is a parameter of the call.
type Input struct {
	Name string
	Type change.Type
	// Arg is the index of the Arg that fills it.
	Arg int
}

// Output is a named place in the result row.
type Output struct {
	db.Field
	Index int
}

// OutputNames lists outputs in order.
func OutputNames(outputs []Output) []string {
	names := make([]string, len(outputs))
	for i, output := range outputs {
		names[i] = output.Name
	}
	return names
}

// NoResult is what a skipped or failed call leaves: every output is missing.
var NoResult = change.Row{}

// Circumstances are what a hook's statement adds to the choice of its mode.
type Circumstances struct {
	OutputsUsed bool
	// CodeUsed means that something reads a procedure's return code.
	CodeUsed bool
	// RowCanBeSkipped means that an error rule could let the group carry on without the row.
	RowCanBeSkipped bool
}

// Explain says how the hook runs, in a file with or without NOBATCHSQL.
func (h *Hook) Explain(plain bool) (Mode, string) {
	if plain {
		return Ordered, "a round trip for each call, because of NOBATCHSQL"
	}
	return h.Mode, h.Why
}

// Decide chooses the mode.
func (h *Hook) Decide(c Circumstances) {
	clause := h.Clause
	h.Call.ChecksReturn = h.Call.Returns && !c.CodeUsed && !clause.AnyReturn
	skips := c.RowCanBeSkipped && !clause.OnError.CarriesOn() && clause.OnError != ast.Fatal
	h.Guarded = h.Guarded || clause.OnError.CarriesOn() || skips
	switch {
	case h.Call.Pure && h.Call.Set != nil:
		h.Mode, h.Why = Lookup, "one set query for the distinct inputs of a window, because it only reads"
	case h.Call.Pure:
		h.Mode, h.Why = Lookup, "one round trip for the distinct inputs of a window, because it only reads"
	case h.Call.ReadOnly:
		h.Mode, h.Why = Lookup, "one round trip for all the calls of a window, because the server keeps it from writing"
	case c.OutputsUsed:
		h.Mode, h.Why = Ordered, "in order, a round trip for each call, because its outputs are used and "+h.Call.Reason
	case skips:
		h.Mode, h.Why = Ordered, "in order, a round trip for each call, because its error decides under REPERROR whether the row is applied"
	case clause.Trace == ast.TraceAll || clause.Cache > 0 || len(h.Outputs) > 0 && clause.MaxOutput+clause.MaxBytes > 0:
		h.Mode, h.Why = Ordered, "in order, a round trip for each call, because TRACE, CACHE or a size limit needs its outputs"
	default:
		h.Mode, h.Why = Effect, "in order, pipelined with the rows, because nothing uses its outputs and "+h.Call.Reason
	}
}
