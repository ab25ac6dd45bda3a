package pump

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/trailhook/trailhook/capture"
	"github.com/trailhook/trailhook/capture/load"
	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/trail/change"
)

var errNoDatabase = errors.New("a pump has no database; ask the Extract that writes its input")

// noDatabase is all of a source that a trail can't be. A pump's file is refused if it would need any of it.
type noDatabase struct{}

func (noDatabase) Close()                                                  {}
func (noDatabase) Quote(parts ...string) string                            { return strings.Join(parts, ".") }
func (noDatabase) Syntax() *db.Syntax                                      { return db.UsualSyntax }
func (noDatabase) Run(context.Context, []db.Op) error                      { return errNoDatabase }
func (noDatabase) Script(context.Context, string, time.Duration) error     { return errNoDatabase }
func (noDatabase) Results(context.Context, db.ResultsRequest) error        { return errNoDatabase }
func (noDatabase) Restore(context.Context, []db.Setting) error             { return nil }
func (noDatabase) Freeze(context.Context) error                            { return errNoDatabase }
func (noDatabase) Thaw(context.Context) error                              { return nil }
func (noDatabase) Comparison(load.Key) *db.Statement                       { return nil }
func (noDatabase) Invocation(*db.Routine, []bool) db.Template              { return db.Template{} }
func (noDatabase) Observe(context.Context) (db.Activity, error)            { return db.Activity{}, errNoDatabase }
func (noDatabase) Counters(context.Context) ([]db.Counter, error)          { return nil, errNoDatabase }
func (noDatabase) Removal(context.Context, string) ([]string, error)       { return nil, nil }
func (noDatabase) Routines(context.Context, string) ([]*db.Routine, error) { return nil, errNoDatabase }

func (noDatabase) Settings(context.Context, []string) ([]db.Setting, error) { return nil, nil }

func (noDatabase) Describe(context.Context, change.Name) (*db.Table, error) {
	return nil, errNoDatabase
}

func (noDatabase) DescribeCall(context.Context, db.Template) (*db.Call, error) {
	return nil, errNoDatabase
}

func (noDatabase) Scan(context.Context, load.Scan, func(change.Row) error) error {
	return errNoDatabase
}

func (noDatabase) Written(context.Context, []change.Name) (change.Name, error) {
	return change.Name{}, errNoDatabase
}

func (noDatabase) Preparation(context.Context, string, []capture.Selected, []change.Name) ([]string, error) {
	return nil, nil
}
