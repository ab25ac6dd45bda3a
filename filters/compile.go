package filters

import (
	"slices"
	"strconv"
	"strings"

	"github.com/cockroachdb/apd/v3"

	"github.com/trailhook/trailhook/internal/convert"
	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/paramfile/ast"
	"github.com/trailhook/trailhook/trail/change"
)

// Output is where an expression finds one output of a hook.
type Output struct {
	Type change.Type
	// Slot and Index locate it in Env.Results, unless it is a root clause's and Variable is set.
	Slot, Index int
	Variable    *change.Row
}

// Scope is what the names in an expression can mean.
type Scope struct {
	// Table is nil at the root of a file, where there is no row.
	Table *change.Table
	// QuotedLiterals makes "x" a string.
	QuotedLiterals bool
	Group          string
	GroupKind      ast.GroupKind
	Env            ast.Env
	// StoredKey, if set, returns a key of the credential store, or "" if there is none of that name.
	StoredKey func(name string) (string, error)
	// Key names the columns that @RANGE takes by default, if they are not the table's key.
	Key []ast.Ident
	// Width is the length of the column that the next expression is for, or zero.
	Width int
	// Output resolves id.name.
	Output func(id, name ast.Ident) (Output, error)
	// Call gives @CALL or @DBFUNCTION a hook of its own.
	Call func(clause *ast.Hook, args []Expr) (Output, error)
}

type compiler struct {
	*Scope
	uses Uses
}

// Compile compiles an expression. Its errors have a position.
func (s *Scope) Compile(tree *ast.Expr) (Expr, Uses, error) {
	c := compiler{Scope: s}
	expr, err := c.compile(tree)
	return expr, c.uses, err
}

// CompileCondition is Compile for an expression whose value goes to IsTrue.
func (s *Scope) CompileCondition(tree *ast.Expr) (Expr, Uses, error) {
	c := compiler{Scope: s}
	expr, err := c.condition(tree)
	return expr, c.uses, err
}

func (c *compiler) compile(tree *ast.Expr) (expr Expr, err error) {
	switch tree.Kind {
	case ast.Number:
		expr, err = number(tree.Text)
	case ast.String:
		expr = constant(convert.String, change.Of(tree.Text))
	case ast.Name:
		expr, err = c.name(tree)
	case ast.Operator:
		expr, err = c.operator(tree)
	case ast.Function:
		if presenceTests[tree.Text] != nil {
			err = diag.Errorf(tree.Pos, "%s stands only in column = %[1]s or column <> %[1]s", tree.Text)
		} else if err = checkCall(tree); err == nil {
			expr, err = functions[tree.Text].compile(c, tree.Args)
		}
	}
	if err != nil {
		return Expr{}, diag.At(tree.Pos, err)
	}
	return expr, nil
}

func (c *compiler) compileAll(trees []*ast.Expr) ([]Expr, error) {
	exprs := make([]Expr, len(trees))
	for i, tree := range trees {
		var err error
		if exprs[i], err = c.compile(tree); err != nil {
			return nil, err
		}
	}
	return exprs, nil
}

func (c *compiler) compileAs(tree *ast.Expr, to change.Type) (Expr, error) {
	expr, err := c.compile(tree)
	if err == nil {
		expr, err = expr.as(to)
	}
	return expr, diag.At(tree.Pos, err)
}

func number(text string) (Expr, error) {
	if whole, err := strconv.ParseInt(text, 10, 64); err == nil {
		return constant(convert.Integer, change.Of(strconv.FormatInt(whole, 10))), nil
	}
	var exact apd.Decimal
	if !convert.ParseNumber(text, &exact) {
		return Expr{}, diag.Errorf(diag.Pos{}, "the number %.40s is out of range", text)
	}
	return constant(convert.Number, change.Of(exact.Text('f'))), nil
}

func (c *compiler) name(tree *ast.Expr) (Expr, error) {
	if tree.Qualifier.Text != "" {
		output, err := c.Output(tree.Qualifier, tree.Ident())
		return c.output(output), err
	}
	if tree.Quoted && c.QuotedLiterals {
		return constant(convert.String, change.Of(tree.Text)), nil
	}
	index, err := FindColumn(c.Table, tree.Ident())
	if err != nil {
		if !tree.Quoted && strings.EqualFold(tree.Text, "NULL") {
			return constant(convert.String, null), nil
		}
		return Expr{}, err
	}
	c.uses.Columns = append(c.uses.Columns, index)
	return ColumnExpr(c.Table, index), nil
}

// ColumnExpr reads one column of the current image.
func ColumnExpr(table *change.Table, index int) Expr {
	column := &table.Columns[index]
	return Expr{Type: column.Type, Column: column, Index: index, Eval: func(env *Env) change.Value {
		value := env.Row[index]
		if value.State == change.Missing {
			env.Absent = column
		}
		return value
	}}
}

// FindColumn resolves a source column's name.
func FindColumn(table *change.Table, name ast.Ident) (int, error) {
	if table == nil {
		return 0, diag.Errorf(name.Pos, "%s is not a value here: a SQLEXEC at the root has no row", name).Fix("put a literal in 'single quotes'")
	}
	if slices.ContainsFunc(table.Computed, name.Matches) {
		return 0, diag.Errorf(name.Pos, "column %s of %s is generated, and the log does not carry it", name, table.Name).Fix("use the columns that it is computed from")
	}
	return Find(name, table.ColumnNames(), "column", table.Name.String())
}

// Find resolves a name among an owner's names, exactly or else without regard to case.
func Find(name ast.Ident, names []string, noun, owner string) (int, error) {
	switch found := name.Find(names); len(found) {
	case 1:
		return found[0], nil
	case 0:
		return 0, diag.Errorf(name.Pos, "%s has no %s %s", owner, noun, name).
			Fix("%s", diag.Suggest(name.Text, names, "it has "+listOrNone(names)))
	}
	return 0, diag.Errorf(name.Pos, "%s could be several %ss of %s", name, noun, owner).Fix(`write it exactly, in "double quotes"`)
}

func listOrNone(names []string) string {
	const most = 20
	switch {
	case len(names) == 0:
		return "none"
	case len(names) > most:
		return strings.Join(names[:most], ", ") + " and more"
	}
	return strings.Join(names, ", ")
}

func (c *compiler) output(output Output) Expr {
	c.uses.Varies = true
	pick := func(row change.Row) change.Value {
		if len(row) == 0 {
			return missing
		}
		return row[output.Index]
	}
	if output.Variable != nil {
		return Expr{Type: output.Type, Eval: func(*Env) change.Value { return pick(*output.Variable) }}
	}
	c.uses.Slots = append(c.uses.Slots, output.Slot)
	return Expr{Type: output.Type, Eval: func(env *Env) change.Value { return pick(env.Results[output.Slot]) }}
}

// QuotedWords yields the "x" of an expression that could be a column or a literal.
func QuotedWords(tree *ast.Expr) []*ast.Expr {
	if tree.Kind == ast.Name && tree.Quoted && tree.Qualifier.Text == "" {
		return []*ast.Expr{tree}
	}
	var words []*ast.Expr
	for _, arg := range tree.Operands() {
		words = append(words, QuotedWords(arg)...)
	}
	return words
}
