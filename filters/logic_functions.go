package filters

import (
	"slices"
	"strings"

	"github.com/trailhook/trailhook/internal/convert"
	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/paramfile/ast"
	"github.com/trailhook/trailhook/trail/change"
)

var states = map[string]change.State{
	"PRESENT": change.Present, "NULL": change.Null, "MISSING": change.Missing, "INVALID": change.Invalid,
}

func stateArgument(function string, arg *ast.Expr) (change.State, error) {
	state, known := states[strings.ToUpper(arg.Text)]
	if !known {
		return 0, misused(arg.Pos, function, "does not know the state "+arg.Text)
	}
	return state, nil
}

func (c *compiler) colStat(args []*ast.Expr) (Expr, error) {
	state, err := stateArgument("@COLSTAT", args[0])
	if state == change.Present {
		err = misused(args[0].Pos, "@COLSTAT", "has no value to make present")
	}
	return constant(convert.String, change.Value{State: state}), err
}

func (c *compiler) colTest(args []*ast.Expr) (Expr, error) {
	var wanted [change.Invalid + 1]bool
	for _, arg := range args[1:] {
		state, err := stateArgument("@COLTEST", arg)
		if err != nil {
			return Expr{}, err
		}
		wanted[state] = true
	}
	return c.testState(args[0], wanted, wanted[change.Missing] || wanted[change.Present])
}

// presenceTests gives the states for which column = @WORD holds.
var presenceTests = map[string][]change.State{
	"@PRESENT": {change.Present, change.Null}, "@ABSENT": {change.Missing}, "@NULL": {change.Null},
}

func (c *compiler) presence(subject *ast.Expr, word string, equal bool) (Expr, error) {
	var wanted [change.Invalid + 1]bool
	for state := range wanted {
		wanted[state] = slices.Contains(presenceTests[word], change.State(state)) == equal
	}
	return c.testState(subject, wanted, word != "@NULL")
}

// caseOf compares a value with each test, and yields the result of the first that is equal.
func (c *compiler) caseOf(args []*ast.Expr) (Expr, error) {
	subject, err := c.compile(args[0])
	if err != nil {
		return Expr{}, err
	}
	return c.branches(args[1:], func(tree *ast.Expr) (Expr, error) {
		test, err := c.compile(tree)
		if err == nil {
			test, err = comparison("=", subject, test)
		}
		return test, diag.At(tree.Pos, err)
	})
}

func (c *compiler) oneOf(args []*ast.Expr) (Expr, error) {
	exprs, err := c.compileAll(args)
	if err != nil {
		return Expr{}, err
	}
	tests := exprs[1:]
	for i := range tests {
		if tests[i], err = comparison("=", exprs[0], tests[i]); err != nil {
			return Expr{}, diag.At(args[i+1].Pos, err)
		}
	}
	return Expr{Type: convert.Integer, Eval: func(env *Env) change.Value {
		result := no
		for _, test := range tests {
			if value := test.Eval(env); IsTrue(value) || env.Waits {
				return value
			} else if value.State != change.Present {
				result = worst(result, value)
			}
		}
		return result
	}}, nil
}

// coalesce passes over NULL and a hook's missing output. A column that the log lacks may have a value, so it is not passed over.
func (c *compiler) coalesce(args []*ast.Expr) (Expr, error) {
	choices, err := c.compileAll(args)
	if err != nil {
		return Expr{}, err
	}
	common, err := unify(choices)
	return Expr{Type: common, Eval: func(env *Env) (value change.Value) {
		for _, choice := range choices {
			absent := env.Absent
			env.Absent = nil
			if value = choice.Eval(env); env.Waits || value.State == change.Missing && env.Absent != nil {
				break
			}
			if env.Absent = absent; value.State == change.Present || value.State == change.Invalid {
				break
			}
		}
		return value
	}}, err
}

// testState compiles a test of a value's state. Unless it asks for absence, it is missing
// where the log lacks the column, as a comparison would be.
func (c *compiler) testState(tree *ast.Expr, wanted [change.Invalid + 1]bool, asksForAbsence bool) (Expr, error) {
	columns, befores := len(c.uses.Columns), len(c.uses.Befores)
	subject, err := c.compile(tree)
	if asksForAbsence {
		c.uses.Tested = slices.Concat(c.uses.Tested, c.uses.Columns[columns:], c.uses.Befores[befores:])
	}
	return Expr{Type: convert.Integer, Eval: func(env *Env) change.Value {
		earlier := env.Absent
		env.Absent = nil
		value := subject.Eval(env)
		if value.State == change.Missing && env.Absent != nil && !asksForAbsence {
			return missing
		}
		env.Absent = earlier
		return truth(wanted[value.State] || asksForAbsence && wanted[change.Missing] && value == change.Unmatched)
	}}, err
}

func (c *compiler) eval(args []*ast.Expr) (Expr, error) { return c.branches(args, c.condition) }

// branches compiles pairs of a condition and its result, and perhaps a last result for all else.
func (c *compiler) branches(args []*ast.Expr, condition func(*ast.Expr) (Expr, error)) (Expr, error) {
	var conditions, results []Expr
	for i, arg := range args {
		list, compile := &results, c.compile
		if i%2 == 0 && i < len(args)-1 {
			list, compile = &conditions, condition
		}
		expr, err := compile(arg)
		if err != nil {
			return Expr{}, err
		}
		*list = append(*list, expr)
	}
	return choice(conditions, results)
}

// choice yields the result of the first true condition. As in SQL's CASE, NULL is not true.
func choice(conditions, results []Expr) (Expr, error) {
	common, err := unify(results)
	return Expr{Type: common, Eval: func(env *Env) change.Value {
		for i, condition := range conditions {
			switch value := condition.Eval(env); {
			case env.Waits || value.State == change.Missing:
				return missing
			case value.State == change.Invalid:
				return invalid
			case IsTrue(value):
				return results[i].Eval(env)
			}
		}
		if len(results) > len(conditions) {
			return results[len(conditions)].Eval(env)
		}
		return missing
	}}, err
}

// unify converts the branches of a choice to one type, which it returns.
func unify(branches []Expr) (change.Type, error) {
	var common change.Type
	for _, branch := range branches {
		if branch.Constant && branch.Eval(nil).State != change.Present {
			continue
		}
		switch t := convert.Widest(branch.Type); {
		case common.Class == "" || common.Class == t.Class && common.Name == t.Name:
			common = t
		case common.Numeric() && t.Numeric():
			common = convert.Number
		default:
			common = convert.String
		}
	}
	if common.Class == "" {
		common = convert.String
	}
	if variable := slices.IndexFunc(branches, func(e Expr) bool { return !e.Constant }); variable >= 0 && common.Class == change.Text {
		if own := convert.Widest(branches[variable].Type); literalsFit(branches, own) {
			common = own
		}
	}
	for i := range branches {
		var err error
		if branches[i], err = branches[i].as(common); err != nil {
			return common, diag.At(diag.Pos{}, err)
		}
	}
	return common, nil
}

// literalsFit reports whether every branch is of a non-numeric type, or a literal that spells one of its values.
func literalsFit(branches []Expr, to change.Type) bool {
	return !to.Numeric() && !slices.ContainsFunc(branches, func(branch Expr) bool {
		if !branch.Constant {
			return convert.Widest(branch.Type).Name != to.Name
		}
		_, err := branch.as(to)
		return err != nil
	})
}
