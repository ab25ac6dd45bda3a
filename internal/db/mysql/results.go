package mysql

import (
	"cmp"
	"context"

	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/trail/change"
)

// Results implements db.Calls. A procedure's outputs come after its result sets.
func (c *Conn) Results(ctx context.Context, request db.ResultsRequest) error {
	defer context.AfterFunc(ctx, c.interrupt)()
	parts, err := c.prepare(request.Call.SQL)
	if err != nil {
		return err
	}
	c.session.role = db.AsClient
	if err := c.Exec(ctx, "SET foreign_key_checks = 1; "+c.beginFor(request.Call.ReadOnly)); err != nil {
		return err
	}
	keep, err := false, c.streamResults(&parts[0], request)
	if err == nil {
		keep, err = request.Commit()
	}
	if err == nil && keep {
		return c.Exec(ctx, c.Commit())
	}
	return cmp.Or(err, c.Exec(ctx, c.Rollback()))
}

// streamResults does not count the time that rows wait to be taken towards a timeout.
func (c *Conn) streamResults(statement *prepared, request db.ResultsRequest) error {
	call, runs := request.Call, db.Runs{Request: request}
	_, _ = c.Write(EndCommand(statement.appendExecution(nil, call.Inputs, request.Args), 0))
	timeout := c.startTimer(call.Timeout)
	var passedOn error
	runs.Request.Rows = func(set int, fields []db.Field, rows []change.Row) error {
		timeout.pause()
		defer timeout.resume()
		if passedOn = request.Rows(set, fields, rows); passedOn != nil {
			c.interrupt() // The rest may be vast.
		}
		return passedOn
	}
	c.session.wantNames = true
	_, err := c.response(func(set *resultSet, message []byte) error {
		if message == nil {
			return runs.Begin(set.outputs, describeFields(set.fields))
		}
		row, err := c.binaryRow(set, message, runs.Fields)
		if err != nil {
			return err
		}
		return runs.Add(row)
	})
	c.session.wantNames = false
	err = timeout.end(err)
	if c.absorbKill(err); err != nil {
		return cmp.Or(passedOn, err)
	}
	return runs.Flush()
}
