package sqlexec

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/trailhook/trailhook/internal/durable"
	"github.com/trailhook/trailhook/paramfile"
	"github.com/trailhook/trailhook/paramfile/ast"
	"github.com/trailhook/trailhook/trail/change"
)

// Calendar remembers across restarts when each scheduled statement last ran.
type Calendar struct {
	path string
	runs map[string]*lastRun
	// taken counts the timers of each name, so that identical statements get one each.
	taken map[string]int
}

type lastRun struct {
	Time time.Time `json:"time"`
	// Intended is a run that counts once the trail has reached Position.
	Intended time.Time       `json:"intended,omitzero"`
	Position change.Position `json:"position,omitzero"`
}

// OpenCalendar reads a calendar file, which need not exist.
func OpenCalendar(path string) (*Calendar, error) {
	c := &Calendar{path: path, runs: map[string]*lastRun{}, taken: map[string]int{}}
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return c, nil
	} else if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(content, &c.runs); err != nil {
		return nil, fmt.Errorf("%s is damaged: %w; delete it to start every schedule afresh", path, err)
	}
	return c, nil
}

func (c *Calendar) save() error {
	content, err := json.Marshal(c.runs)
	if err != nil {
		return err
	}
	return durable.Replace(c.path, content)
}

// Timer is one statement's schedule.
type Timer struct {
	calendar *Calendar
	last     *lastRun
	next     func(time.Time) time.Time
}

// Timer returns the timer of a repeating statement, which is known by its text wherever it stands.
// A new EVERY is due at once, and a new CRON at its next time.
func (c *Calendar) Timer(text string, schedule ast.Schedule) (*Timer, error) {
	c.taken[text]++
	key := fmt.Sprintf("%.12x", sha256.Sum256(fmt.Appendf(nil, "%d %s", c.taken[text], text)))
	if c.runs[key] == nil {
		c.runs[key] = &lastRun{}
	}
	t := &Timer{calendar: c, last: c.runs[key], next: func(last time.Time) time.Time { return last.Add(schedule.Every) }}
	if now := time.Now(); t.last.Time.After(now) {
		t.last.Time = now // The clock has been set back.
	}
	if schedule.Cron == "" {
		return t, nil
	}
	cron, err := paramfile.ParseCron(schedule.Cron)
	if err != nil {
		return nil, err
	}
	if t.next = cron.Next; t.last.Time.IsZero() {
		return t, t.Ran(time.Now())
	}
	return t, nil
}

// Due returns the time of the next run. However many runs were missed, one makes up for them.
func (t *Timer) Due() time.Time { return t.next(t.last.Time) }

// Ran records a run by the time at which it began.
func (t *Timer) Ran(began time.Time) error {
	*t.last = lastRun{Time: began}
	return t.calendar.save()
}

// Intend records a run that is about to become a position of the trail.
func (t *Timer) Intend(began time.Time, position change.Position) error {
	t.last.Intended, t.last.Position = began, position
	return t.calendar.save()
}

// Settle counts the intended run if the trail has reached it, and forgets it otherwise.
func (t *Timer) Settle(reached change.Position) error {
	switch {
	case t.last.Position == 0:
		return nil
	case t.last.Position <= reached:
		return t.Ran(t.last.Intended)
	}
	return t.Ran(t.last.Time)
}
