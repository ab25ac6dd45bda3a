package mapping

import (
	"slices"
	"strings"

	"github.com/trailhook/trailhook/filters"
	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/paramfile/ast"
	"github.com/trailhook/trailhook/trail/change"
)

// checkLogged notes a gap if the source does not log one of the columns, unless the expression tests for that.
func (b *builder) checkLogged(pos diag.Pos, user string, uses filters.Uses, columns []int) {
	plan := b.plan
	if plan.Source.ResultSet || plan.Rule.ExceptionsOnly {
		return
	}
	for _, index := range columns {
		if column := plan.Source.Columns[index]; !column.Logged && !slices.Contains(uses.Tested, index) {
			plan.Gaps.Report(diag.Errorf(pos, "%s needs the old value of column %s, which the source does not log for %s", user, column.Name, plan.Source.Name).
				Fix("run `trailhook prepare` on the Extract's and the Replicat's files together"))
			return
		}
	}
}

// checkCarried notes a lesser gap, which prepare closes and a start only warns of: most values are never so large.
func (b *builder) checkCarried(pos diag.Pos, user string, uses filters.Uses, columns []int) {
	plan := b.plan
	for _, index := range columns {
		column := plan.Source.Columns[index]
		fetched := plan.Rule.Fetch != nil && takes(plan.Rule.Fetch, column.Name)
		if column.Type.Bulky() && !column.Logged && !fetched && !slices.Contains(uses.Tested, index) && !plan.Source.ResultSet && !plan.Rule.ExceptionsOnly {
			plan.Gaps.Report(diag.Errorf(pos, "%s needs column %s of %s, which an update does not log if it is large and unchanged", user, column.Name, plan.Source.Name).
				Fix("run `trailhook prepare` on the Extract's and the Replicat's files together").Rank(diag.Warning))
			return
		}
	}
}

// findGaps lists the old values that the plan needs and the source does not log.
func (b *builder) findGaps() {
	plan, rule := b.plan, b.plan.Rule
	for _, step := range plan.steps {
		if f := step.filter; f != nil {
			if b.checkLogged(f.Pos, "this "+f.Keyword, f.uses, b.oldInputs(f.uses, f.On)); f.On&ast.OnUpdate != 0 && f.On&ast.OnDelete == 0 {
				b.checkCarried(f.Pos, "this "+f.Keyword, f.uses, f.uses.Columns)
			}
		} else if site := plan.Sites[step.slot]; site.fetches == nil {
			b.checkLogged(site.Clause.Pos, site.String(), site.uses, b.oldInputs(site.uses, site.On))
		}
	}
	switch {
	case plan.Output != nil:
		b.findOutputGaps()
	case plan.Target != nil:
		b.findTargetGaps()
	}
	if plan.Output != nil && (rule.WholeRows&plan.operations() != 0 || rule.Befores) {
		b.checkLogged(rule.Pos, "the request for whole old rows", filters.Uses{}, b.chosen(rule.Cols))
	}
}

// oldInputs returns the columns whose old values an expression reads on some operations.
func (b *builder) oldInputs(uses filters.Uses, on ast.Operations) []int {
	switch {
	case b.plan.OldImage || on&ast.OnDelete != 0 && !uses.Branches:
		return slices.Concat(uses.Columns, uses.Befores)
	case on&^ast.OnInsert != 0:
		return slices.Clone(uses.Befores)
	}
	return nil
}

// valueInputs returns the old values that a column needs, and those that an update must carry for it:
// a row that is inserted needs all, and so does a value made of several columns, of which just one may change.
func (b *builder) valueInputs(value columnValue, insertsUpdates bool) (old, carried []int) {
	plan := b.plan
	on := plan.operations() &^ ast.OnDelete
	if applied := plan.As[change.Delete]; applied == change.Insert || applied == change.Update && !value.alone {
		on |= ast.OnDelete
	}
	if on&ast.OnUpdate != 0 && (insertsUpdates || !value.alone) {
		carried = value.uses.Columns
	}
	return b.oldInputs(value.uses, on), carried
}

// checkValues reports the columns that are mapped by name as one.
func (b *builder) checkValues(values []columnValue, insertsUpdates bool) {
	var allOld, allCarried []int
	for _, value := range values {
		old, carried := b.valueInputs(value, insertsUpdates)
		if value.pos == b.plan.Rule.Pos {
			allOld, allCarried = append(allOld, old...), append(allCarried, carried...)
			continue
		}
		b.checkLogged(value.pos, "this COLMAP entry", value.uses, old)
		b.checkCarried(value.pos, "this COLMAP entry", value.uses, carried)
	}
	b.checkLogged(b.plan.Rule.Pos, "inserting an old row", filters.Uses{}, allOld)
	b.checkCarried(b.plan.Rule.Pos, "inserting an updated row", filters.Uses{}, allCarried)
}

func (b *builder) findOutputGaps() {
	plan := b.plan
	moves := slices.ContainsFunc(plan.steps, func(s step) bool { return s.filter != nil && s.filter.moves })
	if b.checkValues(plan.projection, moves); moves && plan.projection == nil {
		b.checkCarried(plan.Rule.Pos, "inserting an updated row", filters.Uses{}, b.chosen(nil))
	}
}

func (b *builder) findTargetGaps() {
	plan, target := b.plan, b.plan.Target
	if b.checkValues(target.values, plan.InsertsMissing || plan.As[change.Update] == change.Insert); !plan.Searches() {
		return
	}
	var located []int
	for _, index := range target.Locator {
		located = append(located, target.values[index].uses.Columns...)
	}
	b.checkLogged(plan.Rule.Pos, "finding a row of "+target.Table.Name.String()+" by "+strings.Join(target.LocatorNames(), ", "), filters.Uses{}, located)
}
