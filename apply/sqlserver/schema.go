package sqlserver

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/trailhook/trailhook/internal/db"
	ms "github.com/trailhook/trailhook/internal/db/sqlserver"
	"github.com/trailhook/trailhook/internal/schema"
	"github.com/trailhook/trailhook/trail/change"
)

// ddl implements schema.Dialect.
type ddl struct{}

// Schema implements apply.Target.
func (t *Target) Schema() schema.Dialect { return ddl{} }

func (ddl) Traits() schema.Traits { return schema.Traits{Engine: ms.Engine, Flavor: ms.Engine} }

func (ddl) Quote(parts ...string) string { return ms.Quote(parts...) }

const keyBytes = 900

var plainTypes = map[change.Class]string{change.Bool: "bit", change.Date: "date", change.UUID: "uniqueidentifier", change.Interval: "nvarchar(100)"}

func (ddl) Type(t change.Type, keyWidth int) (string, bool) {
	switch bits := schema.Widen(t); {
	case plainTypes[t.Class] != "":
		return plainTypes[t.Class], true
	case t.Class == change.Int && bits > 64:
		return "decimal(20,0)", true
	case t.Class == change.Int:
		return [...]string{"smallint", "int", "bigint", "bigint"}[(bits-1)/16], true
	case t.Class == change.Decimal:
		precision, scale, holds := schema.Digits(t, 38, 38, 10)
		return fmt.Sprintf("decimal(%d,%d)", precision, scale), holds
	case t.Class == change.Float:
		return map[bool]string{false: "float", true: "real"}[t.Bits == 32], true
	case t.Class == change.Time && !t.Zoned, t.Class == change.Timestamp, t.Class == change.Instant:
		return fmt.Sprintf("%s(%d)", map[change.Class]string{change.Time: "time", change.Timestamp: "datetime2", change.Instant: "datetimeoffset"}[t.Class], min(t.Scale, 7)), true
	case t.Class == change.Bytes:
		return sized("varbinary", cmp.Or(t.Length, t.Octets), keyWidth, 1)
	}
	size := 0
	if t.Class == change.Text {
		if size = cmp.Or(t.Length, len(t.Labels)); t.Charset == "" && !t.Wide {
			size *= 2 // A character may take two units.
		}
	}
	declared, holds := sized("nvarchar", size, keyWidth, 2)
	if keyWidth > 0 { // No two keys of another server may become one.
		declared += " COLLATE Latin1_General_BIN2"
	}
	return declared, holds
}

func sized(base string, size, keyWidth, unit int) (string, bool) {
	if room := keyBytes / unit / max(keyWidth, 1); keyWidth > 0 && (size == 0 || size > room) {
		return fmt.Sprintf("%s(%d)", base, room), false
	} else if size == 0 || size*unit > 8000 {
		return base + "(max)", true
	}
	return fmt.Sprintf("%s(%d)", base, size), true
}

func (ddl) Default(t change.Type, _, data string) string { return ms.Constant(t, data) }

func (ddl) Now(t change.Type) string {
	return map[bool]string{false: "SYSDATETIME()", true: "SYSDATETIMEOFFSET()"}[t.Class == change.Instant]
}

func (ddl) Identity(change.Name, schema.Column, bool) (clause string, before, after []string) {
	return "IDENTITY", nil, nil
}

func (ddl) CreateSchema(name string) string {
	return "IF SCHEMA_ID(" + ms.Literal(name) + ") IS NULL EXEC (" + ms.Literal("CREATE SCHEMA "+ms.Quote(name)) + ")"
}

func alter(table change.Name) string { return "ALTER TABLE " + ms.QuoteTable(table) + " " }

// Index lets any number of rows have NULL in a unique index, as other servers do.
func (ddl) Index(table change.Name, index change.Index, nullable []string) string {
	script := schema.CreateIndex(ms.Quote, table, index)
	for i, name := range nullable {
		if index.Unique && index.Definition == "" {
			script += map[bool]string{true: " WHERE ", false: " AND "}[i == 0] + ms.Quote(name) + " IS NOT NULL"
		}
	}
	return script
}

func (ddl) ForeignKey(table change.Name, name, definition string) string {
	return alter(table) + "ADD CONSTRAINT " + ms.Quote(name) + " " + definition
}

// AddColumn is one transaction, so that the column is never there without its values.
func (ddl) AddColumn(table change.Name, column schema.Column, fill string) string {
	name := ms.Quote(column.Name)
	script := alter(table) + "ADD " + name + " " + column.Declared + column.Nullability()
	if column.NotNull {
		column.Default = cmp.Or(column.Default, fill)
	}
	if column.Default != "" {
		script += " DEFAULT " + column.Default
	}
	if fill == column.Default && (column.NotNull || fill == "") {
		return script
	}
	return atomically(script, "EXEC ("+ms.Literal("UPDATE "+ms.QuoteTable(table)+" SET "+name+" = "+cmp.Or(fill, "NULL"))+")")
}

func atomically(steps ...string) string {
	return "BEGIN TRY BEGIN TRANSACTION;\n" + strings.Join(steps, ";\n") + ";\nCOMMIT END TRY BEGIN CATCH IF @@TRANCOUNT > 0 ROLLBACK; THROW END CATCH"
}

func dropDefault(table change.Name, column string) string {
	return "DECLARE @drop nvarchar(max) = (SELECT " + ms.Literal(alter(table)+"DROP CONSTRAINT ") + " + QUOTENAME(name) FROM sys.default_constraints WHERE parent_object_id = OBJECT_ID(" +
		ms.Literal(ms.QuoteTable(table)) + ") AND COL_NAME(parent_object_id, parent_column_id) = " + ms.Literal(column) + "); IF @drop IS NOT NULL EXEC (@drop)"
}

func (ddl) RenameColumn(table change.Name, from, to string) string {
	return "EXEC sp_rename " + ms.Literal(ms.Quote(table.Schema, table.Table, from)) + ", " + ms.Literal(to) + ", 'COLUMN'"
}

func (ddl) RetypeColumn(table change.Name, current change.ColumnDesign, declared string) string {
	return alter(table) + "ALTER COLUMN " + ms.Quote(current.Name) + " " + declared + map[bool]string{true: " NOT NULL"}[current.NotNull]
}

func (ddl) DropColumn(table change.Name, column string) string {
	return atomically(dropDefault(table, column), alter(table)+"DROP COLUMN "+ms.Quote(column))
}

// Advance knows that a table which has never had a row begins with the number itself.
func (ddl) Advance(counter db.Counter, last int64) string {
	step := map[bool]int64{false: 1, true: -1}[counter.Down]
	if counter.Column == "" {
		return fmt.Sprintf("ALTER SEQUENCE %s RESTART WITH %d", ms.QuoteTable(counter.Sequence), last+step)
	} else if counter.Last == nil {
		last += step
	}
	return fmt.Sprintf("DBCC CHECKIDENT (%s, RESEED, %d) WITH NO_INFOMSGS", ms.Literal(ms.QuoteTable(counter.Table)), last)
}

func (ddl) CreateSequence(name change.Name, down bool) string {
	return "CREATE SEQUENCE " + ms.QuoteTable(name) + " AS bigint START WITH 1" + map[bool]string{true: " INCREMENT BY -1"}[down]
}
