package postgres

import (
	"context"
	"strconv"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/trailhook/trailhook/internal/db"
)

const (
	// mostOps and mostBytes limit one round trip.
	mostOps   = 4096
	mostBytes = 4 << 20
	// mostPrepared exceeds mostOps, so a round trip never evicts a statement of its own.
	mostPrepared = 2 * mostOps
)

// mode is the part of the session's settings that statements ask for.
type mode struct {
	role    db.Role
	timeout time.Duration
	// scans is AnyScans while it is unknown.
	scans db.Scans
}

// session is the state that Run keeps between round trips.
type session struct {
	prepared *simplelru.LRU[string, string]
	serial   int
	// evicted statements are closed in the next round trip.
	evicted      []string
	mode         mode
	usualTimeout string
	// usualScans is the SQL that undoes indexScans.
	usualScans string
	// cleanup ends the savepoints or the transaction that the last round trip left behind.
	cleanup []string
	// readsKeys means that a call may read the last generated key, and so must not be run again after later ones.
	readsKeys bool
	relay     db.Relay
	trip      trip
	rows      db.RowStore
}

func (s *session) init() {
	s.prepared, _ = simplelru.NewLRU(mostPrepared, func(_, name string) { s.evicted = append(s.evicted, name) })
}

// Run implements db.Session. Ops are pipelined.
func (c *Conn) Run(ctx context.Context, ops []db.Op) error {
	stop := context.AfterFunc(ctx, c.interrupt)
	defer stop()
	return c.session.relay.Run(ctx, courier{c}, ops)
}

// courier implements db.Courier.
type courier struct{ *Conn }

func (c courier) Send(ops []db.Op, reach int) (sent, failed int, cause error) {
	sent = c.compose(ops, reach)
	failed, cause = c.exchange(ops[:sent])
	return sent, failed, cause
}

func (c courier) Undo(ctx context.Context, sent []db.Op, failed int) (first int, err error) {
	s := &c.session
	if s.trip.wrapped {
		s.mode = s.trip.firstMode
		return 0, c.Exec(ctx, "ROLLBACK")
	} else if !sent[failed].Guarded {
		return 0, nil
	}
	number := len(s.trip.savepoints) - 1
	for s.trip.savepoints[number].op > failed {
		number--
	}
	s.mode, s.cleanup = s.trip.savepoints[number].mode, []string{"ROLLBACK TO " + savepointName(number), "RELEASE " + savepointName(0)}
	return s.trip.savepoints[number].op, nil
}

func savepointName(number int) string { return "trailhook_" + strconv.Itoa(number) }

// interrupt stops the statement on the server, and any wait for it.
func (c *Conn) interrupt() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = c.pg.CancelRequest(ctx)
	_ = c.pg.Conn().Close()
}
