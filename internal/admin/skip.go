package admin

import (
	"context"
	"errors"
	"fmt"

	"github.com/trailhook/trailhook/apply"
	"github.com/trailhook/trailhook/paramfile/ast"
	"github.com/trailhook/trailhook/trail"
	"github.com/trailhook/trailhook/trail/change"
)

// Skip asks a Replicat to set one transaction aside, and returns the number of its changes.
func (d *Deployment) Skip(ctx context.Context, f *ast.File, position change.Position) (changes int, err error) {
	if f.Kind != ast.Replicat || len(f.Rules) == 0 {
		return 0, fmt.Errorf("%s is not a Replicat with a MAP; only a transaction that is in a trail can be skipped", f.Group)
	}
	stores, err := d.stores(f)
	if err != nil {
		return 0, err
	}
	mark, err := stores[0].Mark()
	if err != nil {
		return 0, err
	} else if position == 0 || position > mark.Position {
		return 0, fmt.Errorf("trail %s has no position %d: it ends at %d", stores[0], position, mark.Position)
	}
	target, err := d.openTarget(ctx, f.Login)
	if err != nil {
		return 0, err
	}
	defer target.Close()
	if checkpoint, err := target.Peek(ctx, f.Group, 0); err != nil {
		return 0, err
	} else if checkpoint.Trail == mark.Trail && checkpoint.Position >= position {
		return 0, fmt.Errorf("%s is past position %d already: it is at %d", f.Group, position, checkpoint.Position)
	}
	reader, err := trail.OpenReader(stores[0], position-1, "")
	if err != nil {
		return 0, err
	}
	defer reader.Close()
	summary := TrailSummary{Through: position - 1}
	if err := summary.read(reader, position, func(*change.Record) error { return ctx.Err() }); err != nil {
		return 0, err
	} else if summary.Transactions == 0 {
		return 0, errors.New("that position is a heartbeat, not a transaction")
	}
	return summary.Changes, apply.RequestSkip(d.Home, f.Group, mark.Trail, position)
}
