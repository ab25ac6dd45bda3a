package paramfile

import (
	"path/filepath"
	"strings"
	"time"

	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/paramfile/ast"
)

// These read the parameters of a manager file.

// amountOf reads the number after a keyword that ends with its unit, such as WAITMINUTES.
func amountOf(w *words, keyword string) time.Duration {
	for _, unit := range []string{"SECOND", "MINUTE", "HOUR", "DAY"} {
		if strings.HasSuffix(keyword, unit+"S") {
			return w.times(time.Duration(w.number(0)), units[unit])
		}
	}
	return 0
}

func wildcard(w *words, pattern string) string {
	if _, err := filepath.Match(pattern, ""); err != nil {
		w.fail(diag.Errorf(w.last, "the pattern is malformed").Fix("its wildcards are * and ?"))
	}
	return pattern
}

func (p *parser) autoRestart(w *words) {
	next := ast.AutoRestart{Retries: 2, Wait: 2 * time.Minute, Reset: 2 * time.Hour}
	if kind := w.choose("ER", "EXTRACT", "REPLICAT"); kind != "ER" {
		next.Kind = ast.GroupKind(kind)
	}
	next.Pattern = wildcard(w, strings.ToLower(w.text("a group's name or a pattern")))
	for w.more() {
		switch option := w.choose("RETRIES", "WAITMINUTES", "WAITSECONDS", "RESETMINUTES", "RESETSECONDS"); {
		case option == "RETRIES":
			next.Retries = w.number(0)
		case strings.HasPrefix(option, "WAIT"):
			next.Wait = amountOf(w, option)
		default:
			next.Reset = amountOf(w, option)
		}
	}
	p.file.Manager.Restarts = append(p.file.Manager.Restarts, next)
}

func (p *parser) purgeOldExtracts(w *words) {
	next := ast.Purge{Pos: w.last}
	if w.more() { // A group's file needs none.
		next.Pattern = wildcard(w, path(w))
	}
	for w.more() {
		switch option := w.choose("USECHECKPOINTS", "NOUSECHECKPOINTS", "MINKEEPMINUTES", "MINKEEPHOURS", "MINKEEPDAYS", "MINKEEPFILES", "FREQUENCYMINUTES", "FREQUENCYHOURS"); option {
		case "USECHECKPOINTS":
		case "NOUSECHECKPOINTS":
			noted("what a Replicat has not applied is never purged").report(w, option)
		case "MINKEEPFILES":
			next.Files = w.number(0)
		case "FREQUENCYMINUTES", "FREQUENCYHOURS":
			noted("trails are purged every few seconds").report(w, option)
			w.count()
		default:
			next.Age = max(next.Age, amountOf(w, option))
		}
	}
	p.file.Manager.Purges = append(p.file.Manager.Purges, next)
}

func (p *parser) lagThreshold(w *words) {
	switch manager, amount := &p.file.Manager, amountOf(w, w.owner); {
	case strings.HasPrefix(w.owner, "LAGINFO"):
		manager.LagInfo = amount
	case strings.HasPrefix(w.owner, "LAGCRITICAL"):
		manager.LagCritical = amount
	default:
		manager.LagReport = amount
	}
}
