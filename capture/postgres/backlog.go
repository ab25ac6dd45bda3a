package postgres

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	pg "github.com/trailhook/trailhook/internal/db/postgres"
	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/trail/change"
)

// These are bytes of WAL.
const (
	leastBacklog = 16 << 20
	// The server keeps a stretch's changes in a temporary file. The first is short, so that the target soon has work.
	firstStretch, longestStretch = 8 << 20, 256 << 20
	// mostReread limits what a stretch has to read again, which an old open transaction can make long.
	mostReread = 1 << 30
)

const (
	// stretchPatience bounds the temporary file when a huge transaction commits in a stretch.
	stretchPatience = 8 * time.Second
	advanceEvery    = 10 * time.Second
	// largeMessage is the size from which messages cost less to stream than to keep in a file.
	largeMessage = 4 << 10
)

// soundAdvance has the first releases in which advancing a slot keeps the catalog rows that it still needs.
var soundAdvance = map[int]int{14: 140018, 15: 150013, 16: 160009, 17: 170005}

// backlog fetches the log in stretches by SQL, which takes the server half the work of streaming it: a stream makes
// system calls for each message. Fetching consumes a slot, so it reads a temporary copy, and the group's own is advanced as confirmations come.
type backlog struct {
	stretch uint64
	// asked is when the present stretch was.
	asked     time.Time
	cancelled bool
	// messages and bytes are what it has brought so far.
	messages, bytes int
	// advanced is where the group's slot was put, at advancedAt.
	advanced   pglogrepl.LSN
	advancedAt time.Time
}

func copyName(slot string) string { return "trailcopy" + strings.TrimPrefix(slot, "trailhook") }

// readSlot is the slot that the replication connection is using.
func (l *log) readSlot() string {
	if l.backlog != nil {
		return copyName(l.name)
	}
	return l.name
}

// openBacklog does nothing unless there is much to read, and a slot to spare. A copy would not wait for the standbys that keep the slot.
func (l *log) openBacklog(ctx context.Context, found server, replication *pgconn.PgConn, end pglogrepl.LSN) {
	if end < l.reached+leastBacklog || l.source.Release < soundAdvance[l.source.Version] || found.AwaitsStandbys {
		return
	}
	// This lets the server notice a killed client during a stretch. Not every platform has it.
	_ = replication.Exec(ctx, "SET client_connection_check_interval = 100").Close()
	if replication.Exec(ctx, fmt.Sprintf("SELECT pg_replication_slot_advance('%s', '%s'); SELECT pg_copy_logical_replication_slot('%[1]s', '%[3]s', true)", l.name, l.reached, copyName(l.name))).Close() == nil {
		l.backlog = &backlog{stretch: firstStretch, advanced: l.reached, advancedAt: time.Now()}
	}
}

// fetch asks for the next stretch, or goes over to the stream.
func (l *log) fetch(ctx context.Context) error {
	b := l.backlog
	rows, err := pg.Query[struct{ Read, Restart, Flushed uint64 }](ctx, l.source.Conn, `SELECT confirmed_flush_lsn - '0/0' AS read, restart_lsn - '0/0' AS restart,
		pg_current_wal_flush_lsn() - '0/0' AS flushed FROM pg_replication_slots WHERE slot_name = $1`, copyName(l.name))
	if err != nil {
		return err
	} else if len(rows) == 0 {
		return errSenderLost
	}
	slot := rows[0]
	if l.fetched = pglogrepl.LSN(slot.Read); slot.Read-slot.Restart > mostReread || b.bytes > b.messages*largeMessage || slot.Flushed <= slot.Read || slot.Flushed-slot.Read < firstStretch/2 && !l.draining {
		return l.leaveBacklog(ctx)
	}
	length, most := b.next()
	through := pglogrepl.LSN(min(slot.Read+length, slot.Flushed))
	return l.wire.send(&pgproto3.Query{String: fmt.Sprintf(`COPY (SELECT data FROM pg_logical_slot_get_binary_changes('%s', '%s', %d,
		'proto_version', '1', 'publication_names', '%s', 'messages', 'true')) TO STDOUT (FORMAT binary)`, copyName(l.name), through, most, l.name)})
}

// next begins a stretch. It returns its length, and the number of messages after which a commit ends it sooner.
// Each may have to read the earlier ones again, so they grow.
func (b *backlog) next() (length uint64, most int) {
	length, most = b.stretch, math.MaxInt32
	if b.messages == 0 && !b.asked.IsZero() { // A large transaction is under way.
		length, most = longestStretch, 1000
	}
	b.stretch, b.asked, b.messages, b.bytes = min(2*b.stretch, longestStretch), time.Now(), 0, 0
	return length, most
}

// nextFetched returns nil if no message has come in time, or a stretch has ended.
func (l *log) nextFetched(ctx context.Context, batch *change.Batch, patience time.Duration) ([]byte, error) {
	for b := l.backlog; ; {
		kind, body, err := l.wire.message(len(batch.Records) == 0, patience)
		switch {
		case err != nil && b.messages == 0 && !diag.IsTransient(err): // The stream needs no temporary file, and says what else is wrong.
			b.cancelled = true
		case err != nil:
			return nil, diag.Transient(err)
		case kind == 'd':
			if message := copiedField(body); len(message) > 0 {
				b.messages, b.bytes, l.silence = b.messages+1, b.bytes+len(message), 0
				return message, nil
			}
		case kind == 'Z' && b.cancelled:
			return nil, l.leaveBacklog(ctx)
		case kind == 'Z':
			err := l.fetch(ctx)
			l.pass(batch, l.fetched, time.Now())
			return nil, err
		case kind != 0:
		case len(batch.Records) > 0:
			return nil, nil
		case b.messages == 0 && !b.cancelled && time.Since(b.asked) > stretchPatience:
			b.cancelled = true
			return nil, l.cancelStretch(ctx)
		default:
			return nil, l.endure(ctx, patience)
		}
	}
}

// copiedField returns the only field of a binary COPY's row. The first row follows a header, and the last has none.
func copiedField(row []byte) []byte {
	const header, countAndLength = 19, 6
	if bytes.HasPrefix(row, []byte("PGCOPY")) {
		row = row[min(header, len(row)):]
	}
	return row[min(countAndLength, len(row)):]
}

func (l *log) cancelStretch(ctx context.Context) error {
	_, err := l.source.Text(ctx, "SELECT pg_cancel_backend(active_pid) FROM pg_replication_slots WHERE slot_name = $1", copyName(l.name))
	return err
}

// advance moves the group's slot to what has been confirmed.
func (l *log) advance(ctx context.Context) error {
	b, confirmed := l.backlog, pglogrepl.LSN(l.wire.confirmed.Load())
	if b.advancedAt = time.Now(); confirmed <= b.advanced {
		return nil
	}
	b.advanced = confirmed
	_, err := l.source.Text(ctx, "SELECT pg_replication_slot_advance($1, $2)", l.name, confirmed.String())
	return err
}

func (l *log) leaveBacklog(ctx context.Context) error {
	if err := l.advance(ctx); err != nil {
		return err
	}
	l.backlog = nil
	// An error has dropped the copy already.
	if err := l.wire.ask(ctx, "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = '"+copyName(l.name)+"'", 'Z'); err != nil {
		return diag.Transient(err) // A cancel may have come late.
	}
	return l.wire.stream(ctx, l.name, max(l.reached, l.fetched))
}

// closeBacklog lets the source drop what has been confirmed. After a failure the next start does that.
func (l *log) closeBacklog() {
	ctx, cancel := context.WithTimeout(context.Background(), stretchPatience)
	defer cancel()
	if l.cancelStretch(ctx) == nil {
		_ = l.advance(ctx)
	}
}
