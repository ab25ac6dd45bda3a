package deal

import (
	"cmp"
	"slices"

	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/trail/change"
)

// Change is a record with what is known of it.
type Change struct {
	*change.Record
	*Profile
	// Loose means that it may be applied apart from the rest of its transaction.
	Loose bool
}

// usage is how some changes use one profile's tables.
type usage struct {
	*Profile
	// node stands for all of its changes if they are tied together.
	node int
	tied bool
	// rewrites means that not all are inserts, and removes that a key is given up.
	rewrites, removes bool
}

// dealer joins changes into groups, as disjoint sets. The first nodes are the changes.
type dealer struct {
	parents []int
	usages  map[*Profile]*usage
	order   []*usage
	writers map[change.Name][]*usage
	// rows has the node of each key that is written.
	rows map[uint64]int
}

func (d *dealer) newNode() int {
	d.parents = append(d.parents, len(d.parents))
	return len(d.parents) - 1
}

func (d *dealer) find(node int) int {
	for d.parents[node] != node {
		d.parents[node], node = d.parents[d.parents[node]], d.parents[d.parents[node]]
	}
	return node
}

func (d *dealer) join(a, b int) { d.parents[d.find(a)] = d.find(b) }

func (d *dealer) tie(a, b *usage) {
	a.tied, b.tied = true, true
	d.join(a.node, b.node)
}

// Deal returns each change's lane, from 0.
func Deal(changes []Change, lanes int) []int {
	d := &dealer{usages: map[*Profile]*usage{}, writers: map[change.Name][]*usage{}, rows: make(map[uint64]int, len(changes))}
	for range len(changes) + lanes {
		d.newNode()
	}
	for _, c := range changes {
		d.survey(c)
	}
	d.tieTables()
	d.tieParents()
	bound := -1 // It is the last change that may not be apart from the rest of its transaction.
	for i, c := range changes {
		if !c.Loose || c.PerTransaction {
			if bound >= 0 && changes[bound].Txn == c.Txn {
				d.join(i, bound)
			}
			bound = i
		}
		if d.joinRows(i, c); c.Lanes != nil {
			if spread := c.Spread.hash(change.Name{}, c.Image()); spread != 0 {
				d.join(i, len(changes)+c.Lanes[spread>>1%uint64(len(c.Lanes))])
			}
		}
	}
	for i, c := range changes {
		d.joinParents(i, c)
	}
	return d.assign(len(changes), lanes)
}

func (d *dealer) survey(c Change) {
	u := d.usages[c.Profile]
	if u == nil {
		u = &usage{Profile: c.Profile, node: d.newNode()}
		d.usages[c.Profile], d.order = u, append(d.order, u)
		for _, w := range c.Writes {
			d.writers[w.Table.Name] = append(d.writers[w.Table.Name], u)
		}
	}
	u.rewrites = u.rewrites || c.Kind != change.Insert
	for _, w := range c.Writes {
		if w.Key == nil {
			u.tied = u.tied || !w.Appends || u.rewrites
			continue
		}
		before, after := w.Key.hash(w.Table.Name, c.Identity()), w.Key.hash(w.Table.Name, c.Image())
		u.tied, u.removes = u.tied || before == 0 || after == 0, u.removes || before != after || c.Kind == change.Delete
	}
}

// tieTables finds the profiles that write the same rows, or read what another writes.
func (d *dealer) tieTables() {
	for _, u := range d.order {
		for _, w := range u.Writes {
			if first := d.writers[w.Table.Name][0]; first != u {
				d.tie(u, first)
			}
		}
		partitioned := slices.ContainsFunc(u.Writes, func(w *Write) bool { return w.Table.Partitioned })
		if u.Reads == (db.TableSet{}) && !partitioned {
			continue
		}
		for _, other := range d.order {
			overlaps := other != u && slices.ContainsFunc(u.Writes, func(w *Write) bool { return slices.ContainsFunc(other.Writes, w.sharesRows) })
			if overlaps || u.Reads.Meets(other.Reach()) {
				d.tie(u, other)
			}
		}
	}
}

// tieParents finds the foreign keys that values can't follow. The log seldom says which parent a child has left, so a parent's removal waits for all.
func (d *dealer) tieParents() {
	for changed := true; changed; {
		changed = false
		for _, u := range d.order {
			for _, w := range u.Writes {
				for _, parent := range w.Parents {
					for _, writer := range d.writers[parent.Table] {
						known := slices.ContainsFunc(writer.Writes, func(w *Write) bool { return w.Table.Name == parent.Table && w.Key.matches(parent.Key) })
						if (!known || writer.removes && u.rewrites) && (!u.tied || !writer.tied || d.find(u.node) != d.find(writer.node)) {
							d.tie(u, writer)
							changed = true
						}
					}
				}
			}
		}
	}
}

func (d *dealer) joinRows(i int, c Change) {
	if u := d.usages[c.Profile]; u.tied {
		d.join(i, u.node)
	}
	for _, w := range c.Writes {
		for _, row := range [2]change.Row{c.Before, c.After} {
			if key := w.Key.hash(w.Table.Name, row); w.Key == nil || key == 0 {
				continue
			} else if earlier, found := d.rows[key]; found {
				d.join(i, earlier)
			} else {
				d.rows[key] = i
			}
		}
	}
}

// joinParents leaves apart the children of a parent that is not written here.
func (d *dealer) joinParents(i int, c Change) {
	for _, w := range c.Writes {
		for _, parent := range w.Parents {
			if earlier, found := d.rows[parent.Key.hash(parent.Table, c.After)]; found && parent.Key != nil {
				d.join(i, earlier)
			}
		}
	}
}

// assign gives each group the lane that it names, or else, from the largest on, the emptiest.
func (d *dealer) assign(changes, lanes int) []int {
	sizes, laneOf, loads := make([]int, len(d.parents)), make([]int, len(d.parents)), make([]int, lanes)
	var groups []int
	for i := range changes {
		if sizes[d.find(i)]++; sizes[d.find(i)] == 1 {
			groups = append(groups, d.find(i))
		}
	}
	for lane := range lanes {
		if group := d.find(changes + lane); laneOf[group] == 0 {
			laneOf[group], loads[lane] = lane+1, sizes[group]
		}
	}
	slices.SortStableFunc(groups, func(a, b int) int { return cmp.Compare(sizes[b], sizes[a]) })
	for _, group := range groups {
		if laneOf[group] == 0 {
			lane := slices.Index(loads, slices.Min(loads))
			laneOf[group], loads[lane] = lane+1, loads[lane]+sizes[group]
		}
	}
	dealt := make([]int, changes)
	for i := range dealt {
		dealt[i] = laneOf[d.find(i)] - 1
	}
	return dealt
}
