package status

import (
	"slices"
	"time"
)

// mostSamples covers ten minutes, at one a second.
const mostSamples = 600

// Sample is a point of a group's plots.
type Sample struct {
	// Time is in milliseconds since 1970.
	Time             int64   `json:"time"`
	ChangesPerSecond float64 `json:"rate"`
	LagSeconds       float64 `json:"lag"`
}

type history struct {
	samples []Sample
	taken   time.Time
	changes int64
}

// Sample adds the present moment to the group's history, and returns its health.
func (g *Group) Sample() Health {
	health, now := g.Health(), time.Now()
	g.mutex.Lock()
	defer g.mutex.Unlock()
	h := &g.history
	if !h.taken.IsZero() {
		next := Sample{Time: now.UnixMilli(), ChangesPerSecond: float64(health.Changes-h.changes) / now.Sub(h.taken).Seconds(), LagSeconds: health.LagSeconds}
		h.samples = append(h.samples[max(len(h.samples)+1-mostSamples, 0):], next)
	}
	h.taken, h.changes = now, health.Changes
	return health
}

// History returns the latest samples, from the oldest on.
func (g *Group) History() []Sample {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	return slices.Concat([]Sample{}, g.history.samples)
}
