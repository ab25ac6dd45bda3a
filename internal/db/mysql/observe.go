package mysql

import (
	"context"
	"slices"

	"github.com/trailhook/trailhook/internal/db"
)

// Observe implements db.Observable.
func (c *Conn) Observe(ctx context.Context) (activity db.Activity, err error) {
	other, err := Dial(ctx, c.login)
	if err != nil {
		return activity, err
	}
	defer other.Close()
	rows, err := other.Rows(ctx, "SELECT id, command, state FROM information_schema.processlist WHERE id = IS_USED_LOCK('"+c.identity+"')")
	if len(rows) == 0 {
		return db.Activity{Gone: err == nil}, err
	}
	row := rows[0]
	if row[1] == "Sleep" || slices.Contains([]string{"Receiving from client", "Sending to client", "Reading from net", "Writing to net"}, row[2]) {
		return db.Activity{Waits: true}, nil
	}
	activity.Obstacle = "connection " + row[0] + " is in the state: " + row[2]
	// This takes the PROCESS privilege, and on MySQL the performance schema.
	if holder, _ := other.Text(ctx, "SELECT blocking_pid FROM sys.innodb_lock_waits WHERE waiting_pid = "+row[0]); holder != "" {
		activity.Obstacle = "a lock held by connection " + holder
	}
	return activity, nil
}

// Terminate implements db.Peer.
func (c *Conn) Terminate(context.Context) { _ = c.kill("CONNECTION") }
