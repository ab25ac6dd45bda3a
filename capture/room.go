package capture

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/trail"
)

const (
	purgeEvery = 5 * time.Second
	// roomEvery is short enough that no disk takes a reserve in that time.
	roomEvery = 50 * time.Millisecond
)

// Upkeep is what a manager file says about a trail.
type Upkeep struct {
	Keep trail.Retention
	// FreeBytes is MINFREEMEGABYTES, or zero.
	FreeBytes int64
}

// Reserve returns the free space that Extract leaves on a disk.
func (u Upkeep) Reserve(room trail.Room) int64 { return cmp.Or(u.FreeBytes, min(room.Size/20, 1<<30)) }

// checkRoom fails before a disk is full. Unless somebody is waiting for a drain, the group tries again.
func (e *Extract) checkRoom() error {
	for _, store := range e.Stores {
		room, err := store.Room()
		reserve := e.Upkeep(store).Reserve(room)
		if err != nil || room.Free >= reserve { // A disk that does not tell may fail a write, which loses nothing either.
			continue
		}
		low := diag.Errorf(diag.Pos{}, "the disk of trail %s has under %s of free space, so capture has stopped", store, humanize.IBytes(uint64(reserve))).
			Fix("free some, let the Replicats catch up, or keep less with PURGEOLDEXTRACTS; the source keeps its log meanwhile")
		if e.Drain {
			return low
		}
		return diag.Transient(diag.Awaiting("disk space", low))
	}
	return nil
}

// makeRoom purges what it may, so that a full disk can recover while nothing is captured.
func (e *Extract) makeRoom(ctx context.Context) error {
	if e.checkRoom() == nil {
		return nil
	}
	for _, store := range e.Stores {
		if _, err := store.Mark(); err != nil {
			continue
		}
		if appender, err := store.Append(ctx); err == nil {
			e.warnOfPurge(errors.Join(appender.Purge(e.Upkeep(store).Keep), appender.Close()))
		}
	}
	return e.checkRoom()
}

func (l *loop) watchRoom() error {
	if time.Since(l.measured) < roomEvery {
		return nil
	}
	l.measured = time.Now()
	return l.checkRoom()
}

func (l *loop) purge() {
	if time.Since(l.purged) < purgeEvery {
		return
	}
	l.purged = time.Now()
	for _, o := range l.sink.outlets {
		l.warnOfPurge(o.writer.Purge(l.Upkeep(o.store).Keep))
	}
}

func (e *Extract) warnOfPurge(err error) {
	if err != nil {
		e.Log.Warn("the trail can't be purged", "cause", err.Error())
	}
}
