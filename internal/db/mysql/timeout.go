package mysql

import (
	"context"
	"time"

	"github.com/trailhook/trailhook/internal/diag"
)

// interrupted is the SQLSTATE of a statement that has been killed.
const interrupted = "70100"

// timer has the server stop a statement whose answer takes too long. The servers' own limits leave out procedures.
// A nil timer does nothing.
type timer struct {
	*time.Timer
	limit  time.Duration
	paused bool
	killed chan struct{}
}

func (c *Conn) startTimer(limit time.Duration) *timer {
	if limit == 0 {
		return nil
	}
	t := &timer{limit: limit, killed: make(chan struct{})}
	t.Timer = time.AfterFunc(limit, func() {
		defer close(t.killed)
		if c.kill("QUERY") != nil {
			_ = c.Wire.Close()
		}
	})
	return t
}

// pause is for a time in which the server waits for its client. resume then gives it the whole limit again.
func (t *timer) pause() {
	if t != nil {
		t.paused = t.Stop()
	}
}

func (t *timer) resume() {
	if t != nil && t.paused {
		t.Reset(t.limit)
	}
}

// end takes the statement's own error. A timeout stands even if the answer has come after all.
func (t *timer) end(err error) error {
	if t == nil || t.Stop() {
		return err
	}
	if <-t.killed; diag.IsTransient(err) && diag.FaultOf(err).Code != interrupted {
		return err
	}
	return diag.Faultf(diag.CodeTimeout, "the statement was cancelled after its timeout of %s", t.limit).Fix("speed it up, or raise TIMEOUT")
}

// absorbKill gives a KILL QUERY that came too late a statement of no importance.
func (c *Conn) absorbKill(cause error) {
	if diag.FaultOf(cause).Code == diag.CodeTimeout {
		_ = c.Exec(context.Background(), "DO 0")
	}
}
