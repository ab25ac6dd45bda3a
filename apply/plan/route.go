// Package plan arranges row writes into few statements. It merges and reorders them only where
// the target's catalog shows that nobody could tell. It does no I/O.
package plan

import (
	"slices"

	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/internal/mapping"
)

// Order is how much of the source's order a table's writes keep.
type Order uint8

// The orders, from the loosest.
const (
	// ByKey keeps the order of each key's writes.
	ByKey Order = iota
	// ByTable keeps the order within the table.
	ByTable
	// Linked keeps the order among all linked tables.
	Linked
	// Observed keeps its place among all writes, since something that it sets off may look at any table.
	Observed
)

// Route is the way from one plan into its target table.
type Route struct {
	*mapping.Plan
	Role  db.Role
	Order Order
	// Why says what keeps the route from a looser order, or from merging.
	Why string
	// Unkeyed says why the order of each key's writes is not enough for the table's keys, if it is not.
	Unkeyed string
	// Sets allows statements that write many rows, and Merges lets a key's later write absorb an earlier one.
	Sets, Merges bool
	// InRuns means that a table which keeps its order takes neighbouring writes of different keys as one statement.
	InRuns bool
	// ByRow means that the table has no key, and that a whole row stands in for one.
	ByRow bool
	// Guarded means that a row that fails may be skipped or written another way.
	Guarded bool
	// SetsOff means that a trigger or a constraint between rows is live, whose check may be deferred.
	SetsOff  bool
	complete bool
	locates  []bool
	// unique lists the columns of every key, if a change of one keeps a write from being merged.
	unique []int
	// keyOrder is the locator in the table's order, which all routes to the table share.
	keyOrder  []int
	shapes    map[string]*Shape
	lastShape *Shape
	signature []byte
}

// Conditions are what a group adds to the catalog's facts.
type Conditions struct {
	Role db.Role
	// Plain keeps everything in source order, a statement for each row.
	Plain bool
	// SessionWatched means that a hook may look at the session, and so at the last generated key.
	SessionWatched bool
	// InsertsWatched means that a hook reads something that every insert changes.
	InsertsWatched bool
	// OrderedSets means that a set statement writes its rows in their order.
	OrderedSets bool
}

// NewRoute judges a plan's target, and widens its Reach if a write can change other tables.
func NewRoute(p *mapping.Plan, c Conditions) *Route {
	target := p.Target
	r := &Route{
		Plan: p, Guarded: mapping.SkipsRows(p.Rule) || p.Rule.Collisions || p.InsertsMissing, complete: target.Complete(),
		locates: make([]bool, len(target.Columns)), shapes: map[string]*Shape{},
	}
	for _, index := range target.Locator {
		r.locates[index] = true
	}
	r.Sets, r.keyOrder = true, slices.SortedFunc(slices.Values(target.Locator), func(a, b int) int {
		return slices.Index(target.Table.Columns, target.Columns[a]) - slices.Index(target.Table.Columns, target.Columns[b])
	})
	r.judgeKeys()
	r.Unkeyed = r.Why
	if c.InsertsWatched || c.SessionWatched && slices.ContainsFunc(target.Unmapped(), func(column *db.Column) bool { return column.Sequenced }) {
		r.tighten(Linked, "a hook may read the keys that it generates")
	}
	for _, effect := range target.Table.Effects {
		if r.Role = c.Role; !effect.LiveIn(c.Role) {
			continue
		}
		r.SetsOff, r.Sets = true, false
		if r.tighten(Linked, string(effect.Kind)+" "+effect.Name+" is live"); effect.Kind.Writes() {
			r.tighten(Observed, string(effect.Kind)+" "+effect.Name+" is live")
			target.Reach = db.AllTables
		}
	}
	if target.Table.Restricted {
		r.tighten(Observed, "row security applies")
		r.Sets = false
	}
	if c.Plain {
		r.Order, r.Why, r.Sets = Observed, "batching is off", false
	}
	if r.Order == ByKey {
		r.Why = r.obstacleToMerging()
		r.Merges = r.Why == ""
	}
	r.ByRow, r.InRuns = r.ByRow && r.Order == ByKey, r.InRuns && r.Order == ByTable && c.OrderedSets && !r.Guarded
	if r.InRuns && r.obstacleToMerging() == "" {
		r.Merges = true
		for i, column := range target.Columns {
			if slices.ContainsFunc(target.Table.Keys, func(key db.Key) bool { return slices.Contains(key.Columns, column) }) {
				r.unique = append(r.unique, i)
			}
		}
	}
	return r
}

func (r *Route) tighten(order Order, why string) {
	if order > r.Order {
		r.Order, r.Why = order, why
	}
}

func (r *Route) judgeKeys() {
	target := r.Target
	inexact := slices.ContainsFunc(target.Locator, func(index int) bool { return !r.isExact(index) })
	switch {
	case target.Key == nil:
		r.ByRow = target.Whole && len(target.Table.Keys) == 0 && len(target.Locator) == len(target.Columns) && r.complete && !r.Guarded && r.spellsRowsOneWay()
		if r.Why = "no unique key finds its rows"; !r.ByRow {
			r.Order = ByTable
		}
	case len(target.Table.Keys) > 1:
		r.InRuns = !inexact && target.Key.Exact
		r.tighten(ByTable, "it has more than one unique or exclusion constraint")
	case inexact || !target.Key.Exact:
		r.tighten(ByTable, "different values of its key can be equal")
	}
}

// spellsRowsOneWay reports whether rows that the target finds identical have the same values in the trail.
func (r *Route) spellsRowsOneWay() bool {
	return !slices.ContainsFunc(r.Target.Locator, func(index int) bool { return !r.isExact(index) && !r.Target.Unconverted(index) })
}

// isExact reports whether a column's values are equal on the target only if they are here.
func (r *Route) isExact(index int) bool {
	column := r.Target.Columns[index]
	return column.Exact && (r.Target.Proven(index) || column.Type.Custom)
}

// obstacleToMerging names what could refuse a value that merging would pass over.
func (r *Route) obstacleToMerging() string {
	if r.Guarded {
		return "a row that fails is skipped or written another way"
	} else if r.ByRow {
		return r.Unkeyed
	}
	if r.Target.Table.Checked {
		return "a check, domain, partition bound or expression could refuse a middle value"
	}
	for i, column := range r.Target.Columns {
		if !r.locates[i] && (!r.Target.Proven(i) || column.Identity) {
			return "column " + column.Name + " could refuse a middle value"
		}
	}
	return ""
}
