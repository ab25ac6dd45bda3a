package sqlexec

import (
	"context"
	"log/slog"

	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/internal/discard"
	"github.com/trailhook/trailhook/trail/change"
)

// Failed counts and traces a failed call. It is safe for concurrent use.
func (h *Hook) Failed(args change.Row, cause error) {
	h.Counts.Errors.Add(1)
	if h.Clause.Trace != "" {
		h.traceCall(args, nil, cause)
	}
}

// Report fills in the discard entry that ERROR REPORT asks for.
func (h *Hook) Report(entry discard.Entry, args change.Row, cause error) discard.Entry {
	entry.Action, entry.Rule, entry.Hook = discard.Reported, h.Clause.Pos.String(), h.Clause.ID.Text
	entry.Code, entry.Error = diag.FaultOf(cause).Code, cause.Error()
	for i, arg := range args {
		entry.Inputs.Set(h.Inputs[i].Name, h.Inputs[i].Type, arg)
	}
	return entry
}

func (h *Hook) traceCall(args, result change.Row, cause error) {
	show := func(name string, t change.Type, value change.Value) slog.Attr {
		if value.State != change.Present {
			return slog.String(name, "NULL")
		}
		return slog.String(name, t.Display(value.Data))
	}
	attrs := []slog.Attr{slog.String("hook", h.Clause.ID.Text), slog.String("at", h.Clause.Pos.String())}
	for i, arg := range args {
		attrs = append(attrs, show("in."+h.Inputs[i].Name, h.Inputs[i].Type, arg))
	}
	switch {
	case cause != nil:
		attrs = append(attrs, slog.String("error", cause.Error()))
	case len(result) > 0 && result[0] == change.Unmatched:
		attrs = append(attrs, slog.Bool("found", false))
	default:
		for _, output := range h.Outputs {
			attrs = append(attrs, show("out."+output.Name, output.Type, result[output.Index]))
		}
	}
	h.trace.LogAttrs(context.Background(), slog.LevelInfo, "trace", attrs...)
}
