package status

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/trail/change"
)

// Outcome is what became of a change: its operation, or why it was skipped.
type Outcome uint8

// The reasons for skipping. The outcomes below them are change.Kind values.
const (
	Filtered Outcome = Outcome(change.Truncate) + 1 + iota
	FilterNull
	NothingToSet
	Discarded
	Ignored
	Excepted
	// Collided is counted beside a change's other outcome.
	Collided
	outcomes
)

// counts keeps tables and hooks in the order in which they came into use.
type counts struct {
	since   time.Time
	tables  []*Table
	tableOf map[change.Name]*Table
	// labelled counts the tables that have been given a label.
	labelled int
	hooks    []*Hook
	hookOf   map[[2]string]*Hook
}

// Table counts the changes of one source table.
type Table struct {
	name, label string
	counters    [outcomes]atomic.Int64
}

// Table returns the counters of a table.
func (g *Group) Table(name change.Name) *Table {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if g.tableOf == nil {
		g.tableOf = map[change.Name]*Table{}
	}
	if g.tableOf[name] == nil {
		g.tableOf[name] = &Table{name: name.String()}
		g.tables = append(g.tables, g.tableOf[name])
	}
	return g.tableOf[name]
}

// Hook counts the calls of one hook, retried ones included.
type Hook struct {
	Calls, Errors, NoRows, CacheHits atomic.Int64
	Cost                             db.Cost
	// Plan says how it runs, and why.
	Plan      atomic.Pointer[string]
	table, id string
}

// Hook returns the counters of the hook with an ID in the statement for some tables.
func (g *Group) Hook(tables, id string) *Hook {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if g.hookOf == nil {
		g.hookOf = map[[2]string]*Hook{}
	}
	key := [2]string{tables, id}
	if g.hookOf[key] == nil {
		g.hookOf[key] = &Hook{table: tables, id: id}
		g.hooks = append(g.hooks, g.hookOf[key])
	}
	return g.hookOf[key]
}

func (c *counts) totals() (changes, discards int64) {
	for _, table := range c.tables {
		for outcome := Outcome(change.Insert); outcome < Filtered; outcome++ {
			changes += table.counters[outcome].Load()
		}
		discards += table.counters[Discarded].Load()
	}
	return changes, discards
}

// Stats is what a group has done since its process started.
type Stats struct {
	Since  time.Time    `json:"since,omitzero"`
	Tables []TableStats `json:"tables"`
	Hooks  []HookStats  `json:"hooks"`
}

// TableStats is what became of the changes of one source table.
type TableStats struct {
	Table        string `json:"table"`
	Inserts      int64  `json:"inserts"`
	Updates      int64  `json:"updates"`
	Deletes      int64  `json:"deletes"`
	Upserts      int64  `json:"upserts"`
	Truncates    int64  `json:"truncates"`
	Filtered     int64  `json:"filtered"`
	FilterNull   int64  `json:"filterNull"`
	NothingToSet int64  `json:"nothingToSet"`
	Discarded    int64  `json:"discarded"`
	Ignored      int64  `json:"ignored"`
	Exceptions   int64  `json:"exceptions"`
	Collisions   int64  `json:"collisions"`
}

// Changes returns those that were written or applied.
func (t *TableStats) Changes() int64 {
	return t.Inserts + t.Updates + t.Deletes + t.Upserts + t.Truncates
}

// Skipped returns those that were not, apart from discards.
func (t *TableStats) Skipped() int64 {
	return t.Filtered + t.FilterNull + t.NothingToSet + t.Ignored + t.Exceptions
}

// HookStats is what one hook has done and cost.
type HookStats struct {
	Table      string  `json:"table"`
	Hook       string  `json:"hook"`
	Plan       string  `json:"plan,omitempty"`
	Calls      int64   `json:"calls"`
	RoundTrips int64   `json:"roundTrips"`
	CacheHits  int64   `json:"cacheHits"`
	NoRows     int64   `json:"noRows"`
	Errors     int64   `json:"errors"`
	Seconds    float64 `json:"seconds"`
}

// Stats lists every hook, and the tables that have had a change, by name.
func (g *Group) Stats() Stats {
	tables, hooks := g.counted()
	stats := Stats{Since: g.since, Tables: []TableStats{}, Hooks: []HookStats{}}
	for _, table := range tables {
		if next := table.stats(); next != (TableStats{Table: table.name}) {
			stats.Tables = append(stats.Tables, next)
		}
	}
	for _, hook := range hooks {
		stats.Hooks = append(stats.Hooks, hook.stats())
	}
	slices.SortFunc(stats.Tables, func(a, b TableStats) int { return cmp.Compare(a.Table, b.Table) })
	return stats
}

// counted returns lists that are only ever appended to.
func (g *Group) counted() ([]*Table, []*Hook) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	return g.tables, g.hooks
}

func (t *Table) stats() TableStats {
	of := func(outcome Outcome) int64 { return t.counters[outcome].Load() }
	return TableStats{
		Table: t.name, Inserts: of(Outcome(change.Insert)), Updates: of(Outcome(change.Update)), Deletes: of(Outcome(change.Delete)),
		Upserts: of(Outcome(change.Upsert)), Truncates: of(Outcome(change.Truncate)), Filtered: of(Filtered), FilterNull: of(FilterNull),
		NothingToSet: of(NothingToSet), Discarded: of(Discarded), Ignored: of(Ignored), Exceptions: of(Excepted), Collisions: of(Collided),
	}
}

func (h *Hook) stats() HookStats {
	return HookStats{
		Table: h.table, Hook: h.id, Plan: *cmp.Or(h.Plan.Load(), new("")), Calls: h.Calls.Load(), RoundTrips: h.Cost.RoundTrips.Load(), CacheHits: h.CacheHits.Load(),
		NoRows: h.NoRows.Load(), Errors: h.Errors.Load(), Seconds: time.Duration(h.Cost.Nanoseconds.Load()).Seconds(),
	}
}
