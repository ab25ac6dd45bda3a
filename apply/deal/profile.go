// Package deal shares changes out among lanes, so that those which depend on each other are in one. It does no I/O.
package deal

import (
	"hash/maphash"
	"slices"

	"github.com/trailhook/trailhook/apply/plan"
	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/trail/change"
)

// Profile is what the changes of one source table touch.
type Profile struct {
	// Barrier, if set, says why its transactions wait for all before them, and all after them for these.
	Barrier string
	Writes  []*Write
	Reads   db.TableSet
	// Hooked means that its rows are slow, and PerTransaction that a hook must see a transaction's in one lane.
	Hooked, PerTransaction bool
	// Lanes are those that a THREAD or THREADRANGE names, among which Spread chooses.
	Lanes  []int
	Spread Key
}

// Write is a target table.
type Write struct {
	Table *db.Table
	// Key finds a row. Without one, Why says why the table's changes keep their order.
	Key Key
	Why string
	// Appends means that nothing can tell the order of its inserts.
	Appends bool
	Parents []Parent
}

// Parent is a foreign key. It has no Key if the source's values do not tell the parent's row.
type Parent struct {
	Table change.Name
	Key   Key
}

// Key is source columns, in the order of the Names that they have in the table which they identify a row of.
type Key []KeyColumn

// KeyColumn is a column of a Key.
type KeyColumn struct {
	Index int
	Name  string
	Type  *change.Type
}

var seed = maphash.MakeSeed()

// hash is equal for equal keys of a table. It is zero if the row lacks a value.
func (k Key) hash(table change.Name, row change.Row) uint64 {
	if row == nil {
		return 0
	}
	sum := maphash.Comparable(seed, table)
	for _, column := range k {
		if row[column.Index].State == change.Missing {
			return 0
		}
		sum = sum*31 + maphash.String(seed, plan.Significant(column.Type, row[column.Index].Data))
	}
	return sum | 1
}

func (k Key) matches(other Key) bool {
	return k != nil && slices.EqualFunc(k, other, func(a, b KeyColumn) bool { return a.Name == b.Name && a.Type.Class == b.Type.Class })
}

func (w *Write) sharesRows(other *Write) bool {
	return w.Table.Name == other.Table.Name || (w.Table.Partitioned || other.Table.Partitioned) && w.Table.Family.Meets(other.Table.Family)
}

// Reach returns the tables that it writes.
func (p *Profile) Reach() (reach db.TableSet) {
	for _, w := range p.Writes {
		reach.Merge(w.Table.Family)
	}
	return reach
}
