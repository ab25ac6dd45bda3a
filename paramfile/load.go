package paramfile

import (
	"cmp"

	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/paramfile/ast"
)

// These read the parameters for loads and schema changes.

// oneOffGroup is the name of a group that SOURCEISTABLE stands in for.
const oneOffGroup = "load"

func (p *parser) initialLoad(w *words) {
	p.only(ast.Extract, w.owner, w.last)
	p.file.InitialLoad, p.file.OneOff = true, p.file.OneOff || w.owner == "SOURCEISTABLE"
}

func (p *parser) nameOneOff() {
	if file := p.file; file.OneOff && file.Kind == "" {
		file.Kind, file.Group = ast.Extract, cmp.Or(file.Group, oneOffGroup)
	}
}

// ddl takes ALL as MAPPED: a table that no statement names has nowhere to go.
func (p *parser) ddl(w *words) {
	p.file.DDL = true
	if !w.more() {
		return
	}
	if w.accept("INCLUDE") && !w.accept("MAPPED") && w.accept("ALL") {
		w.problems.Report(diag.Errorf(w.last, "ALL is taken as MAPPED: only changes of the file's tables are carried").Rank(diag.Note))
	}
	if w.more() {
		w.refuse("this form of DDL", "write DDL INCLUDE MAPPED, and choose tables with TABLE and MAP")
	}
}

func (p *parser) ddlOptions(w *words) {
	others := false
	for w.more() {
		switch {
		case w.accept("DROPCOLUMNS"):
			p.only(ast.Replicat, "DROPCOLUMNS", w.last)
			p.file.DropColumns = true
		case w.accept("DROPTABLES"):
			p.only(ast.Replicat, "DROPTABLES", w.last)
			p.file.DropTables = true
		case others:
			w.pop()
		default:
			others = true
			noted("it concerns how Oracle's DDL statements are copied").report(w, "DDLOPTIONS "+w.pop().text)
		}
	}
}

func (p *parser) existingRowsClause(rule *ast.Rule, w *words, _ string) {
	rule.Existing = ast.ExistingRows(w.choose(string(ast.KeepRows), string(ast.ReplaceRows)))
}

func (p *parser) loadAfterClause(rule *ast.Rule, w *words, _ string) {
	rule.LoadAfter = []ast.Pattern{}
	w.group("LOADAFTER (table, ...)", func() {
		for w.inside() {
			rule.LoadAfter = append(rule.LoadAfter, p.sourcePattern(w, w.argument("a source table")))
		}
	})
}
