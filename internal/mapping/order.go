package mapping

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/paramfile/ast"
	"github.com/trailhook/trailhook/trail/change"
)

// LoadNeeds is what a table's statements ask of the order in which tables are loaded.
type LoadNeeds struct {
	// Stated comes from LOADAFTER, and Mentioned from the text of hooks.
	Stated, Mentioned []change.Name
	// Last means that a hook may read any table.
	Last bool
}

var (
	writesRows = regexp.MustCompile(`(?i)^\s*(INSERT|UPDATE|DELETE|MERGE|REPLACE)\b`)
	readsRows  = regexp.MustCompile(`(?i)\bFROM\b`)
)

// WritesRows reports whether a hook is a statement that changes the tables that it names.
func WritesRows(hook *ast.Hook) bool { return writesRows.MatchString(hook.Query) }

// Mentions reports whether SQL has a name as a word, in any case.
func Mentions(sql, name string) bool {
	return strings.Contains(strings.ToLower(sql), strings.ToLower(name)) &&
		regexp.MustCompile(`(?i)(^|[^\pL\d_:])`+regexp.QuoteMeta(name)+`($|[^\pL\d_])`).MatchString(sql)
}

// CallsRoutine reports whether an expression of the rule has a @CALL.
func CallsRoutine(rule *ast.Rule) bool {
	for tree := range rule.Expressions() {
		for node := range tree.Walk() {
			if node.Kind == ast.Function && node.Text == "@CALL" {
				return true
			}
		}
	}
	return false
}

// OrderLoads reads a file's needs off its text alone, since an Extract can't ask the target. tables are those that the file reads.
func OrderLoads(file *ast.File, defaultSchema string, tables []change.Name) map[change.Name]LoadNeeds {
	names := NewNames(defaultSchema, nil)
	for _, name := range tables {
		names.Add(db.TableName{Name: name})
	}
	excluded, feeders := names.Excluded(file), map[string][]change.Name{}
	for _, rule := range file.Rules {
		for _, name := range excluded.From(rule, names.Match(rule.Source)) {
			if rule.Target != nil && file.Kind == ast.Replicat {
				target := TargetOf(rule, name).Name.Text
				feeders[target] = append(feeders[target], name)
			}
		}
	}
	all := map[change.Name]LoadNeeds{}
	for _, rule := range file.Rules {
		own := needsOf(rule, file.Kind, names, feeders)
		for _, name := range excluded.From(rule, names.Match(rule.Source)) {
			all[name] = all[name].And(own)
		}
	}
	return all
}

// And returns the needs of both.
func (n LoadNeeds) And(other LoadNeeds) LoadNeeds {
	return LoadNeeds{Stated: slices.Concat(n.Stated, other.Stated), Mentioned: slices.Concat(n.Mentioned, other.Mentioned), Last: n.Last || other.Last}
}

func needsOf(rule *ast.Rule, kind ast.GroupKind, names *Names, feeders map[string][]change.Name) (needs LoadNeeds) {
	for _, pattern := range rule.LoadAfter {
		needs.Stated = append(needs.Stated, names.Match(pattern)...)
	}
	if rule.LoadAfter != nil || kind != ast.Replicat {
		return needs
	}
	needs.Last = CallsRoutine(rule)
	for _, hook := range rule.Hooks {
		if cmp.Or(hook.On, ast.OnAll)&ast.OnInsert == 0 {
			continue
		}
		needs.Last = needs.Last || !WritesRows(hook) && !readsRows.MatchString(hook.Query)
		for target, sources := range feeders {
			if Mentions(hook.Query, target) {
				needs.Mentioned = append(needs.Mentioned, sources...)
			}
		}
	}
	slices.SortFunc(needs.Mentioned, func(a, b change.Name) int { return strings.Compare(a.String(), b.String()) })
	return needs
}
