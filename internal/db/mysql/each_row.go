package mysql

import (
	"cmp"
	"context"

	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/trail/change"
)

// EachRow passes on a query's rows as they come, as values of some columns. They stay valid.
// Text is left in each column's character set, whose collation's number take is given too.
func (c *Conn) EachRow(ctx context.Context, sql string, types []change.Type, args change.Row, columns []change.Column, take func(row change.Row, collations []uint64) error) error {
	defer context.AfterFunc(ctx, c.interrupt)()
	parts, err := c.prepare(sql)
	if err == nil {
		err = c.Exec(ctx, "SET character_set_results = NULL")
	}
	if err != nil {
		return err
	}
	_, _ = c.Write(EndCommand(parts[0].appendExecution(nil, types, args), 0)) // A failure shows in the reading.
	var outputs []db.Field
	var collations []uint64
	var passedOn error
	_, err = c.response(func(set *resultSet, message []byte) error {
		if message == nil {
			for i, f := range set.fields {
				outputs, collations = append(outputs, db.Field{Type: columns[i].Type}), append(collations, uint64(f.charset))
			}
			return nil
		}
		row, err := c.binaryRow(set, message, outputs)
		if passedOn = err; err == nil {
			passedOn = take(row, collations)
		}
		if passedOn != nil {
			c.interrupt() // The rest may be vast.
		}
		return passedOn
	})
	return cmp.Or(passedOn, err, c.Exec(ctx, "SET character_set_results = utf8mb4"))
}
