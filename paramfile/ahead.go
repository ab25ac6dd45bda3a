package paramfile

import (
	"iter"
	"runtime"
	"sync"

	"github.com/trailhook/trailhook/internal/diag"
)

// scanned is a statement with what can be learnt of it before the statements above it are understood.
type scanned struct {
	statement
	problems diag.List
	// rule and ruleErr are the grammar's reading of a TABLE or MAP.
	rule    *ruleSyntax
	ruleErr error
}

// statements yields the statements in order. The grammar takes most of a large file's time,
// so it runs on several statements at once.
func statements(text *expansion) iter.Seq[scanned] {
	const lookAhead = 256
	return func(yield func(scanned) bool) {
		var parsing sync.WaitGroup
		rules := make(chan *scanned, lookAhead)
		defer close(rules)
		for range runtime.GOMAXPROCS(0) {
			go func() {
				for next := range rules {
					next.rule, next.ruleErr = parseSyntax(ruleGrammar(), next.statement)
					parsing.Done()
				}
			}()
		}
		input := &scanner{expansion: text}
		for more := true; more; {
			batch := make([]*scanned, 0, lookAhead)
			for more && len(batch) < lookAhead {
				next := &scanned{}
				input.problems, batch = &next.problems, append(batch, next)
				next.statement, more = input.next()
				if next.broken = next.broken || !more; !next.broken && (next.keyword == "TABLE" || next.keyword == "MAP") {
					parsing.Add(1)
					rules <- next
				}
			}
			parsing.Wait()
			for _, next := range batch {
				if !yield(*next) {
					return
				}
			}
		}
	}
}
