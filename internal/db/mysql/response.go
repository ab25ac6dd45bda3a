package mysql

import (
	"errors"

	driver "github.com/go-mysql-org/go-mysql/mysql"
)

// field is a column of a result as the server describes it.
type field struct {
	name           string
	kind           byte
	flags, charset uint16
}

// resultSet is the head of one.
type resultSet struct {
	fields []field
	// outputs marks the set that carries a procedure's OUT parameters.
	outputs bool
}

// outcome sums up a command's results.
type outcome struct {
	affected, warnings int
	// duplicates is how many rows of an INSERT met their key.
	duplicates int
}

// receiver is given each result set with a nil row, and then each of its rows. Its error does not end the reading.
type receiver func(set *resultSet, row []byte) error

var errMalformed = errors.New("the server sent a malformed message")

func isEnd(message []byte) bool { return len(message) < 9 && message[0] == driver.EOF_HEADER }

// next returns a message that is neither empty nor an error.
func (c *Conn) next() ([]byte, error) {
	message, err := c.Next()
	if err == nil && len(message) == 0 {
		err = errMalformed
	}
	if err != nil {
		_ = c.Wire.Close()
		return nil, Lost(err)
	} else if message[0] == driver.ERR_HEADER {
		return nil, Refusal(message)
	}
	return message, nil
}

// response reads all that answers one command.
func (c *Conn) response(receive receiver) (total outcome, failure error) {
	for more := true; more; more = c.status&driver.SERVER_MORE_RESULTS_EXISTS != 0 {
		message, err := c.next()
		if err != nil {
			return total, err
		}
		in := Reader{Rest: message}
		if count := int(in.Packed()); count > 0 {
			if err := c.readSet(count, &total, receive, &failure); err != nil {
				return total, err
			}
			continue
		}
		total.affected += int(in.Packed())
		in.Packed()
		c.status, total.warnings = uint16(in.Uint(2)), total.warnings+int(in.Uint(2))
		if len(in.Rest) > 0 {
			total.duplicates = secondNumber(in.Text())
		}
	}
	return total, failure
}

func secondNumber(text []byte) (number int) {
	colons := 0
	for _, b := range text {
		if b == ':' {
			colons++
		} else if colons == 2 && b-'0' <= 9 {
			number = number*10 + int(b-'0')
		}
	}
	return number
}

func (c *Conn) readSet(count int, total *outcome, receive receiver, failure *error) (err error) {
	set := &c.session.set
	if set.fields, err = c.readFields(set.fields[:0], count, c.session.wantNames); err != nil {
		return err
	}
	set.outputs = c.status&driver.SERVER_PS_OUT_PARAMS != 0
	for row := []byte(nil); ; {
		if receive != nil && *failure == nil {
			*failure = receive(set, row)
		}
		if row, err = c.next(); err != nil {
			return err
		} else if isEnd(row) {
			in := Reader{Rest: row[1:]}
			if total.warnings, c.status = total.warnings+int(in.Uint(2)), uint16(in.Uint(2)); set.outputs {
				c.status |= driver.SERVER_MORE_RESULTS_EXISTS // The CALL's own answer follows, though MySQL does not say so.
			}
			return nil
		}
	}
}

// readFields reads definitions and the message that ends them.
func (c *Conn) readFields(fields []field, count int, named bool) ([]field, error) {
	for i := 0; count > 0 && i <= count; i++ {
		message, err := c.next()
		if err != nil {
			return nil, err
		}
		in, next := Reader{Rest: message}, field{}
		if i == count {
			in.Bytes(3)
			c.status = uint16(in.Uint(2))
			break
		}
		for range 4 {
			in.Text()
		}
		if name := in.Text(); named {
			next.name = string(name)
		}
		in.Text()
		in.Packed()
		next.charset = uint16(in.Uint(2))
		in.Uint(4)
		next.kind, next.flags = byte(in.Uint(1)), uint16(in.Uint(2))
		fields = append(fields, next)
	}
	return fields, nil
}
