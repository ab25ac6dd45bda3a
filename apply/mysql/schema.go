package mysql

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/trailhook/trailhook/internal/db"
	my "github.com/trailhook/trailhook/internal/db/mysql"
	"github.com/trailhook/trailhook/internal/schema"
	"github.com/trailhook/trailhook/trail/change"
)

// ddl implements schema.Dialect.
type ddl struct{ *my.Conn }

// Schema implements apply.Target.
func (t *Target) Schema() schema.Dialect { return ddl{t.Conn} }

// Traits has texts compare by their characters, so that no two keys of another server become one.
func (d ddl) Traits() schema.Traits {
	return schema.Traits{Engine: my.Engine, Flavor: d.Flavor(), Options: "DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_" + map[bool]string{false: "0900_bin", true: "nopad_bin"}[d.MariaDB]}
}

const (
	// keyBytes is what an index entry can have, and longestVarchar keeps a row of many within the server's limit.
	keyBytes, longestVarchar = 3072, 1024
	micro                    = 6
)

func (d ddl) Type(t change.Type, keyWidth int) (string, bool) {
	switch t.Class {
	case change.Bool:
		return "boolean", true
	case change.Int:
		return [...]string{"tinyint", "smallint", "mediumint", "int", "bigint"}[min((t.Bits-1)/8, 4)] + map[bool]string{true: " unsigned"}[t.Unsigned], true
	case change.Decimal:
		precision, scale, holds := schema.Digits(t, 65, 30, 30)
		return fmt.Sprintf("decimal(%d,%d)", precision, scale), holds
	case change.Float:
		return map[bool]string{false: "double", true: "float"}[t.Bits == 32], true
	case change.Date, change.JSON:
		return string(t.Class), true
	case change.Timestamp:
		return fmt.Sprintf("datetime(%d)", min(t.Scale, micro)), t.Scale <= micro
	case change.Instant:
		return fmt.Sprintf("timestamp(%d)", min(t.Scale, micro)), t.Lax
	case change.Time, change.Interval:
		if !t.Zoned && (t.Class == change.Time || t.Most != "") {
			return fmt.Sprintf("time(%d)", min(t.Scale, micro)), t.Scale <= micro
		}
		return "varchar(100)", true
	case change.UUID:
		return "char(36)", true
	case change.Bytes:
		return sized("varbinary", "longblob", cmp.Or(t.Length, t.Octets), keyWidth, 1)
	case change.Text:
		if t.Labels != "" {
			return t.Name, true
		}
		return sized("varchar", "longtext", t.Length, keyWidth, 4)
	}
	return sized("varchar", "longtext", 0, keyWidth, 4)
}

func sized(short, long string, size, keyWidth, unit int) (string, bool) {
	if room := keyBytes / unit / max(keyWidth, 1); keyWidth > 0 && (size == 0 || size > room) {
		return fmt.Sprintf("%s(%d)", short, room), false
	} else if size == 0 || size > longestVarchar && keyWidth == 0 {
		return long, true
	}
	return fmt.Sprintf("%s(%d)", short, size), true
}

var takesOnlyExpressions = regexp.MustCompile(`^(\w*(text|blob)|json)`)

func (ddl) Default(t change.Type, declared, data string) string {
	switch t.Class {
	case change.Bool:
		return map[string]string{change.False: "0", change.True: "1"}[data]
	case change.JSON:
		t.Class = change.Text
	}
	literal := string(my.AppendLiteral(nil, &t, change.Of(data)))
	if takesOnlyExpressions.MatchString(declared) {
		return "(" + literal + ")"
	}
	return literal
}

func (ddl) Now(t change.Type) string {
	if t.Class == change.Date {
		return "(CURRENT_DATE)"
	}
	return fmt.Sprintf("CURRENT_TIMESTAMP(%d)", min(t.Scale, micro))
}

func (ddl) Identity(_ change.Name, column schema.Column, leadsKey bool) (clause string, before, after []string) {
	return map[bool]string{true: "AUTO_INCREMENT"}[leadsKey && column.Type.Class == change.Int], nil, nil
}

func (ddl) CreateSchema(name string) string { return "CREATE DATABASE IF NOT EXISTS " + my.Quote(name) }

func alter(table change.Name) string { return "ALTER TABLE " + my.QuoteTable(table) + " " }

func (ddl) Index(table change.Name, index change.Index, _ []string) string {
	if index.Definition == "" {
		return schema.CreateIndex(my.Quote, table, index)
	}
	return alter(table) + "ADD " + strings.Replace(index.Definition, "KEY ", "KEY "+my.Quote(index.Name)+" ", 1)
}

// ForeignKey does not check the rows, for which the server would copy the table. The source has checked them.
func (ddl) ForeignKey(table change.Name, name, definition string) string {
	return "SET foreign_key_checks = 0;\n" + alter(table) + "ADD CONSTRAINT " + my.Quote(name) + " " + definition
}

// AddColumn restates the column, since SET DEFAULT takes no CURRENT_TIMESTAMP.
func (ddl) AddColumn(table change.Name, column schema.Column, fill string) string {
	name, later := my.Quote(column.Name), column.Default
	column.Default = fill
	script := schema.AddColumn(alter(table), name, column, fill)
	if later == fill {
		return script
	}
	return script + ";\n" + alter(table) + "MODIFY " + name + " " + column.Declared + column.Nullability() + map[bool]string{true: " DEFAULT " + later}[later != ""]
}

func (ddl) RenameColumn(table change.Name, from, to string) string {
	return alter(table) + "RENAME COLUMN " + my.Quote(from) + " TO " + my.Quote(to)
}

var declaration = regexp.MustCompile(`^\w+(\((?:[^')]|'(?:[^']|'')*')*\))?( unsigned| zerofill| CHARACTER SET \w+| COLLATE \w+)*`)

func (ddl) RetypeColumn(table change.Name, current change.ColumnDesign, declared string) string {
	rest := declaration.ReplaceAllLiteralString(current.Definition, "")
	if current.Constant != nil && takesOnlyExpressions.MatchString(declared) {
		rest = schema.Column{NotNull: current.NotNull}.Nullability() + " DEFAULT (" + current.Default + ")"
	}
	return alter(table) + "MODIFY " + my.Quote(current.Name) + " " + declared + rest
}

func (ddl) DropColumn(table change.Name, column string) string {
	return alter(table) + "DROP COLUMN " + my.Quote(column)
}

func (ddl) Advance(counter db.Counter, last int64) string {
	if counter.Column == "" {
		return fmt.Sprintf("DO SETVAL(%s, %d)", my.QuoteTable(counter.Sequence), last)
	}
	return fmt.Sprintf("%sAUTO_INCREMENT = %d", alter(counter.Table), uint64(max(last, 0))+1)
}

func (d ddl) CreateSequence(name change.Name, down bool) string {
	return map[bool]string{true: "CREATE SEQUENCE " + my.QuoteTable(name)}[d.MariaDB && !down]
}
