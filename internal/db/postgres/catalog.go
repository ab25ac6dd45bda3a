package postgres

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/trail/change"
)

// UserTables is the condition, on pg_class c and pg_namespace n, for the tables that can be named.
const UserTables = `c.relkind IN ('r', 'p') AND c.relpersistence <> 't' AND n.nspname NOT IN ('pg_catalog', 'information_schema')
	AND c.relname <> '` + db.CheckpointTable + `'`

// Database implements db.Catalog.
func (c *Conn) Database() string { return c.database }

// DefaultSchema implements db.Catalog.
func (c *Conn) DefaultSchema(ctx context.Context) (string, error) {
	return c.Text(ctx, "SELECT current_schema()")
}

// Tables implements db.Catalog.
func (c *Conn) Tables(ctx context.Context) ([]db.TableName, error) {
	return Query[db.TableName](ctx, c, `SELECT nspname AS schema, relname AS table, relispartition AS partition
		FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE `+UserTables+` ORDER BY 1, 2`)
}

// VersionSQL yields a text that changes with the definition of the table whose oid is in t.oid.
// Every such change writes a catalog row of the table, and so gives it a new xmin.
const VersionSQL = `(SELECT concat_ws(':', count(*), sum(x::text::int8), (SELECT concat_ws(':', relnamespace, hashname(relname), relrowsecurity) FROM pg_class WHERE oid = t.oid)) FROM (
	SELECT xmin FROM pg_attribute WHERE attrelid = t.oid AND attnum > 0
	UNION ALL SELECT xmin FROM pg_index WHERE indrelid = t.oid
	UNION ALL SELECT xmin FROM pg_constraint WHERE conrelid = t.oid
	UNION ALL SELECT xmin FROM pg_rewrite WHERE ev_class = t.oid
	UNION ALL SELECT xmin FROM pg_trigger WHERE tgrelid = t.oid) changes(x))`

var describeSQL = `SELECT nspname AS schema, t.relname AS table, t.oid::int8 AS id, ` + VersionSQL + ` AS version, t.relkind = 'p' AS partitioned,
	row_security_active(t.oid) AS restricted, ` + ancestorsSQL + ` AS ancestors,
	has_schema_privilege(t.relnamespace, 'USAGE') AS reachable,
	ARRAY(SELECT p FROM unnest('{SELECT,INSERT,UPDATE,DELETE,TRUNCATE}'::text[]) p WHERE NOT has_table_privilege(t.oid, p)) AS denied,
	t.relkind = 'p' OR t.relispartition
		OR EXISTS (SELECT FROM pg_constraint WHERE conrelid = t.oid AND contype = 'c')
		OR EXISTS (SELECT FROM pg_index WHERE indrelid = t.oid AND (indexprs IS NOT NULL OR indpred IS NOT NULL)) AS checked,
	(SELECT json_agg(a) FROM (
		SELECT attnum AS number, attname AS name, atttypid::int8 AS type, atttypmod AS modifier, attnotnull AS notnull,
			attgenerated <> '' AS generated, attidentity = 'a' AS identity, coalesce(l.collisdeterministic, true) AS deterministic,
			attidentity <> '' OR coalesce(d.adbin::text LIKE '%FUNCEXPR%', false) AS sequenced
		FROM pg_attribute LEFT JOIN pg_collation l ON l.oid = attcollation LEFT JOIN pg_attrdef d ON adrelid = attrelid AND adnum = attnum
		WHERE attrelid = t.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum) a) AS columns,
	(SELECT json_agg(k) FROM (
		SELECT x.relname AS name, NOT indimmediate AS deferrable,
			CASE WHEN indrelid = t.oid THEN (indkey::int2[])[0:indnkeyatts - 1] END AS columns,
			indrelid = t.oid AND indisunique AND NOT indisexclusion AND indisvalid AND indexprs IS NULL AND indpred IS NULL AS plain,
			NOT EXISTS (SELECT FROM pg_opclass WHERE oid = ANY (indclass) AND NOT opcdefault)
				AND NOT EXISTS (SELECT FROM pg_collation WHERE oid = ANY (indcollation) AND NOT collisdeterministic) AS exact
		FROM pg_index JOIN pg_class x ON x.oid = indexrelid
		WHERE indrelid = ANY (parts) AND (indisunique OR indisexclusion) AND (indrelid = t.oid OR NOT x.relispartition)
		ORDER BY indisprimary DESC, x.relname) k) AS keys,
	(SELECT json_agg(e) FROM (
		SELECT CASE WHEN NOT tgisinternal OR tgconstraint = 0 OR k.contype = 't' THEN 'trigger' WHEN k.contype <> 'f' THEN 'deferrable key'
				WHEN tgfoid::regproc::text ~ 'cascade|setnull|setdefault' THEN 'cascading foreign key' ELSE 'foreign key' END AS kind,
			coalesce(k.conname, tgname) AS name, tgenabled IN ('O', 'A') AS asclient, tgenabled IN ('R', 'A') AS asreplica
		FROM pg_trigger LEFT JOIN pg_constraint k ON k.oid = tgconstraint WHERE tgrelid = ANY (parts) AND tgenabled <> 'D'
		UNION SELECT 'rule', rulename, ev_enabled IN ('O', 'A'), ev_enabled IN ('R', 'A')
		FROM pg_rewrite WHERE ev_class = t.oid AND ev_enabled <> 'D' ORDER BY 1, 2) e) AS effects
	FROM ` + WantedTables("t")

// WantedTables joins pg_class under an alias, pg_namespace n, and parts, which is a table with its partitions. $1 takes Names.
func WantedTables(alias string) string {
	return fmt.Sprintf(`json_to_recordset($1) wanted(schema text, "table" text)
		JOIN pg_namespace n ON nspname = wanted.schema::name JOIN pg_class %[1]s ON relnamespace = n.oid AND relname = wanted.table::name
		CROSS JOIN LATERAL (SELECT %[1]s.oid || ARRAY(SELECT relid::oid FROM pg_partition_tree(%[1]s.oid) WHERE %[1]s.relkind = 'p')) tree(parts)`, alias)
}

// Names returns tables' names as one argument.
func Names(names []change.Name) string {
	document, _ := json.Marshal(append([]change.Name{}, names...)) // Strings always marshal.
	return string(document)
}

// ancestorsSQL yields t.oid and the tables that it is a partition or heir of.
const ancestorsSQL = `ARRAY(WITH RECURSIVE up(id) AS (SELECT t.oid UNION SELECT inhparent FROM pg_inherits JOIN up ON inhrelid = id) SELECT id::int8 FROM up)`

type tableRow struct {
	change.Name
	ID                                          uint32
	Version                                     string
	Partitioned, Restricted, Checked, Reachable bool
	Ancestors                                   []uint32
	Denied                                      []string
	Columns                                     []struct {
		Number                                                 int
		Name                                                   string
		Type                                                   uint32
		Modifier                                               int32
		NotNull, Generated, Identity, Deterministic, Sequenced bool
	}
	Keys []struct {
		Name                     string
		Columns                  []int
		Deferrable, Plain, Exact bool
	}
	Effects []db.Effect
}

var exactClasses = []change.Class{
	change.Int, change.Decimal, change.Bool, change.Text, change.Bytes, change.UUID, change.Date, change.Timestamp, change.Instant,
}

// Describe implements db.Catalog.
func (c *Conn) Describe(ctx context.Context, name change.Name) (*db.Table, error) {
	tables, err := c.DescribeAll(ctx, []change.Name{name})
	if err != nil || len(tables) == 0 {
		return nil, cmp.Or(err, fmt.Errorf("table %s does not exist", name))
	}
	return tables[0], nil
}

// DescribeAll implements db.BulkCatalog.
func (c *Conn) DescribeAll(ctx context.Context, names []change.Name) ([]*db.Table, error) {
	rows, err := Query[tableRow](ctx, c, describeSQL, Names(names))
	tables := make([]*db.Table, len(rows))
	for i := 0; i < len(rows) && err == nil; i++ {
		tables[i], err = c.table(ctx, rows[i])
	}
	return tables, err
}

func (c *Conn) table(ctx context.Context, row tableRow) (*db.Table, error) {
	name := row.Name
	table := &db.Table{
		Name: name, ID: row.ID, Version: row.Version, Family: c.tableSet(row.Ancestors), Effects: row.Effects,
		Partitioned: row.Partitioned, Restricted: row.Restricted, Checked: row.Checked || row.Restricted, Denied: row.Denied,
		Grant: fmt.Sprintf("GRANT %s ON %s TO %s", strings.Join(row.Denied, ", "), QuoteTable(name), Quote(c.User)),
	}
	if !row.Reachable {
		table.Denied, table.Grant = []string{"USAGE"}, fmt.Sprintf("GRANT USAGE ON SCHEMA %s TO %s", Quote(name.Schema), Quote(c.User))
	}
	byNumber := map[int]*db.Column{}
	for _, found := range row.Columns {
		t, err := c.TypeOf(ctx, found.Type, found.Modifier)
		if err != nil {
			return nil, err
		}
		byNumber[found.Number] = &db.Column{
			Name: found.Name, Type: t.Type, Cast: t.Cast, NotNull: found.NotNull, Generated: found.Generated, Identity: found.Identity,
			Sequenced: found.Sequenced, Enum: t.Enum, Exact: found.Deterministic && (t.Enum || slices.Contains(exactClasses, t.Class)),
		}
		table.Columns = append(table.Columns, byNumber[found.Number])
		table.Checked = table.Checked || t.Domain || found.Generated
	}
	for _, found := range row.Keys {
		key := db.Key{Name: found.Name, Locates: found.Plain && !found.Deferrable, Deferrable: found.Deferrable, Exact: found.Exact}
		for _, number := range found.Columns {
			if column := byNumber[number]; column != nil {
				key.Columns, key.Locates = append(key.Columns, column), key.Locates && column.NotNull
			}
		}
		table.Keys = append(table.Keys, key)
	}
	return table, nil
}

func (c *Conn) tableSet(ids []uint32) db.TableSet {
	var set db.TableSet
	for _, id := range ids {
		if _, known := c.tableNumbers[id]; !known {
			c.tableNumbers[id] = len(c.tableNumbers)
		}
		set.Add(c.tableNumbers[id])
	}
	return set
}

// Placeholder returns the SQL for a parameter, counted from 0.
func Placeholder(index int) string { return "$" + strconv.Itoa(index+1) }
