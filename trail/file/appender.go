package file

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/trailhook/trailhook/internal/durable"
	"github.com/trailhook/trailhook/trail"
	"github.com/trailhook/trailhook/trail/change"
)

type appender struct {
	store    *Store
	lock     io.Closer
	markFile durable.File
	// slot is the one being written. The other holds the mark that was secured last.
	slot    int64
	file    durable.File
	segment uint32
	size    int64
	// closed ends the last closed frame, synced is what readers see, and secured survives a power loss.
	closed, synced, secured    mark
	closedSource, syncedSource change.SourcePosition
	head                       []byte
	failure                    error
}

// Append implements trail.Store.
func (s *Store) Append(ctx context.Context) (trail.Appender, error) {
	lock, err := durable.Lock(ctx, s.prefix+".lock")
	if errors.Is(err, durable.ErrLocked) {
		return nil, fmt.Errorf("%w %s; stop that one first", trail.ErrBusy, s)
	} else if err != nil {
		return nil, err
	}
	a := &appender{store: s, lock: lock}
	if err := a.recover(); err != nil {
		_ = a.Close()
		return nil, err
	}
	return a, nil
}

func (a *appender) Append(frame trail.Frame) error {
	return a.attempt(func() error {
		if frame.Fresh && a.size >= max(a.store.SegmentSize, segmentHeaderSize+1) {
			if err := a.rollOver(); err != nil {
				return err
			}
		}
		start := a.size
		a.head = frame.AppendHead(a.head[:0])
		for _, part := range [][]byte{a.head, frame.Payload} {
			if _, err := a.file.WriteAt(part, a.size); err != nil {
				return err
			}
			a.size += int64(len(part))
		}
		if !frame.Open {
			a.closed = mark{trail: a.closed.trail, position: frame.Through, segment: a.segment, last: start, end: a.size}
			a.closedSource = frame.Source
		}
		return nil
	})
}

func (a *appender) rollOver() error {
	if err := errors.Join(a.file.Sync(), a.file.Close()); err != nil {
		return err
	}
	header := segmentHeader{trail: a.closed.trail, number: a.segment + 1, previousSize: a.size}
	if err := durable.Replace(a.store.segmentPath(header.number), header.encode()); err != nil {
		return err
	}
	return a.openAt(header.number, segmentHeaderSize)
}

func (a *appender) openAt(segment uint32, size int64) error {
	file, err := durable.Disk.Open(a.store.segmentPath(segment), os.O_WRONLY)
	if err != nil {
		return err
	}
	a.file, a.segment, a.size = file, segment, size
	return nil
}

func (a *appender) Sync() (trail.Mark, error) {
	err := a.attempt(func() error {
		if a.closed == a.synced {
			return nil
		}
		if err := a.file.Sync(); err != nil {
			return err
		}
		a.synced, a.syncedSource = a.closed, a.closedSource
		_, err := a.markFile.WriteAt(a.synced.encode(), a.slot*slotSpacing)
		return err
	})
	return a.mark(), err
}

func (a *appender) Secure() (trail.Mark, error) {
	err := a.attempt(func() error {
		if a.secured == a.synced {
			return nil
		}
		a.secured, a.slot = a.synced, 1-a.slot
		return a.markFile.Sync()
	})
	return a.mark(), err
}

func (a *appender) mark() trail.Mark {
	return trail.Mark{Trail: a.synced.trail.String(), Position: a.synced.position, Source: a.syncedSource}
}

// attempt runs a step unless one has failed. After a failure it cuts the unsynced bytes off:
// the kernel may still show them although they will never reach the disk.
func (a *appender) attempt(step func() error) error {
	if a.failure == nil {
		if err := step(); err != nil {
			a.failure = fmt.Errorf("writing trail %s: %w", a.store, err)
			_ = a.store.trim(a.synced)
		}
	}
	return a.failure
}

func (a *appender) Purge(keep trail.Retention) error { return a.store.purge(a.secured, keep) }

func (a *appender) Close() error {
	var err error
	if a.file != nil && a.failure == nil {
		err = a.file.Close()
	}
	if a.markFile != nil {
		err = errors.Join(err, a.markFile.Close())
	}
	return errors.Join(err, a.lock.Close())
}
