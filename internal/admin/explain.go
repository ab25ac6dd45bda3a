package admin

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/trailhook/trailhook/apply/plan"
	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/internal/mapping"
	"github.com/trailhook/trailhook/paramfile/ast"
	"github.com/trailhook/trailhook/sqlexec"
)

// Explanation says how one statement will run for one table.
type Explanation struct {
	Group  string `json:"group"`
	At     string `json:"at"`
	Source string `json:"source"`
	Target string `json:"target,omitempty"`
	// FoundBy, Writes and Truncates are set for a MAP with a target.
	FoundBy   []string `json:"foundBy,omitempty"`
	Writes    string   `json:"writes,omitempty"`
	Truncates string   `json:"truncates,omitempty"`
	// Lanes is set if the file asks for parallel apply.
	Lanes string            `json:"lanes,omitempty"`
	Hooks []HookExplanation `json:"hooks,omitempty"`
}

// HookExplanation says how one hook will run.
type HookExplanation struct {
	ID string `json:"id"`
	// Mode is lookup, effect or ordered.
	Mode  string   `json:"mode"`
	Runs  string   `json:"runs"`
	When  string   `json:"when"`
	Reads []string `json:"reads,omitempty"`
	Error string   `json:"error"`
}

// Explain describes the plans that a start would compile.
func (d *Deployment) Explain(ctx context.Context) ([]Explanation, diag.List) {
	all := d.inspect(ctx)
	defer all.close()
	explanations := []Explanation{}
	var problems diag.List
	for _, i := range all {
		problems = slices.Concat(problems, i.problems, i.preparable)
		for _, p := range i.plans {
			if p.Counts != nil {
				next := i.explain(p)
				if profile := i.profiles[p.Source]; profile != nil {
					next.Lanes = i.routes.ExplainLanes(p, profile)
				}
				explanations = append(explanations, next)
			}
		}
	}
	return explanations, problems.Distinct()
}

var (
	orders = map[plan.Order]string{
		plan.ByKey:    "in sets, each key's changes in order",
		plan.ByTable:  "in the table's order, with runs of inserts and deletes as sets",
		plan.Linked:   "in source order among linked tables, pipelined",
		plan.Observed: "in source order, pipelined",
	}
	truncates = map[mapping.TruncatePolicy]string{
		mapping.PassTruncates: "applied", mapping.IgnoreTruncates: "ignored", mapping.RefuseTruncates: "an abend, because ",
	}
	modes  = map[sqlexec.Mode]string{sqlexec.Lookup: "lookup", sqlexec.Effect: "effect", sqlexec.Ordered: "ordered"}
	scopes = map[ast.Scope]string{
		ast.PerMap: "for each row", ast.PerSourceRow: "once for each source row", ast.PerTransaction: "once for each source transaction", ast.Once: "once in a run",
	}
)

func (i *inspection) explain(p *mapping.Plan) Explanation {
	e := Explanation{Group: i.file.Group, At: p.Rule.Pos.String(), Source: p.Source.Name.String()}
	if p.Target != nil {
		route := i.routes.Of(p)
		e.Target, e.FoundBy, e.Truncates = p.Target.Table.Name.String(), p.Target.LocatorNames(), truncates[p.Truncates]
		if p.Refusal != nil {
			e.Truncates += p.Refusal.Message
		}
		switch {
		case i.file.Plain:
			e.Writes = "one row at a time, because of NOBATCHSQL"
		case i.routes.MustWait(p):
			e.Writes = "one row at a time, because a hook could tell when its exceptions are written"
		case route.InRuns:
			e.Writes = "in sets that keep the table's order, because " + route.Why
		case route.ByRow:
			e.Writes = "in sets, the changes of identical rows in order, because " + route.Why
		case route.Merges:
			e.Writes = "in sets, each key's changes merged"
		default:
			e.Writes = orders[route.Order] + ", because " + route.Why
		}
	}
	if p.Output != nil && p.Output.Name != p.Source.Name {
		e.Source += " as " + p.Output.Name.String()
	}
	for _, site := range p.Sites {
		if !site.Borrowed {
			e.Hooks = append(e.Hooks, explainHook(site, i.file.Plain))
		}
	}
	return e
}

func explainHook(site *mapping.Site, plain bool) HookExplanation {
	clause := site.Clause
	mode, why := site.Explain(plain)
	e := HookExplanation{ID: clause.ID.Text, Mode: modes[mode], Runs: why, Reads: site.Call.Tables, Error: string(clause.OnError)}
	when := []string{scopes[clause.Scope], "after the filter"}
	if site.Lifted {
		when[1] = "where its expression needs it"
	} else if clause.BeforeFilter {
		when[1] = "before the filter"
	}
	var operations []string
	for bit, name := range []string{"inserts", "updates", "deletes"} {
		if site.On&(ast.OnInsert<<bit) != 0 {
			operations = append(operations, name)
		}
	}
	if site.On != ast.OnAll {
		when = append(when, "on "+strings.Join(operations, " and "))
	}
	if site.SkipsDeletes {
		when = append(when, "since a delete has no use for its outputs")
	}
	if clause.Cache > 0 {
		when = append(when, "unless the same inputs were asked about in the last "+clause.Cache.String())
	}
	e.When = strings.Join(when, ", ")
	return e
}

// Print shows an explanation as text.
func (e Explanation) Print(out io.Writer) {
	line := func(label, text string) {
		if text != "" {
			fmt.Fprintln(out, label+diag.OneLine(text))
		}
	}
	line(e.At+": ", strings.TrimSuffix(e.Source+" -> "+e.Target, " -> "))
	line("  found by:  ", strings.Join(e.FoundBy, ", "))
	line("  written:   ", e.Writes)
	line("  TRUNCATE:  ", e.Truncates)
	line("  lanes:     ", e.Lanes)
	for _, hook := range e.Hooks {
		line("  hook ", fmt.Sprintf("%s (%s, ERROR %s)", hook.ID, hook.Mode, hook.Error))
		line("    when:    ", hook.When)
		line("    runs:    ", hook.Runs)
		line("    reads:   ", strings.Join(hook.Reads, ", "))
	}
}
