package apply

import (
	"context"
	"errors"
	"time"

	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/internal/diag"
)

// A server can keep a connection, and with it a group's lock, for hours after its client has gone. So a live group is never silent for long.
const (
	lifeSignEvery = 2 * time.Second
	deadSilence   = 10 * time.Second
)

var lifeSign = &db.Statement{SQL: "SELECT 1", Bare: true}

// claim refuses a copy that is alive. One of the same trail that has gone silent is put out, and the checkpoint's epoch fences it off.
func (r *Replicat) claim(ctx context.Context, target Target) (Checkpoint, error) {
	if r.HasLease() {
		r.evict(ctx, target, 0)
	}
	checkpoint, err := target.Claim(ctx, r.File.Group, 0)
	if !errors.Is(err, ErrClaimed) {
		return checkpoint, err
	}
	if silent := r.evict(ctx, target, deadSilence); r.checked || silent > lifeSignEvery+time.Second {
		return checkpoint, diag.Transient(err) // It may be this group's own lost connection.
	}
	return checkpoint, err
}

// evict returns for how long the connection that has the group has been silent, if it is for this trail.
func (r *Replicat) evict(ctx context.Context, target Target, silence time.Duration) (silent time.Duration) {
	mark, markErr := r.Store.Mark()
	if checkpoint, err := target.Peek(ctx, r.File.Group, 0); err == nil && markErr == nil && checkpoint.Trail == mark.Trail {
		silent, _ = target.Evict(ctx, r.File.Group, 0, silence) // Without it the claim is refused.
	}
	return silent
}

// showLife is for a stream that has nothing to do.
func (s *stream) showLife(ctx context.Context) error {
	if time.Since(s.signalled) < lifeSignEvery {
		return nil
	}
	s.signalled = time.Now()
	return s.sink.target.Run(ctx, []db.Op{{Statement: lifeSign}})
}
