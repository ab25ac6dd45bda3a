package paramfile

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/alecthomas/participle/v2/lexer"

	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/paramfile/ast"
)

func (p *parser) token(pos lexer.Position) token { return p.current.tokens[pos.Offset] }

// loose returns the tokens that a piece of loose syntax covers.
func (p *parser) loose(piece *looseSyntax) []token {
	first := piece.Tokens[0].Pos.Offset
	return p.current.tokens[first : first+len(piece.Tokens)]
}

func (p *parser) rule(w *words) {
	previous, reported := p.previous, len(p.problems)
	w.tokens, p.unused, p.previous = nil, nil, nil
	tree := p.current.rule
	if p.current.ruleErr != nil {
		p.problems.Add(w.last, p.current.ruleErr)
		return
	}
	rule := &ast.Rule{Pos: w.last, Keyword: w.owner, Toggles: p.toggles}
	rule.Source = p.sourcePattern(w, p.token(tree.Source.Pos))
	p.clauses(rule, tree.Clauses)
	if rule.Keyword == "MAP" {
		p.only(ast.Replicat, "MAP", rule.Pos)
	} else if !rule.Events.Any() || rule.Target != nil {
		p.only(ast.Extract, "a TABLE other than for EVENTACTIONS", rule.Pos)
	}
	if p.problems[reported:].Err() != nil {
		return
	}
	if p.checkRule(rule); !rule.ExceptionsOnly {
		p.file.Rules, p.previous = append(p.file.Rules, rule), rule
	} else if previous != nil && previous.Exceptions == nil && strings.EqualFold(previous.Source.String(), rule.Source.String()) {
		previous.Exceptions = rule
	} else if p.problems.Err() == nil {
		p.problems.Report(diag.Errorf(rule.Pos, "a MAP with EXCEPTIONSONLY must directly follow the MAP of the same source"))
	}
}

func (p *parser) clauses(rule *ast.Rule, clauses []ruleClause) {
	w := p.words(rule.Keyword, rule.Pos, nil)
	for _, clause := range clauses {
		if clause.Other != nil {
			w.tokens = append(w.tokens, p.loose(clause.Other)...)
		} else {
			p.clause(rule, clause)
		}
	}
	for w.more() {
		p.ruleOption(rule, w)
	}
}

func (p *parser) clause(rule *ast.Rule, clause ruleClause) {
	keyword := p.token(clause.Pos)
	pos := keyword.pos
	switch {
	case clause.ColMap != nil:
		if rule.ColMap != nil {
			p.problems.Report(diag.Errorf(pos, "%s has a second COLMAP", rule).Fix("join the two"))
		}
		rule.ColMap = new(p.assignments(clause.ColMap))
	case clause.Tokens != nil:
		p.only(ast.Extract, "TOKENS", pos)
		rule.Tokens = append(rule.Tokens, p.assignments(clause.Tokens).Entries...)
	case clause.Filter != nil:
		rule.Filters = append(rule.Filters, p.filter(pos, clause.Filter))
	case clause.Where != nil:
		rule.Filters = append(rule.Filters, ast.Filter{Pos: pos, Keyword: strings.ToUpper(keyword.text), Condition: p.expr(clause.Where), On: ast.OnAll})
	case clause.SQLExec != nil:
		rule.Hooks = append(rule.Hooks, p.hook(pos, clause.SQLExec, hookOwner{}))
	case clause.From != nil:
		p.only(ast.Extract, "FROM", pos)
		rule.From = &ast.From{ResultSet: 1}
		rule.From.Call = p.hook(pos, clause.From, hookOwner{from: rule.From})
	case clause.Nested != nil:
		p.only(ast.Replicat, "MAPEXCEPTION", pos)
		rule.Exceptions = &ast.Rule{Pos: pos, Keyword: "MAP", Source: rule.Source, ExceptionsOnly: true, Toggles: p.toggles}
		p.clauses(rule.Exceptions, clause.Nested)
		p.checkRule(rule.Exceptions)
	}
}

func (p *parser) filter(pos diag.Pos, tree *filterSyntax) ast.Filter {
	filter := ast.Filter{Pos: pos, Keyword: "FILTER", Condition: p.expr(&tree.Condition)}
	var exempt ast.Operations
	for _, option := range slices.Concat(tree.Before, tree.After) {
		if option.Raise != "" {
			p.only(ast.Replicat, "RAISEERROR", p.token(option.Pos).pos)
			filter.Raise = option.Raise
		}
		for _, name := range option.Operations {
			if operation := ast.OnInsert << slices.Index(operationNames, strings.ToUpper(name)); strings.EqualFold(option.Keyword, "ON") {
				filter.On |= operation
			} else {
				exempt |= operation
			}
		}
	}
	filter.On = cmp.Or(filter.On, ast.OnAll) &^ exempt
	return filter
}

func (p *parser) ruleOption(rule *ast.Rule, w *words) {
	word := w.pop()
	keyword := strings.ToUpper(word.text)
	known, ok := clauseFates()[keyword]
	_, root := parameterFates()[keyword]
	switch {
	case known.clause != nil:
		if known.kind != "" {
			p.only(known.kind, keyword, word.pos)
		}
		known.clause(p, rule, w, keyword)
	case clauseForms[keyword] != "":
		w.fail(diag.Errorf(word.pos, "%s is malformed or out of place", keyword).Fix("write %s", clauseForms[keyword]))
	case ok:
		known.report(p.words(keyword, word.pos, nil), keyword)
		if w.skipGroup(); known.takesWord && w.more() {
			w.pop()
		}
	case root:
		w.fail(diag.Errorf(word.pos, "%s can't stand inside a %s", keyword, w.owner).Fix("end the %s with a semicolon before it", w.owner))
	default:
		w.fail(diag.Errorf(word.pos, "unexpected %.40s in %s", word.text, w.owner).
			Fix("%s", diag.Suggest(keyword, slices.Collect(maps.Keys(clauseFates())), "is a semicolon missing before it?")))
	}
}

func (p *parser) checkRule(rule *ast.Rule) {
	if rule.From != nil && rule.Source.Wild() {
		p.problems.Report(diag.Errorf(rule.Source.Pos, "a TABLE with FROM names one table, with no wildcard"))
	}
	if target := rule.Target; target != nil {
		if strings.Contains(target.Name.Text, "?") && target.Name.Wild() || strings.Contains(target.Schema.Text, "?") && target.Schema.Wild() {
			p.problems.Report(diag.Errorf(target.Pos, "the only wildcard of a TARGET is *, which stands for the whole source name"))
		}
		return
	}
	switch {
	case rule.Keyword != "MAP" || rule.Events.Any() && rule.ColMap == nil:
	case len(rule.Hooks) == 0 || rule.ColMap != nil:
		p.problems.Report(diag.Errorf(rule.Pos, "%s has no TARGET", rule).Fix("add TARGET schema.table"))
	default:
		for _, hook := range rule.Hooks {
			if hook.On == 0 {
				p.problems.Report(diag.Errorf(hook.Pos, "a hook of a MAP with no TARGET must say which operations it handles").
					Fix("add ON INSERT, ON UPDATE or ON DELETE"))
			}
		}
	}
}
