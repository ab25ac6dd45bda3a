package mysql

import (
	"strings"

	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/internal/diag"
)

// exchange sends the composed trip and reads its answers. It returns the first failure and its op.
func (c *Conn) exchange(ops []db.Op) (failed int, cause error) {
	s := &c.session
	defer db.Time(ops)()
	defer db.Send(c.Wire, s.trip.out)()
	var killed error
	timed := false
	for _, next := range s.trip.steps {
		var err error
		if op := &ops[next.op]; !next.own {
			_, err = c.response(nil)
		} else if timeout := op.Statement.Timeout; timeout == 0 {
			err = c.answer(op, next.binary)
		} else {
			err = c.startTimer(timeout).end(c.answer(op, next.binary))
			if timed = true; diag.FaultOf(err).Code == diag.CodeTimeout {
				killed = err
			}
		}
		if diag.IsTransient(err) && (killed == nil || diag.FaultOf(err).Code != interrupted) {
			_ = c.Wire.Close() // What is still on its way would run outside the transaction that has gone.
			return next.op, err
		} else if cause == nil && err != nil {
			failed, cause = next.op, err
		}
	}
	if killed != nil {
		s.timed = 1
		c.absorbKill(killed)
	} else if timed {
		s.timed = min(2*s.timed, mostOps)
	}
	return failed, cause
}

// answer reads the response to an op, and judges it.
func (c *Conn) answer(op *db.Op, binary bool) error {
	var receive receiver
	statement, result := op.Statement, op.Result
	if result != nil {
		result.Rows = result.Rows[:0]
		receive = func(set *resultSet, message []byte) error { return c.keepRow(op, set, message, binary) }
	}
	total, err := c.response(receive)
	switch {
	case err != nil:
		return err
	case statement.Packed && total.warnings > 0:
		return diag.Faultf("01000", "a value may have been lost in the packing of a result")
	case result != nil && result.Verify != nil:
		return result.Verify(result.Rows)
	case statement.SQL == UpdatesByInsert:
		total.affected = total.duplicates
	}
	return db.CheckAffected(op.Affects, total.affected)
}

// keepRow keeps a query's rows, or a procedure's outputs.
func (c *Conn) keepRow(op *db.Op, set *resultSet, message []byte, binary bool) error {
	statement, result := op.Statement, op.Result
	switch {
	case message == nil || result.Limit > 0 && len(result.Rows) == result.Limit:
		return nil
	case !binary:
		result.Rows = append(result.Rows, c.textRow(set, message))
		return nil
	case statement.Packed:
		return c.unpack(op, message)
	case statement.Outputs == nil || strings.HasPrefix(statement.SQL, "CALL ") && !set.outputs:
		return nil
	case len(set.fields) != len(statement.Outputs):
		return diag.Transient(diag.Faultf("0A000", "the columns of a query's result have changed"))
	}
	row, err := c.binaryRow(set, message, statement.Outputs)
	result.Rows = append(result.Rows, row)
	return err
}
