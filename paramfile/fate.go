package paramfile

import (
	"fmt"
	"strings"
	"sync"

	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/paramfile/ast"
)

// The three things that can become of a GoldenGate keyword.
const (
	runs    = "Implemented"
	ignored = "Accepted with a note"
	barred  = "Refused"
)

// fate is what Trailhook does with a keyword.
type fate struct {
	verdict string
	// advice is what it does, why ignoring it can't change the data, or what to write instead.
	advice string
	// read handles a root parameter or an option, and clause a clause that is plain words.
	read   func(*parser, *words)
	clause func(p *parser, rule *ast.Rule, w *words, keyword string)
	// kind is the only kind of group that can have the clause, if there is one.
	kind ast.GroupKind
	// global means that a file with no group can hold it, and takesWord that one word follows the clause.
	global, takesWord bool
	// mistake means that GoldenGate would not take it either.
	mistake bool
}

// entry gives some keywords, separated by spaces, one fate.
type entry struct {
	keywords string
	fate
}

func does(what string, read func(*parser, *words)) fate {
	return fate{verdict: runs, advice: what, read: read}
}

func noted(reason string) fate    { return fate{verdict: ignored, advice: reason} }
func refused(instead string) fate { return fate{verdict: barred, advice: instead} }

func (f fate) anywhere() fate {
	f.global = true
	return f
}

func (f fate) report(w *words, keyword string) {
	switch {
	case f.mistake:
		w.fail(diag.Errorf(w.last, "%s is an operator's command, not a parameter", keyword).Fix("%s", f.advice))
	case f.verdict == ignored:
		w.problems.Report(diag.Errorf(w.last, "%s is ignored: %s", keyword, f.advice).Rank(diag.Note))
	case f.verdict == barred:
		w.refuse(keyword, f.advice)
	default:
		w.fail(diag.Errorf(w.last, "%s must begin a line of its own", keyword))
	}
}

func index(table func() []entry) func() map[string]fate {
	return sync.OnceValue(func() map[string]fate {
		fates := map[string]fate{}
		for _, entry := range table() {
			for keyword := range strings.FieldsSeq(entry.keywords) {
				fates[keyword] = entry.fate
			}
		}
		return fates
	})
}

var parameterFates, clauseFates, dbOptionFates, logOptionFates func() map[string]fate

// The tables are indexed here because their handlers look keywords up in them.
func init() {
	parameterFates, clauseFates, dbOptionFates, logOptionFates = index(parameterTable), index(clauseTable), index(dbOptionTable), index(logOptionTable)
}

// CompatibilityPage returns docs/compatibility.md.
func CompatibilityPage() string {
	var page strings.Builder
	page.WriteString("# GoldenGate compatibility\n\n<!-- Generated from paramfile/keywords.go by: go test ./paramfile -update -->\n\n" +
		"Each keyword is implemented, or accepted with a note where ignoring it can't change the data, or refused by name. " +
		"Any other word is an error with a suggestion. `trailhook check --offline` sorts a file's lines this way, and shows refusals as warnings. " +
		"Functions are in [expressions.md](expressions.md).\n")
	for _, section := range []struct {
		title string
		table []entry
	}{{"Parameters", parameterTable()}, {"Clauses of TABLE and MAP", clauseTable()}, {"DBOPTIONS", dbOptionTable()}, {"TRANLOGOPTIONS", logOptionTable()}} {
		fmt.Fprintf(&page, "\n## %s\n", section.title)
		for _, kind := range [][2]string{{runs, "What it does"}, {ignored, "Why it makes no difference"}, {barred, "What to do instead"}} {
			heading := fmt.Sprintf("\n| %s | %s |\n|---|---|\n", kind[0], kind[1])
			for _, entry := range section.table {
				if entry.verdict == kind[0] {
					fmt.Fprintf(&page, "%s| %s | %s |\n", heading, strings.Join(strings.Fields(entry.keywords), ", "), entry.advice)
					heading = ""
				}
			}
		}
	}
	return page.String()
}
