package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/trailhook/trailhook/capture"
	"github.com/trailhook/trailhook/internal/admin/control"
	"github.com/trailhook/trailhook/internal/group"
	"github.com/trailhook/trailhook/internal/status"
	"github.com/trailhook/trailhook/paramfile/ast"
	"github.com/trailhook/trailhook/trail"
	"github.com/trailhook/trailhook/trail/change"
)

// liveStream implements verify.Stream for a Replicat and its Extract.
type liveStream struct {
	*Deployment
	replicat *inspection
	patience time.Duration
	settled  change.Position
}

// await polls until something holds, for as long as the group that is to bring it about runs.
func await(ctx context.Context, home group.Home, name string, patience time.Duration, holds func() (bool, error)) error {
	for deadline := time.Now().Add(patience); ; group.Sleep(ctx, 20*time.Millisecond) {
		health, _ := control.NewClient(socketFolder(home), name).Health(ctx) // Its lock says whether it runs.
		switch done, err := holds(); {
		case done || err != nil || ctx.Err() != nil:
			return errors.Join(err, ctx.Err())
		case !group.IsRunning(home, name):
			return fmt.Errorf("%s has stopped; its log says why", name)
		case slices.Contains([]status.State{status.Paused, status.Abended, status.Stopped}, health.State):
			return fmt.Errorf("%s is %s", name, health.Trouble)
		case time.Now().After(deadline):
			return fmt.Errorf("%s has not caught up within %s; try again when it has, or give it longer with --wait", name, patience)
		}
	}
}

// fence waits until a running Extract's trails hold all that the source has committed by now.
func fence(ctx context.Context, home group.Home, name string, patience time.Duration) error {
	path, err := capture.MailboxOf(home, name).RequestFence()
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(path) }()
	return await(ctx, home, name, patience, func() (bool, error) {
		_, err := os.Stat(path)
		return errors.Is(err, fs.ErrNotExist), nil
	})
}

// awaitApplied waits until a running Replicat has passed its trail's last change so far.
func awaitApplied(ctx context.Context, home group.Home, i *inspection, patience time.Duration) error {
	mark, err := i.stores[0].Mark()
	checkpoint, peekErr := i.target.Peek(ctx, i.file.Group, 0)
	if err := errors.Join(err, peekErr); err != nil {
		return err
	}
	var last change.Position
	err = trail.Walk(i.stores[0], checkpoint.Position, mark.Position, func(record *change.Record) {
		if record.Table != nil && last != record.Txn.Position && len(i.session.Router.Rules(record.Table.Name)) > 0 {
			last = record.Txn.Position
		}
	})
	if err != nil {
		return err
	}
	return await(ctx, home, i.file.Group, patience, func() (bool, error) {
		checkpoint, err := i.target.Peek(ctx, i.file.Group, 0)
		return checkpoint.Position >= last, err
	})
}

// catchUp brings each group in turn up to the present: it drains one that is stopped, and waits for one that runs.
func (d *Deployment) catchUp(ctx context.Context, patience time.Duration, groups ...*inspection) (err error) {
	for _, i := range groups {
		switch {
		case err != nil || len(i.file.Rules) == 0:
		case !group.IsRunning(d.Home, i.file.Group):
			alone := &Agent{Deployment: d.blank(i.file), Drain: true}
			alone.managers = d.managers
			err = cmp.Or(alone.Run(ctx), ctx.Err())
		case i.file.Kind == ast.Replicat:
			err = awaitApplied(ctx, d.Home, i, patience)
		case capture.ReadsLog(i.file):
			err = fence(ctx, d.Home, i.file.Group, patience)
		}
	}
	return err
}

func (s *liveStream) captured(ctx context.Context) (change.Position, error) {
	err := s.catchUp(ctx, s.patience, append(inspections{s.replicat.writer}, s.replicat.via...)...)
	mark, markErr := s.replicat.stores[0].Mark()
	return mark.Position, cmp.Or(err, markErr)
}

func (s *liveStream) Settle(ctx context.Context) (err error) {
	if s.settled, err = s.captured(ctx); err != nil {
		return err
	}
	return s.catchUp(ctx, s.patience, s.replicat)
}

func (s *liveStream) Since(ctx context.Context, visit func(*change.Record)) error {
	through, err := s.captured(ctx)
	if err != nil {
		return err
	}
	return trail.Walk(s.replicat.stores[0], s.settled, through, visit)
}
