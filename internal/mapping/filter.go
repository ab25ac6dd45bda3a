package mapping

import (
	"github.com/trailhook/trailhook/filters"
	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/internal/status"
	"github.com/trailhook/trailhook/paramfile/ast"
	"github.com/trailhook/trailhook/trail/change"
)

func (b *builder) filterStep(clause ast.Filter) {
	condition, uses, err := b.scope.CompileCondition(clause.Condition)
	b.problems.Add(clause.Pos, err)
	f := &filter{Filter: clause, condition: condition, uses: uses}
	f.On &= b.plan.operations()
	switch rule := b.plan.Rule; {
	case clause.Keyword != "SUBSET":
	case b.File.Kind == ast.Extract:
		if f.moves = true; uses.Varies {
			b.problems.Report(diag.Errorf(clause.Pos, "a TABLE's SUBSET must depend on the row alone").Fix("put it on the MAP, where it may use hooks"))
		}
	case rule.Target == nil || rule.InsertsAll || rule.AsInserts|rule.AsUpdates != 0:
		b.problems.Report(diag.Errorf(clause.Pos, "SUBSET needs a TARGET to which each operation is applied as it is").Fix("use FILTER"))
	default:
		f.subset, f.On, b.plan.InsertsMissing = true, f.On&^ast.OnDelete, true
	}
	if b.plan.steps = append(b.plan.steps, step{filter: f}); f.On&ast.OnDelete != 0 {
		b.need(uses)
	}
}

// filter applies one condition. A MAP's SUBSET does not ask where a row was, which a hook can't tell
// afterwards: it deletes a row that does not belong if that is there, and inserts one that does if it is not.
func (t *Task) filter(f *filter) {
	kind := t.Record.Kind
	if f.On&Operation(kind) == 0 {
		t.Lenient = t.Lenient || f.subset
		return
	}
	value := t.test(f)
	passes := filters.IsTrue(value)
	if f.moves && kind == change.Update && t.Record.Before != nil && t.State == Ready {
		current := t.Row
		t.Row = t.Record.Before
		passed := filters.IsTrue(t.test(f))
		if t.Row = current; passed != passes {
			t.Kind = map[bool]change.Kind{true: change.Insert, false: change.Delete}[passes]
			return
		}
	}
	switch {
	case passes || t.State != Ready:
	case t.Failure != nil:
		t.State = Failed
	case f.subset && kind != change.Insert:
		t.Kind, t.Lenient, t.step = change.Delete, true, len(t.Plan.steps)
	case f.Raise != "":
		t.Fail(f.Pos, f.Keyword, diag.Faultf(f.Raise, "the row fails the test").Fix("say what to do with such rows in REPERROR (%s, ...)", f.Raise))
	case value.State == change.Present:
		t.State, t.Outcome = Dropped, status.Filtered
	default:
		t.State, t.Outcome = Dropped, status.FilterNull
	}
}

// test evaluates a condition, which may leave the task waiting or failed.
func (t *Task) test(f *filter) change.Value {
	t.Absent = nil
	value := f.condition.Eval(&t.Env)
	switch {
	case t.waiting():
	case value.State == change.Missing && t.Absent != nil:
		t.Fail(f.Pos, f.Keyword, unavailable(t.Absent, "or test for it with @COLTEST"))
	case value.State == change.Invalid:
		t.Fail(f.Pos, f.Keyword, filters.ErrInvalid)
	}
	return value
}
