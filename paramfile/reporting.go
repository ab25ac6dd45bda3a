package paramfile

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/paramfile/ast"
)

// These read the parameters for a group's report and discard file.

func (p *parser) reportCount(w *words) {
	var next ast.ReportCount
	w.accept("EVERY")
	if w.more() && len(w.tokens) > 1 && (w.tokens[1].is("RECORDS") || w.tokens[1].is("RECORD")) {
		next.Records = int64(w.count())
		w.pop()
	} else {
		next.Every = w.duration()
	}
	next.Rate = w.accept("RATE")
	p.file.Reporting.Counts = append(p.file.Reporting.Counts, next)
}

// atTimes reads AT hh:mm, ON day, or both, into a list of cron expressions.
func atTimes(list func(*ast.Reporting) *[]string) func(*parser, *words) {
	return func(p *parser, w *words) {
		var clock time.Time
		day := "*"
		for first := true; first || w.more(); first = false {
			switch w.choose("AT", "ON") {
			case "ON":
				day = fmt.Sprintf("%.3s", w.choose("SUNDAY", "MONDAY", "TUESDAY", "WEDNESDAY", "THURSDAY", "FRIDAY", "SATURDAY"))
			case "AT":
				var err error
				if clock, err = time.Parse("15:04", strings.TrimSpace(w.text("a time such as 00:01"))); err != nil {
					w.fail(diag.Errorf(w.last, "%s needs a time from 00:00 to 23:59 here", w.owner))
				}
			}
		}
		if times := list(&p.file.Reporting); !w.failed {
			*times = append(*times, fmt.Sprintf("%d %d * * %s", clock.Minute(), clock.Hour(), day))
		}
	}
}

func (p *parser) discardFile(w *words) {
	options := []string{"APPEND", "PURGE", "MAXBYTES", "MEGABYTES"}
	discard := ast.DiscardFile{}
	if w.more() && !slices.ContainsFunc(options, w.tokens[0].is) {
		discard.Path = path(w)
	}
	for w.more() {
		switch w.choose(options...) {
		case "PURGE":
			discard.Purge = true
		case "MAXBYTES":
			discard.MaxBytes = int64(w.count())
		case "MEGABYTES":
			discard.MaxBytes = int64(w.count()) << 20
		}
	}
	p.file.Discard = discard
}
