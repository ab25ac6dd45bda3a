// Package schema spells the DDL that makes a target's tables and keeps them in step with the source's. It does no I/O.
package schema

import (
	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/trail/change"
)

// Dialect is an engine's DDL. Each text that it returns is one script.
type Dialect interface {
	// Traits says what it takes as it is.
	Traits() Traits
	Quote(parts ...string) string
	// Type spells the type nearest to another engine's. keyWidth is the number of columns in the widest key that has the column, or zero.
	Type(t change.Type, keyWidth int) (declared string, holds bool)
	// Default spells a constant for a column, and Now the present time.
	Default(t change.Type, declared, data string) string
	Now(t change.Type) string
	// Identity returns what makes a counter fill a column, and the scripts that come before and after its table. It is empty if none can.
	Identity(table change.Name, column Column, leadsKey bool) (clause string, before, after []string)
	CreateSchema(name string) string
	// Index is given a Definition in its own SQL, or else none and the columns that can be NULL.
	Index(table change.Name, index change.Index, nullable []string) string
	ForeignKey(table change.Name, name, definition string) string
	// AddColumn gives existing rows a value in SQL, or NULL if that is empty, and later ones the column's Default.
	AddColumn(table change.Name, column Column, fill string) string
	RenameColumn(table change.Name, from, to string) string
	RetypeColumn(table change.Name, current change.ColumnDesign, declared string) string
	DropColumn(table change.Name, column string) string
	// Advance makes a counter go on after a number. CreateSequence is empty where there are no such objects.
	Advance(counter db.Counter, last int64) string
	CreateSequence(name change.Name, down bool) string
}

// Traits describe a Dialect.
type Traits struct {
	// Engine is whose type names it takes, and Flavor whose designs.
	Engine, Flavor string
	// Options follow a table of another flavor's.
	Options string
	// Heaps means that rows are not stored by their primary key, which is then quicker to build after them, and that a table's indexes can be built side by side.
	Heaps bool
}

// Column is a column in a target's SQL.
type Column struct {
	Name, Declared string
	Type           change.Type
	NotNull        bool
	Default        string
	// Definition is all that follows its name.
	Definition string
}

// Nullability is spelled out, since some servers' default is a setting.
func (c Column) Nullability() string {
	return map[bool]string{false: " NULL", true: " NOT NULL"}[c.NotNull]
}

// Widen returns how many bits a signed integer needs to hold an Int.
func Widen(t change.Type) int {
	if t.Unsigned {
		return t.Bits + 1
	}
	return t.Bits
}

// Digits returns a Decimal's precision and scale within a server's limits. One with no limit gets the usual scale.
func Digits(t change.Type, most, mostScale, usualScale int) (precision, scale int, holds bool) {
	if t.Precision == 0 {
		return most, usualScale, false
	}
	scale = max(t.Scale, 0)
	precision = max(t.Precision-t.Scale, 0) + scale
	return min(precision, most), min(scale, mostScale), precision <= most && scale <= mostScale
}
