// Package load copies tables' rows into a stream of changes, so that each change is either in the copy or follows it.
//
// It works in rounds. A round takes a snapshot, lets the stream run up to that snapshot's place in the log, and copies
// the next ranges of keys while the stream waits. Between rounds, the changes of rows that have not been copied are left out.
package load

import (
	"slices"

	"github.com/trailhook/trailhook/internal/mapping"
	"github.com/trailhook/trailhook/trail"
	"github.com/trailhook/trailhook/trail/change"
)

// Order sorts loads so that each follows those in its After, which it fills. tables has their shapes with designs.
// Of needs that contradict each other the weaker gives way, and a Replicat says so if that matters.
func Order(loads []*trail.Load, tables map[change.Name]*change.Table, needs map[change.Name]mapping.LoadNeeds) []*trail.Load {
	g := graph{}
	var all []change.Name
	for _, load := range loads {
		g[load.Source], all, load.After = load, append(all, load.Source), nil
	}
	parents := func(name change.Name, cascading bool) (names []change.Name) {
		for _, key := range tables[name].Design.ForeignKeys {
			parent := tables[key.Parent]
			if !cascading || parent != nil && slices.ContainsFunc(parent.Cascades, func(c change.Cascade) bool { return c.Child == name }) {
				names = append(names, key.Parent)
			}
		}
		return names
	}
	for _, before := range []func(change.Name) []change.Name{
		func(name change.Name) []change.Name { return needs[name].Stated },
		func(name change.Name) []change.Name { return parents(name, true) },
		func(name change.Name) []change.Name { return needs[name].Mentioned },
		func(name change.Name) []change.Name { return map[bool][]change.Name{true: all}[needs[name].Last] },
		func(name change.Name) []change.Name { return parents(name, false) },
	} {
		for _, load := range loads {
			for _, other := range before(load.Source) {
				if g[other] != nil && !slices.Contains(load.After, other) && !g.follows(other, load.Source, map[change.Name]bool{}) {
					load.After = append(load.After, other)
				}
			}
		}
	}
	return g.sorted(all)
}

type graph map[change.Name]*trail.Load

func (g graph) follows(later, earlier change.Name, seen map[change.Name]bool) bool {
	if later == earlier || seen[later] {
		return later == earlier
	}
	seen[later] = true
	return slices.ContainsFunc(g[later].After, func(name change.Name) bool { return g.follows(name, earlier, seen) })
}

// sorted empties the graph.
func (g graph) sorted(names []change.Name) (loads []*trail.Load) {
	for _, name := range names {
		if load := g[name]; load != nil {
			delete(g, name)
			loads = append(append(loads, g.sorted(load.After)...), load)
		}
	}
	return loads
}
