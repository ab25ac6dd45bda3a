package sqlexec

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/internal/status"
	"github.com/trailhook/trailhook/paramfile/ast"
	"github.com/trailhook/trailhook/trail/change"
)

// Arg is a value that a clause offers to its call.
type Arg struct {
	// Name is empty for an argument that goes by position.
	Name ast.Ident
	Type change.Type
	// Offered means that USEDEFAULTS brought it, so the call need not want it.
	Offered bool
}

// Binder binds clauses on one connection.
type Binder struct {
	Calls db.Calls
	// ReadOnly keeps hooks without DBOP from writing, as in an Extract.
	ReadOnly bool
	Memory   *Memory
	Status   *status.Group
	Trace    *slog.Logger
	calls    map[string]*db.Call
	routines map[string][]*db.Routine
	caches   map[cacheKey]*cache
}

type cacheKey struct {
	clause *ast.Hook
	call   *db.Call
}

// Bind prepares a clause of the statement for some tables. The hook's mode is yet to be decided.
func (b *Binder) Bind(ctx context.Context, tables string, clause *ast.Hook, args []Arg) (*Hook, error) {
	if b.calls == nil {
		b.calls, b.routines, b.caches = map[string]*db.Call{}, map[string][]*db.Routine{}, map[cacheKey]*cache{}
	}
	hook := &Hook{Clause: clause, Guarded: b.ReadOnly, trace: b.Trace}
	var sql db.Template
	var err error
	if clause.Routine != nil {
		hook.Routine, sql, err = b.bindRoutine(ctx, hook, args)
	} else {
		sql, err = bindQuery(hook, args, b.Calls.Syntax())
	}
	if err != nil {
		return nil, diag.At(clause.Pos, err)
	}
	for _, input := range hook.Inputs {
		sql.Types = append(sql.Types, args[input.Arg].Type)
	}
	shared, err := b.describe(ctx, sql)
	if err != nil {
		return nil, diag.Errorf(clause.Pos, "the database refuses the SQL of %s: %w", hook, err).Fix("%s", diag.FaultOf(err).Remedy)
	} else if len(shared.Inputs) != len(hook.Inputs) {
		return nil, diag.Errorf(clause.Pos, "the database finds %d placeholders in %s, not %d", len(shared.Inputs), hook, len(hook.Inputs))
	}
	hook.Call = tailor(shared, clause, b.ReadOnly && !clause.DBOp)
	for i := range hook.Inputs {
		hook.Inputs[i].Type = shared.Inputs[i]
	}
	hook.nameOutputs()
	if key := (cacheKey{clause, shared}); clause.Cache > 0 {
		if b.caches[key] == nil {
			b.caches[key] = newCache(clause.Cache)
		}
		hook.cache = b.caches[key]
	}
	hook.Memo, hook.Counts = b.Memory.memo(tables, clause, shared.SQL), b.Status.Hook(tables, strings.ToLower(clause.ID.Text))
	return hook, nil
}

func (h *Hook) String() string {
	if h.Clause.ID.Text == "" {
		return "FROM"
	}
	return "hook " + h.Clause.ID.String()
}

func (b *Binder) describe(ctx context.Context, sql db.Template) (*db.Call, error) {
	key := fmt.Sprintf("%q%d%v", sql.Parts, sql.Params, sql.Types)
	if b.calls[key] == nil {
		call, err := b.Calls.DescribeCall(ctx, sql)
		if err != nil {
			return nil, err
		}
		b.calls[key] = call
	}
	return b.calls[key], nil
}

// tailor copies a call with a clause's own settings.
func tailor(shared *db.Call, clause *ast.Hook, readOnly bool) *db.Call {
	call := *shared
	set := func(statement *db.Statement) *db.Statement {
		if statement == nil {
			return nil
		}
		own := *statement
		own.Timeout, own.ReadOnly = clause.Timeout, readOnly || call.Pure
		return &own
	}
	call.Statement, call.First, call.Set = *set(&shared.Statement), set(shared.First), set(shared.Set)
	return &call
}

func bindQuery(hook *Hook, args []Arg, syntax *db.Syntax) (db.Template, error) {
	sql, names, err := ParseQuery(hook.Clause, syntax)
	for _, name := range names {
		arg := findArg(args, name)
		if arg < 0 {
			return sql, noParameter(hook.Clause, name)
		}
		hook.Inputs = append(hook.Inputs, Input{Name: name, Arg: arg})
	}
	return sql, err
}

// findArg prefers what PARAMS lists to what it offers, and an exact name to one in another case.
func findArg(args []Arg, name string) int {
	for _, offered := range []bool{false, true} {
		for _, equal := range []func(a, b string) bool{func(a, b string) bool { return a == b }, strings.EqualFold} {
			if found := slices.IndexFunc(args, func(arg Arg) bool { return arg.Offered == offered && equal(arg.Name.Text, name) }); found >= 0 {
				return found
			}
		}
	}
	return -1
}

func (h *Hook) nameOutputs() {
	routine := h.Routine
	for i, field := range h.Call.Outputs {
		if !field.Void {
			h.Outputs = append(h.Outputs, Output{Field: field, Index: i})
		}
	}
	if routine == nil || routine.Procedure || len(h.Outputs) != 1 {
		return
	}
	returned := h.Outputs[0]
	if !slices.ContainsFunc(routine.Params, func(param db.Param) bool { return param.Out }) && returned.Name == routine.Name {
		h.Outputs = nil
	}
	returned.Name = db.ReturnValue
	h.Outputs = append(h.Outputs, returned)
}
