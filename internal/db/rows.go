package db

import (
	"unsafe"

	"github.com/trailhook/trailhook/trail/change"
)

// Own makes a string of bytes that nothing else will change.
func Own(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }

// spareLoads are buffers that ops have used for their Load.
var spareLoads = make(chan []byte, 4)

// NewLoad returns an empty buffer for an op's Load.
func NewLoad(size int) []byte {
	select {
	case spare := <-spareLoads:
		if size <= cap(spare) && size > cap(spare)/4 {
			return spare[:0]
		}
	default:
	}
	return make([]byte, 0, size+size/8)
}

// Recycle takes back the buffers of ops that have run.
func Recycle(ops []Op) {
	const least, most = 256 << 10, 32 << 20
	for i := range ops {
		if size := cap(ops[i].Load); size >= least && size <= most {
			select {
			case spareLoads <- ops[i].Load:
			default:
			}
		}
	}
	clear(ops)
}

// RowStore keeps rows in shared chunks, which it never reuses. The zero RowStore is ready to use.
type RowStore struct {
	text   []byte
	values []change.Value
	// pinned is the text that the used part of values keeps alive.
	pinned int
}

const textChunk, valueChunk = 32 << 10, 1 << 10

// Row returns a row of missing values.
func (s *RowStore) Row(width int) change.Row {
	if s.values == nil || len(s.values) < width || s.pinned > 32*textChunk {
		s.values, s.pinned = make([]change.Value, max(valueChunk, width)), 0
	}
	row := s.values[:width:width]
	s.values = s.values[width:]
	return row
}

// Keep returns a copy of data.
func (s *RowStore) Keep(data []byte) string {
	if cap(s.text)-len(s.text) < len(data) {
		s.text = make([]byte, 0, max(textChunk, len(data)))
	}
	s.text, s.pinned = append(s.text, data...), s.pinned+len(data)
	return Own(s.text[len(s.text)-len(data):])
}
