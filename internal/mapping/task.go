package mapping

import (
	"github.com/trailhook/trailhook/filters"
	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/internal/status"
	"github.com/trailhook/trailhook/paramfile/ast"
	"github.com/trailhook/trailhook/sqlexec"
	"github.com/trailhook/trailhook/trail/change"
)

// State is where a task stands.
type State uint8

// The states.
const (
	Ready State = iota
	// Waiting needs the result of the hook in Slot.
	Waiting
	Done
	// Dropped has its reason in Outcome.
	Dropped
	Failed
)

// Task is one change on its way through one plan.
type Task struct {
	filters.Env
	Plan *Plan
	// Kind is what the change is applied as. Lenient marks a delete whose row need not be there.
	Kind    change.Kind
	Lenient bool
	// Fired means that the row has passed the filters of a statement with EVENTACTIONS.
	Fired   bool
	State   State
	Outcome status.Outcome
	step    int
	// Failure may be set while the task goes on: RAISE lets the remaining hooks run first.
	Failure *Failure
	// New is the row for the target's columns, and Old holds the values that find the row there.
	// In an Extract they are the images for the trail.
	New, Old change.Row
	Tokens   []change.Token
}

// Start begins a task. results has a nil entry for each of the plan's sites.
func (t *Task) Start(plan *Plan, record *change.Record, results []change.Row) {
	*t = Task{Plan: plan, Env: filters.Env{Record: record, Row: record.Image(), Results: results}, Kind: record.Kind}
	if record.Kind < change.Truncate {
		t.Kind = plan.As[record.Kind]
	}
	if t.Kind == change.Insert && record.Txn.Load && plan.Rule.Existing == ast.KeepRows && plan.Target != nil && !plan.Target.Whole && !KeepsHistory(plan.Rule) {
		t.Kind = change.Upsert
	}
	if t.OldImage = plan.OldImage; t.OldImage {
		if t.Row = record.Before; t.Row == nil {
			t.Row = make(change.Row, len(record.After))
		}
	}
}

var errSharedTarget = diag.Faultf("0A000", "the target also holds rows that do not come from this table").
	Fix("put GETTRUNCATES before the statement to empty it all the same, or IGNORETRUNCATES to keep its rows")

// Advance takes the task as far as it goes without a hook's result.
func (t *Task) Advance(rows *change.Arena) {
	t.State, t.Waits = Ready, false
	switch t.Kind {
	case change.Truncate:
		t.truncate()
		return
	case 0:
		t.State, t.Outcome = Dropped, status.Ignored
		return
	}
	for steps := t.Plan.steps; t.step < len(steps); t.step++ {
		if step := steps[t.step]; step.filter != nil {
			t.filter(step.filter)
		} else {
			t.reach(step.slot, rows)
		}
		if t.State != Ready {
			return
		}
	}
	switch {
	case t.Failure != nil:
		t.State = Failed
	case t.Plan.Rule.Events.Any() && t.fire():
	case t.Plan.Target != nil:
		t.Plan.Target.build(t, rows)
	case t.Plan.Output != nil:
		t.project(rows)
	}
	if t.State == Ready {
		t.State = Done
	}
}

// fire reports whether the event keeps the row from being written.
func (t *Task) fire() bool {
	t.Fired = true
	switch events := &t.Plan.Rule.Events; {
	case events.Abort:
		t.Fail(events.Pos, "", diag.Faultf(diag.CodeEvent, "EVENTACTIONS (ABORT) has fired").Fix("remove the action, or pass over the transaction with `trailhook skip`"))
		t.Failure.Forced = ast.Abend
	case events.IgnoreWholeTxn:
		t.Fail(events.Pos, "", diag.Faultf(diag.CodeEvent, "EVENTACTIONS (IGNORE TRANSACTION) has fired"))
		if t.Failure.Forced = ast.TransIgnore; events.Discard {
			t.Failure.Forced = ast.TransDiscard
		}
	case events.Discard:
		t.State, t.Outcome = Dropped, status.Discarded
	case events.Ignore:
		t.State, t.Outcome = Dropped, status.Ignored
	}
	return t.State != Ready
}

func (t *Task) truncate() {
	switch t.Plan.Truncates {
	case PassTruncates:
		t.State = Done
	case IgnoreTruncates:
		t.State, t.Outcome = Dropped, status.Ignored
	case RefuseTruncates:
		t.Fail(diag.Pos{}, "", t.Plan.Refusal)
		t.Failure.Forced = ast.Abend
	}
}

// Raise records a failure that ends the task once its hooks have run. The first one counts.
func (t *Task) Raise(pos diag.Pos, subject string, cause error) {
	if t.Failure == nil {
		t.Failure = &Failure{Plan: t.Plan, Record: t.Record, Pos: pos, Subject: subject, Cause: cause}
	}
}

// Fail ends the task.
func (t *Task) Fail(pos diag.Pos, subject string, cause error) {
	t.Raise(pos, subject, cause)
	t.State = Failed
}

// waiting reports whether the last evaluation met a @CALL that has not run.
func (t *Task) waiting() bool {
	if t.Waits {
		t.State = Waiting
	}
	return t.Waits
}

func (t *Task) reach(slot int, rows *change.Arena) {
	site := t.Plan.Sites[slot]
	if site.fetches != nil && t.fetch(site, t.Results[slot], rows) || t.Results[slot] != nil {
		return
	}
	if site.nested && site.On&Operation(t.Record.Kind) != 0 {
		for i := range site.args {
			site.args[i].Eval(&t.Env)
		}
	}
	if !t.waiting() {
		t.State, t.Slot = Waiting, slot
	}
}

func unavailable(column *change.Column, otherwise string) error {
	return diag.Faultf(diag.CodeUnavailable, "the log does not hold column %s for this change", column.Name).
		Fix("make the source log whole rows with `trailhook prepare`, which helps later changes, %s", otherwise)
}

// Arguments evaluates the inputs of the hook that the task waits for. They are nil if the hook is to be skipped.
func (t *Task) Arguments(rows *change.Arena) (change.Row, error) {
	site := t.Plan.Sites[t.Slot]
	args := rows.Row(len(site.args))
	var failure error
	for i := range site.args {
		t.Absent = nil
		value, err := site.args[i].Value(&t.Env)
		switch required := site.args[i].required; {
		case err != nil || value.State != change.Missing:
		case required == ast.Yes:
			return nil, nil
		case required == ast.No:
			value.State = change.Null
		case t.Absent != nil:
			err = unavailable(t.Absent, "or mark the parameter OPTIONAL or REQUIRED")
		default:
			err = diag.Faultf(diag.CodeUnavailable, "the value is missing").Fix("mark the parameter OPTIONAL or REQUIRED")
		}
		if args[i] = value; err != nil && failure == nil {
			failure = aboutParameter(site.Inputs[i], err)
		}
	}
	if args == nil {
		args = sqlexec.NoResult
	}
	return args, failure
}

func aboutParameter(input sqlexec.Input, err error) error {
	fault := *diag.FaultOf(err)
	fault.Message = "parameter " + input.Name + ": " + fault.Message
	return &fault
}

func (t *Task) buildTokens() {
	t.Tokens = make([]change.Token, 0, len(t.Plan.tokens))
	for i := range t.Plan.tokens {
		token := &t.Plan.tokens[i]
		switch value, err := token.value.Value(&t.Env); {
		case t.waiting():
			return
		case err != nil:
			t.Fail(diag.Pos{}, "token "+token.name, err)
			return
		case value.State != change.Missing:
			t.Tokens = append(t.Tokens, change.Token{Name: token.name, Value: value})
		}
	}
}

// fill computes New. An insert can't leave a column as it was, except into an exceptions table, which takes what there is.
func (t *Task) fill(values []columnValue) bool {
	lenient, whole := t.Plan.Rule.ExceptionsOnly, t.Kind == change.Insert
	for i := range values {
		value := &values[i]
		t.Absent = nil
		result, err := value.Value(&t.Env)
		if t.waiting() {
			return false
		}
		if result.State == change.Missing && t.Absent != nil && (whole || !value.alone) && !lenient {
			err = unavailable(t.Absent, "or test for it with @COLTEST")
		}
		if err != nil {
			t.Fail(value.pos, "column "+value.name, err)
			return false
		}
		if t.New[i] = result; result.State == change.Null {
			t.New[i].Data = ""
		}
	}
	return true
}
