package admin

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/trailhook/trailhook/internal/status"
)

// Screen is a terminal that keeps some lines beneath all that is written to it.
type Screen struct {
	Out io.Writer
	// Width says how many characters fit on a line.
	Width func() int
	mutex sync.Mutex
	lines []string
}

func (s *Screen) Write(text []byte) (int, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return len(text), s.redraw(text, s.lines)
}

func (s *Screen) keep(lines []string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if len(lines)+len(s.lines) > 0 {
		_ = s.redraw(nil, lines) // The log says the same.
	}
}

func (s *Screen) redraw(text []byte, lines []string) error {
	const eraseLineAbove = "\x1b[A\x1b[2K"
	out := append([]byte(strings.Repeat(eraseLineAbove, len(s.lines))), text...)
	for _, line := range lines {
		out = fmt.Appendf(out, "%.*s\n", max(s.Width()-1, 20), line)
	}
	s.lines = lines
	_, err := s.Out.Write(out)
	return err
}

// showLoads tells of the groups' loads until ctx ends: with bars on a screen, and otherwise now and then in the log.
func showLoads(ctx context.Context, screen *Screen, groups func() map[string]*status.Group) {
	const drawEvery, logEvery = 200 * time.Millisecond, 10 * time.Second
	ticker := time.NewTicker(logEvery)
	defer ticker.Stop()
	if screen != nil {
		ticker.Reset(drawEvery)
	}
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			if screen != nil {
				screen.keep(nil)
			}
			return
		}
		var lines []string
		for name, group := range groups() {
			loads := group.Loads()
			lines = append(lines, LoadLines(name, loads)...)
			for _, load := range loads {
				if screen == nil && (load.State == status.Copying || load.State == status.Indexing) {
					slog.Info("loading", "group", name, "table", load.Table, "state", load.State, "rows", load.Rows, "of", load.Estimate, "left", load.Left.Round(time.Second))
				}
			}
		}
		if screen != nil {
			screen.keep(lines)
		}
	}
}

// LoadLines shows the tables that a group is loading, and counts the rest. It is empty when all are done.
func LoadLines(group string, loads []status.Load) (lines []string) {
	const width, most = 24, 8
	done := 0
	for _, load := range loads {
		if load.State == status.Done {
			done++
		} else if load.State != status.Waiting && len(lines) < most {
			filled, note := int(width*load.Rows/max(load.Estimate, 1)), load.State
			if load.Left > 0 {
				note = "about " + max(load.Left.Round(time.Second), time.Second).String() + " left"
			}
			lines = append(lines, fmt.Sprintf("  %-24s [%-*s] %3d%%  %d rows, %s", Printable(load.Table), width, strings.Repeat("#", filled), 100*load.Rows/max(load.Estimate, 1), load.Rows, note))
		}
	}
	if done == len(loads) {
		return nil
	}
	return append([]string{fmt.Sprintf("%s has loaded %d of %d tables", group, done, len(loads))}, lines...)
}
