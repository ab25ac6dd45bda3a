package apply

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/trailhook/trailhook/apply/deal"
	"github.com/trailhook/trailhook/filters"
	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/internal/mapping"
	"github.com/trailhook/trailhook/paramfile/ast"
	"github.com/trailhook/trailhook/trail/change"
)

// threads lists the numbers that a file's THREAD and THREADRANGE clauses name.
func threads(file *ast.File) (numbers []int) {
	for _, rule := range file.Rules {
		for number := max(rule.Threads.First, 1); number <= rule.Threads.Last; number++ {
			numbers = append(numbers, number)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(numbers)))
}

// LaneCount is zero for a file that asks for no parallel apply.
func LaneCount(file *ast.File) int {
	if count := min(max(len(threads(file)), file.Lanes), ast.MostLanes); count > 1 {
		return count
	}
	return 0
}

// Profile works out what the plans of one source table touch.
func (r *Routes) Profile(ctx context.Context, target Target, plans []*mapping.Plan) (*deal.Profile, error) {
	profile := new(deal.Profile)
	for _, p := range plans {
		switch {
		case p.Cascades:
			profile.Barrier = "its changes cascade to other tables"
			continue
		case p.Rule.Coordinated:
			profile.Barrier = "of COORDINATED"
		case p.Rule.Events.Any():
			profile.Barrier = "of EVENTACTIONS"
		case p.Exceptions != nil:
			profile.Barrier = "it has an exceptions map"
		}
		if err := cmp.Or(r.profileHooks(ctx, target, p, profile), r.profileTarget(ctx, target, p, profile)); err != nil {
			return nil, err
		}
	}
	return profile, r.profileThreads(plans, profile)
}

func (r *Routes) profileHooks(ctx context.Context, target Target, p *mapping.Plan, profile *deal.Profile) error {
	for _, site := range p.Sites {
		if site.Borrowed || site.Clause.Scope == ast.Once { // A stream sees to it that this has run.
			continue
		}
		profile.Hooked, profile.PerTransaction = true, profile.PerTransaction || site.Clause.Scope == ast.PerTransaction
		reads, harmless := site.Call.Reads, site.Call.Pure && !mapping.Mentions(site.Call.SQL, "current_setting")
		if prober, probes := target.(db.Prober); probes && !site.Call.Pure && !site.Clause.Independent {
			var err error
			if reads, harmless, err = prober.Probe(ctx, site.Call.SQL); err != nil {
				return err
			}
		}
		switch {
		case site.Clause.Independent:
		case harmless:
			profile.Reads.Merge(reads)
		default:
			profile.Barrier = fmt.Sprintf("%s may write, or depend on the session; INDEPENDENT says that its calls need no order", site)
		}
	}
	return nil
}

func (r *Routes) profileTarget(ctx context.Context, target Target, p *mapping.Plan, profile *deal.Profile) error {
	route := r.Of(p)
	if route == nil {
		return nil
	}
	table := p.Target.Table
	if effect := slices.IndexFunc(table.Effects, func(e db.Effect) bool { return e.Kind.Writes() && e.LiveIn(route.Role) }); effect >= 0 {
		profile.Barrier = string(table.Effects[effect].Kind) + " " + table.Effects[effect].Name + " is live"
	} else if table.Restricted {
		profile.Barrier = "row security applies"
	}
	write := &deal.Write{Table: table, Why: route.Unkeyed}
	write.Appends = len(table.Keys) == 0 && !slices.ContainsFunc(p.Target.Unmapped(), func(c *db.Column) bool { return c.Sequenced }) && p.As[change.Insert] == change.Insert
	if names := p.Target.LocatorNames(); write.Why == "" {
		if write.Key = sourceKey(p, names, names); write.Key == nil {
			write.Why = "its key is not a plain copy of the source's"
		}
	}
	designs, err := target.Designs(ctx, []change.Name{table.Name})
	for _, key := range cmp.Or(designs[table.Name], new(change.Design)).ForeignKeys {
		write.Parents = append(write.Parents, deal.Parent{Table: key.Parent, Key: sourceKey(p, key.Columns, key.Referenced)})
	}
	for _, other := range profile.Writes {
		if other.Table.Name == table.Name && !slices.EqualFunc(other.Key, write.Key, func(a, b deal.KeyColumn) bool { return a.Index == b.Index }) {
			write.Key, write.Appends, write.Why = nil, false, "two MAPs find its rows by different columns"
		}
	}
	profile.Writes = append(profile.Writes, write)
	return err
}

// sourceKey returns the source columns that some of the target's are copies of, under other names, or nil.
func sourceKey(p *mapping.Plan, columns, names []string) (key deal.Key) {
	for i, name := range columns {
		index := slices.IndexFunc(p.Source.Columns, func(source change.Column) bool {
			copied := mapping.PlainColumn(p.Rule, p.Target.Table, source.Name)
			return copied != nil && copied.Name == name && copied.Type.Class == source.Type.Class
		})
		if index < 0 || i >= len(names) {
			return nil
		}
		key = append(key, deal.KeyColumn{Index: index, Name: names[i], Type: &mapping.PlainColumn(p.Rule, p.Target.Table, p.Source.Columns[index].Name).Type})
	}
	slices.SortFunc(key, func(a, b deal.KeyColumn) int { return strings.Compare(a.Name, b.Name) })
	return key
}

// profileThreads leaves a table to the dealer if its MAPs name different threads, as those with @RANGE do: a change passes through all of them in one lane.
func (r *Routes) profileThreads(plans []*mapping.Plan, profile *deal.Profile) error {
	file := r.session.File
	plans = slices.DeleteFunc(slices.Clone(plans), func(p *mapping.Plan) bool { return p.Cascades })
	if len(plans) == 0 || LaneCount(file) == 0 {
		return nil
	}
	named, source := plans[0].Rule.Threads, plans[0].Source
	switch {
	case slices.ContainsFunc(plans, func(p *mapping.Plan) bool {
		return p.Rule.Threads.First != named.First || p.Rule.Threads.Last != named.Last
	}):
		return nil
	case named.First == 0 && file.Lanes == 0:
		profile.Lanes = []int{0}
	}
	for lane, number := range threads(file) {
		if number >= named.First && number <= named.Last {
			profile.Lanes = append(profile.Lanes, lane%LaneCount(file))
		}
	}
	for _, name := range named.Columns {
		index, err := filters.FindColumn(source, name)
		if err != nil {
			return err
		}
		profile.Spread = append(profile.Spread, deal.KeyColumn{Index: index, Type: &source.Columns[index].Type})
	}
	if len(profile.Lanes) > 1 && named.Columns == nil { // Keys keep a row's changes in order anyway.
		profile.Lanes = nil
	}
	return nil
}

// ExplainLanes says what keeps a plan's changes in order, given its table's profile.
func (r *Routes) ExplainLanes(p *mapping.Plan, profile *deal.Profile) string {
	if profile.Barrier != "" {
		return "serial: its transactions wait for every lane, because " + profile.Barrier
	}
	text := "in any lane"
	if index := slices.IndexFunc(profile.Writes, func(w *deal.Write) bool { return p.Target != nil && w.Table == p.Target.Table }); index >= 0 {
		switch write := profile.Writes[index]; {
		case write.Key != nil:
			text = "in parallel, each key's changes in order"
		case write.Appends:
			text = "inserts in parallel; with other changes in one lane, because " + write.Why
		default:
			text = "in one lane at a time, because " + write.Why
		}
		for _, parent := range profile.Writes[index].Parents {
			text += "; in order with its parents in " + parent.Table.String()
		}
	}
	if len(profile.Lanes) == 1 {
		text = fmt.Sprintf("in order, in lane %d", profile.Lanes[0]+1)
	}
	if profile.Reads != (db.TableSet{}) {
		text += "; in order with changes of what its hooks read"
	}
	return text
}
