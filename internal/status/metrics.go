package status

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/trailhook/trailhook/trail/change"
)

const (
	// mostLabels is how many of a group's tables, loads or hooks get series of their own. The others share one.
	mostLabels = 200
	others     = "(other)"
)

type family struct {
	*prometheus.Desc
	kind prometheus.ValueType
}

// newFamily makes a counter of a name that ends in _total, and a gauge of any other.
func newFamily(name, help string, labels ...string) family {
	f := family{prometheus.NewDesc("trailhook_"+name, help, append([]string{"group"}, labels...), nil), prometheus.GaugeValue}
	if strings.HasSuffix(name, "_total") {
		f.kind = prometheus.CounterValue
	}
	return f
}

var (
	stateMetric  = newFamily("group_state", "1 for the state that a group is in, and 0 for the others.", "kind", "state")
	lagMetric    = newFamily("lag_seconds", "How far a group is behind its source.")
	criticalLag  = newFamily("lag_critical_seconds", "The lag past which a group is not healthy.")
	backlog      = newFamily("backlog_bytes", "The log that an Extract, or the trail that a Replicat, has yet to read.")
	heldLog      = newFamily("source_log_held_bytes", "The WAL or binlog that the source must keep for an Extract.")
	diskFree     = newFamily("disk_free_bytes", "Free space on the disk of an Extract's trail.")
	diskReserve  = newFamily("disk_reserve_bytes", "The free space at which an Extract stops writing.")
	retries      = newFamily("retries_total", "Faults after which a group tried again by itself.")
	abends       = newFamily("abends_total", "Times that a group has abended.")
	discards     = newFamily("discards_total", "Changes that went to the discard file.")
	rows         = newFamily("rows_total", "Changes written to the trail or applied, by source table.", "table", "operation")
	skipped      = newFamily("rows_skipped_total", "Changes that were not written or applied, by source table.", "table", "reason")
	collisions   = newFamily("collisions_total", "Duplicate and missing rows that HANDLECOLLISIONS resolved, by source table.", "table")
	loadRows     = newFamily("load_rows", "Rows of a table that its latest load has copied.", "table")
	loadEstimate = newFamily("load_estimated_rows", "Rows that the source expects a table's latest load to copy.", "table")
	hookCalls    = newFamily("hook_calls_total", "Times that a row or a schedule called for a hook's result.", "table", "hook")
	hookTrips    = newFamily("hook_round_trips_total", "Round trips to the database that carried calls of a hook.", "table", "hook")
	hookTime     = newFamily("hook_seconds_total", "Time spent on a hook in the database and on the way there.", "table", "hook")
	hookErrors   = newFamily("hook_errors_total", "Calls of a hook that failed.", "table", "hook")
	hookNoRows   = newFamily("hook_no_rows_total", "Calls of a hook that found no row.", "table", "hook")
	hookCached   = newFamily("hook_cache_hits_total", "Calls of a hook that its CACHE answered.", "table", "hook")
)

var reasons = [outcomes]string{
	Filtered: "filter", FilterNull: "filter_null", NothingToSet: "nothing_to_set", Discarded: "discarded", Ignored: "ignored", Excepted: "exception",
}

// Collector serves the groups that it returns as Prometheus metrics.
type Collector func() []*Group

// Describe implements prometheus.Collector.
func (Collector) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (c Collector) Collect(out chan<- prometheus.Metric) {
	for _, g := range c() {
		health, all := g.Health(), samples{}
		all.addHealth(&health)
		all.addCounts(g)
		for s, value := range all {
			out <- prometheus.MustNewConstMetric(s.Desc, s.kind, value, append([]string{health.Group}, s.labels[:s.count]...)...)
		}
	}
}

type series struct {
	family
	labels [2]string
	count  int
}

// samples sums the values that share their labels.
type samples map[series]float64

func (s samples) add(f family, value float64, labels ...string) {
	key := series{family: f, count: len(labels)}
	for i, label := range labels {
		key.labels[i] = strings.ToValidUTF8(label, "?")
	}
	s[key] += value
}

func (s samples) addHealth(h *Health) {
	for _, state := range States {
		s.add(stateMetric, 0, h.Kind, string(state))
	}
	s.add(stateMetric, 1, h.Kind, string(h.State))
	s.add(lagMetric, h.LagSeconds)
	s.add(criticalLag, h.CriticalLagSeconds)
	s.add(backlog, float64(h.BacklogBytes))
	s.add(retries, float64(h.Retries))
	s.add(abends, float64(h.Abends))
	if s.add(discards, float64(h.Discards)); h.HeldBytes != nil {
		s.add(heldLog, float64(*h.HeldBytes))
	}
	if h.Disk != nil {
		s.add(diskFree, float64(h.Disk.FreeBytes))
		s.add(diskReserve, float64(h.Disk.ReserveBytes))
	}
}

func label(index int, name string) string {
	if index >= mostLabels {
		return others
	}
	return name
}

func (s samples) addCounts(g *Group) {
	tables, hooks := g.counted()
	for _, table := range tables {
		for outcome := range outcomes {
			switch count := float64(table.counters[outcome].Load()); {
			case count == 0:
			case outcome == Collided:
				s.add(collisions, count, g.labelOf(table))
			case outcome >= Filtered:
				s.add(skipped, count, g.labelOf(table), reasons[outcome])
			default:
				s.add(rows, count, g.labelOf(table), change.Kind(outcome).String())
			}
		}
	}
	for i, load := range g.Loads() {
		s.add(loadRows, float64(load.Rows), label(i, load.Table))
		s.add(loadEstimate, float64(load.Estimate), label(i, load.Table))
	}
	for i, hook := range hooks {
		h := hook.stats()
		for f, value := range map[family]float64{
			hookCalls: float64(h.Calls), hookTrips: float64(h.RoundTrips), hookTime: h.Seconds, hookErrors: float64(h.Errors), hookNoRows: float64(h.NoRows), hookCached: float64(h.CacheHits),
		} {
			s.add(f, value, label(i, h.Table), label(i, h.Hook))
		}
	}
}

// labelOf gives the labels to the first tables that have a change, so that idle ones take none.
func (g *Group) labelOf(table *Table) string {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if table.label == "" {
		table.label, g.labelled = label(g.labelled, table.name), g.labelled+1
	}
	return table.label
}
