package capture

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/trailhook/trailhook/capture/load"
	"github.com/trailhook/trailhook/internal/group"
	"github.com/trailhook/trailhook/internal/mapping"
	"github.com/trailhook/trailhook/paramfile/ast"
	"github.com/trailhook/trailhook/trail"
	"github.com/trailhook/trailhook/trail/change"
)

// PlanLoads returns, in their order, the loads of the chosen tables into one trail. tables has the source's shapes with designs.
func PlanLoads(file *ast.File, readers []*ast.File, plans []*mapping.Plan, number int, tables map[change.Name]*change.Table, choose func(*trail.Load) *trail.Load) []*trail.Load {
	var all []*trail.Load
	var sources, outputs []change.Name
	bySource, sourcesOf, schema := map[change.Name]*trail.Load{}, map[change.Name][]change.Name{}, ""
	for _, plan := range plans {
		name := plan.Source.Name
		if plan.Rule.Trail != number || plan.Source.ResultSet {
			continue
		} else if bySource[name] == nil {
			bySource[name] = &trail.Load{Progress: change.Progress{Source: name}}
			all, sources = append(all, bySource[name]), append(sources, name)
		}
		schema, outputs = plan.Output.DefaultSchema, append(outputs, plan.Output.Name)
		bySource[name].Names, sourcesOf[plan.Output.Name] = append(bySource[name].Names, plan.Output.Name), append(sourcesOf[plan.Output.Name], name)
	}
	translate := func(names []change.Name) (found []change.Name) {
		for _, name := range names {
			found = append(found, sourcesOf[name]...)
		}
		return found
	}
	needs := mapping.OrderLoads(file, schema, sources)
	for _, reader := range readers {
		for output, own := range mapping.OrderLoads(reader, schema, outputs) {
			for _, name := range sourcesOf[output] {
				needs[name] = needs[name].And(mapping.LoadNeeds{Stated: translate(own.Stated), Mentioned: translate(own.Mentioned), Last: own.Last})
			}
		}
	}
	var chosen []*trail.Load
	for _, candidate := range all {
		if next := choose(candidate); next != nil {
			chosen = append(chosen, next)
		}
	}
	return load.Order(chosen, tables, needs)
}

// planLoads adds to each trail's loads those that have been asked for, or all if it is new, and makes jobs of those that have not ended.
func (l *loop) planLoads(requested []Reload) error {
	asked := map[change.Name]Reload{}
	for _, request := range requested {
		asked[request.Table] = request
	}
	for number, o := range l.sink.outlets {
		fresh, known := o.secured.Position == 0, map[change.Name]*trail.Load{}
		for _, earlier := range o.loads.Tables {
			known[earlier.Source] = earlier
		}
		if len(known)+len(asked) == 0 && !(fresh && l.File.InitialLoad) {
			continue
		}
		pending := PlanLoads(l.File, l.Readers()[o.store.String()], l.plans, number, l.tables, func(next *trail.Load) *trail.Load {
			earlier := known[next.Source]
			request, wanted := asked[next.Source]
			switch open := earlier != nil && earlier.Ended == 0; {
			case fresh && l.File.InitialLoad:
			case open && (earlier.Step != change.Copying || !wanted && l.canResume(earlier, number)):
				next = earlier
			case wanted || open:
				next.Again, next.Late = !request.New || open, true
			default:
				return nil
			}
			delete(known, next.Source)
			return next
		})
		o.loads.Tables = append(slices.DeleteFunc(o.loads.Tables, func(earlier *trail.Load) bool { return known[earlier.Source] == nil || earlier.Ended == 0 }), pending...)
		for _, next := range pending {
			l.jobs = append(l.jobs, &load.Job{Load: next, Trail: number, Key: l.keyOf(next, number)})
		}
		if err := o.saveLoads(); err != nil {
			return err
		}
	}
	l.fillSieve()
	return nil
}

func (l *loop) canResume(begun *trail.Load, number int) bool {
	return begun.Last || slices.Equal(begun.Key, l.keyOf(begun, number).Names())
}

// keyOf has a table copied at once if it replaces rows that readers may be using, or if its progress would show a key that TABLE hides.
func (l *loop) keyOf(next *trail.Load, number int) load.Key {
	table := l.tables[next.Source]
	var cascades []change.Cascade
	for _, key := range table.Design.ForeignKeys {
		if parent := l.tables[key.Parent]; parent != nil {
			cascades = append(cascades, parent.Cascades...)
		}
	}
	key := load.KeyOf(table, cascades)
	hides := slices.ContainsFunc(l.plansOf[next.Source], func(plan *mapping.Plan) bool {
		return plan.Rule.Trail == number && slices.ContainsFunc(key, func(column load.KeyColumn) bool { return !plan.Carries(column.Name) })
	})
	if next.Again || hides {
		return nil
	}
	return key
}

func (l *loop) fillSieve() {
	l.sieve.Jobs = map[change.Name]map[int]*load.Job{}
	for _, job := range l.jobs {
		if l.sieve.Jobs[job.Source] == nil {
			l.sieve.Jobs[job.Source] = map[int]*load.Job{}
			for _, plan := range l.plansOf[job.Source] {
				l.sieve.Jobs[job.Source][plan.Rule.Trail] = nil
			}
		}
		l.sieve.Jobs[job.Source][job.Trail] = job
	}
}

// cure asks for the loads that would get the group past an error, if its file allows them, and then for another attempt.
func (e *Extract) cure(ctx context.Context, source Source, cause error) error {
	loads := gapsIn(cause)
	allowed := e.File.DDL || e.File.InitialLoad && !slices.ContainsFunc(loads, func(r Reload) bool { return !r.New })
	if spoiled, is := errors.AsType[load.SpoiledError](cause); is {
		loads, allowed = []Reload{{Table: spoiled.Table}}, true
	}
	if loads == nil || !allowed {
		return cause
	}
	mark, err := e.Stores[0].Mark()
	selected, problems := Select(ctx, e.File, source)
	if err := errors.Join(err, problems.Err()); err != nil {
		return err
	}
	loads = slices.DeleteFunc(loads, func(r Reload) bool {
		return !slices.ContainsFunc(selected, func(s Selected) bool { return s.Name == r.Table })
	})
	occasion := fmt.Sprint(mark.Position, cause)
	if len(loads) == 0 || occasion == e.cured {
		return cause
	}
	e.cured = occasion
	for _, next := range loads {
		e.Log.Info("a table will be loaded", "table", next.Table.String(), "cause", causeOf(cause, next.Table))
	}
	if err := MailboxOf(e.Home, e.File.Group).RequestLoads(loads); err != nil {
		return err
	}
	return group.ErrAgain
}
