// Package change is the vocabulary that capture, the trail and apply share.
package change

import "strings"

// State tells a value from the ways of not having one.
type State uint8

// The states. The zero Value is missing.
const (
	// Missing means that the log record does not hold the value.
	Missing State = iota
	Null
	Present
	// Invalid is what a function yields for input that it can't use. It is never stored.
	Invalid
)

// Value is one column of one row. Data is in the canonical encoding of the column's Class.
// It may share memory with a large buffer: Clone a value that outlives its batch.
type Value struct {
	Data  string
	State State
}

// Of returns a present value.
func Of(data string) Value { return Value{Data: data, State: Present} }

// Unmatched is an output of a query that found no row: a NULL that can be told from others.
var Unmatched = Value{Data: "no row", State: Null}

// Row holds values by column index.
type Row []Value

// Clone returns a row that shares no memory with r.
func (r Row) Clone() Row {
	clone := make(Row, len(r))
	for i, value := range r {
		clone[i] = Value{Data: strings.Clone(value.Data), State: value.State}
	}
	return clone
}

// Arena hands out rows without an allocation for each. The zero Arena is ready to use.
type Arena struct {
	chunks [][]Value
	used   int
	free   []Value
}

// arenaChunk exceeds the column limit of every engine.
const arenaChunk = 8192

// Row returns a row of missing values that is valid until Reset.
func (a *Arena) Row(width int) Row {
	if width > len(a.free) {
		if width > arenaChunk {
			return make(Row, width)
		}
		if a.used == len(a.chunks) {
			a.chunks = append(a.chunks, make([]Value, arenaChunk))
		}
		a.free = a.chunks[a.used]
		a.used++
	}
	row := a.free[:width:width]
	a.free = a.free[width:]
	return row
}

// Copy returns a copy of row that is valid until Reset.
func (a *Arena) Copy(row Row) Row {
	clone := a.Row(len(row))
	copy(clone, row)
	return clone
}

// Reset takes back every row. The strings that they held stay valid.
func (a *Arena) Reset() {
	for i, chunk := range a.chunks[:a.used] {
		if i == a.used-1 {
			chunk = chunk[:len(chunk)-len(a.free)]
		}
		clear(chunk)
	}
	a.used, a.free = 0, nil
}
