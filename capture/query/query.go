// Package query makes a source table of a result set.
package query

import (
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/internal/mapping"
	"github.com/trailhook/trailhook/paramfile/ast"
	"github.com/trailhook/trailhook/trail/change"
)

// Query is the FROM of one TABLE.
type Query struct {
	calls db.Calls
	rule  *ast.Rule
	call  *mapping.RootCall
	table *change.Table
}

// New prepares a query whose rows go to the trail under a name.
func New(calls db.Calls, rule *ast.Rule, call *mapping.RootCall, name change.Name) (*Query, error) {
	q := &Query{calls: calls, rule: rule, call: call, table: &change.Table{Name: name, ResultSet: true}}
	outputs := call.Call.Outputs
	switch {
	case call.Call.Open:
		return q, nil
	case len(call.Outputs) == 0:
		return nil, diag.Errorf(call.Clause.Pos, "this FROM yields no rows").Fix("use a query, a set-returning function, or a routine that returns a result set")
	case rule.From.ResultSet > 1:
		return nil, q.noSuchSet(1)
	}
	return q, q.reshape(outputs)
}

// Table returns the latest shape. That of a cursor has no columns until it has run.
func (q *Query) Table() *change.Table { return q.table }

func (q *Query) noSuchSet(count int) error {
	return diag.Errorf(q.call.Clause.Pos, "there is no RESULTSET %d: this FROM yields %d", q.rule.From.ResultSet, count)
}

func (q *Query) reshape(fields []db.Field) error {
	shape := &change.Table{Name: q.table.Name, ResultSet: true}
	for i, field := range fields {
		if slices.Contains(shape.ColumnNames(), field.Name) {
			return diag.Errorf(q.call.Clause.Pos, "this FROM yields two columns called %s", field.Name).Fix("rename one with AS")
		}
		shape.Columns = append(shape.Columns, change.Column{ID: i + 1, Name: field.Name, Type: field.Type})
	}
	if !reflect.DeepEqual(shape, q.table) {
		q.table = shape
	}
	return nil
}

// Run passes a transaction's beginning and rows to process, a batch at a time, and then calls commit.
// What the call has written stays only if that succeeds.
func (q *Query) Run(ctx context.Context, txn *change.Txn, process func(*change.Batch) error, commit func() error) error {
	args, err := q.call.Arguments()
	if err != nil {
		return q.explain(err)
	} else if args == nil {
		return nil
	}
	q.call.Counts.Calls.Add(1)
	kind, sets, began := change.Insert, 0, time.Now()
	if len(q.rule.KeyCols) > 0 && !q.rule.From.Replace {
		kind = change.Upsert
	}
	var batch change.Batch
	var passedOn error
	err = q.calls.Results(ctx, db.ResultsRequest{
		Call: q.call.Call, Args: args, Streams: true,
		Rows: func(set int, fields []db.Field, rows []change.Row) error {
			first := set > sets
			if sets = max(sets, set); set != q.rule.From.ResultSet {
				return nil
			}
			if batch.Reset(); first {
				if passedOn = q.begin(&batch, txn, fields); passedOn != nil {
					return passedOn
				}
			}
			for _, row := range rows {
				batch.Add(change.Record{Kind: kind, Txn: txn, Table: q.table, After: row}, 0)
			}
			passedOn = process(&batch)
			return passedOn
		},
		Commit: func() (bool, error) {
			if passedOn = q.noSuchSet(sets); sets >= q.rule.From.ResultSet && batch.Records != nil {
				passedOn = commit()
			}
			return true, passedOn
		},
	})
	q.call.Counts.Cost.Nanoseconds.Add(int64(time.Since(began)))
	q.call.Counts.Cost.RoundTrips.Add(1)
	if passedOn != nil {
		return passedOn
	}
	return q.explain(err)
}

func (q *Query) begin(batch *change.Batch, txn *change.Txn, fields []db.Field) error {
	if err := q.reshape(fields); err != nil {
		return err
	}
	batch.Add(change.Record{Kind: change.Begin, Txn: txn}, 0)
	if q.rule.From.Replace {
		batch.Add(change.Record{Kind: change.Truncate, Txn: txn, Table: q.table}, 0)
	}
	return nil
}

func (q *Query) explain(err error) error {
	if err == nil {
		return nil
	}
	q.call.Counts.Errors.Add(1)
	return diag.Errorf(q.call.Clause.Pos, "the FROM of %s failed: %w", q.rule, err).Fix("%s", diag.FaultOf(err).Remedy)
}
