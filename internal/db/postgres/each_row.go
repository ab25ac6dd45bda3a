package postgres

import (
	"context"

	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/trail/change"
)

// EachRow passes on a query's rows as they come, as values of some columns. A row is valid during its call, and its values for good.
func (c *Conn) EachRow(ctx context.Context, sql string, args []string, columns []change.Column, take func(change.Row) error) (err error) {
	var store db.RowStore
	row, result := make(change.Row, len(columns)), c.pg.ExecParams(ctx, sql, texts(args), nil, nil, nil)
	for err == nil && result.NextRow() {
		for i, text := range result.Values() {
			if row[i] = (change.Value{State: change.Null}); text == nil {
				continue
			} else if columns[i].Type.Class == change.Bytes && err == nil {
				text, err = Unhex(text)
			}
			row[i] = change.Of(store.Keep(text))
		}
		if err == nil {
			err = take(row)
		}
	}
	if err != nil {
		c.interrupt() // The rest may be vast.
	}
	if _, closing := result.Close(); err == nil {
		return Classify(closing)
	}
	return err
}
