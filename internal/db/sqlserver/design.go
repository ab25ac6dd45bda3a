package sqlserver

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/trailhook/trailhook/internal/convert"
	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/trail/change"
)

// designSQL yields sets whose first column is the table.
const designSQL = `SELECT c.object_id, c.name, c.is_nullable, c.is_identity, c.collation_name, d.definition, m.definition, m.is_persisted,
		n.seed, n.step, %[2]s FROM sys.columns c
		LEFT JOIN sys.default_constraints d ON d.parent_object_id = c.object_id AND d.parent_column_id = c.column_id AND d.parent_object_id IN %[1]s
		LEFT JOIN sys.computed_columns m ON m.object_id = c.object_id AND m.column_id = c.column_id AND m.object_id IN %[1]s
		LEFT JOIN (SELECT DISTINCT object_id, CAST(seed_value AS bigint) AS seed, CAST(increment_value AS bigint) AS step FROM sys.identity_columns WHERE object_id IN %[1]s) n
			ON n.object_id = c.object_id AND c.is_identity = 1
		WHERE c.object_id IN %[1]s ORDER BY 1, c.column_id;
	SELECT i.object_id, i.name, i.is_primary_key, i.is_unique, i.filter_definition, COL_NAME(k.object_id, k.column_id), k.is_included_column, k.is_descending_key
		FROM sys.indexes i JOIN sys.index_columns k ON k.object_id = i.object_id AND k.index_id = i.index_id
		WHERE i.object_id IN %[1]s AND k.object_id IN %[1]s AND i.type IN (1, 2) AND i.is_disabled = 0 AND (k.key_ordinal > 0 OR k.is_included_column = 1)
		ORDER BY 1, i.is_primary_key DESC, i.name, k.is_included_column, k.key_ordinal;
	SELECT f.parent_object_id, f.name, OBJECT_SCHEMA_NAME(f.referenced_object_id), OBJECT_NAME(f.referenced_object_id), f.delete_referential_action, f.update_referential_action,
		COL_NAME(k.parent_object_id, k.parent_column_id), COL_NAME(k.referenced_object_id, k.referenced_column_id)
		FROM sys.foreign_keys f JOIN sys.foreign_key_columns k ON k.constraint_object_id = f.object_id WHERE f.parent_object_id IN %[1]s ORDER BY 1, 2, k.constraint_column_id;
	SELECT parent_object_id, definition FROM sys.check_constraints WHERE parent_object_id IN %[1]s AND is_disabled = 0 ORDER BY 1, name;
	SELECT parent_id, name FROM sys.triggers WHERE parent_id IN %[1]s ORDER BY 1, 2;
	SELECT object_id, SUM(rows) FROM sys.partitions WHERE object_id IN %[1]s AND index_id < 2 GROUP BY object_id`

// Designs implements db.Catalog.
func (c *Conn) Designs(ctx context.Context, names []change.Name) (map[change.Name]*change.Design, error) {
	designs, byID, ids := map[change.Name]*change.Design{}, map[string]*change.Design{}, []string{"0"}
	tables, err := c.Rows(ctx, "SELECT object_id, SCHEMA_NAME(schema_id), name FROM sys.tables")
	for _, row := range tables {
		if name := (change.Name{Schema: row[1], Table: row[2]}); slices.Contains(names, name) {
			designs[name], ids = &change.Design{Dialect: Engine}, append(ids, row[0])
			byID[row[0]] = designs[name]
		}
	}
	if err != nil || len(designs) == 0 {
		return designs, err
	}
	sets, err := c.Sets(ctx, fmt.Sprintf(designSQL, "("+strings.Join(ids, ", ")+")", TypeColumns("c.collation_name")))
	for number, rows := range sets {
		for _, row := range rows {
			switch design := byID[row[0]]; number {
			case 0:
				design.Columns = append(design.Columns, columnDesign(row))
			case 1:
				addIndexColumn(design, row)
			case 2:
				addReference(design, row)
			case 3:
				design.Checks = append(design.Checks, "CHECK ("+row[1]+")")
			case 4:
				design.Omitted = append(design.Omitted, "trigger "+row[1])
			default:
				design.Rows, _ = strconv.ParseInt(row[1], 10, 64)
			}
		}
	}
	return designs, err
}

var (
	constant = regexp.MustCompile(`(?s)^\(*(?:N?'((?:[^']|'')*)'|(-?\d+(?:\.\d+)?))\)*$`)
	clock    = regexp.MustCompile(`(?i)^\(*(getdate|getutcdate|sysdatetime|sysutcdatetime|sysdatetimeoffset)\(\)+$`)
)

func columnDesign(row []string) change.ColumnDesign {
	t := TypeOf(row[10:])
	column := change.ColumnDesign{Name: row[1], Type: t.Name, Declared: t.Name, NotNull: row[2] == change.False, Identity: row[3] == change.True, Default: row[5], Now: clock.MatchString(row[5])}
	if t.Class == change.Text && row[4] != "" {
		column.Collation, column.Declared = row[4], t.Name+" COLLATE "+row[4]
	} else if t.Name == "timestamp" || t.Name == "rowversion" {
		column.Declared, column.Generated = "binary(8)", true
	}
	column.Definition = map[bool]string{false: column.Declared, true: t.Name}[column.Generated]
	if row[6] != "" {
		column.Generated, column.Default, column.Definition = true, "", "AS ("+row[6]+")"+map[string]string{change.True: " PERSISTED"}[row[7]]
		return column
	}
	if column.Identity {
		column.Default, column.Definition = "", fmt.Sprintf("%s IDENTITY(%s, %s)", column.Definition, cmp.Or(row[8], "1"), cmp.Or(row[9], "1"))
	} else if column.Default != "" {
		column.Definition += " DEFAULT " + column.Default
	}
	if match := constant.FindStringSubmatch(column.Default); match != nil {
		if data, err := convert.Literal(strings.ReplaceAll(match[1], "''", "'")+match[2], convert.String, t); err == nil {
			column.Constant = &data
		}
	}
	column.Definition += map[bool]string{false: " NULL", true: " NOT NULL"}[column.NotNull]
	return column
}

func addIndexColumn(design *change.Design, row []string) {
	if last := len(design.Indexes) - 1; last < 0 || design.Indexes[last].Name != row[1] {
		design.Indexes = append(design.Indexes, change.Index{Name: row[1], Primary: row[2] == change.True, Unique: row[3] == change.True, Plain: row[4] == ""})
	}
	index, filter := &design.Indexes[len(design.Indexes)-1], ""
	if row[4] != "" {
		filter = " WHERE " + row[4]
	}
	column, opening := Quote(row[5])+map[string]string{change.True: " DESC"}[row[7]], strings.TrimSuffix(index.Definition, ")"+filter)+", "
	switch included := row[6] == change.True; {
	case index.Definition == "":
		opening = "("
	case included && !strings.Contains(opening, ") INCLUDE ("):
		opening = strings.TrimSuffix(opening, ", ") + ") INCLUDE ("
	}
	if index.Definition = opening + column + ")" + filter; row[6] != change.True {
		index.Columns = append(index.Columns, row[5])
	}
}

func addReference(design *change.Design, row []string) {
	if last := len(design.ForeignKeys) - 1; last < 0 || design.ForeignKeys[last].Name != row[1] {
		actions := map[string]change.Action{"1": change.Follow, "2": change.SetNull, "3": change.SetDefault}
		design.ForeignKeys = append(design.ForeignKeys, change.ForeignKey{Cascade: change.Cascade{
			Name: row[1], Parent: change.Name{Schema: row[2], Table: row[3]}, OnDelete: actions[row[4]], OnUpdate: actions[row[5]],
		}})
	}
	key := &design.ForeignKeys[len(design.ForeignKeys)-1]
	key.Columns, key.Referenced = append(key.Columns, row[6]), append(key.Referenced, row[7])
}

// Counters implements db.Catalog.
func (c *Conn) Counters(ctx context.Context) (counters []db.Counter, err error) {
	sets, err := c.Sets(ctx, `SELECT OBJECT_SCHEMA_NAME(object_id), OBJECT_NAME(object_id), name, CAST(last_value AS bigint), CAST(increment_value AS bigint) FROM sys.identity_columns;
		IF OBJECT_ID('sys.sequences') IS NOT NULL EXEC ('SELECT SCHEMA_NAME(schema_id), name, NULL, CAST(current_value AS bigint), CAST(increment AS bigint) FROM sys.sequences')`)
	for _, row := range slices.Concat(sets...) {
		counter := db.Counter{Table: change.Name{Schema: row[0], Table: row[1]}, Column: row[2], Down: strings.HasPrefix(row[4], "-")}
		if row[2] == "" {
			counter.Sequence, counter.Table = counter.Table, change.Name{}
		}
		if last, err := strconv.ParseInt(row[3], 10, 64); err == nil {
			counter.Last = &last
		}
		counters = append(counters, counter)
	}
	return counters, err
}
