package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/trail/change"
)

// ErrNoSnapshots is what Freeze says of a database that has to be set up for it.
var ErrNoSnapshots = errors.New("the database does not allow snapshot isolation, which copying its tables needs")

// Scanner is a connection that reads tables. Its values are those that the log would give.
type Scanner interface {
	db.Session
	// Freeze makes the scans up to Thaw see one moment.
	Freeze(ctx context.Context) error
	Thaw(ctx context.Context) error
	// Scan passes on rows, each valid during its call and its values for good. It fails rather than leave out rows that the login may not see.
	Scan(ctx context.Context, scan Scan, take func(change.Row) error) error
	// Comparison takes the values of two keys, and yields a row if the first comes after the second in a Scan.
	Comparison(key Key) *db.Statement
}

// Frozen runs work under a snapshot if the database allows one, so that it neither waits for writers nor holds them up.
func Frozen(ctx context.Context, scanner Scanner, work func() error) error {
	if err := scanner.Freeze(ctx); errors.Is(err, ErrNoSnapshots) {
		return work()
	} else if err != nil {
		return err
	}
	return cmp.Or(work(), scanner.Thaw(ctx))
}

// Scan asks for a table's rows, with the columns of its shape.
type Scan struct {
	Table *change.Table
	// With a Key, they are the first Limit rows in its order that come After some values, if those are given.
	Key   Key
	After change.Row
	Limit int
	// Among, if not nil, keeps the rows whose integer Column is one of these.
	Column string
	Among  []string
}

// Condition returns the WHERE clause, if one is needed. beyond is the engine's test for After.
func (s Scan) Condition(quote func(...string) string, beyond func() string) string {
	switch {
	case s.After != nil:
		return " WHERE " + beyond()
	case s.Among != nil:
		return " WHERE " + quote(s.Column) + " IN (" + strings.Join(s.Among, ", ") + ")"
	}
	return ""
}

// Key is the columns of a primary key, in its order.
type Key []KeyColumn

// KeyColumn is a column of a Key. Index is its place in a row.
type KeyColumn struct {
	*change.ColumnDesign
	Index int
	Kind  change.Type
}

// Names lists the columns.
func (k Key) Names() (names []string) {
	for _, column := range k {
		names = append(names, column.Name)
	}
	return names
}

// Types lists the columns' types.
func (k Key) Types() (types []change.Type) {
	for _, column := range k {
		types = append(types, column.Kind)
	}
	return types
}

// Operands spells a parameter for each column, from a first one on.
func (k Key) Operands(first int, spell func(index int, column KeyColumn) string) (operands []string) {
	for i, column := range k {
		operands = append(operands, spell(first+i, column))
	}
	return operands
}

// Quoted quotes each name.
func Quoted(names []string, quote func(...string) string) []string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = quote(name)
	}
	return quoted
}

// Beyond compares two lists of operands in their order, for a server that can't use an index to compare rows.
func Beyond(left, right []string) string {
	if len(left) == 1 {
		return left[0] + " > " + right[0]
	}
	return fmt.Sprintf("%s >= %s AND (%[1]s > %[2]s OR %s)", left[0], right[0], Beyond(left[1:], right[1:]))
}

var (
	orderedClasses = []change.Class{change.Int, change.Decimal, change.Bool, change.Text, change.Bytes, change.UUID, change.Date, change.Timestamp, change.Instant}
	// roundTrips are the character sets whose every text comes back from UTF-8 as it was.
	roundTrips = []string{"", change.BasicPlane, "windows-1252", "US-ASCII"}
)

// KeyOf returns the key by whose ranges a table can be copied, or nil if it must be copied at once.
// Every change must say which range it belongs to, so no cascade may move or remove rows unseen.
func KeyOf(table *change.Table, cascades []change.Cascade) (key Key) {
	primary := table.Design.Primary()
	for _, name := range primary.Columns {
		index := slices.Index(table.ColumnNames(), name)
		if index < 0 || !primary.Plain {
			return nil
		}
		column := table.Columns[index]
		t := column.Type
		if !column.Logged || t.Custom || t.Labels != "" || !slices.Contains(orderedClasses, t.Class) || !slices.Contains(roundTrips, t.Charset) {
			return nil
		}
		key = append(key, KeyColumn{ColumnDesign: table.Design.Column(name), Index: index, Kind: t})
	}
	for _, c := range cascades {
		movesKey := c.OnUpdate != "" && slices.ContainsFunc(c.Columns, func(name string) bool { return slices.Contains(primary.Columns, name) })
		if c.Child == table.Name && (c.Parent == c.Child || movesKey) {
			return nil
		}
	}
	return key
}
