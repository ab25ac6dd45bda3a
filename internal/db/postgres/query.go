package postgres

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/trailhook/trailhook/trail/change"
)

// Quote quotes a name, joining its parts with dots.
func Quote(parts ...string) string { return pgx.Identifier(parts).Sanitize() }

// Quote implements db.Catalog.
func (c *Conn) Quote(parts ...string) string { return Quote(parts...) }

// QuoteTable quotes a table's name.
func QuoteTable(name change.Name) string { return Quote(name.Schema, name.Table) }

// Literal quotes text where SQL takes no parameter.
func Literal(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// OIDs returns the text form of an array of object ids.
func OIDs(ids ...uint32) string {
	texts := make([]string, len(ids))
	for i, id := range ids {
		texts[i] = strconv.FormatUint(uint64(id), 10)
	}
	return "{" + strings.Join(texts, ",") + "}"
}

// Exec runs Trailhook's own statements.
func (c *Conn) Exec(ctx context.Context, sql string) error {
	return Classify(c.pg.Exec(ctx, sql).Close())
}

// Text returns the first value of a query, or "" if it has none.
func (c *Conn) Text(ctx context.Context, sql string, args ...string) (string, error) {
	return first(c.pg.ExecParams(ctx, sql, texts(args), nil, nil, nil))
}

func texts(args []string) [][]byte {
	values := make([][]byte, len(args))
	for i, arg := range args {
		values[i] = []byte(arg)
	}
	return values
}

func first(reader *pgconn.ResultReader) (string, error) {
	result := reader.Read()
	if result.Err != nil || len(result.Rows) == 0 {
		return "", Classify(result.Err)
	}
	return string(result.Rows[0][0]), nil
}

// catalogText is Text for a query that takes longer to plan than to run.
func (c *Conn) catalogText(ctx context.Context, sql string, args []string) (string, error) {
	name := fmt.Sprintf("trailhook_catalog_%x", sha256.Sum224([]byte(sql)))[:48]
	if !slices.Contains(c.catalogQueries, name) {
		if _, err := c.pg.Prepare(ctx, name, sql, nil); err != nil {
			return "", Classify(err)
		}
		c.catalogQueries = append(c.catalogQueries, name)
	}
	return first(c.pg.ExecPrepared(ctx, name, texts(args), nil, nil))
}

// Query returns a catalog query's rows as structs, whose fields match its columns by name.
func Query[Row any](ctx context.Context, c *Conn, sql string, args ...string) ([]Row, error) {
	document, err := c.catalogText(ctx, "SELECT coalesce(json_agg(result), '[]') FROM ("+sql+") result", args)
	if err != nil {
		return nil, err
	}
	var rows []Row
	return rows, json.Unmarshal([]byte(document), &rows)
}

// Try runs steps and undoes them, so that their failure leaves an open transaction sound.
func (c *Conn) Try(ctx context.Context, steps func() error) error {
	begin, undo := "BEGIN", "ROLLBACK"
	if c.inTransaction() {
		begin, undo = "SAVEPOINT trailhook_try", "ROLLBACK TO trailhook_try; RELEASE trailhook_try"
	}
	if err := c.Exec(ctx, begin); err != nil {
		return err
	}
	err := steps()
	if undoErr := c.Exec(ctx, undo); undoErr != nil {
		return errors.Join(err, undoErr)
	}
	return err
}

func (c *Conn) inTransaction() bool { return c.pg.TxStatus() != 'I' }
