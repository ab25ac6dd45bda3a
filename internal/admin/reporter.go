package admin

import (
	"math"
	"time"

	"github.com/trailhook/trailhook/internal/status"
	"github.com/trailhook/trailhook/paramfile"
	"github.com/trailhook/trailhook/paramfile/ast"
)

// reporter follows REPORTCOUNT, REPORT, REPORTROLLOVER and DISCARDROLLOVER.
type reporter struct {
	*member
	began, checked time.Time
	// counted holds the last line of each REPORTCOUNT.
	counted map[ast.ReportCount]count
}

type count struct {
	at      time.Time
	changes int64
}

func (r *reporter) write(health status.Health, now time.Time) {
	if r.began.IsZero() {
		r.began, r.checked, r.counted = now, now, map[ast.ReportCount]count{}
	}
	reporting := r.setup.Load().file.Reporting
	for _, rule := range reporting.Counts {
		r.writeCount(rule, health, now)
	}
	if r.hasCome(reporting.Stats, now) {
		r.writeStats()
	}
	if r.hasCome(reporting.Rollover, now) {
		if err := r.report.RollOver(); err != nil {
			r.log.Warn("the report can't be rolled over", "cause", err.Error())
		}
	}
	if g := r.group.Load(); g != nil && r.hasCome(reporting.DiscardRollover, now) {
		g.RollDiscards.Store(true)
	}
	r.checked = now
}

func (r *reporter) hasCome(times []string, now time.Time) bool {
	for _, text := range times {
		if schedule, err := paramfile.ParseCron(text); err == nil && !schedule.Next(r.checked).After(now) {
			return true
		}
	}
	return false
}

func (r *reporter) writeCount(rule ast.ReportCount, health status.Health, now time.Time) {
	last, known := r.counted[rule]
	if !known {
		last.at = r.began
	}
	if rule.Records > 0 && health.Changes/rule.Records == last.changes/rule.Records || rule.Every > 0 && now.Sub(last.at) < rule.Every {
		return
	}
	r.counted[rule] = count{now, health.Changes}
	line := r.report.With("records", health.Changes, "position", health.Position)
	if rule.Rate {
		line = line.With("rate", math.Round(float64(health.Changes)/now.Sub(r.began).Seconds()), "delta", math.Round(float64(health.Changes-last.changes)/now.Sub(last.at).Seconds()))
	}
	line.Info("REPORTCOUNT")
}

func (r *reporter) writeStats() {
	stats := r.status.Stats()
	for _, t := range stats.Tables {
		r.report.Info("counts", "table", t.Table, "inserts", t.Inserts, "updates", t.Updates, "deletes", t.Deletes, "upserts", t.Upserts, "truncates", t.Truncates,
			"skipped", t.Skipped(), "discarded", t.Discarded, "collisions", t.Collisions)
	}
	for _, h := range stats.Hooks {
		r.report.Info("counts", "table", h.Table, "hook", h.Hook, "calls", h.Calls, "roundTrips", h.RoundTrips, "cacheHits", h.CacheHits, "noRows", h.NoRows, "errors", h.Errors, "seconds", h.Seconds)
	}
}
