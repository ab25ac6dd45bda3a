// Package status keeps what groups do and how they are, for the status and stats commands, the metrics and the console.
package status

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/trail"
	"github.com/trailhook/trailhook/trail/change"
)

// State is what a group is doing.
type State string

// The states.
const (
	Starting State = "starting"
	Running  State = "running"
	// Retrying means that a fault is expected to pass.
	Retrying State = "retrying"
	// Standby means that another copy has the group's lease.
	Standby State = "standby"
	Paused  State = "paused"
	Abended State = "abended"
	Stopped State = "stopped"
	// Unresponsive is what is said of a group whose process does not answer.
	Unresponsive State = "unresponsive"
)

// States lists those that a group can say of itself.
var States = []State{Starting, Running, Retrying, Standby, Paused, Abended, Stopped}

const (
	// pulseGrace is how old the news of being current can be in a sound pipeline.
	pulseGrace = 3 * time.Second
	// noticeable is how long a statement must take to count as a wait.
	noticeable = time.Second
	mostEvents = 20
)

// Group is one group's status, which outlives its restarts. It is safe for concurrent use.
type Group struct {
	mutex  sync.Mutex
	health Health
	// passed is when a transaction last was, and latency how long that had taken.
	passed  time.Time
	latency time.Duration
	place   trail.Place
	wait    Wait
	errors  []Event
	recent  []Discard
	history history
	counts
	loads  []*Load
	loadOf map[change.Name]*Load
}

// NewGroup returns the status of a group that has done nothing.
func NewGroup() *Group {
	now := time.Now().UTC()
	return &Group{health: Health{State: Starting, Since: now}, counts: counts{since: now}, loadOf: map[change.Name]*Load{}}
}

// Remember takes over what an earlier process has left, apart from its counts.
func (g *Group) Remember(saved *Report) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	g.errors, g.recent = saved.Errors, saved.RecentDiscards
	g.health.Position, g.health.Current = saved.Position, saved.Current
}

// Update changes the figures that the loops do not report.
func (g *Group) Update(change func(*Health)) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	change(&g.health)
}

// State returns the present one.
func (g *Group) State() State {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	return g.health.State
}

// Enter records a state, and what would end it.
func (g *Group) Enter(state State, waiting string) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	g.enter(state, waiting)
}

func (g *Group) enter(state State, waiting string) {
	if g.health.State != state {
		g.health.State, g.health.Since = state, time.Now().UTC()
	}
	g.wait = Wait{For: waiting}
}

// Fail is Enter for Retrying and Abended.
func (g *Group) Fail(state State, waiting string, cause error) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if g.enter(state, waiting); state == Abended {
		g.health.Abends++
	} else {
		g.health.Retries++
	}
	g.note(cause)
}

// Note records an error that has not changed the state.
func (g *Group) Note(cause error) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	g.note(cause)
}

func (g *Group) note(cause error) {
	event := Event{Time: time.Now().UTC(), Message: diag.OneLine(fmt.Sprintf("%.4000s", cause))}
	g.errors = latest(g.errors, event, func(other Event) bool { return other.Message == event.Message })
}

// latest puts an item at the front of a short list, in place of its like.
func latest[Item any](list []Item, item Item, alike func(Item) bool) []Item {
	list = slices.Insert(slices.DeleteFunc(list, alike), 0, item)
	return list[:min(len(list), mostEvents)]
}

// Discarded records an entry of the discard file.
func (g *Group) Discarded(discard Discard) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	g.recent = latest(g.recent, discard, func(other Discard) bool { return other.ID == discard.ID && other.Error == discard.Error })
}

// Wait is what a group is waiting for.
type Wait struct {
	For string
	// Since is set for a statement, and Observe asks its server what holds that up. Cause is the answer.
	Since   time.Time
	Observe func(context.Context) string
	Cause   string
	asked   time.Time
}

// Await records what the group waits for. An empty text stands for nothing.
func (g *Group) Await(what string) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	g.wait = Wait{For: what}
}

// AwaitServer is Await for a statement, which counts only if it takes long.
func (g *Group) AwaitServer(what string, observe func(context.Context) string) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	g.wait = Wait{For: what, Since: time.Now(), Observe: observe}
}

// ExplainWait asks a server what is holding up a slow statement, if there is one.
func (g *Group) ExplainWait(ctx context.Context) {
	g.mutex.Lock()
	wait := g.wait
	g.mutex.Unlock()
	if wait.Observe == nil || time.Since(wait.Since) < noticeable || time.Since(wait.asked) < min(time.Since(wait.Since)/2, time.Minute) {
		return
	}
	cause := wait.Observe(ctx)
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if g.wait.Since.Equal(wait.Since) {
		g.wait.Cause, g.wait.asked = cause, time.Now()
	}
}

func (w Wait) String() string {
	switch long := time.Since(w.Since); {
	case w.Since.IsZero():
		return w.For
	case long < noticeable:
		return ""
	case w.Cause == "":
		return fmt.Sprintf("%s, since %s", w.For, long.Round(time.Second))
	default:
		return fmt.Sprintf("%s, since %s: %s", w.For, long.Round(time.Second), w.Cause)
	}
}

// Passed records that a transaction with this commit time, in microseconds, has just been made durable or visible.
func (g *Group) Passed(committed int64) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	g.health.Current, g.passed = time.UnixMicro(committed).UTC(), time.Now()
	g.latency = max(g.passed.Sub(g.health.Current), 0)
}

// CurrentAt records that the group has handled all that the source committed before a time.
func (g *Group) CurrentAt(current time.Time) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if now := time.Now(); current.After(now.Add(pulseGrace)) { // A clock has been set back, or is ahead.
		return
	} else if current.After(g.health.Current) || g.health.Current.After(now) {
		g.health.Current = current.UTC()
	}
}

// Reached records a group's position, and for a Replicat where its trail goes on.
func (g *Group) Reached(position change.Position, place trail.Place) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	g.health.Position, g.place = position, place
}

// Where returns what Reached was told.
func (g *Group) Where() (change.Position, trail.Place) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	return g.health.Position, g.place
}

// lag is the latest transaction's while they flow, zero when idle, and grows without news.
func (g *Group) lag() time.Duration {
	switch age := time.Since(g.health.Current); {
	case g.health.Current.IsZero() || g.health.State == Standby:
		return 0
	case age > pulseGrace:
		return age
	case time.Since(g.passed) < time.Second:
		return g.latency
	}
	return 0
}
