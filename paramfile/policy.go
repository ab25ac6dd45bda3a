package paramfile

import (
	"strings"
	"time"

	"github.com/trailhook/trailhook/internal/diag"
)

func (p *parser) badChars(w *words) {
	option := w.choose("ABORT", "SKIP", "ESCAPE", "SUBSTITUTE", "NULL", "SPACE")
	p.file.BadChars, p.file.Substitute = strings.TrimPrefix(option, "ABORT"), "?"
	if option == "SUBSTITUTE" && w.more() && !w.tokens[0].is("FORCECHECK") && !w.tokens[0].is("NOWARNING") {
		p.file.Substitute = unescape(w.text("a replacement"))
	}
	for w.more() {
		if option := w.choose("FORCECHECK", "NOWARNING", "ENABLEFALLBACK"); !w.failed {
			noted("every character is checked, and replaced only as the first option says").report(w, option)
		}
	}
}

func (p *parser) zeroDates(w *words) {
	toggles := p.toggle()
	switch {
	case w.accept("NULL"):
		toggles.ZeroDates = "NULL"
	case w.accept("ABEND"):
		toggles.ZeroDates = ""
	default:
		toggles.ZeroDates = w.text("NULL, ABEND or a date")
		_, dayErr := time.Parse(time.DateOnly, toggles.ZeroDates)
		if _, err := time.Parse(time.DateTime, toggles.ZeroDates); err != nil && dayErr != nil || strings.HasPrefix(toggles.ZeroDates, "0000") {
			w.fail(diag.Errorf(w.last, "%.40s is not a date", toggles.ZeroDates).Fix("write ZERODATES NULL, or a date such as '1970-01-01'"))
		}
	}
}
