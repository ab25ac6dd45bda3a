package mysql

import (
	"context"
	"fmt"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/internal/diag"
)

const (
	// mostOps and mostBytes limit one round trip.
	mostOps   = 2048
	mostBytes = 4 << 20
	// mostPrepared is a small share of the server's limit for all sessions.
	mostPrepared = 1024
)

// session is the state that Run keeps between round trips.
type session struct {
	prepared *simplelru.LRU[string, []prepared]
	// evicted statements are closed in the next round trip.
	evicted []prepared
	role    db.Role
	// timed is how many ops with a timeout a round trip may hold. Once one runs out, the rest may each take as long.
	timed     int
	relay     db.Relay
	trip      trip
	set       resultSet
	wantNames bool
	rows      db.RowStore
	scratch   []byte
}

func (s *session) init() {
	s.timed = 1
	s.prepared, _ = simplelru.NewLRU(mostPrepared, func(_ string, parts []prepared) { s.evicted = append(s.evicted, parts...) })
}

// Run implements db.Session. Ops are pipelined. The server goes on after one that fails, so whatever followed it is undone too.
func (c *Conn) Run(ctx context.Context, ops []db.Op) error {
	defer context.AfterFunc(ctx, c.interrupt)()
	return c.session.relay.Run(ctx, courier{c}, ops)
}

// courier implements db.Courier.
type courier struct{ *Conn }

func (c courier) Send(ops []db.Op, reach int) (sent, failed int, cause error) {
	if sent, cause = c.compose(ops, reach); cause != nil {
		return 1, 0, cause
	}
	t := &c.session.trip
	if failed, cause = c.exchange(ops[:sent]); cause != nil {
		c.session.role = db.AnyRole
	} else if t.wrapped && c.inTransaction() {
		t.wrapped, cause = false, c.Exec(context.Background(), c.Commit())
	}
	return sent, failed, cause
}

func (c courier) Undo(ctx context.Context, sent []db.Op, failed int) (first int, err error) {
	t := &c.session.trip
	switch {
	case t.wrapped && c.inTransaction():
		return failed, c.Exec(ctx, c.Rollback())
	case !sent[failed].Guarded || len(t.savepoints) == 0:
		return failed, nil
	}
	number := len(t.savepoints) - 1
	for t.savepoints[number] > failed {
		number--
	}
	if err := c.Exec(ctx, fmt.Sprintf("ROLLBACK TO trailhook_%d; DO LAST_INSERT_ID(@trailhook_%[1]d)", number)); err != nil {
		return 0, diag.Transient(err) // The server has rolled back the whole transaction.
	}
	return t.savepoints[number], nil
}
