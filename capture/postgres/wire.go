package postgres

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	pg "github.com/trailhook/trailhook/internal/db/postgres"
	"github.com/trailhook/trailhook/internal/diag"
)

const (
	chunkSize = 1 << 20
	// startPatience limits the few round trips before the stream begins.
	startPatience = 20 * time.Second
)

// wire is the replication connection. It is taken over from the driver, so that values can stay
// where they were read, and status can be sent while the reader is busy or blocked.
type wire struct {
	// conn is socket, or TLS over it.
	conn   net.Conn
	socket *pacedSocket
	// unread is the tail of a chunk that is only ever appended to.
	unread    []byte
	confirmed atomic.Uint64
	// pings means that the next status asks for a keepalive.
	pings    atomic.Bool
	nudge    chan struct{}
	done     chan struct{}
	reporter sync.WaitGroup
	// statusEvery is often enough for the server.
	statusEvery, roundTrip time.Duration
}

func (w *wire) dial(ctx context.Context, s *Source) (*pgconn.PgConn, error) {
	config, err := pg.Config(s.login)
	if err != nil {
		return nil, err
	}
	config.RuntimeParams["replication"] = "database"
	dial := config.DialFunc
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil || w.conn != nil {
			return conn, err
		}
		w.socket = &pacedSocket{Conn: conn}
		return w.socket, nil
	}
	replication, err := pg.Dial(ctx, s.login, config)
	if err == nil {
		w.conn = replication.Conn()
	}
	return replication, err
}

func (w *wire) takeOver(ctx context.Context, replication *pgconn.PgConn) error {
	_ = w.conn.SetReadDeadline(time.Now().Add(startPatience)) // It fails only if the reads will.
	results, err := replication.Exec(ctx, "SELECT setting FROM pg_settings WHERE name = 'wal_sender_timeout'").ReadAll()
	if err != nil {
		return pg.Classify(err)
	}
	w.statusEvery, w.roundTrip = time.Second, time.Hour
	if timeout, _ := strconv.Atoi(string(results[0].Rows[0][0])); timeout > 0 {
		w.statusEvery = min(w.statusEvery, time.Duration(timeout)*time.Millisecond/4)
	}
	for range 5 {
		began := time.Now()
		if err := replication.Ping(ctx); err != nil {
			return pg.Classify(err)
		}
		w.roundTrip = min(w.roundTrip, time.Since(began))
	}
	if err := replication.SyncConn(ctx); err != nil {
		return pg.Classify(err)
	}
	_, err = replication.Hijack()
	return err
}

// ask sends a command, and reads through a message of some kind.
func (w *wire) ask(ctx context.Context, command string, last byte) error {
	if err := w.send(&pgproto3.Query{String: command}); err != nil {
		return err
	}
	for kind, began := byte(0), time.Now(); kind != last; {
		var err error
		if kind, _, err = w.message(true, time.Second); err != nil || ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		} else if time.Since(began) > startPatience {
			return diag.Transient(errors.New("the connection was lost: the source has not begun to send its log"))
		}
	}
	return nil
}

func (w *wire) stream(ctx context.Context, name string, from pglogrepl.LSN) error {
	w.socket.tune(w.roundTrip)
	if err := w.ask(ctx, fmt.Sprintf("START_REPLICATION SLOT %s LOGICAL %s (proto_version '1', publication_names '%[1]s', messages 'true')", name, from), 'W'); err != nil {
		return err
	}
	w.nudge, w.done = make(chan struct{}, 1), make(chan struct{})
	w.reporter.Go(w.report)
	return nil
}

func (w *wire) send(message pgproto3.FrontendMessage) error {
	encoded, err := message.Encode(nil)
	if err == nil {
		_, err = w.conn.Write(encoded)
	}
	return pg.Classify(err)
}

// report tells the server on a timer how far the trail is durable. A failed write shows as a failed read.
func (w *wire) report() {
	ticker := time.NewTicker(w.statusEvery)
	defer ticker.Stop()
	for last := false; !last; {
		select {
		case <-ticker.C:
		case <-w.nudge:
		case <-w.done:
			last = true
		}
		status, confirmed := []byte{pglogrepl.StandbyStatusUpdateByteID}, w.confirmed.Load()
		for _, field := range []uint64{confirmed, confirmed, confirmed, uint64(time.Now().UnixMicro() - postgresEpoch)} {
			status = binary.BigEndian.AppendUint64(status, field)
		}
		if status = append(status, 0); w.pings.Swap(false) {
			status[len(status)-1] = 1
		}
		_ = w.send(&pgproto3.CopyData{Data: status})
	}
}

func (w *wire) confirm(lsn pglogrepl.LSN) {
	if w.confirmed.Swap(uint64(lsn)) != uint64(lsn) {
		w.reportNow()
	}
}

func (w *wire) ping() {
	w.pings.Store(true)
	w.reportNow()
}

func (w *wire) reportNow() {
	select {
	case w.nudge <- struct{}{}:
	default:
	}
}

// next returns the next replication message, which stays valid. It is nil if none has come in time.
func (w *wire) next(wait bool, patience time.Duration) ([]byte, error) {
	for {
		switch kind, body, err := w.message(wait, patience); kind {
		case 'd', 0:
			return body, err
		case 'c', 'C', 'Z':
			return nil, diag.Transient(errors.New("the source has ended the replication stream"))
		}
	}
}

// message returns a kind of zero if none has come in time. Unless wait is set, it takes only what has arrived.
func (w *wire) message(wait bool, patience time.Duration) (kind byte, body []byte, err error) {
	const header = 5
	for {
		size := header
		if len(w.unread) >= header {
			size = 1 + int(binary.BigEndian.Uint32(w.unread[1:]))
		}
		if size < header {
			return 0, nil, errMalformed
		} else if len(w.unread) >= size {
			kind, body, w.unread = w.unread[0], w.unread[header:size:size], w.unread[size:]
			break
		}
		if !wait && !w.socket.buffered() {
			return 0, nil, nil
		}
		if err := w.fill(size, patience); errors.Is(err, os.ErrDeadlineExceeded) {
			w.socket.behind = false
			return 0, nil, nil
		} else if err != nil {
			return 0, nil, pg.Classify(err)
		}
	}
	if kind != 'E' {
		return kind, body, nil
	}
	var response pgproto3.ErrorResponse
	if err := response.Decode(body); err != nil {
		return 0, nil, err
	}
	return 0, nil, fmt.Errorf("the source has stopped sending its log: %w", pg.Classify(pgconn.ErrorResponseToPgError(&response)))
}

func (w *wire) fill(size int, patience time.Duration) error {
	const leastRoom = 16 << 10
	if cap(w.unread) < max(size, len(w.unread)+1) || cap(w.unread)-len(w.unread) < leastRoom && size < leastRoom {
		w.unread = append(make([]byte, 0, max(size, chunkSize)), w.unread...)
	}
	if !w.socket.buffered() {
		if err := w.conn.SetReadDeadline(time.Now().Add(patience)); err != nil {
			return err
		}
	}
	read, err := w.conn.Read(w.unread[len(w.unread):cap(w.unread)])
	if w.unread = w.unread[:len(w.unread)+read]; read > 0 {
		return nil
	}
	return err
}

// close sends the last status, and waits a moment for the server to take it in and let go of the slot.
func (w *wire) close() {
	_ = w.conn.SetDeadline(time.Now().Add(time.Second))
	if w.done != nil {
		close(w.done)
		w.reporter.Wait()
	}
	if w.socket.behind = false; w.send(&pgproto3.Terminate{}) == nil {
		_, _ = io.Copy(io.Discard, w.conn)
	}
	w.abandon()
}

func (w *wire) abandon() { _ = w.conn.Close() }
