package pipeline

import (
	"context"
	"log/slog"

	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/internal/mapping"
	"github.com/trailhook/trailhook/trail/change"
)

// StopError means that EVENTACTIONS (STOP) has fired. The sink has had the transaction, and nothing after it.
type StopError struct{ Txn *change.Txn }

func (StopError) Error() string { return "EVENTACTIONS (STOP) has fired" }

var errDiscardEvent = diag.Faultf(diag.CodeEvent, "EVENTACTIONS (DISCARD) has fired")

func (p *Pipeline) finish(ctx context.Context, task *mapping.Task) error {
	if task.Fired {
		p.fire(ctx, task)
	}
	return p.sink.Finish(ctx, task)
}

func (p *Pipeline) fire(ctx context.Context, task *mapping.Task) {
	events, record := &task.Plan.Rule.Events, task.Record
	if events.Log != "" || events.Stop {
		level := map[string]slog.Level{"WARNING": slog.LevelWarn}[events.Log]
		p.log.Log(ctx, level, "event", "at", events.Pos.String(), "table", record.Table.Name.String(), "operation", record.Kind.String(),
			"key", record.Table.KeyText(record.Identity()), "position", record.Txn.Position, "stops", events.Stop)
	}
	if p.stopping = p.stopping || events.Stop; events.Discard && task.State == mapping.Dropped {
		p.sink.Report((&mapping.Failure{Plan: task.Plan, Record: record, Cause: errDiscardEvent}).Entry())
	}
}

func (p *Pipeline) passMark(ctx context.Context, record *change.Record) error {
	if err := p.sink.Mark(ctx, record); err != nil || !p.stopping || record.Kind != change.Commit {
		return err
	}
	return StopError{record.Txn}
}
