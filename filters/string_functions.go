package filters

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/trailhook/trailhook/internal/convert"
	"github.com/trailhook/trailhook/paramfile/ast"
	"github.com/trailhook/trailhook/trail/change"
)

// strict compiles a function that passes on any state but present. Argument i is converted to
// types[i], and further arguments go through the types again.
func (c *compiler) strict(args []*ast.Expr, result change.Type, types []change.Type, apply func([]string) change.Value) (Expr, error) {
	operands := make([]Expr, len(args))
	allConstant := true
	for i, arg := range args {

		var err error
		if operands[i], err = c.compileAs(arg, types[i%len(types)]); err != nil {
			return Expr{}, err
		}
		allConstant = allConstant && operands[i].Constant
	}
	// One goroutine evaluates a plan, and no expression contains itself.
	data := make([]string, len(args))
	return Expr{Type: result, Constant: allConstant, Eval: func(env *Env) change.Value {
		state := change.Of("")
		for i := range operands {
			value := operands[i].Eval(env)
			if data[i] = value.Data; value.State != change.Present {
				state = worst(state, value)
			}
		}
		if state.State != change.Present {
			return state
		}
		return apply(data)
	}}, nil
}

var (
	text    = convert.String
	integer = convert.Integer
	texts   = []change.Type{text}
)

func whole(number int) change.Value { return change.Of(strconv.Itoa(number)) }

// count reads an argument that was converted to an integer.
func count(data string) int {
	number, _ := strconv.Atoi(data)
	return number
}

// prefix returns the first characters of a text.
func prefix(data string, characters int) string {
	for offset := range data {
		if characters--; characters < 0 {
			return data[:offset]
		}
	}
	return data
}

func (c *compiler) strEq(args []*ast.Expr) (Expr, error) {
	return c.strict(args, integer, texts, func(in []string) change.Value { return truth(compareTrimmed(in[0], in[1]) == 0) })
}

func (c *compiler) strFind(args []*ast.Expr) (Expr, error) {
	return c.strict(args, integer, []change.Type{text, text, integer}, func(in []string) change.Value {
		skipped := 0
		if len(in) == 3 {
			skipped = len(prefix(in[0], count(in[2])-1))
		}
		found := strings.Index(in[0][skipped:], in[1])
		if found < 0 {
			return no
		}
		return whole(utf8.RuneCountInString(in[0][:skipped+found]) + 1)
	})
}

func rewrites(rewrite func(string) string) func(*compiler, []*ast.Expr) (Expr, error) {
	return func(c *compiler, args []*ast.Expr) (Expr, error) {
		return c.strict(args, text, texts, func(in []string) change.Value { return change.Of(rewrite(in[0])) })
	}
}

func (c *compiler) strCat(args []*ast.Expr) (Expr, error) {
	return c.strict(args, text, texts, func(in []string) change.Value { return change.Of(strings.Join(in, "")) })
}

func (c *compiler) strNCat(args []*ast.Expr) (Expr, error) {
	return c.strict(args, text, []change.Type{text, integer}, func(in []string) change.Value {
		var joined strings.Builder
		for i := 0; i < len(in); i += 2 {
			joined.WriteString(prefix(in[i], count(in[i+1])))
		}
		return change.Of(joined.String())
	})
}

// strCmp serves @STRNCMP too, whose third argument limits the characters compared.
func (c *compiler) strCmp(args []*ast.Expr) (Expr, error) {
	return c.strict(args, integer, []change.Type{text, text, integer}, func(in []string) change.Value {
		if len(in) == 3 {
			return whole(compareTrimmed(prefix(in[0], count(in[2])), prefix(in[1], count(in[2]))))
		}
		return whole(compareTrimmed(in[0], in[1]))
	})
}

func (c *compiler) strExt(args []*ast.Expr) (Expr, error) {
	return c.strict(args, text, []change.Type{text, integer, integer}, func(in []string) change.Value {
		head := prefix(in[0], count(in[2]))
		return change.Of(head[len(prefix(head, count(in[1])-1)):])
	})
}

func (c *compiler) strLen(args []*ast.Expr) (Expr, error) {
	return c.strict(args, integer, texts, func(in []string) change.Value { return whole(utf8.RuneCountInString(in[0])) })
}

// strSub applies its pairs in turn, so a later one sees what an earlier one has put in.
func (c *compiler) strSub(args []*ast.Expr) (Expr, error) {
	return c.strict(args, text, texts, func(in []string) change.Value {
		result := in[0]
		for i := 1; i < len(in); i += 2 {
			if in[i] != "" {
				result = strings.ReplaceAll(result, in[i], in[i+1])
			}
		}
		return change.Of(result)
	})
}

func (c *compiler) numStr(args []*ast.Expr) (Expr, error) {
	toNumber, _ := convert.Plan(text, convert.Number)
	return c.strict(args, convert.Number, texts, func(in []string) change.Value {
		if number, err := toNumber.Apply(in[0]); err == nil {
			return change.Of(number)
		}
		return invalid
	})
}

// strNum pads a number to a length in which its sign does not count. It never cuts one.
func (c *compiler) strNum(args []*ast.Expr) (_ Expr, err error) {
	mode, width := strings.ToUpper(args[1].Text), 0
	switch mode {
	case "LEFT":
	case "LEFTSPACE", "RIGHT", "RIGHTZERO":
		width, err = c.width("@STRNUM", args[2:])
	default:
		err = misused(args[1].Pos, "@STRNUM", "does not know the mode "+args[1].Text)
	}
	if err != nil {
		return Expr{}, err
	}
	return c.strict(args[:1], text, []change.Type{convert.Number}, func(in []string) change.Value {
		digits := strings.TrimPrefix(in[0], "-")
		lacking := max(width-len(digits), 0)
		if len(args) == 2 {
			lacking = max(width-len(in[0]), 0) // The column has no room for the sign besides.
		}
		switch mode {
		case "RIGHT":
			return change.Of(strings.Repeat(" ", lacking) + in[0])
		case "RIGHTZERO":
			return change.Of(in[0][:len(in[0])-len(digits)] + strings.Repeat("0", lacking) + digits)
		}
		return change.Of(in[0] + strings.Repeat(" ", lacking))
	})
}
