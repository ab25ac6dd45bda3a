package filters

import (
	"hash/fnv"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/trailhook/trailhook/internal/convert"
	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/paramfile/ast"
	"github.com/trailhook/trailhook/trail/change"
)

func (c *compiler) same(args []*ast.Expr) (Expr, error) { return c.compile(args[0]) }

func (c *compiler) getVal(args []*ast.Expr) (Expr, error) {
	if args[0].Qualifier.Text == "" {
		return Expr{}, misused(args[0].Pos, "@GETVAL", "reads a hook's output")
	}
	return c.compile(args[0])
}

// columnArgument resolves an argument that can only be a column.
func (c *compiler) columnArgument(function string, arg *ast.Expr) (int, error) {
	if arg.Kind != ast.Name || arg.Qualifier.Text != "" {
		return 0, misused(arg.Pos, function, "takes a column")
	}
	return FindColumn(c.Table, arg.Ident())
}

func (c *compiler) after(args []*ast.Expr) (Expr, error) {
	index, err := c.columnArgument("@AFTER", args[0])
	if err != nil {
		return Expr{}, err
	}
	c.uses.Columns = append(c.uses.Columns, index)
	return ColumnExpr(c.Table, index), nil
}

func (c *compiler) before(args []*ast.Expr) (Expr, error) {
	index, err := c.columnArgument("@BEFORE", args[0])
	if err != nil {
		return Expr{}, err
	}
	c.uses.Befores, c.uses.Varies = append(c.uses.Befores, index), true
	column := &c.Table.Columns[index]
	return Expr{Type: column.Type, Eval: func(env *Env) (value change.Value) {
		switch record := env.Record; {
		case record.Before != nil:
			value = record.Before[index]
		case record.Kind != change.Update:
			return missing
		case column.Logged:
			value = record.After[index]
		}
		if value.State == change.Missing {
			env.Absent = column
		}
		return value
	}}, nil
}

func (c *compiler) beforeAfter(args []*ast.Expr) (Expr, error) {
	index, err := c.columnArgument("@BEFOREAFTER", args[0])
	if err != nil {
		return Expr{}, err
	}
	c.uses.Columns, c.uses.Varies = append(c.uses.Columns, index), true
	current := ColumnExpr(c.Table, index)
	return Expr{Type: current.Type, Eval: func(env *Env) change.Value {
		if old := env.Record.Before; old != nil && old[index].State != change.Missing {
			return old[index]
		}
		return current.Eval(env)
	}}, nil
}

// inRange puts each row in one of n buckets, by a hash that stays the same in every version.
func (c *compiler) inRange(args []*ast.Expr) (Expr, error) {
	bucket, _ := strconv.ParseUint(args[0].Text, 10, 32)
	buckets, _ := strconv.ParseUint(args[1].Text, 10, 32)
	if bucket < 1 || bucket > buckets {
		return Expr{}, misused(args[0].Pos, "@RANGE", "begins with a number from 1 to n, and n")
	} else if err := c.needsRow("@RANGE"); err != nil {
		return Expr{}, err
	}
	columns, key := slices.Clone(args[2:]), c.Key
	for _, column := range c.Table.Columns {
		if column.Key && c.Key == nil {
			key = append(key, ast.Ident{Text: column.Name})
		}
	}
	for _, name := range key {
		if len(args) == 2 {
			columns = append(columns, &ast.Expr{Pos: args[0].Pos, Kind: ast.Function, Text: "@AFTER", Args: []*ast.Expr{{Pos: args[0].Pos, Text: name.Text, Quoted: name.Quoted}}})
		}
	}
	if len(columns) == 0 {
		return Expr{}, misused(args[0].Pos, "@RANGE", "needs columns where the table has no key")
	}
	values, err := c.compileAll(columns)
	return Expr{Type: integer, Eval: func(env *Env) change.Value {
		hash := fnv.New64a()
		for _, value := range values {
			next := value.Eval(env)
			if next.State == change.Missing {
				return missing
			}
			_, _ = io.WriteString(hash, next.Data+"\x00") // A hash does not fail.
		}
		return truth(hash.Sum64()*0x9E3779B97F4A7C15>>32%buckets == bucket-1)
	}}, err
}

func (c *compiler) needsRow(what string) error {
	if c.Table == nil {
		return diag.Errorf(diag.Pos{}, "%s needs a row, and a SQLEXEC at the root has none", what)
	}
	return nil
}

func (c *compiler) token(args []*ast.Expr) (Expr, error) {
	if args[0].Kind != ast.String && args[0].Kind != ast.Name {
		return Expr{}, misused(args[0].Pos, "@TOKEN", "takes a name in quotes")
	}
	name := args[0].Text
	c.uses.Varies = true
	return Expr{Type: convert.String, Eval: func(env *Env) change.Value {
		for _, token := range env.Record.Tokens {
			if strings.EqualFold(token.Name, name) {
				return token.Value
			}
		}
		return missing
	}}, c.needsRow("@TOKEN")
}

// call makes the expression wait for the routine, so it is called only where its branch is taken.
func (c *compiler) call(args []*ast.Expr) (Expr, error) {
	name := args[0]
	routine := ast.Pattern{Pos: name.Pos, Schema: name.Qualifier, Name: name.Ident()}
	if name.Kind == ast.String {
		if schema, bare, qualified := strings.Cut(name.Text, "."); qualified {
			routine.Schema.Text, routine.Name.Text = schema, bare
		}
	} else if name.Kind != ast.Name {
		return Expr{}, misused(name.Pos, "@CALL", "begins with a routine's name")
	}
	return c.lift(&ast.Hook{Pos: name.Pos, ID: routine.Name, Routine: &routine}, args[1:])
}

func (c *compiler) dbFunction(args []*ast.Expr) (Expr, error) {
	sql, err := spelled("@DBFUNCTION", args[0])
	if err != nil {
		return Expr{}, err
	}
	return c.lift(&ast.Hook{Pos: args[0].Pos, ID: ast.Ident{Text: "dbfunction"}, Query: "SELECT " + sql}, nil)
}

// spelled returns an argument that can only be a string, in either kind of quotes.
func spelled(function string, arg *ast.Expr) (string, error) {
	if arg.Kind != ast.String && (arg.Kind != ast.Name || !arg.Quoted) {
		return "", misused(arg.Pos, function, "needs text in quotes here")
	}
	return arg.Text, nil
}

func (c *compiler) lift(clause *ast.Hook, args []*ast.Expr) (Expr, error) {
	if err := c.needsRow("a call"); err != nil {
		return Expr{}, err
	}
	inputs, err := c.compileAll(args)
	if err != nil {
		return Expr{}, err
	}
	output, err := c.Call(clause, inputs)
	result := c.output(output)
	return Expr{Type: output.Type, Eval: func(env *Env) change.Value {
		if env.Results[output.Slot] == nil {
			for _, input := range inputs {
				input.Eval(env) // An inner call comes first.
			}
			if !env.Waits {
				env.Waits, env.Slot = true, output.Slot
			}
		}
		return result.Eval(env)
	}}, err
}
