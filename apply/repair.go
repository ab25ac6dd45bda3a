package apply

import (
	"context"
	"fmt"

	"github.com/trailhook/trailhook/apply/plan"
	"github.com/trailhook/trailhook/internal/db"
)

// WriteDirectly makes writes that come from no trail, in one transaction.
func WriteDirectly(ctx context.Context, target Target, writes []plan.Write) error {
	control := target.Control()
	ops := []db.Op{{Statement: control.Begin}}
	for i := range writes {
		if write := &writes[i]; !write.SetsNothing() {
			shape := write.OwnShape()
			ops = append(ops, db.Op{Statement: target.Statements(shape).One, Args: shape.AppendArgs(nil, write)})
		}
	}
	if err := target.Run(ctx, ops); err != nil {
		_ = target.Run(ctx, []db.Op{{Statement: control.Rollback}}) // The first failure is the one to tell.
		return fmt.Errorf("the target refuses it: %w", err)
	}
	return target.Run(ctx, []db.Op{{Statement: control.Commit}})
}
