package paramfile

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/paramfile/ast"
)

func (p *parser) assignments(tree *assignmentsSyntax) ast.Assignments {
	var list ast.Assignments
	for _, entry := range tree.Entries {
		if entry.UseDefaults {
			list.UseDefaults = true
			continue
		}
		name := p.token(entry.Name.Pos)
		name.text = entry.Name.Text
		list.Entries = append(list.Entries, ast.Assignment{Name: ident(name), Value: p.expr(entry.Value), Required: required(entry.Need)})
	}
	return list
}

var precedence = map[string]int{
	"OR": 1, "AND": 2, "=": 3, "<>": 3, "!=": 3, "<": 3, "<=": 3, ">": 3, ">=": 3, "+": 4, "-": 4, "*": 5, "/": 5, `\`: 5,
}

func (p *parser) expr(tree *exprSyntax) *ast.Expr {
	rest := tree.Rest
	var climb func(left *ast.Expr, least int) *ast.Expr
	climb = func(left *ast.Expr, least int) *ast.Expr {
		for len(rest) > 0 && precedence[strings.ToUpper(rest[0].Operator)] >= least {
			next := rest[0]
			rest = rest[1:]
			operator := strings.Replace(strings.ToUpper(next.Operator), "!=", "<>", 1)
			right := climb(p.operand(next.Operand), precedence[operator]+1)
			left = &ast.Expr{Pos: p.token(next.Pos).pos, Kind: ast.Operator, Text: operator, Args: []*ast.Expr{left, right}}
		}
		return left
	}
	return climb(p.operand(tree.First), 0)
}

func (p *parser) operand(tree operandSyntax) *ast.Expr {
	expr := &ast.Expr{Pos: p.token(tree.Pos).pos}
	switch {
	case tree.Group != nil:
		expr = p.expr(tree.Group)
	case tree.Function != "":
		expr.Kind, expr.Text = ast.Function, strings.ToUpper(tree.Function)
		for i := range tree.Args {
			expr.Args = append(expr.Args, p.expr(&tree.Args[i]))
		}
	case strings.HasPrefix(tree.Literal, "'"):
		expr.Kind, expr.Text = ast.String, unescape(unquote(tree.Literal))
	case tree.Literal != "":
		expr.Kind, expr.Text = ast.Number, tree.Literal
	case tree.Signed != nil:
		return p.signed(expr.Pos, tree)
	case tree.Before != "":
		expr.Kind, expr.Text, expr.Args = ast.Function, "@BEFORE", []*ast.Expr{{Pos: expr.Pos}}
		p.name(expr.Args[0], []string{tree.Before})
	case tree.Quoted != nil:
		p.name(expr, tree.Quoted)
	case tree.Path[0][0] == '?':
		if expr.Kind, expr.Text = ast.String, p.words("", expr.Pos, nil).variable(expr.Pos, tree.Path[0][1:]); plainNumber.MatchString(expr.Text) {
			expr.Kind = ast.Number
		}
	default:
		p.name(expr, tree.Path)
	}
	return expr
}

// plainNumber matches the values of a ?VARIABLE that lose nothing by being read as numbers.
var plainNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?$`)

func (p *parser) signed(pos diag.Pos, tree operandSyntax) *ast.Expr {
	switch expr := p.operand(*tree.Signed); {
	case tree.Sign == "+":
		return expr
	case expr.Kind == ast.Number && expr.Text[0] != '-':
		return &ast.Expr{Pos: pos, Kind: ast.Number, Text: "-" + expr.Text}
	default:
		return &ast.Expr{Pos: pos, Kind: ast.Operator, Text: "-", Args: []*ast.Expr{{Pos: pos, Kind: ast.Number, Text: "0"}, expr}}
	}
}

// name fills in a column, id.output, or schema.id.output for a routine whose ID is its bare name.
func (p *parser) name(expr *ast.Expr, path []string) {
	part := func(text string) ast.Ident {
		if strings.HasPrefix(text, `"`) {
			return ast.Ident{Pos: expr.Pos, Text: unquote(text), Quoted: true}
		}
		return ast.Ident{Pos: expr.Pos, Text: text}
	}
	if len(path) > 3 {
		p.problems.Report(diag.Errorf(expr.Pos, "%.60s has too many parts", strings.Join(path, ".")))
	}
	last := part(path[len(path)-1])
	expr.Text, expr.Quoted = last.Text, last.Quoted
	if len(path) == 1 {
		return
	}
	if qualifier := path[len(path)-2]; strings.EqualFold(qualifier, "BEFORE") {
		*expr = ast.Expr{Pos: expr.Pos, Kind: ast.Function, Text: "@BEFORE", Args: []*ast.Expr{new(*expr)}}
	} else {
		expr.Qualifier = part(qualifier)
	}
}

var escape = regexp.MustCompile(`\\(\\|u[0-9A-Fa-f]{4}|x[0-9A-Fa-f]{2}|[0-3][0-7]{2})`)

// unescape reads GoldenGate's escapes in a literal. Any other backslash stays.
func unescape(text string) string {
	return escape.ReplaceAllStringFunc(text, func(sequence string) string {
		character, _, _, err := strconv.UnquoteChar(sequence, 0)
		if err != nil {
			return sequence
		}
		return string(character)
	})
}
