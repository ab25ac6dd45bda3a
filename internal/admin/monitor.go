package admin

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/trailhook/trailhook/capture"
	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/internal/group"
	"github.com/trailhook/trailhook/internal/status"
)

const (
	sampleEvery = time.Second
	saveEvery   = time.Minute
	askEvery    = 2 * time.Second
	askPatience = 10 * time.Second
	// askAgain is long, so that a wrong password does not lock an account.
	askAgain = 5 * time.Minute
)

// monitor samples a member, logs its lag and writes its report until ctx ends.
func (m *member) monitor(ctx context.Context) {
	reporter, alarm := reporter{member: m}, lagAlarm{}
	reporter.write(m.status.Sample(), time.Now())
	m.save()
	var last status.Health
	for saved := time.Now(); ctx.Err() == nil; {
		group.Sleep(ctx, sampleEvery)
		if position, _ := m.status.Where(); position == last.Position && ctx.Err() == nil {
			m.lookAhead()
		}
		m.glance()
		last = m.status.Sample()
		reporter.write(last, time.Now())
		if alarm.check(m, last); time.Since(saved) >= saveEvery {
			saved = time.Now()
			m.save()
		}
	}
	reporter.writeStats()
}

// lagAlarm logs lag when it passes a threshold, and then as often as LAGREPORT says.
type lagAlarm struct {
	level  int
	logged time.Time
}

func (l *lagAlarm) check(m *member, health status.Health) {
	const below, informational, critical = 0, 1, 2
	s := m.setup.Load()
	level, threshold, lag := below, time.Duration(0), health.Lag()
	if lag > s.policy.LagCritical {
		level, threshold = critical, s.policy.LagCritical
	} else if info := s.policy.LagInfo; info > 0 && lag > info+s.file.Delay {
		level, threshold = informational, info
	}
	due := time.Since(l.logged) >= cmp.Or(s.policy.LagReport, 5*time.Minute)
	switch {
	case level == l.level && (!due || level == below && s.policy.LagReport == 0):
		return
	case level == below:
		m.log.Info("lag", "lag", lag)
	default:
		m.log.Log(context.Background(), map[int]slog.Level{informational: slog.LevelInfo, critical: slog.LevelWarn}[level],
			map[int]string{informational: "lag is above LAGINFO", critical: "lag is above LAGCRITICAL"}[level], "lag", lag, "threshold", threshold, "waiting", health.Waiting)
	}
	l.level, l.logged = level, time.Now()
}

// askServers has connections of its own, so that it also sees the log grow behind a group that is stuck or has abended.
func (m *member) askServers(ctx context.Context, drain bool) {
	var source capture.Source
	hangUp := func() {
		if source != nil {
			source.Close()
			source = nil
		}
	}
	defer hangUp()
	if drain { // Most are over by then.
		group.Sleep(ctx, askEvery)
	}
	for notBefore := time.Now(); ctx.Err() == nil; group.Sleep(ctx, askEvery) {
		asking, cancel := context.WithTimeout(ctx, askPatience)
		m.status.ExplainWait(asking)
		if s := m.setup.Load(); writesTrail(s.file) && capture.ReadsLog(s.file) && (!time.Now().Before(notBefore) || m.status.State() == status.Running) {
			var err error
			if source == nil {
				source, err = s.sourceOf(asking, s.file, context.Background(), nil)
			}
			if err == nil {
				err = m.askSource(asking, source)
			}
			if err != nil {
				hangUp()
			}
			if err != nil && !diag.IsTransient(err) {
				notBefore = time.Now().Add(askAgain)
			}
		}
		cancel()
	}
}
