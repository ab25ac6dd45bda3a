package db

import (
	"context"

	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/trail/change"
)

// CheckpointTable is where Replicat keeps its positions. No wildcard matches it.
const CheckpointTable = "trailhook_checkpoint"

// Catalog describes a database's tables.
type Catalog interface {
	Database() string
	// Quote spells a name in SQL, joining its parts with dots.
	Quote(parts ...string) string
	DefaultSchema(ctx context.Context) (string, error)
	// Tables lists users' tables, without Trailhook's own.
	Tables(ctx context.Context) ([]TableName, error)
	Describe(ctx context.Context, name change.Name) (*Table, error)
	// Designs leaves out the tables that do not exist.
	Designs(ctx context.Context, names []change.Name) (map[change.Name]*change.Design, error)
	// Counters lists each sequence and identity, once for each column that it fills.
	Counters(ctx context.Context) ([]Counter, error)
}

// BulkCatalog is a Catalog that takes one round trip for any number of tables.
type BulkCatalog interface {
	// DescribeAll leaves out the tables that do not exist.
	DescribeAll(ctx context.Context, names []change.Name) ([]*Table, error)
}

// Counter hands out numbers. It is a Sequence of its own, or fills a Column of a Table, or both.
type Counter struct {
	Sequence, Table change.Name
	Column          string
	// Last is the last number handed out, or nil. Hidden means that the login may not see it.
	Last         *int64
	Down, Hidden bool
}

// TableName is an entry of the list of tables.
type TableName struct {
	change.Name
	// Partition marks a part of another table, which wildcards pass over.
	Partition bool `json:"partition"`
}

// Table is a table that Replicat writes.
type Table struct {
	Name change.Name
	ID   uint32
	// Version changes with anything else in this description.
	Version string
	// Family is the table and those that share rows with it.
	Family      TableSet
	Columns     []*Column
	Keys        []Key
	Effects     []Effect
	Partitioned bool
	// Checked means that the server may refuse a row whose every value fits its type.
	Checked bool
	// Restricted means that row security applies.
	Restricted bool
	// Untruncatable says why the table can't be emptied as a TRUNCATE would do it, if it can't.
	Untruncatable *diag.Fault
	// Denied lists the privileges that the login lacks on it.
	Denied []string
	// Grant is the statement that gives them.
	Grant string
}

// ColumnNames lists the columns in order.
func (t *Table) ColumnNames() []string {
	names := make([]string, len(t.Columns))
	for i, column := range t.Columns {
		names[i] = column.Name
	}
	return names
}

// Column is a column of a Table.
type Column struct {
	Name string
	Type change.Type
	// Cast is the type as SQL names it without limits, which a cast would enforce by cutting.
	Cast string
	// Collation is set where the engine's statements need it.
	Collation string
	NotNull   bool
	// Enum is set where the engine's statements need it too.
	Enum bool
	// Generated columns are never written.
	Generated bool
	// Identity means that only an insert can give it a value.
	Identity bool
	// Sequenced means that its default leaves a trace in the session.
	Sequenced bool
	// Exact means that values are equal only if their canonical encodings are, padding and zeros aside.
	Exact bool
}

// Key is a unique index or an exclusion constraint.
type Key struct {
	Name    string
	Columns []*Column
	// Locates means that it holds for every row, at once, on exactly these columns.
	Locates bool
	// Deferrable means that rows can share a value of it for a while.
	Deferrable bool
	// Exact means that it compares as its columns do by default.
	Exact bool
}

// EffectKind says what a write sets off.
type EffectKind string

// The kinds of effect.
const (
	Trigger     EffectKind = "trigger"
	Rule        EffectKind = "rule"
	Cascade     EffectKind = "cascading foreign key"
	ForeignKey  EffectKind = "foreign key"
	DeferredKey EffectKind = "deferrable key"
)

// Writes reports whether the effect can change rows.
func (k EffectKind) Writes() bool { return k == Trigger || k == Rule || k == Cascade }

// Effect is something that a write to a table sets off.
type Effect struct {
	Kind EffectKind
	Name string
	// AsClient and AsReplica say in which roles it is live.
	AsClient, AsReplica bool
	// Incoming marks another table's foreign key to this one, where the engine's statements need to know.
	Incoming bool
}

// LiveIn reports whether a write in the role sets it off.
func (e Effect) LiveIn(role Role) bool {
	if role == AsReplica {
		return e.AsReplica
	}
	return e.AsClient
}

// TableSet is a set of tables that may seem to hold more than it does, but never less.
// Sets from different connections can't be compared.
type TableSet [4]uint64

// AllTables holds every table.
var AllTables = TableSet{^uint64(0), ^uint64(0), ^uint64(0), ^uint64(0)}

// Add puts in the table that its connection has given a number.
func (s *TableSet) Add(number int) { s[number/64%len(s)] |= 1 << (number % 64) }

// Merge puts in every table of another set.
func (s *TableSet) Merge(other TableSet) {
	for i := range s {
		s[i] |= other[i]
	}
}

// Meets reports whether the sets may share a table.
func (s TableSet) Meets(other TableSet) bool {
	return s[0]&other[0]|s[1]&other[1]|s[2]&other[2]|s[3]&other[3] != 0
}
