package change

import (
	"slices"
	"strconv"
)

// Position counts the transactions and heartbeats of a trail from 1. Zero is before the first.
type Position uint64

// SourcePosition is a place in a source's log. Only that source can compare two.
type SourcePosition string

// Kind says what a record is. The numbers are part of the trail format.
type Kind uint8

// The record kinds.
const (
	Begin    Kind = 1
	Commit   Kind = 2
	Insert   Kind = 3
	Update   Kind = 4
	Delete   Kind = 5
	Upsert   Kind = 6
	Truncate Kind = 7
	// Define announces a table's new shape.
	Define Kind = 8
	// Heartbeat stands between transactions and says how far the source has been read.
	Heartbeat Kind = 9
	// Load tells the Progress of a table's load.
	Load Kind = 10
)

var kindNames = [...]string{
	Begin: "begin", Commit: "commit", Insert: "insert", Update: "update", Delete: "delete",
	Upsert: "upsert", Truncate: "truncate", Define: "define", Heartbeat: "heartbeat", Load: "load",
}

func (k Kind) String() string {
	if int(k) < len(kindNames) && k != 0 {
		return kindNames[k]
	}
	return "kind " + strconv.Itoa(int(k))
}

// Changes reports whether the kind changes rows.
func (k Kind) Changes() bool { return k >= Insert && k <= Truncate }

// Closes reports whether the kind completes a position.
func (k Kind) Closes() bool { return k == Commit || k == Heartbeat }

// Txn describes a source transaction or a heartbeat. All of its records share it.
type Txn struct {
	ID uint64
	// Time is the commit time in microseconds since 1970 UTC.
	Time int64
	// Origin names the replication stream that made the transaction, if one did.
	Origin string
	// Sequence is the source's commit sequence number, which rises from one transaction to the next.
	Sequence uint64
	// End is where the source resumes after it. It is known from the closing record on.
	End SourcePosition
	// Load means that its rows were copied from a table, and not read from the log.
	Load bool
	// Position is set by a trail reader.
	Position Position
}

// Token is a named value that travels with a row.
type Token struct {
	Name  string
	Value Value
}

// Record is a change or a mark between changes.
type Record struct {
	Kind Kind
	// Ordinal counts a transaction's changes from 1. It is set by a trail reader.
	Ordinal uint32
	Txn     *Txn
	Table   *Table
	// Before is nil on an update that left every logged column as it was.
	Before Row
	After  Row
	Tokens []Token
}

// Image returns the row as expressions see it: as it was for a delete, else as it is now.
func (r *Record) Image() Row {
	if r.Kind == Delete {
		return r.Before
	}
	return r.After
}

// Identity returns the image that says which row is meant: the old one, if there is one.
func (r *Record) Identity() Row {
	if r.Before != nil {
		return r.Before
	}
	return r.After
}

// Batch is a bounded run of records. It can begin and end inside a transaction.
type Batch struct {
	Records []Record
	// Bytes estimates the memory that the records hold.
	Bytes int
	// Rows backs the records' rows.
	Rows Arena
	txns []Txn
}

// Add appends a record whose values take up size bytes.
func (b *Batch) Add(record Record, size int) {
	const recordBytes, valueBytes = 96, 24
	if len(b.Records) == cap(b.Records) {
		b.Records = slices.Grow(b.Records, len(b.Records)) // Growing by append's quarter leaves five times the garbage.
	}
	b.Records = append(b.Records, record)
	b.Bytes += size + recordBytes + valueBytes*(len(record.Before)+len(record.After))
}

// NewTxn returns a Txn that outlives the batch.
func (b *Batch) NewTxn() *Txn {
	if len(b.txns) == 0 {
		b.txns = make([]Txn, 256)
	}
	txn := &b.txns[0]
	b.txns = b.txns[1:]
	return txn
}

// Reset empties the batch and takes back its records and rows.
func (b *Batch) Reset() {
	if b.Bytes > 64<<10 {
		b.txns = nil // Its used part would keep the batch's buffers alive.
	}
	clear(b.Records)
	b.Records, b.Bytes = b.Records[:0], 0
	b.Rows.Reset()
}
