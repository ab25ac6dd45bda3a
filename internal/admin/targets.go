package admin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"

	"github.com/trailhook/trailhook/apply"
	"github.com/trailhook/trailhook/capture"
	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/paramfile/ast"
	"github.com/trailhook/trailhook/trail"
	"github.com/trailhook/trailhook/trail/change"
)

func isNew(store trail.Store) bool {
	mark, err := store.Mark()
	return errors.Is(err, trail.ErrNoTrail) || err == nil && mark.Position == 0
}

// readers returns the Replicats of each trail: those of this command, and any other that the home's dirprm has.
func (d *Deployment) readers() map[string][]*ast.File {
	home := d.blank(slices.Clone(d.Files)...)
	_ = home.Load("dirprm") // Those with problems can't run, and those that are here already are refused as twins.
	readers := map[string][]*ast.File{}
	for _, f := range home.Files {
		if f.Kind != ast.Replicat || len(f.Rules) == 0 {
			continue
		}
		if stores, err := home.stores(f); err == nil {
			readers[stores[0].String()] = append(readers[stores[0].String()], f)
		}
	}
	return readers
}

// firstLoads returns the loads that a start would plan for a Replicat's trail.
func (d *Deployment) firstLoads(i *inspection) []*trail.Load {
	if i.writer == nil || !i.writer.file.InitialLoad || !isNew(i.stores[0]) {
		return nil
	}
	path := i.stores[0].String()
	number := slices.IndexFunc(i.writer.stores, func(store trail.Store) bool { return store.String() == path })
	return capture.PlanLoads(i.writer.file, d.readers()[path], i.writer.plans, number, i.writer.captured.Tables, func(load *trail.Load) *trail.Load { return load })
}

// ddlReport is where the DDL for targets is shown.
type ddlReport struct {
	script  func(f *ast.File, script string)
	omitted func(f *ast.File, table change.Name, what string)
}

var loggedDDL = ddlReport{
	script: func(f *ast.File, script string) {
		slog.Info("changing the target", "group", f.Group, "sql", strings.Join(strings.Fields(script), " "))
	},
	omitted: func(f *ast.File, table change.Name, what string) {
		slog.Warn("not carried over", "group", f.Group, "table", table.String(), "what", what)
	},
}

func printedDDL(out io.Writer) ddlReport {
	return ddlReport{
		script: func(_ *ast.File, script string) { fmt.Fprintf(out, "%s;\n", script) },
		omitted: func(_ *ast.File, table change.Name, what string) {
			fmt.Fprintf(out, "-- Not carried over to %s: %s.\n", Printable(table.String()), Printable(what))
		},
	}
}

func (i *inspection) reportTo(report ddlReport) *apply.Builder {
	i.builder.Show = func(script string) { report.script(i.file, script) }
	i.builder.Omit = func(table change.Name, what string) { report.omitted(i.file, table, what) }
	return i.builder
}

func (d *Deployment) createsTargets() bool {
	return slices.ContainsFunc(d.Files, func(f *ast.File) bool { return f.CreateTargets })
}

func (d *Deployment) prepareTargets(ctx context.Context, all inspections, report ddlReport, onlyPrint bool) (problems diag.List) {
	for _, i := range all {
		problems = append(problems, d.createTargets(ctx, i, report, onlyPrint)...)
	}
	return problems
}

// createTargets makes what CREATETARGETS calls for before the trail begins, so that the MAPs can be checked in full.
// Once it has begun, a table is made at its place in the trail.
func (d *Deployment) createTargets(ctx context.Context, i *inspection, report ddlReport, onlyPrint bool) (problems diag.List) {
	if i.builder == nil || !i.file.CreateTargets || !onlyPrint && !isNew(i.stores[0]) {
		return nil
	}
	builder := i.reportTo(report)
	builder.DryRun = onlyPrint
	statements, err := i.target.Preparation(ctx) // The checkpoint table notes which tables are Trailhook's to finish.
	for next := 0; next < len(statements) && err == nil && !onlyPrint; next++ {
		err = i.target.Script(ctx, statements[next], 0)
	}
	var made []*change.Table
	if err == nil {
		made, err = builder.Create(ctx, i.tables)
	}
	if err == nil && made != nil && (onlyPrint || d.firstLoads(i) == nil) {
		if onlyPrint && d.firstLoads(i) != nil {
			report.script(i.file, "-- Replicat runs the rest after the load")
		}
		problems, err = builder.Finish(ctx, i.tables, apply.ForeignKeys)
	}
	problems.Add(i.file.Pos, err)
	return problems
}
