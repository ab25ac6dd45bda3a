package admin

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/trailhook/trailhook/paramfile/ast"
	"github.com/trailhook/trailhook/trail"
	"github.com/trailhook/trailhook/trail/change"
	"github.com/trailhook/trailhook/trail/file"
)

// TrailSummary is what reading a trail found.
type TrailSummary struct {
	Trail        string          `json:"trail"`
	After        change.Position `json:"after"`
	Through      change.Position `json:"through"`
	Transactions int             `json:"transactions"`
	Changes      int             `json:"changes"`
}

func (s TrailSummary) String() string {
	return fmt.Sprintf("sound after position %d through %d: %d transactions, %d changes (trail %s)", s.After, s.Through, s.Transactions, s.Changes, s.Trail)
}

// ReadTrail verifies a trail or one segment, and shows each record. It begins at the oldest position unless after is given.
func (d *Deployment) ReadTrail(path string, after *change.Position, show func(*change.Record) error) (summary TrailSummary, err error) {
	path = d.Home.Path(path)
	files, through := file.New(path), ^change.Position(0)
	if prefix, number, ok := file.SplitSegmentPath(path); ok && isFile(path) {
		files = file.New(prefix)
		if summary.After, through, err = files.SegmentSpan(number); err != nil {
			return summary, err
		}
	}
	store := d.encrypted(files, ast.Encryption{})
	if strings.EqualFold(filepath.Ext(path), ".prm") {
		if store, err = d.trailOf(path); err != nil {
			return summary, err
		}
	}
	mark, err := store.Mark()
	if errors.Is(err, trail.ErrNoTrail) {
		return summary, fmt.Errorf("there is no trail %s; name it as EXTTRAIL does, such as dirdat/aa", store)
	}
	if after != nil {
		summary.After = *after
	}
	reader, openErr := trail.OpenReader(store, summary.After, "")
	if purged, ok := errors.AsType[*trail.PurgedError](openErr); ok && after == nil {
		summary.After = purged.Oldest
		reader, openErr = trail.OpenReader(store, summary.After, "")
	}
	if openErr != nil {
		return summary, openErr
	}
	defer reader.Close()
	summary.Trail, summary.Through = mark.Trail, summary.After
	if err == nil {
		through = min(through, mark.Position)
	}
	return summary, summary.read(reader, through, show)
}

// trailOf returns the first trail of a parameter file, which is the way to name a remote one.
func (d *Deployment) trailOf(path string) (trail.Store, error) {
	f, err := d.LoadGroup(path)
	if err != nil {
		return nil, err
	}
	stores, err := d.stores(f)
	if err != nil || stores == nil {
		return nil, cmp.Or(err, fmt.Errorf("%s has no trail", f.Group))
	}
	return stores[0], nil
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

func (s *TrailSummary) read(reader *trail.Reader, through change.Position, show func(*change.Record) error) error {
	for batch := new(change.Batch); s.Through < through; batch.Reset() {
		record, err := reader.Next(batch)
		if errors.Is(err, trail.ErrEnd) {
			break
		} else if err != nil {
			return err
		}
		if record.Kind.Closes() {
			s.Through = record.Txn.Position
		}
		if record.Kind == change.Commit {
			s.Transactions++
		} else if record.Kind.Changes() {
			s.Changes++
		}
		if err := show(record); err != nil {
			return err
		}
	}
	return nil
}
