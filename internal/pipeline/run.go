package pipeline

import (
	"context"
	"math"
	"slices"

	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/internal/mapping"
	"github.com/trailhook/trailhook/sqlexec"
	"github.com/trailhook/trailhook/trail/change"
)

// longestRun bounds memory where many statements match one table.
const longestRun = 1 << 16

// run is a stretch of the window in which no task can see another's writes.
type run struct {
	entries []entry
	results []change.Row
	writes  db.TableSet
	tiers   int
	// alone means that the run is one task, whose calls go to the sink as it makes them.
	alone bool
	// direct serves a task that needs no place in a run.
	direct mapping.Task
	// The rest is scratch space.
	live, asking []*entry
	hooks        []*sqlexec.Hook
	ops          []db.Op
	memos        map[*sqlexec.Memo]bool
	leaders      map[leader]bool
}

// entry is a task or, with no Plan, a mark.
type entry struct {
	mapping.Task
	place  sqlexec.Place
	ticket sqlexec.Ticket
	args   change.Row
	// held is what goes to the sink just before the task does.
	held *held
}

func (r *run) add() *entry {
	r.entries = append(r.entries, entry{})
	return &r.entries[len(r.entries)-1]
}

func (r *run) slots(count int) []change.Row {
	start := len(r.results)
	r.results = append(r.results, make([]change.Row, count)...)
	return r.results[start:len(r.results):len(r.results)]
}

func (p *Pipeline) finishRun(ctx context.Context) error {
	r := &p.run
	if len(r.entries) == 0 {
		return nil
	}
	for tier := range r.tiers {
		if err := p.advanceTier(ctx, tier); err != nil {
			return err
		}
	}
	for i := range r.entries {
		if err := p.release(ctx, &r.entries[i]); err != nil {
			return err
		}
	}
	p.Abandon()
	return nil
}

// Abandon empties the run, also after an error.
func (p *Pipeline) Abandon() {
	r := &p.run
	for memo := range r.memos {
		memo.Prune(p.memory.Clock)
	}
	clear(r.memos)
	clear(r.entries)
	clear(r.results)
	r.entries, r.results, r.writes, r.tiers, r.alone = r.entries[:0], r.results[:0], db.TableSet{}, 0, false
}

// advanceTier moves tasks in step, serving the lowest slot first. So all that will reach a hook
// wait at it together, in source order.
func (p *Pipeline) advanceTier(ctx context.Context, tier int) error {
	live := p.run.live[:0]
	for i := range p.run.entries {
		if e := &p.run.entries[i]; e.Plan != nil && e.Plan.Tier == tier {
			borrow(e)
			live = append(live, e)
		}
	}
	p.run.live = live
	for {
		slot := math.MaxInt
		live = slices.DeleteFunc(live, func(e *entry) bool {
			if e.State == mapping.Ready {
				e.Advance(p.rows)
			}
			if e.State == mapping.Waiting {
				slot = min(slot, e.Slot)
			}
			return e.State != mapping.Waiting
		})
		if len(live) == 0 {
			return nil
		}
		if err := p.serve(ctx, live, slot); err != nil {
			return err
		}
	}
}

// borrow fetches the results of earlier statements' hooks.
func borrow(e *entry) {
	for slot, site := range e.Plan.Sites {
		if site.Borrowed {
			e.Results[slot] = recallOrNone(site, e.place)
		}
	}
}

func recallOrNone(site *mapping.Site, place sqlexec.Place) change.Row {
	if site.Memo != nil {
		if result := site.Memo.Recall(place); result != nil {
			return result
		}
	}
	return sqlexec.NoResult
}

func (p *Pipeline) release(ctx context.Context, e *entry) error {
	if e.Plan == nil {
		return p.passMark(ctx, e.Record)
	}
	if err := p.releaseHeld(ctx, e); err != nil {
		return err
	}
	return p.finish(ctx, &e.Task)
}
