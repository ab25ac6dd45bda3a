package trail

import (
	"encoding/binary"
	"encoding/json"

	"github.com/trailhook/trailhook/trail/change"
)

// kindTable gives a table definition a number. It never leaves the codec.
const kindTable change.Kind = 16

const (
	hasBefore = 1
	hasAfter  = 2
	hasTokens = 4
)

// encoder appends records to a buffer, each table's definition before its first use.
type encoder struct {
	numbers map[*change.Table]uint64
	// last spares the map lookup on a run of one table.
	last       *change.Table
	lastNumber uint64
}

func (e *encoder) forgetTables() {
	e.numbers, e.last = map[*change.Table]uint64{}, nil
}

func (e *encoder) append(dst []byte, record *change.Record) ([]byte, error) {
	txn := record.Txn
	switch record.Kind {
	case change.Begin:
		dst = binary.AppendUvarint(append(dst, byte(record.Kind)), txn.ID)
		dst = binary.AppendVarint(dst, txn.Time)
		return appendString(binary.AppendUvarint(dst, txn.Sequence), txn.Origin), nil
	case change.Commit:
		return appendString(append(dst, byte(record.Kind)), string(txn.End)), nil
	case change.Heartbeat:
		return appendString(binary.AppendVarint(append(dst, byte(record.Kind)), txn.Time), string(txn.End)), nil
	}
	if record.Table != e.last {
		number, known := e.numbers[record.Table]
		if !known {
			definition, err := json.Marshal(record.Table)
			if err != nil {
				return nil, err
			}
			number = uint64(len(e.numbers))
			e.numbers[record.Table] = number
			dst = appendString(binary.AppendUvarint(append(dst, byte(kindTable)), number), string(definition))
		}
		e.last, e.lastNumber = record.Table, number
	}
	dst = binary.AppendUvarint(append(dst, byte(record.Kind)), e.lastNumber)
	dst = append(dst, bit(record.Before != nil, hasBefore)|bit(record.After != nil, hasAfter)|bit(len(record.Tokens) > 0, hasTokens))
	for _, value := range record.Before {
		dst = appendValue(dst, value)
	}
	for _, value := range record.After {
		dst = appendValue(dst, value)
	}
	if len(record.Tokens) > 0 {
		dst = binary.AppendUvarint(dst, uint64(len(record.Tokens)))
		for _, token := range record.Tokens {
			dst = appendValue(appendString(dst, token.Name), token.Value)
		}
	}
	return dst, nil
}

func appendString(dst []byte, text string) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(text))), text...)
}

func appendValue(dst []byte, value change.Value) []byte {
	if value.State != change.Present {
		return append(dst, byte(value.State))
	}
	return append(binary.AppendUvarint(dst, uint64(len(value.Data))+uint64(change.Present)), value.Data...)
}
