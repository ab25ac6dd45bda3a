package mapping

import (
	"slices"
	"strings"

	"github.com/trailhook/trailhook/filters"
	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/paramfile/ast"
	"github.com/trailhook/trailhook/sqlexec"
)

// Lint finds what is wrong with a file's hooks and expressions without asking a database.
// syntax tells how SQL is written for a login.
func Lint(file *ast.File, syntax func(ast.Login) *db.Syntax) diag.List {
	var problems diag.List
	var variables []*ast.Hook
	usual := syntax(file.Login)
	for _, job := range file.Jobs {
		if hook := job.Assign; hook != nil {
			l := linter{problems: &problems, ready: variables, syntax: usual}
			if job.Login != nil {
				l.syntax = syntax(*job.Login)
			}
			l.hook(hook)
			variables = l.ready
		}
	}
	earlier := map[string][]*ast.Hook{}
	for _, rule := range file.Rules {
		for rule := rule; rule != nil; rule = rule.Exceptions {
			l := linter{problems: &problems, ready: slices.Clone(rule.Variables), pending: rule.Hooks, earlier: earlier, syntax: usual}
			l.rule(rule)
		}
		for _, hook := range rule.Hooks {
			earlier[strings.ToLower(hook.ID.Text)] = append(earlier[strings.ToLower(hook.ID.Text)], hook)
		}
	}
	return problems
}

// linter walks a statement in the order in which a row would.
type linter struct {
	syntax   *db.Syntax
	problems *diag.List
	// ready hooks have run, pending ones belong to the statement, and earlier ones to those before it.
	ready, pending []*ast.Hook
	earlier        map[string][]*ast.Hook
}

func (l *linter) rule(rule *ast.Rule) {
	if rule.From != nil {
		l.inputs(rule.From.Call)
	}
	for _, hook := range rule.Hooks {
		if hook.BeforeFilter {
			l.hook(hook)
		}
	}
	for _, filter := range rule.Filters {
		l.expr(filter.Condition)
	}
	for _, hook := range rule.Hooks {
		if !hook.BeforeFilter {
			l.hook(hook)
		}
	}
	if rule.ColMap != nil {
		l.assignments(rule.ColMap.Entries, "column")
	}
	l.assignments(rule.Tokens, "token")
}

func (l *linter) assignments(entries []ast.Assignment, noun string) {
	seen := map[string]bool{}
	for _, entry := range entries {
		name := entry.Name.Text
		if !entry.Name.Quoted {
			name = strings.ToLower(name)
		}
		if seen[name] {
			l.problems.Report(diag.Errorf(entry.Name.Pos, "%s %s is given twice", noun, entry.Name))
		}
		if seen[name] = true; entry.Required != ast.Unstated {
			l.problems.Report(diag.Errorf(entry.Name.Pos, "OPTIONAL and REQUIRED belong in PARAMS"))
		}
		l.expr(entry.Value)
	}
}

func (l *linter) inputs(hook *ast.Hook) {
	*l.problems = append(*l.problems, sqlexec.Lint(hook, l.syntax)...)
	for _, param := range hook.Params.Entries {
		l.expr(param.Value)
	}
}

func (l *linter) hook(hook *ast.Hook) {
	l.inputs(hook)
	if twin := findHook(l.ready, hook.ID); twin != nil {
		l.problems.Report(diag.Errorf(hook.ID.Pos, "the ID %s is taken by the hook on line %d", hook.ID, twin.Pos.Line).Fix("give this one another with ID name"))
	}
	l.ready = append(l.ready, hook)
}

func findHook(hooks []*ast.Hook, id ast.Ident) *ast.Hook {
	for _, hook := range slices.Backward(hooks) {
		if strings.EqualFold(hook.ID.Text, id.Text) {
			return hook
		}
	}
	return nil
}

func (l *linter) expr(tree *ast.Expr) {
	*l.problems = append(*l.problems, filters.Check(tree)...)
	for _, output := range outputsRead(tree) {
		id := output.Qualifier
		earlier := l.earlier[strings.ToLower(id.Text)]
		switch late := findHook(l.pending, id); {
		case findHook(l.ready, id) != nil:
		case late != nil && !late.BeforeFilter:
			l.problems.Report(diag.Errorf(output.Pos, "hook %s has not run yet where %s.%s is read", id, id, output.Text).
				Fix("for a FILTER, add BEFOREFILTER to the hook; for another hook, write it first"))
		case late != nil:
			l.problems.Report(diag.Errorf(output.Pos, "hook %s has not run yet where %s.%s is read", id, id, output.Text).Fix("write it first"))
		case len(earlier) == 0:
			var ids []string
			for _, hook := range l.ready {
				ids = append(ids, hook.ID.Text)
			}
			l.problems.Report(diag.Errorf(output.Pos, "no hook has the ID %s", id).Fix("%s", diag.Suggest(id.Text, ids, "add a SQLEXEC with that ID before this")))
		case !slices.ContainsFunc(earlier, func(hook *ast.Hook) bool { return hook.Scope != ast.PerMap }):
			l.problems.Report(diag.Errorf(output.Pos, "%s.%s is always missing here: the hook's result is valid only in its own statement", id, output.Text).
				Fix("add EXEC SOURCEROW to the hook").Rank(diag.Warning))
		}
	}
}

// outputsRead returns each id.name of an expression.
func outputsRead(tree *ast.Expr) []*ast.Expr {
	if tree.Kind == ast.Name && tree.Qualifier.Text != "" {
		return []*ast.Expr{tree}
	}
	var outputs []*ast.Expr
	for _, operand := range tree.Operands() {
		outputs = append(outputs, outputsRead(operand)...)
	}
	return outputs
}
