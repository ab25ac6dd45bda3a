// Package pump lets an Extract read a trail in place of a database.
package pump

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/trailhook/trailhook/capture"
	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/trail"
	"github.com/trailhook/trailhook/trail/change"
)

// Source implements capture.Source. A position is that of the input, and then the input's identity.
type Source struct {
	noDatabase
	Input trail.Store
	// Last is done once the input's present end is all that a drain has to read.
	Last   context.Context
	tables []*change.Table
	byName map[change.Name]*change.Table
}

// Know sets the input's tables.
func (s *Source) Know(tables []*change.Table) {
	s.tables, s.byName = tables, map[change.Name]*change.Table{}
	for _, table := range tables {
		s.byName[table.Name] = table
	}
}

// ReadTables asks the input for them.
func (s *Source) ReadTables() error {
	tables, err := trail.Tables(s.Input)
	if s.Know(tables); err != nil || tables != nil {
		return err
	}
	missing := diag.Errorf(diag.Pos{}, "there is no trail %s to read", s.Input).Fix("start its Extract first, or correct EXTTRAILSOURCE")
	if s.Last.Err() != nil {
		return missing
	}
	return diag.Transient(diag.Awaiting("an Extract to start the trail", missing))
}

func positionOf(id string, position change.Position) change.SourcePosition {
	return change.SourcePosition(append(binary.BigEndian.AppendUint64(nil, uint64(position)), id...))
}

func parse(position change.SourcePosition) (id string, at change.Position) {
	if len(position) < 8 {
		return "", 0
	}
	return string(position[8:]), change.Position(binary.BigEndian.Uint64([]byte(position[:8])))
}

// Compare implements capture.Source.
func (s *Source) Compare(a, b change.SourcePosition) int {
	return strings.Compare(string(a), string(b))
}

// Covers implements capture.Source.
func (s *Source) Covers(position change.SourcePosition, txn *change.Txn) bool {
	_, at := parse(position)
	return txn.Position <= at
}

func (s *Source) String() string { return "trail " + s.Input.String() }

// Database implements db.Catalog.
func (s *Source) Database() string {
	if len(s.tables) == 0 {
		return ""
	}
	return s.tables[0].Database
}

// DefaultSchema implements db.Catalog.
func (s *Source) DefaultSchema(context.Context) (string, error) {
	if len(s.tables) == 0 {
		return "", nil
	}
	return s.tables[0].DefaultSchema, nil
}

// Tables implements db.Catalog.
func (s *Source) Tables(context.Context) (names []db.TableName, _ error) {
	for _, table := range s.tables {
		names = append(names, db.TableName{Name: table.Name})
	}
	return names, nil
}

// Designs implements db.Catalog.
func (s *Source) Designs(_ context.Context, names []change.Name) (map[change.Name]*change.Design, error) {
	designs := map[change.Name]*change.Design{}
	for _, name := range names {
		if table := s.byName[name]; table != nil && table.Design != nil {
			designs[name] = table.Design
		}
	}
	return designs, nil
}

// Survey implements capture.Source.
func (s *Source) Survey(_ context.Context, _ string, selected []capture.Selected) (shapes []*change.Table, _ diag.List, _ error) {
	for _, wanted := range selected {
		shape := *s.byName[wanted.Name]
		shape.Design, shapes = nil, append(shapes, &shape)
	}
	return shapes, nil, nil
}

// Gauge implements capture.Source.
func (s *Source) Gauge(_ context.Context, _ string, position change.SourcePosition) (capture.Gauge, error) {
	_, at := parse(position)
	gauge := capture.Gauge{Position: fmt.Sprint(at, " of ", s.Input)}
	if mark, err := s.Input.Mark(); err != nil || mark.Position <= at {
		return gauge, err
	}
	place, _, err := trail.FirstAfter(s.Input, at)
	if errors.Is(err, trail.ErrEnd) {
		return gauge, nil
	}
	gauge.Unread = s.Input.BytesFrom(place)
	return gauge, err
}

// Loads implements capture.Relay.
func (s *Source) Loads() (*trail.Loads, error) { return trail.NotedLoads(s.Input) }

// Capture implements capture.Source.
func (s *Source) Capture(ctx context.Context, request capture.Request) (capture.Log, error) {
	mark, err := s.Input.Mark()
	if err != nil {
		return nil, err
	}
	id, after := parse(request.After)
	switch {
	case id != "" && id != mark.Trail:
		return nil, capture.Missed("trail %s is not the one that has been read so far", s.Input)
	case after > mark.Position:
		return nil, diag.Transient(diag.Awaiting("its Extract to recover the trail's end", fmt.Errorf("trail %s ends at %d, and has been read to %d", s.Input, mark.Position, after)))
	}
	l := &log{source: s, request: request, id: mark.Trail, start: after, read: after, seen: map[*change.Table]bool{}}
	if err := l.publish(ctx); err != nil {
		return nil, err
	}
	l.reader, err = trail.OpenReader(s.Input, after, "")
	if _, purged := errors.AsType[*trail.PurgedError](err); purged {
		return nil, capture.Missed("%v", err)
	} else if err != nil {
		return nil, err
	}
	return l, nil
}

// publish tells the loop of the input's tables, if they have changed.
func (l *log) publish(ctx context.Context) error {
	note, err := trail.TablesNote(l.source.Input)
	if l.published = time.Now(); err != nil || l.note != nil && bytes.Equal(note, l.note) {
		return err
	} else if err := l.source.ReadTables(); err != nil {
		return err
	}
	l.note = note
	selected, err := l.request.Select(ctx)
	if err != nil {
		return err
	}
	shapes, _, _ := l.source.Survey(ctx, "", selected)
	return l.request.Captured(ctx, shapes)
}
