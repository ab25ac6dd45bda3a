package trail

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unsafe"

	"github.com/trailhook/trailhook/trail/change"
)

var errShortRecord = errors.New("a record runs past the end of its frame")

// decoder reads records off the front of a payload. Its first error sticks.
type decoder struct {
	rest []byte
	err  error
	// tables is indexed by the numbers in force. shapes gives a repeated definition its earlier Table.
	tables []*change.Table
	shapes map[string]*change.Table
	txn    *change.Txn
}

// next decodes one record, whose values point into the payload.
func (d *decoder) next(batch *change.Batch) change.Record {
	kind := change.Kind(d.uvarint())
	for kind == kindTable && d.err == nil {
		d.define()
		kind = change.Kind(d.uvarint())
	}
	record := change.Record{Kind: kind}
	switch {
	case kind == change.Begin:
		d.txn = batch.NewTxn()
		d.txn.ID, d.txn.Time = d.uvarint(), d.varint()
		d.txn.Sequence, d.txn.Origin = d.uvarint(), d.string()
	case kind == change.Heartbeat:
		d.txn = batch.NewTxn()
		d.txn.Time, d.txn.End = d.varint(), change.SourcePosition(d.string())
	case kind == change.Commit:
		d.txn.End = change.SourcePosition(d.string())
	case kind.Changes() || kind == change.Define:
		d.change(&record, &batch.Rows)
	case kind == change.Load:
		d.txn.Load = true
		d.change(&record, &batch.Rows)
	default:
		d.fail(fmt.Errorf("a record of %s was %w", kind, ErrNewerFormat))
	}
	record.Txn = d.txn
	return record
}

func (d *decoder) define() {
	number, definition := d.uvarint(), d.string()
	if number != uint64(len(d.tables)) {
		d.fail(errors.New("a table definition is out of sequence"))
		return
	}
	table := d.shapes[definition]
	if table == nil {
		table = new(change.Table)
		if err := json.Unmarshal([]byte(definition), table); err != nil {
			d.fail(fmt.Errorf("a table definition is malformed: %w", err))
			return
		}
		d.shapes[strings.Clone(definition)] = table
	}
	d.tables = append(d.tables, table)
}

func (d *decoder) change(record *change.Record, rows *change.Arena) {
	number, parts := d.uvarint(), d.uvarint()
	if number >= uint64(len(d.tables)) {
		d.fail(errors.New("a record names a table that is not defined"))
		return
	}
	record.Table = d.tables[number]
	if parts&hasBefore != 0 {
		record.Before = d.row(rows.Row(len(record.Table.Columns)))
	}
	if parts&hasAfter != 0 {
		record.After = d.row(rows.Row(len(record.Table.Columns)))
	}
	if record.Kind < change.Truncate && len(record.Image()) != len(record.Table.Columns) {
		d.fail(errors.New("a change lacks its row"))
	}
	if parts&hasTokens != 0 {
		for count := d.uvarint(); count > 0 && d.err == nil; count-- {
			record.Tokens = append(record.Tokens, change.Token{Name: d.string(), Value: d.value()})
		}
	}
}

func (d *decoder) row(row change.Row) change.Row {
	for i := range row {
		row[i] = d.value()
	}
	return row
}

func (d *decoder) value() change.Value {
	tag := d.uvarint()
	if tag < uint64(change.Present) {
		return change.Value{State: change.State(tag)}
	}
	return change.Of(d.take(tag - uint64(change.Present)))
}

func (d *decoder) string() string { return d.take(d.uvarint()) }

func (d *decoder) take(size uint64) string {
	if size > uint64(len(d.rest)) {
		d.fail(errShortRecord)
		return ""
	}
	text := unsafe.String(unsafe.SliceData(d.rest), size) // A Cursor never changes a payload.
	d.rest = d.rest[size:]
	return text
}

func (d *decoder) uvarint() uint64 {
	number, size := binary.Uvarint(d.rest)
	if size <= 0 {
		d.fail(errShortRecord)
		return 0
	}
	d.rest = d.rest[size:]
	return number
}

func (d *decoder) varint() int64 {
	zigzag := d.uvarint()
	return int64(zigzag>>1) ^ -int64(zigzag&1)
}

func (d *decoder) fail(err error) {
	if d.err == nil {
		d.err = err
	}
	d.rest = nil
}
