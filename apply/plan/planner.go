package plan

import (
	"hash/maphash"
	"slices"

	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/trail/change"
)

// hotUpdates is how many versions of one row a transaction may make before finding it gets slow.
const hotUpdates = 300

// Step is writes of one shape, or else a ready op.
type Step struct {
	Shape  *Shape
	Writes []*Write
	// Set means that one statement may make all the writes. Otherwise each is a statement, in order.
	Set bool
	Op  *db.Op
	// inOrder tells a step that may grow from one that is a wave's.
	inOrder bool
}

// Planner gathers writes and hands them back as steps. The zero Planner is empty.
type Planner struct {
	// Waiting counts the writes added since the last Take.
	Waiting int
	// Hoists lets inserts go before a table's other writes, although one of those may free a unique value for them.
	// That can fail where their order would not, but never the other way round. Hoisted means that it has been done.
	Hoists, Hoisted bool
	steps           []Step
	lanes           map[*db.Table]*lane
	// open lanes hold writes. linked is the one that Linked tables share.
	open   []*lane
	linked lane
	// laned holds the tables in open lanes, and Pending all that is not yet taken may change.
	laned, Pending db.TableSet
	linkedTables   db.TableSet
	// chunks hold the writes of this turn and of the one before. writes is the rest of this turn's last.
	chunks   [2][][]Write
	taken    int
	writes   []Write
	pointers []*Write
	keys     keyMaker
	// waves counts those that have been made into steps.
	waves int
	// versions counts updates by a hash of the key.
	versions  *[1 << 14]uint16
	seed      maphash.Seed
	used, hot bool
}

// Add takes a write. Its rows are not changed, and must stay valid until its step has run.
// A merged row is taken from rows.
func (p *Planner) Add(next Write, rows *change.Arena) {
	route, table := next.Route, next.Route.Target.Table
	p.Waiting++
	p.Pending.Merge(route.Target.Reach)
	if route.Order == Observed {
		p.closeLanes()
		p.emitInOrder(p.keep(next))
		p.countVersion(&next, "")
		return
	}
	l, key, merged := p.laneFor(route, table), "", false
	if route.InRuns {
		key, merged = l.addToRun(p, p.keep(next), rows)
	} else if route.Order == ByKey {
		key, merged = l.addByKey(p, &next, rows)
	} else {
		l.addInOrder(p.keep(next))
	}
	if !merged {
		p.countVersion(&next, key)
	}
}

// AddAlone is Add for a write that must be a statement of its own, after all that came before.
func (p *Planner) AddAlone(next Write) {
	p.closeLanes()
	p.Pending.Merge(next.Route.Target.Reach)
	write := p.keep(next)
	p.steps = append(p.steps, Step{Shape: write.findShape(), Writes: []*Write{write}})
}

// laneFor opens a table's lane, after closing all others if one may hold the same rows.
func (p *Planner) laneFor(route *Route, table *db.Table) *lane {
	l := &p.linked
	if route.Order != Linked {
		if l = p.lanes[table]; l == nil {
			if p.lanes == nil {
				p.lanes = map[*db.Table]*lane{}
			}
			l = new(lane)
			p.lanes[table] = l
		}
	}
	switch {
	case l == &p.linked && p.laned.Meets(table.Family):
		p.closeLanes()
	case l != &p.linked && !l.open && (p.laned.Meets(table.Family) || p.linkedTables.Meets(table.Family)):
		p.closeLanes()
	}
	if !l.open {
		l.open, p.open = true, append(p.open, l)
	}
	if l == &p.linked {
		p.linkedTables.Merge(table.Family)
	} else {
		p.laned.Merge(table.Family)
	}
	return l
}

// Barrier puts an op after all that has been added, and before all that will be.
func (p *Planner) Barrier(op db.Op) {
	p.closeLanes()
	p.steps, p.Pending = append(p.steps, Step{Op: &op}), db.AllTables
}

// Take returns everything added so far. The slice is valid until the next Add or Barrier; the writes stay.
func (p *Planner) Take() []Step {
	p.closeLanes()
	steps := p.steps
	p.pointers = nil // Its used part would keep these writes alive.
	p.steps, p.Pending, p.Waiting = p.steps[:0], db.TableSet{}, 0
	return steps
}

func (p *Planner) keep(write Write) *Write {
	if len(p.writes) == cap(p.writes) {
		if p.taken == len(p.chunks[0]) {
			p.chunks[0] = append(p.chunks[0], make([]Write, 0, 1024))
		}
		p.writes, p.taken = p.chunks[0][p.taken], p.taken+1
	}
	p.writes = append(p.writes, write)
	return &p.writes[len(p.writes)-1]
}

// Turn comes after a Take, when the steps of the turn before have run. It takes back their writes.
func (p *Planner) Turn() {
	p.chunks[0], p.chunks[1] = p.chunks[1], p.chunks[0][:p.taken]
	for _, chunk := range p.chunks[0] {
		if chunk = chunk[:cap(chunk)]; chunk[len(chunk)-1].Route == nil {
			chunk = chunk[:slices.IndexFunc(chunk, func(w Write) bool { return w.Route == nil })]
		}
		clear(chunk)
	}
	p.writes, p.taken = nil, 0
}

func (p *Planner) closeLanes() {
	for _, l := range p.open {
		l.close(p)
	}
	p.open, p.laned, p.linkedTables = p.open[:0], db.TableSet{}, db.TableSet{}
}

// emitInOrder extends the last step if it can. Inserts, and deletes by a unique key, can't tell a set from a sequence.
func (p *Planner) emitInOrder(write *Write) {
	shape := write.findShape()
	asSet := shape.Sets && (shape.Kind == change.Insert || shape.Kind == change.Delete && shape.Target.Key != nil)
	if last := len(p.steps) - 1; last >= 0 && p.steps[last].Shape == shape && p.steps[last].Set == asSet && p.steps[last].inOrder {
		p.steps[last].Writes = append(p.steps[last].Writes, write)
		return
	}
	if len(p.pointers) == cap(p.pointers) {
		p.pointers = make([]*Write, 0, min(2*len(p.pointers)+1, 1024))
	}
	p.pointers = append(p.pointers, write)
	end := len(p.pointers)
	p.steps = append(p.steps, Step{Shape: shape, Writes: p.pointers[end-1 : end : end], Set: asSet, inOrder: true})
}

func (p *Planner) countVersion(write *Write, key string) {
	if write.Kind == change.Insert {
		return
	}
	if p.versions == nil {
		p.versions, p.seed = new([1 << 14]uint16), maphash.MakeSeed()
	}
	if key == "" {
		key = p.keys.of(write.Route, write.Old)
	}
	count := &p.versions[(maphash.String(p.seed, key)+uint64(write.Route.Target.Table.ID))%uint64(len(p.versions))]
	*count++
	p.used, p.hot = true, p.hot || *count > hotUpdates
}

// Hot reports whether some row has had so many unmerged changes that the transaction should end.
func (p *Planner) Hot() bool { return p.hot }

// Committed starts the count of changes anew.
func (p *Planner) Committed() {
	if p.used {
		clear(p.versions[:])
	}
	p.used, p.hot = false, false
}
