package status

import (
	"fmt"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/trailhook/trailhook/trail/change"
)

func TestLabelsAreBoundedAndSumsAreWhole(t *testing.T) {
	const tables = 5000
	g, registry := NewGroup(), prometheus.NewRegistry()
	registry.MustRegister(Collector(func() []*Group { return []*Group{g} }))
	var tally Tally
	for i := range tables {
		name := change.Name{Schema: "s\xff", Table: fmt.Sprint(i)}
		tally.Add(g.Table(name), Outcome(change.Insert), 1)
		g.Hook(name.String(), "h").Calls.Add(1)
		g.Loading(name, change.Progress{Step: change.Copying, Rows: 1})
	}
	tally.Publish()
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	sums := map[string]float64{}
	for _, family := range families {
		if len(family.Metric) > mostLabels+1 {
			t.Errorf("%s has %d series", family.GetName(), len(family.Metric))
		}
		for _, metric := range family.Metric {
			sums[family.GetName()] += metric.GetCounter().GetValue() + metric.GetGauge().GetValue()
		}
	}
	for _, name := range []string{"trailhook_rows_total", "trailhook_hook_calls_total", "trailhook_load_rows"} {
		if sums[name] != tables {
			t.Errorf("%s sums to %v", name, sums[name])
		}
	}
	if listed := len(g.Stats().Tables); listed != tables {
		t.Errorf("stats has %d tables", listed)
	}
}
