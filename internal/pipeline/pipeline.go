// Package pipeline is the one scheduler of steps and hooks. It advances a window of rows, gathers
// the calls that they wait for, and orders those among the writes, so that the outcome is that of
// handling one row at a time.
package pipeline

import (
	"cmp"
	"context"
	"log/slog"

	"github.com/trailhook/trailhook/filters"
	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/internal/discard"
	"github.com/trailhook/trailhook/internal/mapping"
	"github.com/trailhook/trailhook/paramfile/ast"
	"github.com/trailhook/trailhook/sqlexec"
	"github.com/trailhook/trailhook/trail/change"
)

// Sink is where a loop receives the pipeline's work, in source order.
type Sink interface {
	// Plans compiles a table shape that the pipeline has not met.
	Plans(ctx context.Context, table *change.Table) ([]*mapping.Plan, error)
	// Mark takes a record that changes no row.
	Mark(ctx context.Context, record *change.Record) error
	// Finish takes a task that is done, dropped or failed. It does not keep the task.
	Finish(ctx context.Context, task *mapping.Task) error
	// Queue takes a call that nothing waits for.
	Queue(ctx context.Context, op db.Op) error
	// Call runs ops now, after what it has taken that they could see.
	Call(ctx context.Context, reads db.TableSet, ops []db.Op) error
	// Report takes a hook's error for the discard file. It may be called while a queued op runs.
	Report(entry discard.Entry)
}

// Pipeline schedules one group's rows.
type Pipeline struct {
	sink   Sink
	memory *sqlexec.Memory
	// Plain makes every window one row, and waits for every call.
	Plain bool
	// Divert takes the changes of the transaction at DivertAt, in place of their statements.
	DivertAt change.Position
	Divert   func(context.Context, *change.Record) error
	log      *slog.Logger
	// stopping means that an event has asked to stop after its transaction.
	stopping bool
	plans    map[*change.Table][]*mapping.Plan
	// last spares the map lookup on a run of one table.
	last      *change.Table
	lastPlans []*mapping.Plan
	rows      *change.Arena
	run       run
}

// New returns a pipeline.
func New(sink Sink, memory *sqlexec.Memory, log *slog.Logger) *Pipeline {
	return &Pipeline{sink: sink, memory: memory, log: log, plans: map[*change.Table][]*mapping.Plan{}}
}

// Process hands all of a window to the sink. The rows that it makes are taken from rows.
func (p *Pipeline) Process(ctx context.Context, window []change.Record, rows *change.Arena) error {
	p.rows = rows
	for i := range window {
		if err := p.record(ctx, &window[i]); err != nil {
			return err
		}
	}
	return p.finishRun(ctx)
}

func (p *Pipeline) record(ctx context.Context, record *change.Record) error {
	clock := &p.memory.Clock
	if record.Table == nil {
		if record.Kind == change.Begin {
			clock.Txn, clock.Position = cmp.Or(uint64(record.Txn.Position), clock.Txn+1), record.Txn.Position
		}
		return p.mark(ctx, record)
	}
	if p.DivertAt != 0 && record.Txn.Position == p.DivertAt {
		if err := p.finishRun(ctx); err != nil || !record.Kind.Changes() {
			return err
		}
		return p.Divert(ctx, record)
	}
	if record.Table != p.last {
		if err := p.route(ctx, record); err != nil {
			return err
		}
	}
	if !record.Kind.Changes() {
		if err := p.finishRun(ctx); err != nil { // It may empty a table that later hooks read.
			return err
		}
		return p.mark(ctx, record)
	}
	clock.Row, clock.Ordinal = clock.Row+1, record.Ordinal
	for _, plan := range p.lastPlans {
		if plan.OldImage && record.Kind != change.Update {
			continue
		}
		clock.Turn++
		if err := p.admit(ctx, plan, record); err != nil {
			return err
		}
	}
	return nil
}

// Forget drops the plans, which are compiled again when they are next needed.
func (p *Pipeline) Forget() {
	clear(p.plans)
	p.last = nil
}

// PlansOf returns the plans of a record's table.
func (p *Pipeline) PlansOf(ctx context.Context, record *change.Record) ([]*mapping.Plan, error) {
	err := p.route(ctx, record)
	return p.lastPlans, err
}

// ProcessOne takes one change through one plan, a call at a time. The pipeline must have no window at hand.
func (p *Pipeline) ProcessOne(ctx context.Context, plan *mapping.Plan, record *change.Record, cause *filters.LastError, rows *change.Arena) error {
	clock := &p.memory.Clock
	*clock = sqlexec.Place{Txn: uint64(record.Txn.Position), Row: clock.Row + 1, Turn: clock.Turn + 1, Position: record.Txn.Position, Ordinal: record.Ordinal}
	task := p.run.add()
	task.Start(plan, record, p.run.slots(len(plan.Sites)))
	task.LastError, task.place = cause, *clock
	p.rows, p.run.tiers, p.run.alone = rows, plan.Tier+1, true
	return p.finishRun(ctx)
}

func (p *Pipeline) route(ctx context.Context, record *change.Record) error {
	plans, known := p.plans[record.Table]
	if !known {
		err := p.finishRun(ctx)
		if err != nil {
			return err
		}
		if plans, err = p.sink.Plans(ctx, record.Table); err != nil {
			return mapping.AtPosition(record.Txn.Position, err)
		}
		p.plans[record.Table] = plans
	}
	p.last, p.lastPlans = record.Table, plans
	return nil
}

func (p *Pipeline) mark(ctx context.Context, record *change.Record) error {
	if len(p.run.entries) == 0 {
		return p.passMark(ctx, record)
	}
	p.run.add().Record = record
	return nil
}

// admit puts a task in the run, or first finishes the run if the task could see one of its writes.
func (p *Pipeline) admit(ctx context.Context, plan *mapping.Plan, record *change.Record) error {
	r := &p.run
	if len(plan.Sites) == 0 && len(r.entries) == 0 {
		task := &r.direct
		task.Start(plan, record, nil)
		task.Advance(p.rows)
		return p.finish(ctx, task)
	}
	touched := p.footprint(plan, record)
	if len(r.entries) > 0 && (touched.alone || touched.reads.Meets(r.writes)) {
		if err := p.finishRun(ctx); err != nil {
			return err
		}
		touched = p.footprint(plan, record)
	}
	next := r.add()
	next.Start(plan, record, r.slots(len(plan.Sites)))
	next.place = p.memory.Clock
	r.writes.Merge(touched.writes)
	r.tiers = max(r.tiers, plan.Tier+1)
	if touched.alone || len(r.entries) >= longestRun {
		r.alone = touched.alone
		return p.finishRun(ctx)
	}
	return nil
}

// footprint is what a task may touch.
type footprint struct {
	reads, writes db.TableSet
	// alone means that it must see everything before it, or one of its own writes.
	alone bool
}

func (p *Pipeline) footprint(plan *mapping.Plan, record *change.Record) footprint {
	touched, operation := footprint{alone: p.Plain}, mapping.Operation(record.Kind)
	for _, site := range plan.Sites {
		if site.On&operation == 0 || site.Memo != nil && site.Memo.Recall(p.memory.Clock) != nil {
			continue
		}
		switch site.Mode {
		case sqlexec.Lookup:
			touched.reads.Merge(site.Call.Reads)
			touched.alone = touched.alone || touched.writes != db.TableSet{}
		case sqlexec.Effect:
			touched.writes = db.AllTables
		case sqlexec.Ordered:
			touched.alone = true
		}
		// Tiers run one after another, and so would not agree on which row came first.
		touched.alone = touched.alone || plan.Tier > 0 && site.Memo != nil && site.Clause.Scope != ast.PerSourceRow
	}
	if plan.Target != nil {
		touched.writes.Merge(plan.Target.Reach)
	} else if plan.Cascades && operation != ast.OnInsert {
		touched.writes = db.AllTables
	}
	if exceptions := plan.Exceptions; exceptions != nil && exceptions.Sites == nil && exceptions.Target != nil {
		touched.writes.Merge(exceptions.Target.Reach)
	} else if exceptions != nil {
		touched.writes = db.AllTables
	}
	return touched
}
