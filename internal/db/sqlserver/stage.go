package sqlserver

import (
	"context"
	"database/sql/driver"
	"fmt"
	"strconv"

	mssql "github.com/microsoft/go-mssqldb"

	"github.com/trailhook/trailhook/trail/change"
)

// Stage stands in a statement's SQL for the temporary table that holds an op's Rows. Its columns are n, the row's number, and c0, c1...
const Stage = "\x00stage\x00"

// stagedAs keeps to types that the driver copies exactly: it would wrap a narrower integer, and send varchar in the wrong encoding.
func stagedAs(t change.Type) string {
	switch t.Class {
	case change.Int:
		return "bigint"
	case change.Float:
		return "float"
	case change.Bool:
		return "bit"
	case change.Bytes:
		return "varbinary(max)"
	case change.Text:
		if t.Length == 0 || t.Length > 2000 {
			return "nvarchar(max)"
		}
		return "nvarchar(4000)"
	}
	return "nvarchar(64)"
}

// stage bulk-copies rows into a table, and returns its name. A rollback may have dropped one that was made before.
func (c *Conn) stage(ctx context.Context, types []change.Type, rows []change.Row) (string, error) {
	names, columns := []string{"n"}, "n bigint NOT NULL"
	for i, t := range types {
		names, columns = append(names, "c"+strconv.Itoa(i)), fmt.Sprintf("%s, c%d %s NULL", columns, i, stagedAs(t))
	}
	if c.stages[columns] == "" {
		c.stages[columns] = "#trailhook_" + strconv.Itoa(len(c.stages))
	}
	table := c.stages[columns]
	if err := c.Exec(ctx, fmt.Sprintf("IF OBJECT_ID('tempdb..%s') IS NULL CREATE TABLE %[1]s (%s) ELSE TRUNCATE TABLE %[1]s", table, columns)); err != nil {
		return "", err
	}
	return table, Classify(c.conn.Raw(func(conn any) error {
		bulk, values := conn.(*mssql.Conn).CreateBulkContext(ctx, table, names), make([]any, len(names))
		bulk.Options.KeepNulls = true
		for number, row := range rows {
			values[0] = int64(number)
			for i, value := range row {
				if values[i+1] = bound(&types[i], value); value.State != change.Present {
					values[i+1] = nil
				} else if typed, ok := values[i+1].(driver.Valuer); ok {
					values[i+1], _ = typed.Value() // These never fail.
				}
			}
			if err := bulk.AddRow(values); err != nil {
				return err
			}
		}
		_, err := bulk.Done()
		return err
	}))
}
