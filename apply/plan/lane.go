package plan

import (
	"slices"

	"github.com/trailhook/trailhook/trail/change"
)

// lane holds a table's writes as waves, which run one after another.
type lane struct {
	open  bool
	waves []wave
	// floor is the first wave that a write by key may join.
	floor int
	// latest finds each key's last write. Inserts are entered only once another kind of write needs them.
	latest    map[string]placed
	unindexed int
}

// wave is writes that touch different keys, or else writes that keep their order.
type wave struct {
	writes  []*Write
	inOrder bool
	// run is the shape of writes that touch different keys, and keep their order too. Merging may have widened some.
	run *Shape
}

type placed struct {
	write *Write
	wave  int
}

func (l *lane) waveAt(index int) *wave {
	if index == len(l.waves) {
		l.waves = slices.Grow(l.waves, 1)[:index+1]
		l.waves[index] = wave{writes: l.waves[index].writes[:0]}
	}
	return &l.waves[index]
}

func (l *lane) addInOrder(write *Write) {
	if l.floor == 0 || l.floor < len(l.waves) {
		l.waveAt(len(l.waves)).inOrder = true
		l.floor, l.unindexed = len(l.waves), 0
		clear(l.latest)
	}
	last := &l.waves[l.floor-1]
	last.writes = append(last.writes, write)
}

// addByKey merges the write into its key's last one, or puts it in the first wave after that one.
func (l *lane) addByKey(p *Planner, next *Write, rows *change.Arena) (key string, merged bool) {
	route := next.Route
	if next.Kind == change.Insert && len(l.latest) == 0 {
		first := l.waveAt(l.floor)
		first.writes, l.unindexed = append(first.writes, p.keep(*next)), l.unindexed+1
		return "", false
	}
	l.index(p)
	key = p.keys.of(route, next.identity())
	earlier, found := l.latest[key]
	moves := next.MovesKey()
	if found && !moves && route.Merges && earlier.write.absorb(next, rows) {
		return key, true
	}
	at := placed{write: p.keep(*next), wave: l.floor}
	if found && route.ByRow && next.Kind == change.Insert && earlier.write.Kind == change.Insert {
		at.wave = earlier.wave
	} else if found {
		at.wave = earlier.wave + 1
	}
	if moves {
		newKey := p.keys.of(route, next.finalKey(rows))
		if other, taken := l.latest[newKey]; taken {
			at.wave = max(at.wave, other.wave+1)
		}
		l.latest[newKey] = at
	}
	l.latest[key] = at
	target := l.waveAt(at.wave)
	target.writes = append(target.writes, at.write)
	return key, false
}

// addToRun extends the last wave if it can. The first is kept for the inserts of keys that no other has.
func (l *lane) addToRun(p *Planner, write *Write, rows *change.Arena) (key string, merged bool) {
	l.index(p)
	keys := [2]string{p.keys.of(write.Route, write.identity())}
	if keys[1] = keys[0]; write.MovesKey() {
		keys[1] = p.keys.of(write.Route, write.finalKey(rows))
	}
	earlier, found := l.latest[keys[0]]
	if found && write.Route.Merges && earlier.write.keepsUniqueValues(write) && earlier.write.absorb(write, rows) {
		return keys[0], true
	}
	l.waveAt(l.floor)
	shape, at := write.findShape(), placed{write: write, wave: len(l.waves) - 1}
	switch {
	case write.Kind == change.Insert && !found && (at.wave == l.floor || p.Hoists):
		p.Hoisted, at.wave = p.Hoisted || at.wave > l.floor, l.floor
	case l.waves[at.wave].run != shape || max(earlier.wave, l.latest[keys[1]].wave) == at.wave:
		at.wave++
		l.waveAt(at.wave).run = shape
	}
	l.latest[keys[0]], l.latest[keys[1]] = at, at
	l.waves[at.wave].writes = append(l.waves[at.wave].writes, write)
	return keys[0], false
}

func (l *lane) index(p *Planner) {
	if l.latest == nil {
		l.latest = map[string]placed{}
	}
	if l.unindexed > 0 {
		for _, insert := range l.waves[l.floor].writes {
			l.latest[p.keys.of(insert.Route, insert.New)] = placed{write: insert, wave: l.floor}
		}
		l.unindexed = 0
	}
}

func (l *lane) close(p *Planner) {
	for i := range l.waves {
		if w := &l.waves[i]; w.inOrder {
			for _, write := range w.writes {
				p.emitInOrder(write)
			}
		} else if w.run != nil {
			p.emitRun(slices.Clone(w.writes))
		} else {
			p.emitWave(w.writes)
		}
		clear(l.waves[i].writes)
	}
	if len(l.latest) < 64 {
		l.latest = nil // Clearing costs as much as the largest batch did.
	}
	clear(l.latest)
	l.open, l.waves, l.floor, l.unindexed = false, l.waves[:0], 0, 0
}

func (p *Planner) emitRun(writes []*Write) {
	for len(writes) > 0 {
		shape, size := writes[0].findShape(), 1
		for size < len(writes) && writes[size].findShape() == shape {
			size++
		}
		p.steps, writes = append(p.steps, Step{Shape: shape, Writes: writes[:size], Set: !shape.Renumbers}), writes[size:]
	}
}

// emitWave makes a step of each shape.
func (p *Planner) emitWave(writes []*Write) {
	first := len(p.steps)
	var step *Step
	for i, write := range writes {
		if shape := write.findShape(); step == nil || step.Shape != shape {
			if shape.wave != p.waves+1 {
				shape.wave, shape.step = p.waves+1, len(p.steps)
				p.steps = append(p.steps, Step{Shape: shape, Set: shape.Sets && !shape.Renumbers})
				if i == 0 {
					p.steps[first].Writes = make([]*Write, 0, len(writes))
				}
			}
			step = &p.steps[shape.step]
		}
		step.Writes = append(step.Writes, write)
	}
	p.waves++
	for _, step := range p.steps[first:] {
		if shape := step.Shape; shape.Kind != change.Insert && !shape.ByRow {
			column := shape.Match[0]
			change.Cluster(step.Writes, shape.Target.Columns[column].Type, func(write *Write) string { return write.Old[column].Data })
		}
	}
}
