package verify

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/trailhook/trailhook/apply/plan"
	"github.com/trailhook/trailhook/internal/mapping"
	"github.com/trailhook/trailhook/trail/change"
)

// WhyNotRepaired is empty for a table that Repair can put right.
func (t *Table) WhyNotRepaired(outcome *Outcome) string {
	switch {
	case outcome.More:
		return "it has too many differences; `trailhook reload` copies it again"
	case slices.Contains(t.stages[1].Steady, false):
		return "some of its columns do not come from the source's row alone"
	case slices.ContainsFunc(t.plan.Sites, func(site *mapping.Site) bool { return !site.Call.Pure }):
		return "a hook of its MAP may write"
	}
	return ""
}

// Repair gives the keys of an outcome the source's rows. write makes its writes in one transaction.
func (t *Table) Repair(ctx context.Context, sides Sides, outcome *Outcome, route *plan.Route, write func([]plan.Write) error) error {
	const mostBytes = 64 << 20
	for left := maps.Clone(outcome.found); len(left) > 0; {
		// The target is read first, so that a row that Replicat is just bringing is not put there too.
		rows, bytes := map[digest]*[2][]change.Row{}, 0
		for _, side := range []int{onTarget, onSource} {
			err := t.read(ctx, sides, side, t.among(left), func(h *hasher, row change.Row) {
				key := h.key(row)
				if e := left[key]; e != nil && rows[key] == nil && bytes < mostBytes && (side == onTarget || e.sums[onTarget].count == 0) {
					rows[key] = new([2][]change.Row)
				}
				if rows[key] != nil {
					rows[key][side], bytes = append(rows[key][side], row.Clone()), bytes+len(h.spell(row, h.judged))+24*len(row)
				}
			})
			if err != nil {
				return err
			}
		}
		writes, err := t.writes(route, left, rows)
		if err == nil {
			err = write(writes)
		}
		if err != nil || bytes < mostBytes {
			return err
		}
	}
	return nil
}

// writes takes its keys out of left, and passes over those that have changed since they were judged. Deletes come first: they may free a unique value.
func (t *Table) writes(route *plan.Route, left map[digest]*entry, rows map[digest]*[2][]change.Row) ([]plan.Write, error) {
	var deletes, others []plan.Write
	h := &hasher{Table: t}
	for key, sides := range rows {
		var sums [2]sum
		for side := range sums {
			for _, row := range sides[side] {
				sums[side].add(h.content(row))
			}
		}
		e, wanted, present := left[key], sides[onSource], sides[onTarget]
		if delete(left, key); sums != e.sums {
			continue
		} else if slices.ContainsFunc(slices.Concat(wanted...), func(value change.Value) bool { return value.State == change.Invalid }) {
			return nil, fmt.Errorf("%w: %s", errMisfit, e.key)
		}
		if len(wanted) == 1 && len(present) == 1 {
			others = append(others, plan.Write{Route: route, Kind: change.Update, New: wanted[0], Old: present[0]})
			continue
		}
		for _, row := range present {
			deletes = append(deletes, plan.Write{Route: route, Kind: change.Delete, Old: row})
		}
		for _, row := range wanted {
			others = append(others, plan.Write{Route: route, Kind: change.Insert, New: row})
		}
	}
	return append(deletes, others...), nil
}

var errMisfit = errors.New("a value of the source does not fit the target")
