package mysql

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"time"

	driver "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"

	"github.com/trailhook/trailhook/internal/db"
	my "github.com/trailhook/trailhook/internal/db/mysql"
)

// decoder turns the log's values into their canonical encodings.
type decoder struct {
	source   *Source
	charsets map[string]*charset
	// collations gives each one's character set by number.
	collations map[uint64]string
	store      db.RowStore
	scratch    []byte
}

var integerSizes = [256]int{driver.MYSQL_TYPE_TINY: 1, driver.MYSQL_TYPE_SHORT: 2, driver.MYSQL_TYPE_INT24: 3, driver.MYSQL_TYPE_LONG: 4, driver.MYSQL_TYPE_LONGLONG: 8}

// value returns bytes that are valid until the next call.
func (d *decoder) value(ctx context.Context, c *column, in *my.Reader) (data []byte, err error) {
	if d.scratch == nil {
		d.scratch = make([]byte, 0, 4096)
	}
	out := d.scratch
	switch c.kind {
	case driver.MYSQL_TYPE_STRING, driver.MYSQL_TYPE_VARCHAR:
		data = in.Bytes(int(in.Uint(min(1+c.meta>>8, 2))))
	case driver.MYSQL_TYPE_BLOB, driver.MYSQL_TYPE_GEOMETRY:
		data = in.Bytes(int(in.Uint(c.meta)))
	case driver.MYSQL_TYPE_JSON:
		return appendDocument(out, in.Bytes(int(in.Uint(c.meta))))
	case driver.MYSQL_TYPE_ENUM, driver.MYSQL_TYPE_SET:
		return c.appendLabels(out, in.Uint(c.meta))
	default:
		return c.appendFixed(out, in)
	}
	switch {
	case c.charset != nil:
		return c.charset.toUTF8(ctx, out, data)
	case c.kind == driver.MYSQL_TYPE_STRING && len(data) <= c.meta:
		return fixedBytes(c.base, append(append(out, data...), make([]byte, c.meta-len(data))...)), nil
	}
	return data, nil
}

// fixedBytes is given a value whose trailing zeros have been put back.
func fixedBytes(base string, data []byte) []byte {
	switch base {
	case "uuid":
		id, _ := uuid.FromBytes(data)
		return []byte(id.String())
	case "inet4", "inet6":
		address, _ := netip.AddrFromSlice(data)
		return address.AppendTo(nil)
	}
	return data
}

func (c *column) appendLabels(out []byte, number uint64) ([]byte, error) {
	switch {
	case c.index < 0 || number == 0:
		return out, nil
	case c.kind == driver.MYSQL_TYPE_ENUM && number <= uint64(len(c.labels)):
		return append(out, c.labels[number-1]...), nil
	case c.kind == driver.MYSQL_TYPE_ENUM || number>>len(c.labels) != 0:
		return nil, errors.New("the log has an ENUM or SET value that its column's definition lacks")
	}
	for i, label := range c.labels {
		if number>>i&1 != 0 {
			out = append(append(out, label...), ',')
		}
	}
	return out[:len(out)-1], nil
}

func (c *column) appendFixed(out []byte, in *my.Reader) ([]byte, error) {
	if size := integerSizes[c.kind]; size > 0 {
		return my.AppendInteger(out, in, size, c.unsigned), nil
	}
	fractionSize := min((c.meta+1)/2, 3)
	unit := [...]uint64{0, 10000, 100, 1}[fractionSize]
	switch c.kind {
	case driver.MYSQL_TYPE_NEWDECIMAL:
		return appendDecimal(out, in, c.meta>>8, c.meta&0xff), nil
	case driver.MYSQL_TYPE_FLOAT, driver.MYSQL_TYPE_DOUBLE:
		return my.AppendFloat(out, in, c.meta), nil
	case driver.MYSQL_TYPE_BIT:
		return strconv.AppendUint(out, in.BigEndian(c.meta>>8+(c.meta&0xff+7)/8), 10), nil
	case driver.MYSQL_TYPE_YEAR:
		year := in.Uint(1)
		return strconv.AppendUint(out, year+1900*min(year, 1), 10), nil
	case driver.MYSQL_TYPE_DATE:
		day := in.Uint(3)
		return my.AppendDate(out, day>>9, day>>5&15, day&31), nil
	case driver.MYSQL_TYPE_DATETIME2:
		packed := in.BigEndian(5) &^ (1 << 39)
		return appendClock(append(appendDay(out, packed>>17), ' '), packed&(1<<17-1), in.BigEndian(fractionSize)*unit), nil
	case driver.MYSQL_TYPE_TIMESTAMP2:
		return appendInstant(out, in.BigEndian(4), in.BigEndian(fractionSize)*unit), nil
	case driver.MYSQL_TYPE_TIME2:
		shift := 8 * fractionSize
		packed := int64(in.BigEndian(3+fractionSize)) - 1<<(23+shift)
		if packed < 0 {
			out, packed = append(out, '-'), -packed
		}
		return appendClock(out, uint64(packed)>>shift, uint64(packed)&(1<<shift-1)*unit), nil
	}
	return nil, fmt.Errorf("the log has a value of the unknown type %d", c.kind)
}

func appendDay(out []byte, packed uint64) []byte {
	return my.AppendDate(out, packed>>5/13, packed>>5%13, packed&31)
}

func appendClock(out []byte, packed, micros uint64) []byte {
	return my.AppendClock(out, packed>>12, packed>>6&63, packed&63, micros)
}

func appendInstant(out []byte, seconds, micros uint64) []byte {
	if seconds == 0 && micros == 0 {
		return append(out, "0000-00-00 00:00:00+00"...)
	}
	year, month, day := time.Unix(int64(seconds), 0).UTC().Date()
	out = append(my.AppendDate(out, uint64(year), uint64(month), uint64(day)), ' ')
	return append(my.AppendClock(out, seconds/3600%24, seconds/60%60, seconds%60, micros), "+00"...)
}

// appendDecimal reads groups of up to nine digits. The first bit is the sign, and a negative number has all its bits flipped.
func appendDecimal(out []byte, in *my.Reader, precision, scale int) []byte {
	if len(in.Rest) == 0 {
		in.Short = true
		return out
	}
	var flip uint64
	if in.Rest[0]&0x80 == 0 {
		out, flip = append(out, '-'), 1<<64-1
	}
	start, first := len(out), true
	group := func(digits int) {
		size := [...]int{0, 1, 1, 2, 2, 3, 3, 4, 4, 4}[digits]
		number := (in.BigEndian(size) ^ flip) & (1<<(8*size) - 1)
		if first && size > 0 {
			number, first = number^0x80<<(8*(size-1)), false
		}
		out = append(out, "000000000"[:digits]...)
		for i := 1; i <= digits; i++ {
			out[len(out)-i], number = '0'+byte(number%10), number/10
		}
	}
	out = append(out, '0')
	whole := max(precision-scale, 0)
	for group(whole % 9); whole >= 9; whole -= 9 {
		group(9)
	}
	zeros := start
	for zeros < len(out)-1 && out[zeros] == '0' {
		zeros++
	}
	if out = append(out[:start], out[zeros:]...); scale > 0 {
		out = append(out, '.')
	}
	for ; scale > 0; scale -= 9 {
		group(min(scale, 9))
	}
	return out
}
