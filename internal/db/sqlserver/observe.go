package sqlserver

import (
	"context"

	"github.com/trailhook/trailhook/internal/db"
)

// Observe implements db.Observable. It learns nothing without VIEW SERVER STATE.
func (c *Conn) Observe(ctx context.Context) (activity db.Activity, err error) {
	other, err := Connect(ctx, c.login)
	if err != nil {
		return activity, err
	}
	defer other.Close()
	activity.Obstacle, err = other.Text(ctx, `SELECT CASE WHEN blocking_session_id > 0 THEN CONCAT('a lock held by session ', blocking_session_id) ELSE wait_type END
		FROM sys.dm_exec_requests WHERE session_id = `+c.session)
	return activity, err
}
