package sqlexec

import (
	"encoding/binary"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/paramfile/ast"
	"github.com/trailhook/trailhook/trail/change"
)

// smallestSet is the number of inputs from which one set query beats a pipeline of single ones.
const smallestSet = 12

// round is the calls of one hook that travel together. Its buffers serve round after round.
type round struct {
	calls []call
	byKey map[string]int
	began time.Time
	set   db.Result
	// sent lists the calls in the set query, if there is one.
	sent    []int
	scratch []byte
}

// call is one set of inputs, which several rows may share.
type call struct {
	key     string
	args    change.Row
	rows    db.Result
	result  change.Row
	err     error
	guarded bool
	// refused marks the error that ended the round trip.
	refused bool
}

// Failed implements db.Owner.
func (c *call) Failed(cause error) ([]db.Op, error) {
	if c.err, c.refused = cause, !c.guarded; c.guarded {
		return nil, nil
	}
	return nil, cause
}

// Ticket claims an answer once the round has run.
type Ticket int

// Ask adds a call to the round, unless an equal one or the cache can answer it.
// The arguments must stay valid until Finish.
func (h *Hook) Ask(args change.Row) Ticket {
	r := &h.round
	h.Counts.Calls.Add(1)
	next := call{args: args, guarded: h.Guarded, rows: db.Result{Limit: 1}}
	if h.Call.Pure || h.cache != nil {
		next.key = r.keyOf(args)
		if earlier, found := r.byKey[next.key]; found {
			return Ticket(earlier)
		}
		if r.byKey == nil {
			r.byKey = map[string]int{}
		}
		r.byKey[next.key] = len(r.calls)
	}
	if h.cache != nil {
		if len(r.calls) == 0 {
			r.began = time.Now()
		}
		if next.result = h.cache.get(next.key, r.began); next.result != nil {
			h.Counts.CacheHits.Add(1)
		}
	}
	next.err = h.checkSize(args, nil)
	r.calls = append(r.calls, next)
	return Ticket(len(r.calls) - 1)
}

func (r *round) keyOf(args change.Row) string {
	if len(args) == 1 && args[0].State == change.Present && (args[0].Data == "" || args[0].Data[0] != 0) {
		return args[0].Data
	}
	key := append(r.scratch[:0], 0)
	for _, arg := range args {
		if key = append(key, byte(arg.State)); arg.State == change.Present {
			key = append(binary.AppendUvarint(key, uint64(len(arg.Data))), arg.Data...)
		}
	}
	r.scratch = key
	return string(key)
}

// Ops appends what answers the round's calls.
func (h *Hook) Ops(ops []db.Op) []db.Op {
	r := &h.round
	for i := range r.calls {
		if r.calls[i].result == nil && r.calls[i].err == nil {
			r.sent = append(r.sent, i)
		}
	}
	if h.Call.Set == nil || len(r.sent) < smallestSet {
		return h.singles(ops)
	}
	change.Cluster(r.sent, h.Inputs[0].Type, func(index int) string { return r.calls[index].args[0].Data })
	inputs := make([]change.Row, len(r.sent))
	for i, index := range r.sent {
		inputs[i] = r.calls[index].args
	}
	return append(ops, db.Op{
		Statement: h.Call.Set, Args: h.Call.Pack(inputs), Result: &r.set, Cost: &h.Counts.Cost,
		Owner: setOwner{h}, Guarded: h.Guarded || h.Clause.Timeout > 0 || h.Call.Set.Packed,
	})
}

func (h *Hook) singles(ops []db.Op) []db.Op {
	r := &h.round
	statement := &h.Call.Statement
	if h.Call.First != nil {
		statement = h.Call.First
	}
	for _, index := range r.sent {
		c := &r.calls[index]
		ops = append(ops, db.Op{Statement: statement, Args: c.args, Result: &c.rows, Owner: c, Guarded: c.guarded, Cost: &h.Counts.Cost})
	}
	return ops
}

type setOwner struct{ hook *Hook }

// Failed asks for each input alone, so that only those at fault fail.
func (o setOwner) Failed(error) ([]db.Op, error) {
	o.hook.round.set.Rows = nil
	return o.hook.singles(nil), nil
}

// Collect takes in the results after the ops have run.
func (h *Hook) Collect() {
	r := &h.round
	for _, row := range r.set.Rows {
		number, _ := strconv.Atoi(row[0].Data)
		r.calls[r.sent[number-1]].result = row[1:]
	}
	var unmatched change.Row
	for _, index := range r.sent {
		c := &r.calls[index]
		switch {
		case c.err != nil:
			continue
		case len(c.rows.Rows) > 0:
			c.result = c.rows.Rows[0]
		case c.result == nil:
			if unmatched == nil {
				unmatched = slices.Repeat(change.Row{change.Unmatched}, len(h.Call.Outputs))
			}
			c.result = unmatched
		}
		if c.err = h.checkSize(c.args, c.result); c.err == nil && h.cache != nil {
			h.cache.put(c.key, c.result, r.began)
		}
	}
}

// HasFailed reports whether the database refused a call.
func (h *Hook) HasFailed(ticket Ticket) bool { return h.round.calls[ticket].refused }

// Answer returns a call's outputs or its error. Each Ask has one Answer.
func (h *Hook) Answer(ticket Ticket) (change.Row, error) {
	c := &h.round.calls[ticket]
	if c.err != nil {
		h.Failed(c.args, c.err)
		return nil, c.err
	}
	if len(c.result) > 0 && c.result[0] == change.Unmatched {
		h.Counts.NoRows.Add(1)
	}
	if h.Clause.Trace == ast.TraceAll {
		h.traceCall(c.args, c.result, nil)
	}
	return c.result, nil
}

// Finish ends the round.
func (h *Hook) Finish() {
	r := &h.round
	if len(r.calls) < cap(r.calls)/64 {
		r.byKey, r.calls = nil, nil // Clearing costs as much as the largest round did.
	}
	clear(r.byKey)
	clear(r.calls)
	clear(r.set.Rows)
	r.calls, r.sent, r.set.Rows = r.calls[:0], r.sent[:0], r.set.Rows[:0]
}

// Queued returns the op of a call that nothing waits for.
func (h *Hook) Queued(args change.Row, owner db.Owner) (db.Op, error) {
	h.Counts.Calls.Add(1)
	return db.Op{Statement: &h.Call.Statement, Args: args, Owner: owner, Guarded: h.Guarded, Cost: &h.Counts.Cost}, h.checkSize(args, nil)
}

func (h *Hook) checkSize(args, result change.Row) error {
	if limit := h.Clause.MaxBytes; limit > 0 {
		if size := dataSize(args) + dataSize(result); size > limit {
			return diag.Faultf(diag.CodeHookLimit, "its inputs and outputs take %d bytes, and PARAMBUFSIZE is %d", size, limit).Fix("raise or remove PARAMBUFSIZE")
		}
	}
	for i, value := range result {
		if limit := h.Clause.MaxOutput; limit > 0 && value.State == change.Present && h.Call.Outputs[i].Type.Class == change.Text {
			if length := utf8.RuneCountInString(value.Data); length > limit {
				return diag.Faultf(diag.CodeHookLimit, "output %s has %d characters, and MAXVARCHARLEN is %d", h.Call.Outputs[i].Name, length, limit).
					Fix("raise or remove MAXVARCHARLEN")
			}
		}
	}
	return nil
}
