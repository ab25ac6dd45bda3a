package capture

import (
	"context"
	"maps"
	"reflect"
	"slices"

	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/internal/mapping"
	"github.com/trailhook/trailhook/internal/pipeline"
	"github.com/trailhook/trailhook/trail"
	"github.com/trailhook/trailhook/trail/change"
)

// published is what a loop knows of the captured tables.
type published struct {
	logged []*change.Table
	plans  []*mapping.Plan
	// These are by the source's names. tables are the shapes with their designs.
	shapes, tables map[change.Name]*change.Table
	plansOf        map[change.Name][]*mapping.Plan
	// vanished are the tables that have been dropped, of which the trails have not heard.
	vanished []*mapping.Plan
}

// publish checks the captured tables' statements, and tells the trail's readers what to expect.
func (l *loop) publish(ctx context.Context, logged []*change.Table) error {
	tables := logged
	for _, result := range l.resultSets {
		tables = append(slices.Clip(tables), result.table)
	}
	plans, problems := compileAll(ctx, l.session, tables)
	for _, plan := range plans {
		problems = append(problems, plan.Gaps...)
	}
	if err := problems.Err(); err != nil {
		return err
	}
	designed, err := design(ctx, l.sink.source, logged, func(table *change.Table) *change.Table {
		if reflect.DeepEqual(l.shapes[table.Name], table) {
			return l.tables[table.Name]
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, plan := range l.plans {
		if l.File.DDL && !plan.Source.ResultSet && designed[plan.Source.Name] == nil {
			l.vanished = append(l.vanished, plan)
		}
	}
	l.logged, l.plans, l.tables, l.shapes, l.plansOf = logged, plans, designed, map[change.Name]*change.Table{}, map[change.Name][]*mapping.Plan{}
	for _, plan := range plans {
		l.shapes[plan.Source.Name], l.plansOf[plan.Source.Name] = plan.Source, append(l.plansOf[plan.Source.Name], plan)
	}
	return l.note(plans, designed)
}

func (l *loop) note(plans []*mapping.Plan, designed map[change.Name]*change.Table) (err error) {
	for i := 0; i < len(l.Stores) && err == nil; i++ {
		err = trail.SetTables(l.Stores[i], outputs(l.session.Router, plans, i, designed))
	}
	return err
}

// foretell gives readers the design of a changed table before its first row, which can come before the source has published it.
func (l *loop) foretell(ctx context.Context, table *change.Table, plans []*mapping.Plan) error {
	if !table.Altered() || l.tables[table.Name] == nil || reflect.DeepEqual(l.shapes[table.Name], table) {
		return nil
	}
	renewed, err := design(ctx, l.sink.source, []*change.Table{table}, func(*change.Table) *change.Table { return nil })
	if err != nil {
		return err
	}
	designed := maps.Clone(l.tables)
	designed[table.Name] = renewed[table.Name]
	return l.note(append(slices.DeleteFunc(slices.Clone(l.plans), func(plan *mapping.Plan) bool { return plan.Source.Name == table.Name }), plans...), designed)
}

// design returns the shapes with their designs, asking the catalog for those that are not known.
func design(ctx context.Context, catalog db.Catalog, shapes []*change.Table, known func(*change.Table) *change.Table) (map[change.Name]*change.Table, error) {
	tables := map[change.Name]*change.Table{}
	var wanted []change.Name
	for _, shape := range shapes {
		if tables[shape.Name] = known(shape); tables[shape.Name] == nil {
			tables[shape.Name], wanted = new(*shape), append(wanted, shape.Name)
		}
	}
	if wanted == nil {
		return tables, nil
	}
	designs, err := catalog.Designs(ctx, wanted)
	for _, name := range wanted {
		if tables[name].Design = designs[name]; designs[name] == nil {
			tables[name].Design = new(change.Design) // It has been dropped since.
		}
	}
	return tables, err
}

// outputs returns the shapes that plans write to one of their file's trails, with what those keep of their designs.
func outputs(router *pipeline.Router, plans []*mapping.Plan, number int, designed map[change.Name]*change.Table) []*change.Table {
	tables := []*change.Table{}
	for _, plan := range plans {
		if plan.Rule.Trail != number {
			continue
		}
		output := *plan.Output
		if source := designed[plan.Source.Name]; source != nil {
			output.Design = router.ExportDesign(plan, source.Design)
		}
		tables = append(tables, &output)
	}
	return tables
}

// tellVanished comes between transactions.
func (l *loop) tellVanished(ctx context.Context) error {
	vanished := slices.DeleteFunc(l.vanished, func(plan *mapping.Plan) bool { return l.tables[plan.Source.Name] != nil })
	if l.vanished = nil; len(vanished) == 0 {
		return nil
	}
	txn := l.ownTxn(false)
	err := l.sink.Mark(ctx, &change.Record{Kind: change.Begin, Txn: txn})
	for i := 0; i < len(vanished) && err == nil; i++ {
		gone := *vanished[i].Output
		gone.Gone = true
		err = l.sink.outlets[vanished[i].Rule.Trail].write(change.Record{Kind: change.Define, Txn: txn, Table: &gone})
	}
	if err != nil {
		return err
	}
	return l.sink.Mark(ctx, &change.Record{Kind: change.Commit, Txn: txn})
}
