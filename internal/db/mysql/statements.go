package mysql

import (
	"encoding/binary"
	"strconv"
	"strings"

	driver "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/trail/change"
)

// A Statement's SQL has numbered placeholders, which the server lacks. NUL sets them off: no name can hold it.
const (
	// Then joins statements that run one after another on the same arguments.
	Then = "\x00;\x00"
	// noArgument is the placeholder of an OUT parameter.
	noArgument = -1
)

// Placeholder returns the SQL for a parameter, counted from 0.
func Placeholder(index int) string { return "\x00" + strconv.Itoa(index) + "\x00" }

// fill replaces the placeholders of one statement.
func fill(sql string, value func(out []byte, index int) []byte) (out []byte) {
	for i, part := range strings.Split(sql, "\x00") {
		if index, _ := strconv.Atoi(part); i%2 == 1 {
			out = value(out, index)
		} else {
			out = append(out, part...)
		}
	}
	return out
}

// prepared is a statement on the server.
type prepared struct {
	id uint32
	// order gives the argument of each ?.
	order  []int
	fields []field
}

// prepare returns the statements that some SQL consists of.
func (c *Conn) prepare(sql string) ([]prepared, error) {
	if known, ok := c.session.prepared.Get(sql); ok {
		return known, nil
	}
	var all []prepared
	for part := range strings.SplitSeq(sql, Then) {
		var next prepared
		text := fill(part, func(out []byte, index int) []byte {
			next.order = append(next.order, index)
			return append(out, '?')
		})
		_, _ = c.Write(EndCommand(append(BeginCommand(nil, driver.COM_STMT_PREPARE), text...), 0))
		message, err := c.next()
		if err != nil {
			return nil, err
		}
		in, status := Reader{Rest: message[1:]}, c.status
		next.id = uint32(in.Uint(4))
		columns, parameters := int(in.Uint(2)), int(in.Uint(2))
		if _, err = c.readFields(nil, parameters, false); err == nil {
			next.fields, err = c.readFields(nil, columns, true)
		}
		if c.status = status; err != nil {
			return nil, err
		} else if parameters != len(next.order) {
			return nil, diag.Faultf("07001", "the server finds %d placeholders, not %d", parameters, len(next.order))
		}
		all = append(all, next)
	}
	c.session.prepared.Add(sql, all)
	return all, nil
}

func (p *prepared) appendExecution(out []byte, types []change.Type, args change.Row) []byte {
	out = append(binary.LittleEndian.AppendUint32(BeginCommand(out, driver.COM_STMT_EXECUTE), p.id), 0, 1, 0, 0, 0)
	return appendArguments(out, p.order, types, args)
}
