package sqlexec

import (
	"context"
	"slices"
	"strings"

	"github.com/trailhook/trailhook/internal/convert"
	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/paramfile/ast"
	"github.com/trailhook/trailhook/trail/change"
)

// candidate is an overload that the arguments can fill.
type candidate struct {
	routine  *db.Routine
	supplied []bool
	inputs   []Input
	// distance grows as the arguments' types and number stray from the parameters'.
	distance int
}

func (b *Binder) bindRoutine(ctx context.Context, hook *Hook, args []Arg) (*db.Routine, db.Template, error) {
	name := *hook.Clause.Routine
	overloads, err := b.overloads(ctx, name)
	if err != nil {
		return nil, db.Template{}, err
	}
	var fitting []candidate
	var misfit error
	for _, routine := range overloads {
		if found, err := fit(routine, args); err == nil {
			fitting = append(fitting, found)
		} else {
			misfit = err
		}
	}
	slices.SortStableFunc(fitting, func(a, b candidate) int { return a.distance - b.distance })
	switch {
	case len(fitting) == 0 && len(overloads) == 1:
		return nil, db.Template{}, misfit
	case len(fitting) == 0:
		return nil, db.Template{}, diag.Errorf(name.Pos, "no form of %s takes these parameters", name).Fix("there are %s", signatures(overloads))
	case len(fitting) > 1 && fitting[0].distance == fitting[1].distance:
		return nil, db.Template{}, diag.Errorf(name.Pos, "these parameters fit both %s and %s", Signature(fitting[0].routine), Signature(fitting[1].routine)).
			Fix("call the one you mean in a QUERY, with casts")
	}
	best := fitting[0]
	hook.Inputs = best.inputs
	return best.routine, b.Calls.Invocation(best.routine, best.supplied), nil
}

// overloads returns the routines of a name, spelt exactly if there are such.
func (b *Binder) overloads(ctx context.Context, name ast.Pattern) ([]*db.Routine, error) {
	all, known := b.routines[name.Name.Text]
	if !known {
		var err error
		if all, err = b.Calls.Routines(ctx, name.Name.Text); err != nil {
			return nil, err
		}
		b.routines[name.Name.Text] = all
	}
	found := slices.DeleteFunc(slices.Clone(all), func(routine *db.Routine) bool {
		return !name.Name.Matches(routine.Name) || name.Schema.Text == "" && !routine.Visible || name.Schema.Text != "" && !name.Schema.Matches(routine.Schema)
	})
	if exact := slices.DeleteFunc(slices.Clone(found), func(routine *db.Routine) bool { return routine.Name != name.Name.Text }); len(exact) > 0 {
		return exact, nil
	} else if len(found) > 0 {
		return found, nil
	}
	others, err := b.Calls.Routines(ctx, "")
	if err != nil {
		return nil, err
	}
	var names []string
	for _, routine := range others {
		if routine.Visible && name.Schema.Text == "" {
			names = append(names, routine.Name)
		} else {
			names = append(names, routine.Schema+"."+routine.Name)
		}
	}
	return nil, diag.Errorf(name.Pos, "there is no procedure or function %s", name).Missing().Fix("%s", diag.Suggest(name.String(), names, "`trailhook procs` lists them"))
}

func fit(routine *db.Routine, args []Arg) (candidate, error) {
	found := candidate{routine: routine, supplied: make([]bool, len(routine.Params))}
	used, position := make([]bool, len(args)), 0
	var lacking *db.Param
	for i, param := range routine.Params {
		if !param.In {
			continue
		}
		arg := findArg(args, param.Name)
		if position++; position <= len(args) && args[position-1].Name.Text == "" {
			arg = position - 1
		}
		switch {
		case arg >= 0:
			found.supplied[i], used[arg] = true, true
			found.inputs = append(found.inputs, Input{Name: param.Name, Arg: arg})
			found.distance += typeDistance(args[arg].Type, param.Type)
		case param.Optional:
			found.distance++
		case lacking == nil:
			lacking = &param
		}
	}
	for i, arg := range args {
		switch {
		case used[i]:
		case arg.Offered:
			found.distance += 1000
		case arg.Name.Text == "":
			return found, diag.Errorf(diag.Pos{}, "%s does not take %d arguments", Signature(routine), len(args))
		default:
			return found, diag.Errorf(arg.Name.Pos, "%s has no input parameter %s", Signature(routine), arg.Name)
		}
	}
	if lacking != nil {
		return found, diag.Errorf(diag.Pos{}, "parameter %s of %s is not given and has no default", lacking.Name, Signature(routine)).Fix("%s", routine.Unseen)
	}
	return found, nil
}

func typeDistance(from, to change.Type) int {
	conversion, err := convert.Plan(from, to)
	switch {
	case from.Name == to.Name:
		return 0
	case err != nil:
		return 500
	case from.Class == to.Class && conversion.Apply == nil:
		return 10 + to.Bits/16
	case from.Class == to.Class:
		return 20 - to.Bits/16
	case from.Numeric() && to.Class == change.Decimal:
		return 30
	case from.Numeric() && to.Numeric() || from.Temporal() && to.Temporal():
		return 40
	}
	return 100
}

// Signature shows a routine as its declaration would.
func Signature(routine *db.Routine) string {
	params := make([]string, len(routine.Params))
	for i, param := range routine.Params {
		params[i] = strings.TrimSpace(strings.TrimPrefix(ParamMode(param)+" ", "IN ") + param.Name + " " + param.Type.Name)
		if param.Optional {
			params[i] += " DEFAULT"
		}
	}
	return routine.Schema + "." + routine.Name + "(" + strings.Join(params, ", ") + ")"
}

// ParamMode returns IN, OUT or INOUT.
func ParamMode(param db.Param) string {
	switch {
	case param.In && param.Out:
		return "INOUT"
	case param.Out:
		return "OUT"
	}
	return "IN"
}

func signatures(routines []*db.Routine) string {
	texts := make([]string, len(routines))
	for i, routine := range routines {
		texts[i] = Signature(routine)
	}
	return strings.Join(texts, " and ")
}
