package file

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/trailhook/trailhook/internal/durable"
	"github.com/trailhook/trailhook/trail"
	"github.com/trailhook/trailhook/trail/change"
)

func (s *Store) readersFolder() string { return s.prefix + ".readers" }

func (s *Store) holdPath(reader string) string { return filepath.Join(s.readersFolder(), reader) }

// Register implements trail.Holds.
func (s *Store) Register(reader string) error {
	if _, err := os.Stat(s.holdPath(reader)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return s.Hold(reader, "-", 0)
}

// Hold implements trail.Holds.
func (s *Store) Hold(reader, trail string, passed change.Position) error {
	return durable.Replace(s.holdPath(reader), fmt.Appendf(nil, "%s %d\n", trail, passed))
}

// Release implements trail.Holds.
func (s *Store) Release(reader string) error {
	if err := durable.Disk.Remove(s.holdPath(reader)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// passedByAll returns the lowest hold. It is zero with no reader, and for a hold on another trail.
func (s *Store) passedByAll(id trailID) (change.Position, error) {
	entries, err := os.ReadDir(s.readersFolder())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	const none = change.Position(math.MaxUint64)
	lowest := none
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		hold, err := os.ReadFile(s.holdPath(entry.Name()))
		if err != nil {
			return 0, err
		}
		var passed change.Position
		_, _ = fmt.Sscanf(string(hold), id.String()+" %d", &passed) // Anything else holds the whole trail.
		lowest = min(lowest, passed)
	}
	if lowest == none {
		return 0, nil
	}
	return lowest, nil
}

// purge deletes segments from the oldest on, and keeps the one that holds each reader's position.
func (s *Store) purge(secured mark, keep trail.Retention) error {
	passed, err := s.passedByAll(secured.trail)
	if err != nil {
		return err
	}
	numbers, err := s.segments()
	if err != nil {
		return err
	}
	for _, number := range numbers[:max(len(numbers)-keep.Segments, 0)] {
		if number >= secured.segment {
			break
		}
		info, err := os.Stat(s.segmentPath(number))
		if err != nil || time.Since(info.ModTime()) < keep.Age {
			return err
		}
		next, err := s.firstFrame(number+1, secured.trail)
		if err != nil || next.After >= passed {
			return err
		}
		if err := durable.Disk.Remove(s.segmentPath(number)); err != nil {
			return err
		}
	}
	return nil
}
