package sqlserver

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/trail/change"
)

// MarkerTable is where an Extract writes to find a moment in the log. No wildcard matches it.
const MarkerTable = "trailhook_marker"

// Database implements db.Catalog.
func (c *Conn) Database() string { return c.database }

// DefaultSchema implements db.Catalog.
func (c *Conn) DefaultSchema(ctx context.Context) (string, error) {
	return c.Text(ctx, "SELECT SCHEMA_NAME()")
}

// Tables implements db.Catalog.
func (c *Conn) Tables(ctx context.Context) ([]db.TableName, error) {
	rows, err := c.Rows(ctx, `SELECT s.name, t.name FROM sys.tables t JOIN sys.schemas s ON s.schema_id = t.schema_id
		WHERE t.is_ms_shipped = 0 AND s.name <> 'cdc' AND t.name NOT IN ('systranschemas', 'sysdiagrams', '`+db.CheckpointTable+`', '`+MarkerTable+`') ORDER BY 1, 2`)
	tables := make([]db.TableName, len(rows))
	for i, row := range rows {
		tables[i].Name = change.Name{Schema: row[0], Table: row[1]}
	}
	return tables, err
}

// VersionsSQL yields, for a list of object ids, each with a text that changes with its definition.
func VersionsSQL(ids string) string {
	return `SELECT t.object_id, t.modify_date, (SELECT COUNT(*) FROM sys.triggers g WHERE g.parent_id = t.object_id AND g.is_disabled = 0) FROM sys.tables t WHERE t.object_id IN (` + ids + `)`
}

const describeSQL = `SELECT c.column_id, c.name, c.is_nullable, c.is_identity, c.is_computed, c.generated_always_type, c.collation_name, %s FROM sys.columns c WHERE c.object_id = %d ORDER BY 1;
	SELECT i.name, i.has_filter, k.column_id, i.ignore_dup_key FROM sys.indexes i JOIN sys.index_columns k ON k.object_id = i.object_id AND k.index_id = i.index_id
		WHERE i.object_id = %[2]d AND k.object_id = %[2]d AND i.is_unique = 1 AND i.is_disabled = 0 AND k.key_ordinal > 0 ORDER BY i.is_primary_key DESC, i.name, k.key_ordinal;
	SELECT name FROM sys.triggers WHERE parent_id = %[2]d AND is_disabled = 0 ORDER BY 1;
	SELECT name, referenced_object_id, delete_referential_action + update_referential_action FROM sys.foreign_keys
		WHERE is_disabled = 0 AND %[2]d IN (parent_object_id, referenced_object_id) ORDER BY 1;
	SELECT COUNT(*) FROM sys.check_constraints WHERE parent_object_id = %[2]d;
	SELECT permission FROM (VALUES ('SELECT'), ('INSERT'), ('UPDATE'), ('DELETE')) needed (permission) WHERE HAS_PERMS_BY_NAME(@p1, 'OBJECT', permission) = 0;
	%s`

// Describe implements db.Catalog.
func (c *Conn) Describe(ctx context.Context, name change.Name) (*db.Table, error) {
	found, err := c.Text(ctx, "SELECT OBJECT_ID(@p1)", QuoteTable(name))
	id, _ := strconv.Atoi(found)
	if err != nil || found == "" {
		return nil, cmp.Or(err, fmt.Errorf("table %s does not exist", name))
	}
	sets, err := c.Sets(ctx, fmt.Sprintf(describeSQL, TypeColumns("c.collation_name"), id, VersionsSQL(found)), QuoteTable(name))
	if err != nil {
		return nil, err
	}
	table := &db.Table{Name: name, ID: uint32(id), Checked: sets[4][0][0] != "0", Denied: slices.Concat(sets[5]...), Version: strings.Join(slices.Concat(sets[6]...), " ")}
	table.Grant = fmt.Sprintf("GRANT %s ON %s TO %s", strings.Join(table.Denied, ", "), QuoteTable(name), Quote(c.User))
	table.Family.Add(c.tableNumber(id))
	describeColumns(table, sets[0], sets[1])
	for _, trigger := range sets[2] {
		table.Effects = append(table.Effects, db.Effect{Kind: db.Trigger, Name: trigger[0], AsClient: true, AsReplica: true})
		table.Untruncatable = diag.Faultf("0A000", "a TRUNCATE is applied as a DELETE here, which could fire trigger %s", trigger[0]).
			Fix("disable the trigger, or empty the table yourself and pass over the transaction; IGNORETRUNCATES keeps its rows")
	}
	for _, key := range sets[3] {
		effect := db.Effect{Kind: db.ForeignKey, Name: key[0], AsClient: true, AsReplica: true, Incoming: key[1] == found}
		if effect.Incoming && key[2] != "0" {
			effect.Kind = db.Cascade
		}
		table.Effects = append(table.Effects, effect)
	}
	return table, nil
}

var exactClasses = []change.Class{change.Int, change.Decimal, change.Bool, change.UUID, change.Date, change.Timestamp}

func describeColumns(table *db.Table, columns, keys [][]string) {
	byID := map[string]*db.Column{}
	for _, row := range columns {
		column := &db.Column{Name: row[1], Type: TypeOf(row[7:]), Collation: row[6], NotNull: row[2] == change.False, Identity: row[3] == change.True}
		column.Generated = row[4] == change.True || cmp.Or(row[5], "0") != "0" || column.Type.Name == "timestamp" || column.Type.Name == "rowversion"
		column.Sequenced, column.Exact = column.Identity, slices.Contains(exactClasses, column.Type.Class) || column.Type.Class == change.Bytes && column.Type.Length > 0
		table.Columns, byID[row[0]], table.Checked = append(table.Columns, column), column, table.Checked || row[4] == change.True
	}
	for _, row := range keys {
		if last := len(table.Keys) - 1; last < 0 || table.Keys[last].Name != row[0] {
			table.Keys = append(table.Keys, db.Key{Name: row[0], Locates: row[1] == change.False, Exact: true})
		}
		key := &table.Keys[len(table.Keys)-1]
		key.Columns, key.Locates = append(key.Columns, byID[row[2]]), key.Locates && byID[row[2]].NotNull
	}
}

func (c *Conn) tableNumber(id int) int {
	c.tableNumbers[id] = cmp.Or(c.tableNumbers[id], len(c.tableNumbers)+1)
	return c.tableNumbers[id]
}
