package admin

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"

	"github.com/trailhook/trailhook/internal/convert"
	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/internal/status"
	"github.com/trailhook/trailhook/paramfile"
	"github.com/trailhook/trailhook/paramfile/ast"
	"github.com/trailhook/trailhook/sqlexec"
	"github.com/trailhook/trailhook/trail/change"
)

// ConnectFile opens a file's login, and needs nothing else in the file to be right.
func (d *Deployment) ConnectFile(ctx context.Context, path string) (db.Conn, error) {
	parsed, problems := paramfile.Read(string(d.Home), d.locate(path))
	login := parsed.Login
	problems = slices.DeleteFunc(problems, func(p *diag.Problem) bool {
		return login.Address+login.Alias != "" && !slices.Contains(login.Lines, p.Pos.Line)
	})
	if err := problems.Err(); err != nil {
		return nil, err
	}
	return d.Connect(ctx, login)
}

// RoutineInfo is a line of procs.
type RoutineInfo struct {
	Schema  string      `json:"schema"`
	Name    string      `json:"name"`
	Kind    string      `json:"kind"`
	Params  []ParamInfo `json:"params"`
	Returns string      `json:"returns,omitempty"`
	// Signature is all of the above as one text.
	Signature string `json:"signature"`
}

// ParamInfo is a routine's parameter.
type ParamInfo struct {
	Name       string `json:"name"`
	Mode       string `json:"mode"`
	Type       string `json:"type"`
	HasDefault bool   `json:"hasDefault"`
}

// Routines lists the users' routines that a pattern matches, in any schema unless it names one.
func Routines(ctx context.Context, calls db.Calls, pattern ast.Pattern) ([]RoutineInfo, error) {
	routines, err := calls.Routines(ctx, "")
	infos := []RoutineInfo{}
	for _, routine := range routines {
		if routine.System && pattern.Name.Wild() || !pattern.Name.Matches(routine.Name) || pattern.Schema.Text != "" && !pattern.Schema.Matches(routine.Schema) {
			continue
		}
		info := RoutineInfo{Schema: routine.Schema, Name: routine.Name, Kind: "procedure", Params: []ParamInfo{}, Signature: sqlexec.Signature(routine)}
		if !routine.Procedure {
			info.Kind, info.Returns = "function", routine.Returns
			info.Signature += " RETURNS " + routine.Returns
		}
		for _, param := range routine.Params {
			info.Params = append(info.Params, ParamInfo{Name: param.Name, Mode: sqlexec.ParamMode(param), Type: param.Type.Name, HasDefault: param.Optional})
		}
		infos = append(infos, info)
	}
	return infos, err
}

// CallRequest is one run of the call command.
type CallRequest struct {
	Routine ast.Pattern
	// Arguments are name=value, or a bare name for NULL.
	Arguments []string
	Rollback  bool
	// Outputs receives the routine's outputs and return value, and Rows its result sets, a run of rows at a time.
	Outputs func(outputs []sqlexec.Output, row change.Row)
	Rows    func(set int, fields []db.Field, rows []change.Row) error
}

// Call runs a routine in a transaction of its own.
func Call(ctx context.Context, calls db.Calls, request CallRequest) error {
	args, values := make([]sqlexec.Arg, len(request.Arguments)), make(change.Row, len(request.Arguments))
	for i, argument := range request.Arguments {
		name, text, given := strings.Cut(argument, "=")
		if name == "" {
			return errors.New("an argument has no name; write name=value")
		}
		if args[i], values[i] = (sqlexec.Arg{Name: ast.Ident{Text: name}, Type: guessType(text)}), change.Of(text); !given {
			values[i] = change.Value{State: change.Null}
		}
	}
	binder := sqlexec.Binder{Calls: calls, Memory: new(sqlexec.Memory), Status: status.NewGroup(), Trace: slog.Default()}
	hook, err := binder.Bind(ctx, "", &ast.Hook{ID: request.Routine.Name, Routine: &request.Routine, Scope: ast.PerMap}, args)
	if err != nil {
		return err
	}
	inputs := make(change.Row, len(hook.Inputs))
	for i, input := range hook.Inputs {
		if inputs[i] = values[input.Arg]; inputs[i].State == change.Present {
			if inputs[i].Data, err = convert.Literal(inputs[i].Data, convert.String, input.Type); err != nil {
				return diag.Errorf(diag.Pos{}, "parameter %s: %w", input.Name, err)
			}
		}
	}
	return calls.Results(ctx, db.ResultsRequest{
		Call: hook.Call, Args: inputs, Streams: hook.Routine.ReturnsSet,
		Commit: func() (bool, error) { return !request.Rollback, nil },
		Rows: func(set int, fields []db.Field, rows []change.Row) error {
			if set > 0 {
				return request.Rows(set, fields, rows)
			} else if len(rows) == 1 {
				request.Outputs(hook.Outputs, rows[0])
			}
			return nil
		},
	})
}

// guessType only chooses among overloads. The value is then converted from its text.
func guessType(text string) change.Type {
	for _, t := range []change.Type{{Class: change.Int, Name: "integer", Bits: 32}, convert.Integer, convert.Number} {
		if _, err := convert.Literal(text, convert.String, t); err == nil {
			return t
		}
	}
	return convert.String
}
