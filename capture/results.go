package capture

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/trailhook/trailhook/capture/query"
	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/internal/group"
	"github.com/trailhook/trailhook/internal/pipeline"
	"github.com/trailhook/trailhook/paramfile/ast"
	"github.com/trailhook/trailhook/sqlexec"
	"github.com/trailhook/trailhook/trail/change"
)

// resultSet is a TABLE with a FROM.
type resultSet struct {
	rule  *ast.Rule
	query *query.Query
	table *change.Table
	timer *sqlexec.Timer
	// ran means that it has run since the process started.
	ran bool
}

func newResultSet(ctx context.Context, session *group.Session, conn db.Conn, rule *ast.Rule) (*resultSet, error) {
	call, err := session.CompileRootCall(ctx, session.Binder(conn, true), rule.Source.String(), rule.From.Call, rule.Variables)
	if err != nil {
		return nil, err
	}
	schema, err := conn.DefaultSchema(ctx)
	if err != nil {
		return nil, err
	}
	q, err := query.New(conn, rule, call, change.Name{Schema: cmp.Or(rule.Source.Schema.Text, schema), Table: rule.Source.Name.Text})
	if err != nil {
		return nil, err
	}
	return &resultSet{rule: rule, query: q, table: q.Table()}, nil
}

func (l *loop) openResultSets(ctx context.Context) error {
	count := 0
	for _, rule := range l.File.Rules {
		if rule.From == nil {
			continue
		}
		var err error
		if l.queries == nil {
			if l.queries, err = l.session.Another(ctx); err != nil {
				return err
			}
		}
		fresh, err := newResultSet(ctx, l.session, l.queries, rule)
		if err != nil {
			return diag.At(rule.Pos, err)
		}
		if count == len(l.resultSets) {
			if schedule := rule.From.Schedule; schedule.Repeats() && l.Calendar != nil {
				if fresh.timer, err = l.Calendar.Timer("TABLE "+fresh.table.Name.String(), schedule); err != nil {
					return err
				}
			}
			l.resultSets = append(l.resultSets, fresh)
		}
		known := l.resultSets[count]
		known.query, known.table, count = fresh.query, fresh.table, count+1
		if known.timer != nil {
			if err := known.timer.Settle(l.sink.outlets[rule.Trail].secured.Position); err != nil {
				return err
			}
		}
	}
	return nil
}

// runResultSets runs those that are due. A drain runs each once, and so does a start those with no schedule.
func (l *loop) runResultSets(ctx context.Context) error {
	for _, result := range l.resultSets {
		due := !result.ran
		if result.timer != nil && !l.Drain {
			due = !result.timer.Due().After(time.Now())
		}
		if due && l.stop.Err() == nil {
			if err := l.runResultSet(ctx, result); err != nil {
				return err
			}
		}
	}
	return nil
}

var errStopped = errors.New("stopped")

// runResultSet makes one transaction of a run. Its timer learns beforehand which position will prove that it happened.
func (l *loop) runResultSet(ctx context.Context, result *resultSet) error {
	began := time.Now()
	outlet := l.sink.outlets[result.rule.Trail]
	txn := &change.Txn{Time: began.UnixMicro(), End: outlet.end}
	l.sink.query = txn
	process := func(batch *change.Batch) error {
		if l.stop.Err() != nil {
			return errStopped
		}
		return l.pipeline.Process(ctx, batch.Records, &batch.Rows)
	}
	var ending error
	err := result.query.Run(ctx, txn, process, func() error {
		if result.timer != nil {
			if err := result.timer.Intend(began, outlet.writer.Position()+1); err != nil {
				return err
			}
		}
		ending = l.pipeline.Process(ctx, []change.Record{{Kind: change.Commit, Txn: txn}}, nil)
		if _, stopped := errors.AsType[pipeline.StopError](ending); ending != nil && !stopped {
			return ending
		}
		result.ran = true
		return l.secure()
	})
	if errors.Is(err, errStopped) {
		return ErrDrained
	} else if err != nil {
		return err
	}
	if shape := result.query.Table(); shape != result.table {
		result.table = shape
		err = l.publish(ctx, l.logged)
	}
	if result.timer != nil {
		err = errors.Join(err, result.timer.Ran(began))
	}
	return cmp.Or(err, ending)
}
