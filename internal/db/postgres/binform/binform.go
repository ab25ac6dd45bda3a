// Package binform turns canonical values into PostgreSQL's binary forms, which spares the server parsing them.
// It is written out because the driver's codecs allocate for each value.
package binform

import (
	"encoding/binary"
	"encoding/hex"
	"math"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/trailhook/trailhook/internal/convert"
	"github.com/trailhook/trailhook/trail/change"
)

// Form is the binary form of a built-in type.
type Form struct {
	name string
	OID  uint32
	// encode is nil where the form is the canonical encoding.
	encode encoder
}

// encoder appends a value, or returns nil if the type can't hold it.
type encoder func(dst []byte, data string) []byte

// Text is also the form of an enum.
var Text = &Form{"text", pgtype.TextOID, nil}

var forms = []*Form{
	Text, {"varchar", pgtype.VarcharOID, nil}, {"bpchar", pgtype.BPCharOID, nil}, {"bytea", pgtype.ByteaOID, nil}, {"json", pgtype.JSONOID, nil},
	{"jsonb", pgtype.JSONBOID, appendJSONB}, {"bool", pgtype.BoolOID, appendBool}, {"uuid", pgtype.UUIDOID, appendUUID},
	{"int2", pgtype.Int2OID, integer(2)}, {"int4", pgtype.Int4OID, integer(4)}, {"int8", pgtype.Int8OID, integer(8)},
	{"float4", pgtype.Float4OID, float(32)}, {"float8", pgtype.Float8OID, float(64)}, {"numeric", pgtype.NumericOID, appendNumeric},
	{"date", pgtype.DateOID, appendDate}, {"timestamp", pgtype.TimestampOID, timestamp(false)}, {"timestamptz", pgtype.TimestamptzOID, timestamp(true)},
}

// Of returns the form of a type that is named with its schema and in quotes, or nil.
func Of(cast string) *Form {
	for _, form := range forms {
		if cast == form.Cast() {
			return form
		}
	}
	return nil
}

// Cast names the type in SQL.
func (f *Form) Cast() string { return `"pg_catalog"."` + f.name + `"` }

var order = binary.BigEndian

// AppendField appends a value after its length, as a COPY or an array has it.
// One that the type can't hold is left empty, which the server refuses. Sent alone as text, it then gets the server's own verdict.
func (f *Form) AppendField(dst []byte, value change.Value) []byte {
	if value.State != change.Present {
		return order.AppendUint32(dst, 1<<32-1)
	} else if f.encode == nil {
		return append(order.AppendUint32(dst, uint32(len(value.Data))), value.Data...)
	}
	dst = order.AppendUint32(dst, 0)
	filled := f.encode(dst, value.Data)
	if filled == nil {
		return dst
	}
	order.PutUint32(filled[len(dst)-4:], uint32(len(filled)-len(dst)))
	return filled
}

// Room is enough for AppendField.
func Room(value change.Value) int { return len(value.Data) + 16 }

func appendJSONB(dst []byte, data string) []byte {
	const version = 1
	return append(append(dst, version), data...)
}

func appendBool(dst []byte, data string) []byte {
	switch data {
	case change.False:
		return append(dst, 0)
	case change.True:
		return append(dst, 1)
	}
	return nil
}

func appendUUID(dst []byte, data string) []byte {
	for _, digits := range [...]int{8, 4, 4, 4, 12} {
		var part string
		var err error
		part, data, _ = strings.Cut(data, "-")
		if dst, err = hex.AppendDecode(dst, []byte(part)); err != nil || len(part) != digits {
			return nil
		}
	}
	if data != "" {
		return nil
	}
	return dst
}

func integer(size int) encoder {
	spare := 64 - 8*size
	return func(dst []byte, data string) []byte {
		number, err := strconv.Atoi(data)
		if err != nil || int64(number)<<spare>>spare != int64(number) {
			return nil
		}
		return order.AppendUint64(dst, uint64(number)<<spare)[:len(dst)+size]
	}
}

func float(bits int) encoder {
	return func(dst []byte, data string) []byte {
		switch number, err := strconv.ParseFloat(data, bits); {
		case err != nil:
			return nil
		case bits == 32:
			return order.AppendUint32(dst, math.Float32bits(float32(number)))
		case math.IsNaN(number):
			return order.AppendUint64(dst, 0x7ff8<<48) // Go's own has another payload than the server's.
		default:
			return order.AppendUint64(dst, math.Float64bits(number))
		}
	}
}

// epoch is 2000-01-01 in seconds since 1970. A date counts days from there, and a timestamp microseconds. The ends of their ranges are the infinities.
const epoch, day = 946684800, 24 * 60 * 60

func appendDate(dst []byte, data string) []byte {
	moment, ok := convert.ParseMoment(data)
	switch seconds := moment.Time.Unix() - epoch; {
	case moment.Infinite != 0:
		return order.AppendUint32(dst, math.MaxInt32+uint32(1-moment.Infinite)/2)
	case !ok || moment.Zoned || seconds%day != 0 || moment.Time.Nanosecond() != 0 || max(seconds, -seconds)/day >= math.MaxInt32:
		return nil
	default:
		return order.AppendUint32(dst, uint32(seconds/day))
	}
}

func timestamp(zoned bool) encoder {
	return func(dst []byte, data string) []byte {
		moment, ok := convert.ParseMoment(data)
		switch seconds, nanos := moment.Time.Unix()-epoch, int64(moment.Time.Nanosecond()); {
		case moment.Infinite != 0:
			return order.AppendUint64(dst, math.MaxInt64+uint64(1-moment.Infinite)/2)
		case !ok || moment.Zoned != zoned || nanos%1000 != 0 || max(seconds, -seconds) >= math.MaxInt64/1_000_000:
			return nil
		default:
			return order.AppendUint64(dst, uint64(seconds*1_000_000+nanos/1000))
		}
	}
}
