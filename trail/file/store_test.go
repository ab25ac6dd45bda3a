package file

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/trailhook/trailhook/internal/durable"
	"github.com/trailhook/trailhook/internal/seeded"
	"github.com/trailhook/trailhook/trail"
	"github.com/trailhook/trailhook/trail/change"
)

type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

func must(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

var notes = &change.Table{Name: change.Name{Schema: "s", Table: "notes"}, Columns: []change.Column{{ID: 1, Name: "id"}, {ID: 2, Name: "body"}}}

func newStore(t *testing.T) *Store {
	store := New(filepath.Join(t.TempDir(), "aa"))
	store.SegmentSize = 1
	return store
}

func openWriter(t tester, store *Store) *trail.Writer {
	t.Helper()
	writer, _, err := trail.OpenWriter(context.Background(), store)
	must(t, err)
	return writer
}

// write adds a transaction whose rows all carry its id, and leaves it open unless told to commit.
func write(t tester, writer *trail.Writer, id string, rows, size int, commit bool) {
	t.Helper()
	txn := &change.Txn{End: change.SourcePosition(id)}
	must(t, writer.Write(&change.Record{Kind: change.Begin, Txn: txn}))
	for range rows {
		must(t, writer.Write(&change.Record{Kind: change.Insert, Table: notes, After: change.Row{change.Of(id), change.Of(strings.Repeat("x", size))}}))
	}
	if commit {
		must(t, writer.Write(&change.Record{Kind: change.Commit, Txn: txn}))
	}
}

func sync(t tester, writer *trail.Writer) {
	t.Helper()
	_, err := writer.Sync()
	must(t, err)
}

// read returns "id×rows" for each transaction after a position.
func read(store *Store, after change.Position) ([]string, error) {
	reader, err := trail.OpenReader(store, after, "")
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	found, ids := []string{}, map[string]int{}
	for batch := new(change.Batch); ; batch.Reset() {
		switch record, err := reader.Next(batch); {
		case errors.Is(err, trail.ErrEnd) && len(ids) == 0:
			return found, nil
		case err != nil:
			return found, err
		case record.Kind == change.Insert:
			ids[record.After[0].Data]++
		case record.Kind == change.Commit:
			found = append(found, fmt.Sprint(record.Txn.End, "×", ids[string(record.Txn.End)]))
			delete(ids, string(record.Txn.End))
		}
	}
}

func expect(t tester, store *Store, after change.Position, want ...string) {
	t.Helper()
	got, err := read(store, after)
	if must(t, err); !slices.Equal(got, want) {
		t.Fatalf("after %d: %s", after, cmp.Diff(want, got))
	}
}

// TestReadersSeeExactlyWhatWasSynced restarts the writer at random, also inside transactions that span segments.
func TestReadersSeeExactlyWhatWasSynced(t *testing.T) {
	seeded.Checks(25)
	rapid.Check(t, func(r *rapid.T) {
		store := newStore(t)
		writer := openWriter(r, store)
		defer func() { _ = writer.Close() }()
		var written []string
		for step := range rapid.IntRange(1, 12).Draw(r, "steps") {
			id, rows := fmt.Sprint("t", step), rapid.SampledFrom([]int{0, 1, 20, 150}).Draw(r, "rows")
			commit := rapid.IntRange(0, 3).Draw(r, "abandon") > 0
			write(r, writer, id, rows, rapid.SampledFrom([]int{0, 100, 20_000}).Draw(r, "size"), commit)
			if commit {
				written = append(written, fmt.Sprint(id, "×", rows))
			}
			if !commit || rapid.Bool().Draw(r, "sync") {
				sync(r, writer)
				after := rapid.IntRange(0, len(written)).Draw(r, "after")
				expect(r, store, change.Position(after), written[after:]...)
			}
			if !commit {
				must(r, writer.Close())
				writer = openWriter(r, store)
			}
		}
	})
}

func twoTransactions(t *testing.T) (store *Store, sound []byte, firstEnd int) {
	store = newStore(t)
	store.SegmentSize = DefaultSegmentSize
	writer := openWriter(t, store)
	for _, id := range []string{"a", "b"} {
		firstEnd = len(sound)
		write(t, writer, id, 1, 5, true)
		sync(t, writer)
		sound, _ = os.ReadFile(store.segmentPath(1))
	}
	must(t, writer.Close())
	return store, sound, firstEnd
}

func TestEveryFlippedOrMissingByteIsCorruption(t *testing.T) {
	store, sound, _ := twoTransactions(t)
	for offset := range sound {
		flipped := slices.Clone(sound)
		flipped[offset] ^= 0x10
		for _, damaged := range [][]byte{flipped, sound[:offset]} {
			must(t, os.WriteFile(store.segmentPath(1), damaged, 0o600))
			_, err := read(store, 0)
			if corrupt, ok := errors.AsType[*trail.CorruptError](err); !ok || corrupt.Place.File != store.segmentPath(1) || corrupt.Place.Offset > int64(offset) {
				t.Fatalf("damage at %d: %v", offset, err)
			}
		}
	}
}

// TestPowerLoss puts the mark back, and keeps ever more of the frame that followed it.
func TestPowerLoss(t *testing.T) {
	store, sound, firstEnd := twoTransactions(t)
	header, err := store.openSegment(1, trailID{})
	must(t, errors.Join(err, header.Close()))
	earlier := mark{trail: header.trail, position: 1, segment: 1, last: segmentHeaderSize, end: int64(firstEnd)}
	for size := firstEnd; size <= len(sound); size++ {
		must(t, errors.Join(os.WriteFile(store.segmentPath(1), sound[:size], 0o600), os.WriteFile(store.prefix+markSuffix, earlier.encode(), 0o600)))
		expect(t, store, 0, "a×1")
		writer := openWriter(t, store)
		write(t, writer, "c", 2, 0, true)
		sync(t, writer)
		if must(t, writer.Close()); size == len(sound) {
			expect(t, store, 0, "a×1", "b×1", "c×2")
		} else {
			expect(t, store, 0, "a×1", "c×2")
		}
	}
}

func TestWriterDoesNotTrimCommittedDamage(t *testing.T) {
	store, sound, _ := twoTransactions(t)
	must(t, os.WriteFile(store.segmentPath(1), sound[:len(sound)-1], 0o600))
	if _, err := store.Append(context.Background()); !strings.Contains(fmt.Sprint(err), "corrupt") {
		t.Fatalf("got %v", err)
	}
}

func TestLostMarkIsRebuilt(t *testing.T) {
	store, _, _ := twoTransactions(t)
	before, err := store.Mark()
	must(t, errors.Join(err, os.Remove(store.prefix+markSuffix)))
	must(t, openWriter(t, store).Close())
	if after, err := store.Mark(); err != nil || after != before || after.Source != "b" {
		t.Fatalf("got %+v, %v; want %+v", after, err, before)
	}
}

type failingSync struct{ durable.File }

func (failingSync) Sync() error { return errors.New("input/output error") }

func TestFailedSyncIsFinal(t *testing.T) {
	store, _, _ := twoTransactions(t)
	store.SegmentSize = DefaultSegmentSize
	writer := openWriter(t, store)
	inner := writer.Appender.(*appender)
	sound := inner.file
	inner.file = failingSync{sound}
	write(t, writer, "c", 1, 0, true)
	_, first := writer.Sync()
	inner.file = sound
	if mark, second := writer.Secure(); first == nil || second == nil || mark.Source != "b" {
		t.Fatalf("got %v, then %+v and %v", first, mark, second)
	}
	must(t, errors.Join(writer.Close(), openWriter(t, store).Close()))
	expect(t, store, 0, "a×1", "b×1")
}

// tearing writes half of what it is given to a mark, and fails.
type tearing struct {
	durable.FileSystem
	durable.File
}

func (d tearing) Open(path string, flag int) (durable.File, error) {
	file, err := d.FileSystem.Open(path, flag)
	if err != nil || !strings.HasSuffix(path, markSuffix) {
		return file, err
	}
	return tearing{File: file}, nil
}

func (d tearing) WriteAt(_ []byte, offset int64) (int, error) {
	written, _ := d.File.WriteAt([]byte("torn"), offset)
	return written, errors.New("no space left on device")
}

func TestTornMarkSurvivesATornRecovery(t *testing.T) {
	for slot := range int64(2) {
		store, _, _ := twoTransactions(t)
		sound := durable.Disk
		durable.Disk = tearing{FileSystem: sound}
		mark, err := durable.Disk.Open(store.prefix+markSuffix, os.O_RDWR)
		must(t, err)
		_, _ = mark.WriteAt(nil, slot*slotSpacing)
		_, err = store.Append(context.Background())
		if durable.Disk = sound; err == nil {
			t.Fatal("the recovery has not failed")
		}
		must(t, errors.Join(mark.Close(), openWriter(t, store).Close()))
		expect(t, store, 0, "a×1", "b×1")
	}
}

func TestOneWriter(t *testing.T) {
	store := newStore(t)
	defer openWriter(t, store).Close()
	if _, err := store.Append(context.Background()); !errors.Is(err, trail.ErrBusy) {
		t.Fatalf("got %v", err)
	}
}

func TestPurge(t *testing.T) {
	store := newStore(t)
	writer := openWriter(t, store)
	defer writer.Close()
	for _, id := range []string{"a", "b", "c", "d"} {
		write(t, writer, id, 1, 1<<20, true)
		sync(t, writer)
	}
	mark, err := writer.Secure()
	must(t, err)
	var keep trail.Retention
	purges := func(why string, oldest change.Position) {
		t.Helper()
		must(t, writer.Purge(keep))
		expect(t, store, oldest, []string{"a×1", "b×1", "c×1", "d×1"}[oldest:]...)
		if _, err := read(store, 0); oldest > 0 && !cmp.Equal(err, error(&trail.PurgedError{Oldest: oldest})) {
			t.Fatalf("%s: got %v", why, err)
		}
	}
	purges("no reader", 0)
	must(t, errors.Join(store.Hold("fast", mark.Trail, 4), store.Register("slow")))
	purges("a new reader", 0)
	must(t, store.Hold("slow", "another trail", 4))
	purges("a hold on another trail", 0)
	keep.Age = time.Hour
	must(t, errors.Join(store.Hold("slow", mark.Trail, 2), store.Register("slow")))
	purges("young segments", 0)
	keep = trail.Retention{Segments: 9}
	purges("a number of segments", 0)
	keep.Segments = 0
	purges("the slow reader", 2)
	must(t, store.Release("slow"))
	purges("the last position", 4)
	if left, err := store.Mark(); err != nil || left != mark {
		t.Fatalf("got %+v, %v", left, err)
	}
}

func TestMissingSegmentAndRewrittenPosition(t *testing.T) {
	store := newStore(t)
	writer := openWriter(t, store)
	write(t, writer, "a", 1, 0, true)
	write(t, writer, "b", 4, 1<<20, true)
	sync(t, writer)
	must(t, errors.Join(writer.Close(), os.Remove(store.segmentPath(3))))
	if _, err := read(store, 0); !strings.Contains(fmt.Sprint(err), "aa000000003 at offset 0: the segment is missing") {
		t.Fatalf("got %v", err)
	}
	reader, err := trail.OpenReader(store, 1, "not a")
	must(t, err)
	defer reader.Close()
	if _, err := reader.Next(new(change.Batch)); !errors.Is(err, trail.ErrRewritten) {
		t.Fatalf("got %v", err)
	}
}
