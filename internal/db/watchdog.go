package db

import (
	"context"
	"net"
	"sync/atomic"
	"time"
)

const (
	// watchEvery is how often a connection that is stuck is looked at from outside, once it has been so for that long.
	watchEvery    = 3 * time.Second
	watchPatience = 10 * time.Second
	// writePiece lets a long write show its progress.
	writePiece = 256 << 10
)

// Watchdog ends connections that something on the way has left hanging, which TCP does not notice.
// It never ends one whose server is at work, however long that takes.
type Watchdog struct {
	peer  atomic.Pointer[Peer]
	rests atomic.Bool
}

// Peer is a connection that can be ended from outside.
type Peer interface {
	Observable
	// Terminate ends it on the server, so that its locks go. It is safe for concurrent use.
	Terminate(ctx context.Context)
}

// Know says whose connections are watched. Until then, any long silence is a hang.
func (w *Watchdog) Know(peer Peer) { w.peer.Store(&peer) }

// Rest leaves the connections alone from now on.
func (w *Watchdog) Rest() { w.rests.Store(true) }

// Watch returns the connection to use instead.
func (w *Watchdog) Watch(conn net.Conn) net.Conn {
	watched := &watchedConn{Conn: conn}
	ctx, cancel := context.WithCancel(context.Background())
	watched.unwatch = cancel
	go w.guard(ctx, watched)
	return watched
}

// guard needs two looks in a row to find both ends waiting, since an answer may be on its way.
func (w *Watchdog) guard(ctx context.Context, conn *watchedConn) {
	ticker := time.NewTicker(watchEvery)
	defer ticker.Stop()
	for seen, strikes := int64(-1), 0; !w.rests.Load(); {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		if steps := conn.steps.Load(); steps != seen || conn.waiting.Load() == 0 {
			seen, strikes = steps, 0
		} else if strikes++; strikes > 0 && w.check(ctx, conn, seen, &strikes) {
			_ = conn.Close()
		}
	}
}

func (w *Watchdog) check(ctx context.Context, conn *watchedConn, seen int64, strikes *int) (hangs bool) {
	peer := w.peer.Load()
	if peer == nil {
		return time.Duration(*strikes)*watchEvery > time.Minute/4
	}
	ctx, cancel := context.WithTimeout(ctx, watchPatience)
	defer cancel()
	activity, err := (*peer).Observe(ctx)
	if err != nil || !activity.Gone && !activity.Waits {
		*strikes = -3 // A server that is at work is left in peace for a while.
	}
	if hangs = *strikes >= 2 && conn.steps.Load() == seen; hangs {
		(*peer).Terminate(ctx)
	}
	return hangs
}

type watchedConn struct {
	net.Conn
	// waiting counts the reads and writes under way, and steps those that have begun or ended.
	waiting, steps atomic.Int64
	unwatch        context.CancelFunc
}

func (c *watchedConn) step(waiting int64) {
	c.waiting.Add(waiting)
	c.steps.Add(1)
}

func (c *watchedConn) Read(into []byte) (int, error) {
	c.step(1)
	defer c.step(-1)
	return c.Conn.Read(into)
}

func (c *watchedConn) Write(data []byte) (written int, err error) {
	c.step(1)
	defer c.step(-1)
	for more := 0; written < len(data) && err == nil; c.step(0) {
		more, err = c.Conn.Write(data[written:min(written+writePiece, len(data))])
		written += more
	}
	return written, err
}

func (c *watchedConn) Close() error {
	c.unwatch()
	return c.Conn.Close()
}
