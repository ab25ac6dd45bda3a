package mysql

import (
	"encoding/binary"
	"math"
	"strconv"
	"strings"

	driver "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/trailhook/trailhook/internal/convert"
	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/trail/change"
)

const binaryCharset = 63

// fieldType describes a result's column without its limits, which the server only estimates.
func (f field) fieldType() change.Type {
	switch f.kind {
	case driver.MYSQL_TYPE_TINY, driver.MYSQL_TYPE_SHORT, driver.MYSQL_TYPE_INT24, driver.MYSQL_TYPE_LONG, driver.MYSQL_TYPE_YEAR:
		return convert.Integer
	case driver.MYSQL_TYPE_LONGLONG, driver.MYSQL_TYPE_BIT:
		if f.unsigned() || f.kind == driver.MYSQL_TYPE_BIT {
			return change.Type{Class: change.Int, Name: "bigint unsigned", Bits: 64, Unsigned: true}
		}
		return convert.Integer
	case driver.MYSQL_TYPE_NEWDECIMAL, driver.MYSQL_TYPE_DECIMAL:
		return convert.Number
	case driver.MYSQL_TYPE_FLOAT:
		return change.Type{Class: change.Float, Name: "float", Bits: 32, Finite: true}
	case driver.MYSQL_TYPE_DOUBLE:
		return change.Type{Class: change.Float, Name: "double", Bits: 64, Finite: true}
	case driver.MYSQL_TYPE_DATE:
		return change.Type{Class: change.Date, Name: "date", Lax: true}
	case driver.MYSQL_TYPE_DATETIME:
		return change.Type{Class: change.Timestamp, Name: "datetime", Lax: true, Scale: 6}
	case driver.MYSQL_TYPE_TIMESTAMP:
		return change.Type{Class: change.Instant, Name: "timestamp", Lax: true, Scale: 6}
	case driver.MYSQL_TYPE_TIME:
		return change.Type{Class: change.Interval, Name: "time", Scale: 6}
	case driver.MYSQL_TYPE_JSON:
		return change.Type{Class: change.JSON, Name: "json"}
	}
	if f.charset == binaryCharset && f.kind != driver.MYSQL_TYPE_NULL {
		return convert.Binary
	}
	return convert.String
}

func (f field) unsigned() bool { return f.flags&driver.UNSIGNED_FLAG != 0 }

func describeFields(fields []field) []db.Field {
	described := make([]db.Field, len(fields))
	for i, f := range fields {
		described[i] = db.Field{Name: f.name, Type: f.fieldType()}
	}
	return described
}

// binaryRow decodes a prepared statement's row. outputs gives the classes that it is expected in.
func (c *Conn) binaryRow(set *resultSet, message []byte, outputs []db.Field) (change.Row, error) {
	s, in := &c.session, Reader{Rest: message[1:]}
	row, nulls := s.rows.Row(len(set.fields)), in.Bytes((len(set.fields)+9)/8)
	for i, f := range set.fields {
		if in.Short {
			break
		} else if nulls[(i+2)/8]>>((i+2)%8)&1 != 0 {
			row[i].State = change.Null
			continue
		}
		s.scratch = f.appendValue(s.scratch[:0], &in, outputs[i].Type.Class)
		row[i] = change.Of(s.rows.Keep(s.scratch))
	}
	if cap(s.scratch) > 1<<20 {
		s.scratch = nil
	}
	if in.Short {
		return nil, errMalformed
	}
	return row, nil
}

var integerSizes = [256]int{
	driver.MYSQL_TYPE_TINY: 1, driver.MYSQL_TYPE_SHORT: 2, driver.MYSQL_TYPE_YEAR: 2, driver.MYSQL_TYPE_INT24: 4, driver.MYSQL_TYPE_LONG: 4, driver.MYSQL_TYPE_LONGLONG: 8,
}

func (f field) appendValue(out []byte, in *Reader, class change.Class) []byte {
	switch f.kind {
	case driver.MYSQL_TYPE_FLOAT:
		return AppendFloat(out, in, 4)
	case driver.MYSQL_TYPE_DOUBLE:
		return AppendFloat(out, in, 8)
	case driver.MYSQL_TYPE_BIT:
		return strconv.AppendUint(out, in.BigEndian(int(in.Packed())), 10)
	case driver.MYSQL_TYPE_NEWDECIMAL:
		return append(out, withoutFill(db.Own(in.Text()))...)
	case driver.MYSQL_TYPE_DATE, driver.MYSQL_TYPE_DATETIME, driver.MYSQL_TYPE_TIMESTAMP:
		parts := Reader{Rest: in.Text()} // Trailing zeros are left out.
		if out = AppendDate(out, parts.Uint(2), parts.Uint(1), parts.Uint(1)); f.kind == driver.MYSQL_TYPE_DATE {
			return out
		}
		if out = AppendClock(append(out, ' '), parts.Uint(1), parts.Uint(1), parts.Uint(1), parts.Uint(4)); class == change.Instant {
			return append(out, "+00"...)
		}
		return out
	case driver.MYSQL_TYPE_TIME:
		parts := Reader{Rest: in.Text()}
		if parts.Uint(1) != 0 {
			out = append(out, '-')
		}
		return AppendClock(out, parts.Uint(4)*24+parts.Uint(1), parts.Uint(1), parts.Uint(1), parts.Uint(4))
	}
	if size := integerSizes[f.kind]; size > 0 {
		return AppendInteger(out, in, size, f.unsigned())
	}
	return append(out, in.Text()...)
}

// withoutFill drops the zeros that ZEROFILL puts before a number.
func withoutFill(number string) string {
	for len(number) > 1 && number[0] == '0' && number[1] != '.' {
		number = number[1:]
	}
	return number
}

// AppendInteger reads an integer of so many bytes, and appends its canonical form.
func AppendInteger(out []byte, in *Reader, size int, unsigned bool) []byte {
	if unsigned {
		return strconv.AppendUint(out, in.Uint(size), 10)
	}
	spare := 64 - 8*size
	return strconv.AppendInt(out, int64(in.Uint(size)<<spare)>>spare, 10)
}

// AppendFloat is AppendInteger for a float of 4 or 8 bytes.
func AppendFloat(out []byte, in *Reader, size int) []byte {
	bits := in.Uint(size)
	number := math.Float64frombits(bits)
	if size == 4 {
		number = float64(math.Float32frombits(uint32(bits)))
	}
	return convert.AppendFloat(out, number, 8*size)
}

func appendPair(out []byte, number uint64) []byte {
	return append(out, '0'+byte(number/10%10), '0'+byte(number%10))
}

// AppendDate appends the canonical form of a day, which need not exist.
func AppendDate(out []byte, year, month, day uint64) []byte {
	return appendPair(append(appendPair(append(appendPair(appendPair(out, year/100), year), '-'), month), '-'), day)
}

// AppendClock appends the canonical form of a time of day or a duration.
func AppendClock(out []byte, hours, minute, second, micros uint64) []byte {
	if hours >= 100 {
		out = strconv.AppendUint(out, hours/100, 10)
	}
	if out = appendPair(append(appendPair(append(appendPair(out, hours), ':'), minute), ':'), second); micros == 0 {
		return out
	}
	out = appendPair(appendPair(appendPair(append(out, '.'), micros/10000), micros/100), micros)
	for out[len(out)-1] == '0' {
		out = out[:len(out)-1]
	}
	return out
}

// appendArguments appends the part of an execution that holds its values. order gives each placeholder's argument.
func appendArguments(out []byte, order []int, types []change.Type, args change.Row) []byte {
	if len(order) == 0 {
		return out
	}
	nulls := len(out)
	out = append(append(out, make([]byte, (len(order)+7)/8)...), 1)
	kinds := len(out)
	out = append(out, make([]byte, 2*len(order))...)
	for i, index := range order {
		t, value := &convert.String, change.Value{}
		if index != noArgument {
			t, value = &types[index], args[index]
		}
		kind, flags, size := driver.MYSQL_TYPE_VAR_STRING, byte(0), len(out)
		switch t.Class {
		case change.Int:
			number, err := strconv.ParseInt(value.Data, 10, 64)
			if err != nil && value.State == change.Present || t.Unsigned {
				large, _ := strconv.ParseUint(value.Data, 10, 64) // Conversion has checked it.
				number, flags = int64(large), driver.PARAM_UNSIGNED
			}
			kind, out = driver.MYSQL_TYPE_LONGLONG, binary.LittleEndian.AppendUint64(out, uint64(number))
		case change.Float:
			number, _ := strconv.ParseFloat(value.Data, t.Bits) // At its own width, it equals what the column holds.
			kind, out = driver.MYSQL_TYPE_DOUBLE, binary.LittleEndian.AppendUint64(out, math.Float64bits(number))
		case change.Decimal:
			kind, out = driver.MYSQL_TYPE_NEWDECIMAL, appendText(out, value.Data)
		case change.Bytes:
			kind, out = driver.MYSQL_TYPE_BLOB, appendText(out, value.Data)
		default:
			out = appendText(out, serverText(t.Class, value.Data))
		}
		if out[kinds+2*i], out[kinds+2*i+1] = kind, flags; value.State != change.Present {
			out = out[:size]
			out[nulls+i/8] |= 1 << (i % 8)
		}
	}
	return out
}

func appendText(out []byte, text string) []byte {
	return append(driver.AppendLengthEncodedInteger(out, uint64(len(text))), text...)
}

// serverText drops the zone of an instant: the session is in UTC.
func serverText(class change.Class, data string) string {
	if class == change.Instant {
		return strings.TrimSuffix(data, "+00")
	}
	return data
}
