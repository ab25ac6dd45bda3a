package mysql

import (
	"context"
	"strings"

	driver "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/trail/change"
)

// Quote quotes a name, joining its parts with dots.
func Quote(parts ...string) string {
	quoted := make([]string, len(parts))
	for i, part := range parts {
		quoted[i] = "`" + strings.ReplaceAll(part, "`", "``") + "`"
	}
	return strings.Join(quoted, ".")
}

// Quote implements db.Catalog.
func (c *Conn) Quote(parts ...string) string { return Quote(parts...) }

// QuoteTable quotes a table's name.
func QuoteTable(name change.Name) string { return Quote(name.Schema, name.Table) }

// Exec runs Trailhook's own statements.
func (c *Conn) Exec(ctx context.Context, sql string) error { return c.query(ctx, sql, nil) }

func (c *Conn) query(ctx context.Context, sql string, receive receiver) error {
	defer context.AfterFunc(ctx, c.interrupt)()
	_, _ = c.Write(EndCommand(append(BeginCommand(nil, driver.COM_QUERY), sql...), 0)) // A failure shows in the reading.
	_, err := c.response(receive)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// Rows is RowsOnce for SQL that may be run again: a read of the catalog can lose a deadlock to anyone's DDL. Outside a transaction nothing is lost with it.
func (c *Conn) Rows(ctx context.Context, sql string) (rows [][]string, err error) {
	const tries = 5
	repeatable := !c.inTransaction()
	for range tries {
		if rows, err = c.RowsOnce(ctx, sql); err == nil || !repeatable || diag.FaultOf(err).Number != driver.ER_LOCK_DEADLOCK {
			break
		}
	}
	return rows, err
}

// RowsOnce returns the rows of Trailhook's own SQL, with "" for NULL.
func (c *Conn) RowsOnce(ctx context.Context, sql string) (rows [][]string, err error) {
	err = c.query(ctx, sql, func(set *resultSet, message []byte) error {
		if message != nil {
			row := make([]string, len(set.fields))
			for i, value := range c.textRow(set, message) {
				row[i] = strings.Clone(value.Data)
			}
			rows = append(rows, row)
		}
		return nil
	})
	return rows, err
}

// Row returns the first row of a query that has one.
func (c *Conn) Row(ctx context.Context, sql string) ([]string, error) {
	rows, err := c.Rows(ctx, sql)
	if err != nil {
		return nil, err
	} else if rows == nil {
		return nil, errMalformed
	}
	return rows[0], nil
}

// Text returns the first value of a query, or "" if it has none.
func (c *Conn) Text(ctx context.Context, sql string) (string, error) {
	rows, err := c.Rows(ctx, sql)
	if rows == nil {
		return "", err
	}
	return rows[0][0], err
}

func (c *Conn) textRow(set *resultSet, message []byte) change.Row {
	const null = 0xfb
	in, row := Reader{Rest: message}, c.session.rows.Row(len(set.fields))
	for i := range row {
		if len(in.Rest) > 0 && in.Rest[0] == null {
			row[i].State, in.Rest = change.Null, in.Rest[1:]
		} else {
			row[i] = change.Of(c.session.rows.Keep(in.Text()))
		}
	}
	return row
}

func (c *Conn) inTransaction() bool { return c.status&driver.SERVER_STATUS_IN_TRANS != 0 }

// Begin is the SQL that opens a transaction. As an XA transaction, it can't be ended by a
// routine. With autocommit off, nor can the statements that are on their way when the server rolls it back.
func (c *Conn) Begin() string { return "SET autocommit = 0; XA START '" + c.identity + "'" }

// Commit ends what Begin has begun.
func (c *Conn) Commit() string { return c.end("COMMIT", " ONE PHASE") }

// Rollback undoes what Begin has begun.
func (c *Conn) Rollback() string { return c.end("ROLLBACK", "") }

func (c *Conn) end(verb, how string) string {
	return "XA END '" + c.identity + "'; XA " + verb + " '" + c.identity + "'" + how + "; SET autocommit = 1"
}

func (c *Conn) beginFor(readOnly bool) string {
	if readOnly {
		return "SET TRANSACTION READ ONLY; " + c.Begin()
	}
	return c.Begin()
}
