package status

import (
	"slices"
	"time"

	"github.com/trailhook/trailhook/trail/change"
)

// Load is how far a table's load has come.
type Load struct {
	Table string `json:"table"`
	// State is waiting, copying, indexing or done.
	State    string `json:"state"`
	Rows     int64  `json:"rows"`
	Estimate int64  `json:"estimate"`
	// Left is the time that the other rows will take at the speed so far, or zero if that is not known.
	Left time.Duration `json:"leftNanoseconds,omitempty"`

	began       time.Time
	rowsAtStart int64
}

// The states of a Load.
const (
	Waiting  = "waiting"
	Copying  = "copying"
	Indexing = "indexing"
	Done     = "done"
)

// Loading records a step of a table's load.
func (g *Group) Loading(name change.Name, progress change.Progress) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	load := g.loadOf[name]
	if load == nil {
		load = &Load{Table: name.String()}
		g.loadOf[name], g.loads = load, append(g.loads, load)
	}
	state := map[change.Step]string{"": Waiting, change.Planned: Waiting, change.Copying: Copying, change.Loaded: Done}[progress.Step]
	if progress.Last {
		state = Indexing
	}
	if state == Copying && load.State != Copying {
		load.began, load.rowsAtStart = time.Now(), progress.Rows
	}
	load.State, load.Rows, load.Estimate, load.Left = state, progress.Rows, max(progress.Estimate, progress.Rows), 0
	if copied := load.Rows - load.rowsAtStart; state == Copying && copied > 0 {
		load.Left = time.Duration(float64(time.Since(load.began)) / float64(copied) * float64(load.Estimate-load.Rows))
	} else if state == Indexing || state == Done {
		load.Estimate = load.Rows
	}
}

// Loads returns those that this process has worked on, in their order.
func (g *Group) Loads() []Load {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	loads := make([]Load, 0, len(g.loads))
	for load := range slices.Values(g.loads) {
		loads = append(loads, *load)
	}
	return loads
}
