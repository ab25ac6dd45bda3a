package admin

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/trailhook/trailhook/capture"
	"github.com/trailhook/trailhook/internal/status"
	"github.com/trailhook/trailhook/trail"
	"github.com/trailhook/trailhook/trail/change"
)

// gauge finds out from a group's trail and source what its loop can't tell, above all when that is stuck or stopped.
type gauge struct {
	setup    atomic.Pointer[setup]
	status   *status.Group
	mutex    sync.Mutex
	next     unapplied
	glancing atomic.Bool
}

// unapplied is what lies between a Replicat's position and a mark.
type unapplied struct {
	after, through change.Position
	// committed and place are those of the first transaction. They are zero if there is none.
	committed time.Time
	place     trail.Place
}

func (g *gauge) use(s *setup) {
	g.setup.Store(s)
	g.status.Update(s.describe)
}

func (g *gauge) upkeep(store trail.Store) capture.Upkeep {
	s := g.setup.Load()
	return s.upkeep(&s.policy, store)
}

// glance is measure for someone who is waiting. If the trail is far away or stuck, the last figures serve.
func (g *gauge) glance() {
	if !g.glancing.CompareAndSwap(false, true) {
		return
	}
	done := make(chan struct{})
	go func() {
		g.measure()
		g.glancing.Store(false)
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(15 * time.Millisecond):
	}
}

// measure takes a few system calls or round trips.
func (g *gauge) measure() {
	switch s := g.setup.Load(); {
	case g.status.State() == status.Standby:
	case s.appliesTrail():
		g.measureReader(s.stores[0])
	case s.stores != nil:
		g.measureWriter(s.stores)
	}
}

func (g *gauge) measureWriter(stores []trail.Store) {
	var fullest *status.Disk
	for _, store := range stores {
		if room, err := store.Room(); err == nil && (fullest == nil || room.Free < fullest.FreeBytes) {
			fullest = &status.Disk{FreeBytes: room.Free, ReserveBytes: g.upkeep(store).Reserve(room)}
		}
	}
	g.status.CurrentAt(stores[0].Pulse())
	g.status.Update(func(h *status.Health) { h.Disk = fullest })
	if state := g.status.State(); state == status.Running {
		return
	} else if mark, err := stores[0].Mark(); err == nil {
		g.status.Reached(mark.Position, trail.Place{})
	}
}

func (g *gauge) measureReader(store trail.Store) {
	pulse := store.Pulse() // It is read first, so that the mark covers it.
	mark, err := store.Mark()
	if err != nil {
		return
	}
	position, place := g.status.Where()
	g.mutex.Lock()
	next := g.next
	g.mutex.Unlock()
	if looked := next.after == position && next.through > position; looked && next.committed.IsZero() {
		position = next.through
	} else if looked {
		place = next.place
		g.status.CurrentAt(next.committed)
	}
	var positions, bytes int64
	if position >= mark.Position {
		g.status.CurrentAt(pulse)
	} else {
		positions, bytes = int64(mark.Position-position), store.BytesFrom(place)
	}
	g.status.Update(func(h *status.Health) { h.BacklogPositions, h.BacklogBytes = positions, bytes })
}

// lookAhead reads the trail for a Replicat that is not moving: what waits may be old, or only heartbeats.
func (g *gauge) lookAhead() {
	s := g.setup.Load()
	if !s.appliesTrail() || g.status.State() == status.Standby {
		return
	}
	g.mutex.Lock()
	next := g.next
	g.mutex.Unlock()
	if position, _ := g.status.Where(); next.after != position {
		next = unapplied{after: position, through: position}
	}
	mark, err := s.stores[0].Mark()
	if err != nil || !next.committed.IsZero() || next.through >= mark.Position {
		return
	}
	if next.place, next.committed, err = trail.FirstAfter(s.stores[0], next.through); err == nil || errors.Is(err, trail.ErrEnd) {
		g.mutex.Lock()
		defer g.mutex.Unlock()
		next.through = mark.Position
		g.next = next
	}
}

// askSource measures the log that an Extract has yet to read.
func (g *gauge) askSource(ctx context.Context, source capture.Source) error {
	s := g.setup.Load()
	mark, err := s.stores[0].Mark()
	if err != nil || mark.Source == "" {
		return nil //nolint:nilerr // With no trail there is nothing to ask about.
	}
	found, err := source.Gauge(ctx, s.file.Group, mark.Source)
	if err == nil {
		g.status.Update(func(h *status.Health) {
			h.SourcePosition, h.HeldBytes, h.BacklogBytes = found.Position, found.Held, found.Unread
		})
	}
	return err
}
