package deal

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/trailhook/trailhook/trail/change"
)

// Applied is changes that lanes have applied. The zero Applied is empty.
type Applied struct {
	runs map[change.Position][]run
	// Last is the highest position of any.
	Last change.Position
}

// run is consecutive changes of a transaction.
type run struct{ first, count uint32 }

// Encode lists changes that are in the trail's order. Each run is three uvarints: the step from the last position, the first ordinal and the count.
func Encode(records []change.Record) change.SourcePosition {
	var list []byte
	var position change.Position
	var open run
	for _, record := range records {
		if !record.Kind.Changes() {
			continue
		} else if record.Txn.Position == position && record.Ordinal == open.first+open.count {
			open.count++
			continue
		} else if open.count > 0 {
			list = binary.AppendUvarint(list, uint64(open.count))
		}
		list = binary.AppendUvarint(binary.AppendUvarint(list, uint64(record.Txn.Position-position)), uint64(record.Ordinal))
		position, open = record.Txn.Position, run{record.Ordinal, 1}
	}
	if open.count > 0 {
		list = binary.AppendUvarint(list, uint64(open.count))
	}
	return change.SourcePosition(list)
}

// Add takes in what Encode has listed.
func (a *Applied) Add(list change.SourcePosition) error {
	if a.runs == nil {
		a.runs = map[change.Position][]run{}
	}
	var position change.Position
	for rest := []byte(list); len(rest) > 0; {
		var fields [3]uint64
		for i := range fields {
			var size int
			if fields[i], size = binary.Uvarint(rest); size <= 0 {
				return errors.New("a lane's checkpoint is damaged")
			}
			rest = rest[size:]
		}
		position += change.Position(fields[0])
		a.runs[position], a.Last = append(a.runs[position], run{uint32(fields[1]), uint32(fields[2])}), max(a.Last, position)
	}
	for _, runs := range a.runs {
		slices.SortFunc(runs, func(a, b run) int { return int(a.first) - int(b.first) })
	}
	return nil
}

// Has reports whether a change is among them.
func (a *Applied) Has(position change.Position, ordinal uint32) bool {
	runs := a.runs[position]
	at, found := slices.BinarySearchFunc(runs, ordinal, func(r run, ordinal uint32) int { return int(r.first) - int(ordinal) })
	return found || at > 0 && ordinal < runs[at-1].first+runs[at-1].count
}
