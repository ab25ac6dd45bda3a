package sqlexec

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/trailhook/trailhook/paramfile/ast"
	"github.com/trailhook/trailhook/trail/change"
)

func TestCalendar(t *testing.T) {
	path := filepath.Join(t.TempDir(), "schedule")
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	reopen := func(schedule ast.Schedule) *Timer {
		calendar, err := OpenCalendar(path)
		check(err)
		timer, err := calendar.Timer("job", schedule)
		check(err)
		return timer
	}
	hourly, ran := ast.Schedule{Every: time.Hour}, time.Date(2020, 7, 1, 12, 0, 0, 0, time.UTC)
	if reopen(hourly).Due().After(time.Now()) {
		t.Error("a new EVERY is not due")
	}
	check(reopen(hourly).Ran(ran))
	for schedule, want := range map[ast.Schedule]time.Duration{hourly: time.Hour, {Cron: "0 3 * * *"}: 15 * time.Hour, {Cron: "TZ=Europe/Berlin 0 3 * * *"}: 13 * time.Hour} {
		if got := reopen(schedule).Due().Sub(ran); got != want {
			t.Errorf("%+v is due after %s, want %s", schedule, got, want)
		}
	}
	for _, c := range []struct {
		reached change.Position
		want    time.Duration
	}{{6, time.Hour}, {7, 3 * time.Hour}} {
		check(reopen(hourly).Intend(ran.Add(2*time.Hour), 7))
		check(reopen(hourly).Settle(c.reached))
		if got := reopen(hourly).Due().Sub(ran); got != c.want {
			t.Errorf("with the trail at %d the next run is after %s, want %s", c.reached, got, c.want)
		}
	}
}

func TestCacheIsBounded(t *testing.T) {
	c, now := newCache(time.Minute), time.Now()
	for _, key := range strings.Split("abcdefghijklmnopqrstuvwxyz", "") {
		c.put(key, change.Row{change.Of(strings.Repeat("x", 1<<20))}, now)
	}
	if c.bytes > cacheBytes || c.get("a", now) != nil || c.get("z", now) == nil || c.get("z", now.Add(time.Minute)) != nil {
		t.Errorf("%d bytes in %v", c.bytes, c.entries.Keys())
	}
}
