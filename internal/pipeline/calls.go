package pipeline

import (
	"context"
	"slices"

	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/internal/discard"
	"github.com/trailhook/trailhook/internal/mapping"
	"github.com/trailhook/trailhook/paramfile/ast"
	"github.com/trailhook/trailhook/sqlexec"
	"github.com/trailhook/trailhook/trail/change"
)

// leader stands for the one call that a scope needs.
type leader struct {
	memo *sqlexec.Memo
	key  uint64
}

// held is a task's calls and reports that must not overtake the tasks before it.
type held struct {
	effects []db.Op
	reports []discard.Entry
}

// serve makes the calls of the tasks that wait at a slot, in one round trip.
func (p *Pipeline) serve(ctx context.Context, live []*entry, slot int) error {
	r := &p.run
	r.asking, r.hooks, r.ops = r.asking[:0], r.hooks[:0], r.ops[:0]
	clear(r.leaders)
	for _, e := range live {
		if e.Slot == slot {
			p.ask(e, e.Plan.Sites[slot])
		}
	}
	var reads db.TableSet
	for _, hook := range r.hooks {
		r.ops = hook.Ops(r.ops)
		reads.Merge(hook.Call.Reads)
	}
	var failure error
	if len(r.ops) > 0 {
		if r.alone {
			if err := p.releaseHeld(ctx, live[0]); err != nil {
				return err
			}
		}
		failure = p.sink.Call(ctx, reads, r.ops)
	}
	for _, hook := range r.hooks {
		hook.Collect()
		defer hook.Finish()
	}
	for _, e := range r.asking {
		site := e.Plan.Sites[slot]
		if failure != nil && !site.HasFailed(e.ticket) {
			continue
		}
		result, err := site.Answer(e.ticket)
		if failure != nil {
			return hookFailure(e.Plan, e.Record, site, err).Err()
		}
		p.conclude(e, site, result, err)
	}
	return failure
}

// ask settles a task's wait at once if it can, and otherwise adds its call to the hook's round.
func (p *Pipeline) ask(e *entry, site *mapping.Site) {
	r := &p.run
	if site.Memo != nil {
		if r.memos == nil {
			r.memos, r.leaders = map[*sqlexec.Memo]bool{}, map[leader]bool{}
		}
		if r.memos[site.Memo] = true; r.leaders[leader{site.Memo, site.Memo.Key(e.place)}] {
			return // It asks again once the first of its scope has an answer.
		}
		if result := site.Memo.Recall(e.place); result != nil {
			resume(e, result)
			return
		}
	}
	if site.On&mapping.Operation(e.Record.Kind) == 0 {
		resume(e, sqlexec.NoResult)
		return
	}
	var err error
	if e.args, err = e.Arguments(p.rows); e.args == nil {
		resume(e, sqlexec.NoResult)
		return
	}
	queued := site.Mode == sqlexec.Effect && !p.Plain
	if err == nil && queued {
		err = p.hold(e, site)
	}
	if err != nil {
		site.Failed(e.args, err)
	}
	if err != nil || queued {
		p.conclude(e, site, sqlexec.NoResult, err)
		return
	}
	if site.Memo != nil {
		r.leaders[leader{site.Memo, site.Memo.Key(e.place)}] = true
	}
	if count := len(r.hooks); count == 0 || r.hooks[count-1] != site.Hook && !slices.Contains(r.hooks, site.Hook) {
		r.hooks = append(r.hooks, site.Hook)
	}
	e.ticket, r.asking = site.Ask(e.args), append(r.asking, e)
}

func resume(e *entry, result change.Row) { e.Results[e.Slot], e.State = result, mapping.Ready }

// conclude applies the hook's ERROR policy, and gives a result to its scope.
func (p *Pipeline) conclude(e *entry, site *mapping.Site, result change.Row, err error) {
	if err != nil {
		result = sqlexec.NoResult
	}
	resume(e, result)
	switch policy := site.Clause.OnError; {
	case err == nil || policy.CarriesOn():
		if site.Memo != nil {
			site.Memo.Keep(e.place, result)
		}
		if err != nil && policy == ast.Report {
			e.hold().reports = append(e.hold().reports, site.Report(discard.Of(e.Record), e.args, err))
		}
	case policy == ast.Fatal:
		e.Failure, e.State = hookFailure(e.Plan, e.Record, site, err), mapping.Failed
	case policy == ast.Final:
		e.Fail(site.Clause.Pos, site.String(), err)
	default:
		e.Raise(site.Clause.Pos, site.String(), err)
	}
}

func hookFailure(plan *mapping.Plan, record *change.Record, site *mapping.Site, cause error) *mapping.Failure {
	var forced ast.ErrorAction
	if site.Clause.OnError == ast.Fatal {
		forced = ast.Abend
	}
	return &mapping.Failure{Plan: plan, Record: record, Pos: site.Clause.Pos, Subject: site.String(), Cause: cause, Forced: forced}
}

func (e *entry) hold() *held {
	if e.held == nil {
		e.held = new(held)
	}
	return e.held
}

func (p *Pipeline) hold(e *entry, site *mapping.Site) error {
	op, err := site.Queued(e.args, &effect{sink: p.sink, plan: e.Plan, record: e.Record, site: site, args: e.args})
	if err == nil {
		e.hold().effects = append(e.hold().effects, op)
	}
	return err
}

func (p *Pipeline) releaseHeld(ctx context.Context, e *entry) error {
	if e.held == nil {
		return nil
	}
	pending := e.held
	e.held = nil
	for _, report := range pending.reports {
		p.sink.Report(report)
	}
	for _, op := range pending.effects {
		if err := p.sink.Queue(ctx, op); err != nil {
			return err
		}
	}
	return nil
}

// effect applies the ERROR policy of a queued call when it fails.
type effect struct {
	sink   Sink
	plan   *mapping.Plan
	record *change.Record
	site   *mapping.Site
	args   change.Row
}

func (e *effect) Failed(cause error) ([]db.Op, error) {
	e.site.Failed(e.args, cause)
	switch e.site.Clause.OnError {
	case ast.Report:
		e.sink.Report(e.site.Report(discard.Of(e.record), e.args, cause))
	case ast.Ignore:
	default:
		return nil, hookFailure(e.plan, e.record, e.site, cause).Err()
	}
	return nil, nil
}
