package paramfile

import (
	"slices"
	"strings"

	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/paramfile/ast"
)

// hookOwner says where a clause stands if not in a TABLE or MAP, which decides its options.
type hookOwner struct {
	from *ast.From
	job  *ast.Job
}

func (o hookOwner) options() []string {
	common := []string{"ID", "QUERY", "SPNAME", "NOPARAMS", "TIMEOUT", "DBOP", "ANYRETURN"}
	switch {
	case o.from != nil:
		return append(common, "RESULTSET")
	case o.job != nil:
		return append(common, "ERROR", "TRACE", "MAXVARCHARLEN", "PARAMBUFSIZE", "EVERY", "CRON", "ONEXIT")
	}
	return append(common, "ERROR", "TRACE", "MAXVARCHARLEN", "PARAMBUFSIZE", "ALLPARAMS", "BEFOREFILTER", "AFTERFILTER", "EXEC", "ON", "CACHE", "INDEPENDENT")
}

func (p *parser) hook(pos diag.Pos, tree *hookSyntax, owner hookOwner) *ast.Hook {
	hook := &ast.Hook{Pos: pos, Scope: ast.PerMap, OnError: ast.Raise}
	w := p.words("SQLEXEC", pos, nil)
	for _, option := range tree.Options {
		if option.Other != nil {
			w.tokens = append(w.tokens, p.loose(option.Other)...)
			continue
		}
		params := p.assignments(option.Params)
		hook.Params.UseDefaults = hook.Params.UseDefaults || params.UseDefaults
		hook.Params.Entries = append(hook.Params.Entries, params.Entries...)
	}
	for options := owner.options(); w.more(); {
		if w.accept("PARAMS") {
			w.fail(diag.Errorf(w.last, "PARAMS is malformed").Fix("write %s", clauseForms["PARAMS"]))
		}
		readHookOption(w, w.choose(options...), hook, owner)
	}
	if hook.ID.Text == "" && hook.Routine != nil {
		hook.ID = hook.Routine.Name
	}
	switch {
	case (hook.Query == "") == (hook.Routine == nil):
		w.fail(diag.Errorf(pos, "the clause needs either QUERY or SPNAME"))
	case hook.ID.Text == "" && owner.from == nil:
		w.fail(diag.Errorf(pos, "a QUERY needs a name").Fix("add ID name"))
	}
	return hook
}

func readHookOption(w *words, option string, hook *ast.Hook, owner hookOwner) {
	switch option {
	case "ID":
		hook.ID = ident(w.argument("a name"))
	case "QUERY":
		hook.Query = w.joined("SQL")
	case "SPNAME":
		name := w.argument("a routine's name")
		for len(w.tokens) > 1 && w.tokens[0].is(".") {
			name.text += w.pop().text + w.pop().text
		}
		hook.Routine = new(pattern(w, name))
	case "NOPARAMS":
		if len(hook.Params.Entries) > 0 || hook.Params.UseDefaults {
			w.fail(diag.Errorf(w.last, "the clause has both PARAMS and NOPARAMS"))
		}
	case "ALLPARAMS":
		hook.Required = required(w.choose("OPTIONAL", "REQUIRED"))
	case "BEFOREFILTER", "AFTERFILTER":
		hook.BeforeFilter = option == "BEFOREFILTER"
	case "EXEC":
		hook.Scope = ast.Scope(w.choose("MAP", "SOURCEROW", "TRANSACTION", "ONCE"))
	case "ERROR":
		hook.OnError = errorPolicy(w)
	case "ON":
		for first := true; first || w.more() && slices.ContainsFunc(operationNames, w.tokens[0].is); first = false {
			hook.On |= operation(w)
		}
	case "ANYRETURN":
		hook.AnyReturn = true
	case "INDEPENDENT":
		hook.Independent = true
	case "DBOP":
		hook.DBOp = true
	case "MAXVARCHARLEN":
		hook.MaxOutput = w.count()
	case "PARAMBUFSIZE":
		hook.MaxBytes = w.count()
	case "TRACE":
		hook.Trace = readTrace(w)
	case "TIMEOUT":
		hook.Timeout = w.duration()
	case "CACHE":
		hook.Cache = w.duration()
	case "RESULTSET":
		owner.from.ResultSet = w.count()
	case "EVERY", "CRON", "ONEXIT":
		readSchedule(w, option, &owner.job.Schedule)
	}
}

// readTrace tells TRACE ERROR from a bare TRACE that an ERROR option follows.
func readTrace(w *words) ast.Trace {
	policyFollows := w.more() && len(w.tokens) > 1 && slices.ContainsFunc(policyNames, w.tokens[1].is)
	if !policyFollows && w.accept("ERROR") {
		return ast.TraceErrors
	}
	w.accept("ALL")
	return ast.TraceAll
}

var (
	policyNames    = []string{"IGNORE", "REPORT", "RAISE", "FINAL", "FATAL"}
	operationNames = []string{"INSERT", "UPDATE", "DELETE"}
)

func errorPolicy(w *words) ast.ErrorPolicy { return ast.ErrorPolicy(w.choose(policyNames...)) }

func operation(w *words) ast.Operations {
	return ast.OnInsert << max(slices.Index(operationNames, w.choose(operationNames...)), 0)
}

func required(word string) ast.Choice {
	switch strings.ToUpper(word) {
	case "REQUIRED":
		return ast.Yes
	case "OPTIONAL":
		return ast.No
	}
	return ast.Unstated
}
