package postgres

import (
	"encoding/binary"
	"slices"
	"strconv"

	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/trail/change"
)

// trip is one round trip: the messages to send, and what each answer belongs to.
type trip struct {
	out []byte
	// parts are sent before out from parted on. They are its earlier pieces, and between those the loads, whose size is loaded.
	parts          [][]byte
	parted, loaded int
	// steps has an entry for each statement executed.
	steps []step
	// parsed holds the SQL of each Parse, or "" for an unnamed statement.
	parsed     []string
	savepoints []savepoint
	// wrapped means that the trip has a transaction of its own.
	wrapped   bool
	firstMode mode
}

type step struct {
	op int
	// own is false for a statement that only serves the op.
	own bool
}

type savepoint struct {
	op   int
	mode mode
}

// compose encodes as many ops as suit one round trip and returns their number.
func (c *Conn) compose(ops []db.Op, reach int) int {
	s := &c.session
	t := &s.trip
	if cap(t.out) > 8*mostBytes {
		t.out = nil
	}
	lead := ops[0].Statement
	*t = trip{out: t.out[:0], steps: t.steps[:0], parsed: t.parsed[:0], savepoints: t.savepoints[:0], firstMode: s.mode}
	t.wrapped = !c.inTransaction() && !lead.Bare
	for _, name := range s.evicted {
		t.message('C', "S", name, "\x00")
	}
	s.evicted = s.evicted[:0]
	if lead.Undoes {
		s.cleanup, s.mode = nil, mode{role: db.AnyRole, timeout: -1, scans: db.AnyScans}
	}
	for _, sql := range s.cleanup {
		s.serve(0, sql)
	}
	s.cleanup = nil
	limit := min(len(ops), mostOps)
	if t.wrapped && lead.ReadOnly {
		s.serve(0, "BEGIN READ ONLY")
	} else if t.wrapped {
		s.serve(0, "BEGIN")
		limit = 1 // A failure at COMMIT must belong to one op.
	}
	count, covered, unsaved, guarded := 0, 0, 0, false
	for ; count < limit && len(t.out)+t.loaded < mostBytes && (!guarded || covered < reach); count++ {
		op := &ops[count]
		// Transaction control must wait until the affected rows before it have been checked.
		if count > 0 && (op.Statement.Bare || t.wrapped && !op.Statement.ReadOnly) {
			break
		}
		weight := max(op.Affects, 1)
		if op.Guarded && !t.wrapped && (len(t.savepoints) == 0 || unsaved+weight > db.SavepointStride || s.readsKeys) {
			s.serve(count, "SAVEPOINT "+savepointName(len(t.savepoints)))
			t.savepoints, unsaved = append(t.savepoints, savepoint{op: count, mode: s.mode}), 0
		}
		guarded, covered, unsaved = guarded || op.Guarded, covered+weight, unsaved+weight
		c.switchMode(count, op.Statement)
		s.execute(step{op: count, own: true}, op.Statement, op.Args)
		t.load(op.Load)
	}
	if t.wrapped {
		s.serve(count-1, "COMMIT")
	} else if len(t.savepoints) > 0 {
		// They stay until the answers have been read, because a wrong row count is no error to the server.
		s.cleanup = []string{"RELEASE " + savepointName(0)}
	}
	t.message('S')
	return count
}

// indexScans also has a set statement go through its rows in their order.
var indexScans = setScans("off", "off", "off")

func setScans(sequential, hash, merge string) string {
	return "SELECT set_config('enable_seqscan', '" + sequential + "', false), set_config('enable_hashjoin', '" + hash + "', false), set_config('enable_mergejoin', '" + merge + "', false)"
}

// switchMode changes settings only when a statement needs others: a change of role drops every cached plan.
func (c *Conn) switchMode(op int, statement *db.Statement) {
	s := &c.session
	if statement.Bare {
		return
	}
	if role := statement.Role; role != db.AnyRole && role != s.mode.role && c.CanSwitchRole {
		s.serve(op, "SET session_replication_role = "+map[db.Role]string{db.AsClient: "origin", db.AsReplica: "replica"}[role])
		s.mode.role = role
	}
	if scans := statement.Scans; scans != db.AnyScans && scans != s.mode.scans {
		s.serve(op, map[db.Scans]string{db.UsualScans: s.usualScans, db.IndexScans: indexScans}[scans])
		s.mode.scans = scans
	}
	if statement.Timeout != s.mode.timeout {
		s.serve(op, s.setTimeout(statement.Timeout.Milliseconds()))
		s.mode.timeout = statement.Timeout
	}
}

func (s *session) setTimeout(milliseconds int64) string {
	if milliseconds == 0 {
		return "SET statement_timeout = " + Literal(s.usualTimeout)
	}
	return "SET statement_timeout = " + strconv.FormatInt(min(milliseconds, 1<<31-1), 10)
}

func (s *session) serve(op int, sql string) { s.execute(step{op: op}, &db.Statement{SQL: sql}, nil) }

func (s *session) execute(step step, statement *db.Statement, args change.Row) {
	t := &s.trip
	name, known := "", false
	if !statement.Replan {
		name, known = s.prepared.Get(statement.SQL)
	}
	if !known {
		key := ""
		if !statement.Replan {
			s.serial++
			name, key = "th"+strconv.Itoa(s.serial), statement.SQL
			s.prepared.Add(key, name)
		}
		t.message('P', name, "\x00", statement.SQL, "\x00\x00\x00")
		t.parsed = append(t.parsed, key)
	}
	t.bind(name, statement.Inputs, args)
	t.message('E', "\x00\x00\x00\x00\x00")
	t.steps = append(t.steps, step)
}

// The messages are encoded here because the driver's pipeline can't hold a COPY, and allocates for each statement.

func (t *trip) message(kind byte, parts ...string) {
	start := t.begin(kind)
	for _, part := range parts {
		t.out = append(t.out, part...)
	}
	t.end(start)
}

func (t *trip) begin(kind byte) int {
	t.out = append(t.out, kind, 0, 0, 0, 0)
	return len(t.out) - 4
}

func (t *trip) end(start int) { binary.BigEndian.PutUint32(t.out[start:], uint32(len(t.out)-start)) }

// bind sends bytes in binary format and all else as text.
func (t *trip) bind(name string, types []change.Type, args change.Row) {
	order, start := binary.BigEndian, t.begin('B')
	size := 0
	for _, arg := range args {
		size += len(arg.Data)
	}
	out := append(append(append(slices.Grow(t.out, size), 0), name...), 0)
	out = order.AppendUint16(out, uint16(len(args)))
	for i := range args {
		if types[i].Class == change.Bytes {
			out = append(out, 0, 1)
		} else {
			out = append(out, 0, 0)
		}
	}
	out = order.AppendUint16(out, uint16(len(args)))
	for _, arg := range args {
		if arg.State == change.Present {
			out = append(order.AppendUint32(out, uint32(len(arg.Data))), arg.Data...)
		} else {
			out = order.AppendUint32(out, 1<<32-1)
		}
	}
	t.out = append(out, 0, 0)
	t.end(start)
}

// load has the data sent from where it is.
func (t *trip) load(data []byte) {
	if data != nil {
		t.parts, t.parted, t.loaded = append(t.parts, t.out[t.parted:], data), len(t.out), t.loaded+len(data)
	}
}
