package mapping

import (
	"cmp"
	"slices"
	"strings"

	"github.com/trailhook/trailhook/filters"
	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/paramfile/ast"
	"github.com/trailhook/trailhook/sqlexec"
	"github.com/trailhook/trailhook/trail/change"
)

func (b *builder) hookSteps(beforeFilter bool) {
	for _, clause := range b.plan.Rule.Hooks {
		if clause.BeforeFilter != beforeFilter || b.problems != nil {
			continue
		}
		if site := b.clauseSite(clause); site != nil {
			b.plan.steps = append(b.plan.steps, step{slot: b.addSite(site)})
		}
	}
}

func (b *builder) addSite(site *Site) int {
	b.plan.Sites = append(b.plan.Sites, site)
	return len(b.plan.Sites) - 1
}

// offer is a value that a call may take.
type offer struct {
	expr     filters.Expr
	uses     filters.Uses
	required ast.Choice
	pos      diag.Pos
}

// clauseSite returns nil if it has reported a problem.
func (b *builder) clauseSite(clause *ast.Hook) *Site {
	var args []sqlexec.Arg
	var offers []offer
	b.lifted = false
	for _, entry := range clause.Params.Entries {
		expr, uses, err := b.scope.Compile(entry.Value)
		b.problems.Add(entry.Value.Pos, err)
		args = append(args, sqlexec.Arg{Name: entry.Name, Type: expr.Type})
		offers = append(offers, offer{expr, uses, cmp.Or(entry.Required, clause.Required), entry.Value.Pos})
	}
	if table := b.scope.Table; clause.Params.UseDefaults && table != nil {
		for i, column := range table.Columns {
			args = append(args, sqlexec.Arg{Name: ast.Ident{Text: column.Name}, Type: column.Type, Offered: true})
			offers = append(offers, offer{filters.ColumnExpr(table, i), filters.Uses{Columns: []int{i}}, clause.Required, clause.Pos})
		}
	}
	if b.problems != nil {
		return nil
	}
	site, err := b.bindSite(clause, args, offers)
	if err != nil {
		b.problems.Add(clause.Pos, err)
		return nil
	}
	site.nested = b.lifted
	return site
}

func (b *builder) bindSite(clause *ast.Hook, args []sqlexec.Arg, offers []offer) (*Site, error) {
	tables := ""
	if b.plan.Rule != nil {
		tables = b.plan.Rule.Source.String()
	}
	hook, err := b.Bind(tables, clause, args)
	if err != nil {
		return nil, err
	}
	site := &Site{Hook: hook, On: cmp.Or(clause.On, ast.OnAll)}
	for _, input := range hook.Inputs {
		given := offers[input.Arg]
		site.args = append(site.args, argument{b.storeAs(given.pos, "parameter "+input.Name, given.expr, input.Type), given.required})
		site.uses.Slots = append(site.uses.Slots, given.uses.Slots...)
		if given.required == ast.Unstated {
			site.uses.Columns = append(site.uses.Columns, given.uses.Columns...)
			site.uses.Befores = append(site.uses.Befores, given.uses.Befores...)
			site.uses.Tested = append(site.uses.Tested, given.uses.Tested...)
		}
	}
	return site, nil
}

// liftCall gives a @CALL a site of its own.
func (b *builder) liftCall(clause *ast.Hook, inputs []filters.Expr) (filters.Output, error) {
	clause.Scope, clause.OnError = ast.PerMap, ast.Final
	args, offers := make([]sqlexec.Arg, len(inputs)), make([]offer, len(inputs))
	for i, input := range inputs {
		args[i], offers[i] = sqlexec.Arg{Type: input.Type}, offer{expr: input, pos: clause.Pos}
	}
	site, err := b.bindSite(clause, args, offers)
	if err != nil {
		return filters.Output{}, err
	}
	outputs := site.Outputs
	if site.Call.Returns && len(outputs) > 1 {
		outputs = outputs[:len(outputs)-1]
	} else if site.Call.Returns {
		clause.AnyReturn = true
	}
	if len(outputs) == 0 || outputs[0].Index != outputs[len(outputs)-1].Index {
		return filters.Output{}, diag.Errorf(clause.Pos, "@CALL needs one result, and %s has %d", clause.ID, len(outputs)).Fix("call it in a SQLEXEC clause")
	}
	site.Lifted, b.lifted, b.read[site.Hook] = true, true, true
	return filters.Output{Type: outputs[0].Type, Slot: b.addSite(site), Index: outputs[0].Index}, nil
}

// output resolves id.name among the plan's hooks, those of earlier plans, and the root's.
func (b *builder) output(variables []*ast.Hook, id, name ast.Ident) (filters.Output, error) {
	named := func(site *Site) bool { return !site.Lifted && strings.EqualFold(site.Clause.ID.Text, id.Text) }
	var found filters.Output
	var outputs []sqlexec.Output
	found.Slot = slices.IndexFunc(b.plan.Sites, named)
	for _, plan := range slices.Backward(b.earlier) {
		if index := slices.IndexFunc(plan.Sites, named); found.Slot < 0 && index >= 0 {
			found.Slot = b.addSite(&Site{Hook: plan.Sites[index].Hook, Borrowed: true})
		}
	}
	if found.Slot >= 0 {
		hook := b.plan.Sites[found.Slot].Hook
		if outputs, b.read[hook] = hook.Outputs, true; name.Matches(db.ReturnValue) {
			b.codeRead[hook] = true
		}
	} else if variable := b.Variables[findHook(variables, id)]; variable != nil {
		outputs, found.Variable = variable.Outputs, &variable.Result
	} else {
		return found, diag.Errorf(id.Pos, "no hook with the ID %s runs before this, for this table", id).Missing()
	}
	index, err := filters.Find(name, sqlexec.OutputNames(outputs), "output", "hook "+id.String())
	if err != nil {
		return found, err
	}
	if twin := slices.IndexFunc(outputs[index+1:], func(o sqlexec.Output) bool { return o.Name == outputs[index].Name }); twin >= 0 {
		return found, diag.Errorf(name.Pos, "hook %s has two outputs called %s", id, name).Fix("rename one with AS")
	}
	found.Type, found.Index = outputs[index].Type, outputs[index].Index
	return found, nil
}

// settleHooks decides how each hook runs, now that all its readers are known.
func (b *builder) settleHooks() {
	for _, site := range slices.Backward(b.plan.Sites) {
		if site.Borrowed {
			continue
		}
		site.On &= b.plan.operations()
		read := b.read[site.Hook]
		site.Decide(sqlexec.Circumstances{OutputsUsed: read || site.Memo != nil && len(site.Memo.Clauses) > 1, CodeUsed: b.codeRead[site.Hook], RowCanBeSkipped: SkipsRows(b.plan.Rule)})
		query := site.Call.Select && (site.Clause.Routine == nil || site.Call.Pure)
		if query && read && !b.needed[site.Hook] && !site.Lifted && site.Clause.On&ast.OnDelete == 0 {
			site.On, site.SkipsDeletes = site.On&^ast.OnDelete, true
		} else if site.On&ast.OnDelete != 0 {
			b.need(site.uses)
		}
	}
}

// RootCall is a clause that runs with no row: at the root of a file, or as the FROM of a TABLE.
type RootCall struct {
	*sqlexec.Hook
	plan *Plan
}

// CompileRootCall compiles a clause that can read the given root clauses.
func (c *Compiler) CompileRootCall(clause *ast.Hook, variables []*ast.Hook) (*RootCall, error) {
	b := &builder{Compiler: c, plan: &Plan{}}
	b.openScope(nil, variables)
	b.scope.QuotedLiterals = true
	site := b.clauseSite(clause)
	if err := b.problems.Err(); err != nil {
		return nil, err
	}
	b.addSite(site)
	return &RootCall{Hook: site.Hook, plan: b.plan}, nil
}

// Arguments evaluates the inputs. They are nil if the call is to be skipped.
func (r *RootCall) Arguments() (change.Row, error) {
	return (&Task{Plan: r.plan}).Arguments(new(change.Arena))
}
