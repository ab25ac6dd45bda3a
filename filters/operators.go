package filters

import (
	"cmp"
	"strings"

	"github.com/trailhook/trailhook/internal/convert"
	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/paramfile/ast"
	"github.com/trailhook/trailhook/trail/change"
)

// verdicts gives a comparison's result for less, equal and greater.
var verdicts = map[string][3]change.Value{
	"=": {no, yes, no}, "<>": {yes, no, yes}, "<": {yes, no, no}, "<=": {yes, yes, no}, ">": {no, no, yes}, ">=": {no, yes, yes},
}

func (c *compiler) operator(tree *ast.Expr) (Expr, error) {
	if tree.Text == "AND" || tree.Text == "OR" {
		return c.connective(tree)
	}
	if test := tree.Args[1]; test.Kind == ast.Function && presenceTests[test.Text] != nil && (tree.Text == "=" || tree.Text == "<>") {
		return c.presence(tree.Args[0], test.Text, tree.Text == "=")
	}
	operands, err := c.compileAll(tree.Args)
	if err != nil {
		return Expr{}, err
	}
	if _, compares := verdicts[tree.Text]; compares {
		return comparison(tree.Text, operands[0], operands[1])
	}
	return arithmetic(tree.Text, operands[0], operands[1])
}

// binary applies a function to two values if both are present.
func binary(result change.Type, left, right Expr, apply func(a, b string) change.Value) Expr {
	return Expr{Type: result, Constant: left.Constant && right.Constant, Eval: func(env *Env) change.Value {
		a, b := left.Eval(env), right.Eval(env)
		if a.State != change.Present || b.State != change.Present {
			return worst(a, b)
		}
		return apply(a.Data, b.Data)
	}}
}

// condition compiles an expression to one that yields 0 for false.
func (c *compiler) condition(tree *ast.Expr) (Expr, error) {
	expr, err := c.compile(tree)
	switch {
	case err != nil || expr.Type.Class == change.Int:
		return expr, err
	case expr.Type.Numeric() || expr.Type.Class == change.Bool:
		return comparison("<>", expr, constant(convert.Integer, no))
	}
	return Expr{}, diag.Errorf(tree.Pos, "a value of type %s is not a condition", expr.Type.Name).Fix("compare it with something")
}

// connective follows SQL: one deciding operand decides, whatever the other is.
func (c *compiler) connective(tree *ast.Expr) (Expr, error) {
	left, err := c.condition(tree.Args[0])
	if err != nil {
		return Expr{}, err
	}
	right, err := c.condition(tree.Args[1])
	deciding := tree.Text == "OR"
	decides := func(value change.Value) bool { return value.State == change.Present && IsTrue(value) == deciding }
	return Expr{Type: convert.Integer, Eval: func(env *Env) change.Value {
		a := left.Eval(env)
		if decides(a) || env.Waits {
			return truth(deciding)
		}
		b := right.Eval(env)
		switch {
		case decides(b):
			return truth(deciding)
		case a.State == change.Present && b.State == change.Present:
			return truth(!deciding)
		}
		return worst(a, b)
	}}, err
}

func comparison(operator string, left, right Expr) (Expr, error) {
	common, compare := ordering(left, right)
	if compare == nil {
		if operator != "=" && operator != "<>" {
			return Expr{}, diag.Errorf(diag.Pos{}, "values of type %s have no order here", common.Name).Fix("use = or <>, or compare them in a SQLEXEC")
		}
		compare = strings.Compare
	}
	left, leftErr := left.as(common)
	right, rightErr := right.as(common)
	verdict := verdicts[operator]
	return binary(convert.Integer, left, right, func(a, b string) change.Value { return verdict[compare(a, b)+1] }), cmp.Or(leftErr, rightErr)
}

// ordering returns the type in which two operands are compared, and its order if it has one.
func ordering(left, right Expr) (change.Type, func(a, b string) int) {
	a, b := left.Type, right.Type
	if a.Class == change.Text || a.Class == change.Date && b.Temporal() {
		a, b = b, a
	}
	switch {
	case a.Numeric() || b.Numeric():
		return convert.Number, compareNumbers
	case a.Temporal():
		if a.Class == change.Date || a.Name == convert.Clock.Name && b.Class == change.Instant {
			a = change.Type{Class: change.Timestamp}
			if b.Class == change.Instant {
				a.Class = change.Instant
			}
		}
		return convert.Widest(a), compareMoments
	case a.Class == change.Text && (a.Padded || b.Padded):
		return convert.String, compareTrimmed
	case a.Class == change.Native || a.Class == change.JSON || a.Class == change.Interval:
		return a, nil
	}
	return convert.Widest(a), strings.Compare
}

func compareTrimmed(a, b string) int {
	return strings.Compare(strings.TrimRight(a, " "), strings.TrimRight(b, " "))
}

func compareMoments(a, b string) int {
	first, _ := convert.ParseMoment(a)
	second, _ := convert.ParseMoment(b)
	return first.Compare(second)
}

// compareNumbers orders canonical decimals by their digits. NaN is above every number.
func compareNumbers(a, b string) int {
	if x, whole := smallInteger(a); whole {
		if y, whole := smallInteger(b); whole {
			return cmp.Compare(x, y)
		}
	}
	if a == "NaN" || b == "NaN" {
		return cmp.Compare(strings.Count(a, "NaN"), strings.Count(b, "NaN"))
	}
	signA, wholeA, fractionA := splitNumber(a)
	signB, wholeB, fractionB := splitNumber(b)
	if signA != signB {
		return cmp.Compare(signA, signB)
	}
	if wholeA == "Infinity" || wholeB == "Infinity" {
		return signA * cmp.Compare(strings.Count(wholeA, "I"), strings.Count(wholeB, "I"))
	}
	return signA * cmp.Or(cmp.Compare(len(wholeA), len(wholeB)), strings.Compare(wholeA, wholeB), strings.Compare(fractionA, fractionB))
}

func splitNumber(number string) (sign int, whole, fraction string) {
	digits, negative := strings.CutPrefix(number, "-")
	whole, fraction, _ = strings.Cut(digits, ".")
	whole, fraction = strings.TrimLeft(whole, "0"), strings.TrimRight(fraction, "0")
	switch {
	case whole == "" && fraction == "":
		return 0, "", ""
	case negative:
		return -1, whole, fraction
	}
	return 1, whole, fraction
}
