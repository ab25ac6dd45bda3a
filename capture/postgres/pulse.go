package postgres

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pglogrepl"

	"github.com/trailhook/trailhook/capture"
	pg "github.com/trailhook/trailhook/internal/db/postgres"
	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/trail/change"
)

// slack covers the records at the log's end that are only partly flushed.
const slack = 1 << 20

var errSenderLost = diag.Transient(errors.New("the source has dropped the replication connection"))

// pulse finds out up to when an idle stream is complete: silence alone could be a sender that is stuck.
type pulse struct {
	// aim is where the log ended at aimed, or zero once the stream has come there.
	aim            pglogrepl.LSN
	aimed, current time.Time
	// heard is when the last keepalive came.
	heard time.Time
	// silence is how long reads have waited since the last message.
	silence time.Duration
}

// endure follows a read that has brought nothing. A sender that answers no ping, and is not at work either, has been cut off.
func (l *log) endure(ctx context.Context, waited time.Duration) error {
	const pingAfter, longest = 3 * time.Second, 12 * time.Second
	if l.silence += waited; l.silence >= pingAfter {
		l.wire.ping()
	}
	if l.silence < longest {
		return nil
	}
	l.silence = pingAfter
	works, err := l.source.Text(ctx, `SELECT CASE WHEN wait_event_type = 'Client' THEN NOT pg_terminate_backend(pid) ELSE true END
		FROM pg_stat_activity JOIN pg_replication_slots ON active_pid = pid WHERE slot_name = $1`, l.readSlot())
	if err == nil && works != "t" {
		return diag.Transient(errors.New("the connection was lost: the source's log sender has gone silent"))
	}
	return err
}

// Current implements capture.Log.
func (l *log) Current(ctx context.Context) (time.Time, error) {
	if l.arrive(); l.Behind() {
		return l.current, nil
	}
	asked := time.Now()
	rows, err := pg.Query[struct {
		Flushed string
		Active  bool
	}](ctx, l.source.Conn, "SELECT pg_current_wal_flush_lsn() AS flushed, EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = $1 AND active) AS active", l.name)
	if err != nil {
		return l.current, err
	} else if !rows[0].Active {
		return l.current, errSenderLost
	}
	if l.aim == 0 {
		l.aimed = asked
		l.aim, err = pglogrepl.ParseLSN(rows[0].Flushed)
	}
	if l.arrive(); l.aim != 0 {
		l.wire.ping()
	}
	return l.current, err
}

func (l *log) arrive() {
	if l.aim != 0 && (l.reached >= l.aim || l.reached+slack >= l.aim && l.heard.After(l.aimed)) {
		l.aim, l.current = 0, l.aimed
	}
}

// Gauge implements capture.Source.
func (s *Source) Gauge(ctx context.Context, group string, position change.SourcePosition) (capture.Gauge, error) {
	gauge := capture.Gauge{Position: lsnOf(position).String()}
	rows, err := pg.Query[struct{ Held, Unread int64 }](ctx, s.Conn, `SELECT pg_current_wal_lsn() - restart_lsn AS held, pg_current_wal_flush_lsn() - $2::pg_lsn AS unread
		FROM pg_replication_slots, pg_database d WHERE d.datname = current_database() AND slot_name = concat('trailhook_', $1::text, '_', d.oid)`, group, gauge.Position)
	if len(rows) > 0 {
		gauge.Held, gauge.Unread = &rows[0].Held, max(rows[0].Unread, 0)
	}
	return gauge, err
}
