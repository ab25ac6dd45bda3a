package mapping

import (
	"slices"

	"github.com/trailhook/trailhook/filters"
	"github.com/trailhook/trailhook/paramfile/ast"
	"github.com/trailhook/trailhook/trail/change"
)

// WhyNoMirror says why what a plan writes is not just the source's present rows, or a subset of them. It is empty if it is.
func (p *Plan) WhyNoMirror() string {
	rule := p.Rule
	switch {
	case p.Target == nil && p.Output == nil:
		return "it has no TARGET"
	case p.Source.ResultSet:
		return "its rows come from a result set"
	case KeepsHistory(rule):
		return "it keeps a row for each change"
	case rule.Ignored != 0 || rule.AsUpdates != 0 || rule.Truncates == ast.No:
		return "it does not apply every change as it is"
	case p.Shared:
		return "its target holds other rows too"
	}
	return ""
}

// Mirror works out from a source row alone what a plan has made of it.
type Mirror struct {
	// Steady says, for each column that the plan writes, whether the row alone decides it.
	Steady  []bool
	values  []columnValue
	subsets []*filter
	task    Task
	record  change.Record
}

// Mirror is given which of the source's columns are steady, or nil for all. It says why if the plan's rows can't be worked out.
func (p *Plan) Mirror(steady []bool) (*Mirror, string) {
	m := &Mirror{values: p.projection, record: change.Record{Kind: change.Insert, Table: p.Source, Txn: new(change.Txn)}}
	decided := func(uses filters.Uses) bool {
		return !uses.Varies && uses.Befores == nil && !slices.ContainsFunc(uses.Columns, func(input int) bool { return steady != nil && !steady[input] })
	}
	if why := p.WhyNoMirror(); why != "" {
		return nil, why
	} else if events := p.Rule.Events; events.Ignore || events.Discard {
		return nil, "EVENTACTIONS sets rows aside"
	}
	for _, step := range p.steps {
		switch f := step.filter; {
		case f == nil:
		case !f.subset && !f.moves:
			return nil, "a row that once passed its " + f.Keyword + " stays as it was; SUBSET has no such rows"
		case !decided(f.uses):
			return nil, "its SUBSET depends on more than the row"
		default:
			m.subsets = append(m.subsets, f)
		}
	}
	if p.Target != nil {
		m.values = p.Target.values
	}
	for i := range m.values {
		m.Steady = append(m.Steady, decided(m.values[i].uses) && !m.values[i].neverWritten())
	}
	if p.Target != nil && slices.ContainsFunc(p.Target.Locator, func(index int) bool { return !m.Steady[index] }) {
		return nil, "its key depends on more than the row"
	}
	m.task.Record = &m.record
	return m, ""
}

// Belongs reports whether a row is in the plan's subsets.
func (m *Mirror) Belongs(row change.Row) bool {
	m.task.Row, m.record.After = row, row
	return !slices.ContainsFunc(m.subsets, func(f *filter) bool { return !filters.IsTrue(f.condition.Eval(&m.task.Env)) })
}

// Image fills a row with the steady columns. One that can't be stored is Invalid.
func (m *Mirror) Image(row, into change.Row) change.Row {
	if m.values == nil {
		return row
	}
	m.task.Row, m.record.After = row, row
	for i := range m.values {
		if !m.Steady[i] {
			continue
		}
		var err error
		if into[i], err = m.values[i].Value(&m.task.Env); err != nil {
			into[i] = change.Value{State: change.Invalid}
		}
	}
	return into
}

// Input returns the source column that one of the plan's is a copy of, or -1. same means that it is of the same type too.
func (m *Mirror) Input(column int) (input int, same bool) {
	if m.values == nil {
		return column, true
	} else if value := &m.values[column]; value.Column != nil {
		return value.Index, value.Apply == nil
	}
	return -1, false
}
