package postgres

import (
	"context"

	"github.com/trailhook/trailhook/internal/db"
)

// Backend tells a row of pg_stat_activity from every other, also on another server.
const Backend = "concat(pid, ' ', extract(epoch FROM backend_start))"

// Observe implements db.Observable.
func (c *Conn) Observe(ctx context.Context) (db.Activity, error) {
	other, err := Connect(ctx, c.login)
	if err != nil {
		return db.Activity{}, err
	}
	defer other.Close()
	rows, err := Query[db.Activity](ctx, other, `SELECT wait_event_type = 'Client' AS waits,
			CASE WHEN wait_event_type = 'Lock' THEN 'a lock held by process ' || array_to_string(pg_blocking_pids(pid), ', ')
				WHEN wait_event_type <> 'Client' THEN wait_event_type || ' ' || wait_event END AS obstacle
		FROM pg_stat_activity WHERE `+Backend+` = $1`, c.backend)
	if len(rows) == 0 {
		return db.Activity{Gone: err == nil}, err
	}
	return rows[0], nil
}

// Terminate implements db.Peer.
func (c *Conn) Terminate(ctx context.Context) {
	if other, err := Connect(ctx, c.login); err == nil {
		defer other.Close()
		_, _ = other.Text(ctx, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE "+Backend+" = $1", c.backend) // It may be gone.
	}
}
