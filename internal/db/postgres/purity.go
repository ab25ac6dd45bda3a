package postgres

import (
	"context"
	"regexp"
	"strconv"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/trailhook/trailhook/internal/db"
)

// parseTree describes a statement and returns the server's own tree of it, with views and row
// policies expanded. Asking this way needs no privilege and creates nothing.
func (c *Conn) parseTree(ctx context.Context, sql string) (description *pgconn.StatementDescription, tree string, err error) {
	err = c.Try(ctx, func() error {
		if err := c.Exec(ctx, "SET LOCAL client_min_messages = log; SET LOCAL debug_pretty_print = off; SET LOCAL debug_print_rewritten = on"); err != nil {
			return err
		}
		c.trees, c.wantTrees = "", true
		description, err = c.pg.Prepare(ctx, "", sql, nil)
		tree, c.trees, c.wantTrees = c.trees, "", false
		return Classify(err)
	})
	return description, tree, err
}

func (c *Conn) onNotice(_ *pgconn.PgConn, notice *pgconn.Notice) {
	if c.wantTrees && notice.Routine == "elog_node_display" {
		c.trees += notice.Detail
	}
}

// A user's names can't pass for these fields: the server writes their spaces with a backslash.
var (
	commandField  = regexp.MustCompile(`:commandType\s+(\d+)`)
	functionField = regexp.MustCompile(`:(?:funcid|opfuncid|aggfnoid|winfnoid)\s+(\d+)`)
	relationField = regexp.MustCompile(`:relid\s+(\d+)`)
	unrepeatable  = regexp.MustCompile(`:rowMarks\s+\(|\{TABLESAMPLECLAUSE\s`)
)

func fieldValues(field *regexp.Regexp, tree string) []uint32 {
	var values []uint32
	for _, match := range field.FindAllStringSubmatch(tree, -1) {
		value, _ := strconv.ParseUint(match[1], 10, 32)
		values = append(values, uint32(value))
	}
	return values
}

// judge decides whether a call is pure. A routine that a user wrote is opaque whatever it declares.
func (c *Conn) judge(ctx context.Context, call *db.Call, tree string) error {
	const selectCommand = 1
	commands := fieldValues(commandField, tree)
	call.Select = len(commands) > 0
	for _, command := range commands {
		call.Select = call.Select && command == selectCommand
	}
	if !call.Select {
		call.Reason = "it is not a plain query"
		return nil
	}
	if unrepeatable.MatchString(tree) {
		call.Reason = "it locks or samples rows"
		return nil
	}
	opaque, err := c.Text(ctx, `SELECT p.oid::regproc::text FROM pg_proc p JOIN pg_language l ON l.oid = prolang WHERE p.oid = ANY ($1::oid[])
		AND CASE WHEN p.oid < 16384 THEN provolatile = 'v' OR proname ~ '_to_xml|xact_id|^txid_|^pg_stat|snapshot$'
			ELSE provolatile <> 'i' OR lanname NOT IN ('c', 'internal') OR prokind = 'a' END ORDER BY 1`, OIDs(fieldValues(functionField, tree)...))
	if err != nil || opaque != "" {
		call.Reason = "it calls " + opaque + ", which may read or change anything"
		return err
	}
	relations, err := Query[struct {
		Name, Kind string
		Ancestors  []uint32
	}](ctx, c, `SELECT t.oid::regclass::text AS name, relkind AS kind, `+ancestorsSQL+` AS ancestors FROM pg_class t WHERE oid = ANY ($1::oid[]) ORDER BY 1`,
		OIDs(fieldValues(relationField, tree)...))
	call.Pure, call.Reads = true, db.TableSet{}
	for _, relation := range relations {
		call.Reads.Merge(c.tableSet(relation.Ancestors))
		call.Tables = append(call.Tables, relation.Name)
		if relation.Kind == "S" {
			call.Reads = db.AllTables // Any insert may advance a sequence.
		}
	}
	return err
}
