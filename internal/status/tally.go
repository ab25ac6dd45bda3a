package status

import "sync/atomic"

// shortTally is the length up to which searching a list beats a map.
const shortTally = 16

// Tally stages counts until the work that they stand for has been committed. The zero Tally is empty.
type Tally struct {
	entries []staged
	// index locates the entries past shortTally.
	index map[*atomic.Int64]int
}

type staged struct {
	counter *atomic.Int64
	count   int64
}

// Add stages a number of changes.
func (t *Tally) Add(table *Table, outcome Outcome, changes int64) {
	t.add(&table.counters[outcome], changes)
}

func (t *Tally) add(counter *atomic.Int64, changes int64) {
	for i := range min(len(t.entries), shortTally) {
		if t.entries[i].counter == counter {
			t.entries[i].count += changes
			return
		}
	}
	if i, found := t.index[counter]; found {
		t.entries[i].count += changes
		return
	}
	if len(t.entries) >= shortTally {
		if t.index == nil {
			t.index = map[*atomic.Int64]int{}
		}
		t.index[counter] = len(t.entries)
	}
	t.entries = append(t.entries, staged{counter, changes})
}

// Take moves everything from another tally to this one.
func (t *Tally) Take(other *Tally) {
	for _, entry := range other.entries {
		t.add(entry.counter, entry.count)
	}
	other.entries, other.index = other.entries[:0], nil
}

// Publish adds the staged counts to the metrics and empties the tally.
func (t *Tally) Publish() {
	for _, entry := range t.entries {
		entry.counter.Add(entry.count)
	}
	t.entries, t.index = t.entries[:0], nil
}
