package console

import (
	"cmp"
	"embed"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/trailhook/trailhook/internal/status"
)

//go:embed page
var assets embed.FS

// The page shows so many of a group's busiest tables, slowest hooks and loads.
const mostTables, mostHooks, mostLoads = 50, 20, 12

func routes(version string, groups func() []*status.Group) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(status.Collector(groups), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "trailhook_build_info", Help: "1, with the version.", ConstLabels: prometheus.Labels{"version": version}}, func() float64 { return 1 }))
	page, _ := fs.Sub(assets, "page") // The name is valid.
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(page))
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if all := groups(); len(all) == 0 || slices.ContainsFunc(all, isUnready) {
			http.Error(w, "not ready; `trailhook status` says why", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	mux.HandleFunc("GET /state.json", func(w http.ResponseWriter, _ *http.Request) {
		shown := state{Version: version, Groups: []groupView{}}
		for _, g := range groups() {
			shown.Groups = append(shown.Groups, viewOf(g))
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(shown) // The browser may have gone.
	})
	return mux
}

func isUnready(g *status.Group) bool {
	health := g.Health()
	return health.State != status.Running || health.Trouble != ""
}

type state struct {
	Version string      `json:"version"`
	Groups  []groupView `json:"groups"`
}

// groupView is a report cut down to what fits on a page.
type groupView struct {
	status.Report
	History   []status.Sample `json:"history"`
	AllTables int             `json:"allTables"`
	AllLoads  int             `json:"allLoads"`
	DoneLoads int             `json:"doneLoads"`
}

func viewOf(g *status.Group) groupView {
	view := groupView{Report: g.Report(), History: g.History()}
	tables, hooks := view.Stats.Tables, view.Stats.Hooks
	slices.SortStableFunc(tables, func(a, b status.TableStats) int { return cmp.Compare(b.Changes()+b.Discarded, a.Changes()+a.Discarded) })
	slices.SortStableFunc(hooks, func(a, b status.HookStats) int { return cmp.Compare(b.Seconds, a.Seconds) })
	view.AllTables, view.AllLoads = len(tables), len(view.Loads)
	view.Loads = slices.DeleteFunc(view.Loads, func(load status.Load) bool { return load.State == status.Done })
	view.DoneLoads = view.AllLoads - len(view.Loads)
	slices.SortStableFunc(view.Loads, func(a, b status.Load) int { return cmp.Compare(a.State, b.State) }) // Those that wait come last.
	view.Stats.Tables, view.Stats.Hooks, view.Loads = tables[:min(len(tables), mostTables)], hooks[:min(len(hooks), mostHooks)], view.Loads[:min(len(view.Loads), mostLoads)]
	return view
}
