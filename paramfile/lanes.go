package paramfile

import (
	"cmp"
	"regexp"
	"strconv"

	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/paramfile/ast"
)

// These read the parameters for parallel apply.

func (p *parser) parallelism(w *words) {
	if p.file.Lanes = w.count(); p.file.Lanes > ast.MostLanes {
		w.fail(diag.Errorf(w.last, "APPLY_PARALLELISM is past the limit of %d", ast.MostLanes).Rank(diag.Refusal))
	}
}

var threadNumbers = regexp.MustCompile(`^(\d{1,3})(?:-(\d{1,3}))?$`)

func (p *parser) threadClause(rule *ast.Rule, w *words, keyword string) {
	form := map[string]string{"THREAD": "THREAD (n)", "THREADRANGE": "THREADRANGE (first-last [, column, ...])"}[keyword]
	w.group(form, func() {
		text := ""
		for len(w.tokens) > 0 && !w.tokens[0].is(",") && !w.tokens[0].is(")") {
			text += w.pop().text
		}
		numbers := append(threadNumbers.FindStringSubmatch(text), "", "", "")
		first, _ := strconv.Atoi(numbers[1])
		last, _ := strconv.Atoi(cmp.Or(numbers[2], numbers[1]))
		if rule.Threads = (ast.Threads{First: first, Last: last}); first < 1 || last < first {
			w.fail(diag.Errorf(w.last, "%s needs threads from 1 to 999", keyword).Fix("write %s", form))
		}
		for keyword == "THREADRANGE" && w.inside() {
			rule.Threads.Columns = append(rule.Threads.Columns, ident(w.argument("a column name")))
		}
	})
}
