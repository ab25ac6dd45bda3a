package mysql

import (
	"context"
	"encoding/binary"
	"math"
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/trailhook/trailhook/capture"
	my "github.com/trailhook/trailhook/internal/db/mysql"
)

func testLog(here point) *log {
	l := newLog(&Source{Conn: &my.Conn{}}, capture.Request{})
	l.here, l.from, l.catalog = here, here, &catalog{}
	return l
}

// commit plays a transaction with no rows, whose last event claims to end at an offset.
func commit(t *testing.T, l *log, size uint64, end uint32) {
	t.Helper()
	if err := l.handle(context.Background(), &event{kind: replication.ANONYMOUS_GTID_EVENT}); err != nil {
		t.Fatal(err)
	}
	l.open.size = size
	if err := l.handle(context.Background(), &event{kind: replication.XID_EVENT, end: end}); err != nil {
		t.Fatal(err)
	}
}

func TestOffsetsThatWrapAreNeverResumedFrom(t *testing.T) {
	l, source := testLog(point{File: "binlog.000001", Offset: 4}), &Source{}
	commit(t, l, 996, 1000)
	before := l.position()
	commit(t, l, math.MaxUint32+501, 1500)
	commit(t, l, 100, 1600)
	after := l.position()
	if from, reached := parsePosition(after); reached.Ordinal != 3 || reached.File != from.File || from.Ordinal != 1 || from.Offset != 1000 || source.Compare(before, after) >= 0 {
		t.Fatalf("transaction %d resumes from %+v", reached.Ordinal, from)
	}
	l.rotated = point{File: "binlog.000002", Offset: 4}
	if err := l.beginFile(&event{body: make([]byte, 9), whole: make([]byte, 28)}); err != nil {
		t.Fatal(err)
	}
	if from, _ := parsePosition(l.position()); from.Ordinal != 3 || from.File != "binlog.000002" || source.Compare(after, l.position()) >= 0 {
		t.Fatalf("the next file resumes from %+v", from)
	}
}

func TestIncidentsAndUnknownEventsStop(t *testing.T) {
	for kind, want := range map[replication.EventType]string{replication.INCIDENT_EVENT: "has lost changes", 99: "unknown type 99"} {
		l := testLog(point{})
		l.open = &transaction{}
		if err := l.handle(context.Background(), &event{kind: kind}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", kind, err)
		}
	}
}

func TestGTIDRuns(t *testing.T) {
	const a, b = "00000000-0000-0000-0000-00000000000a", "00000000-0000-0000-0000-00000000000b"
	text, run := a+":1-5,"+b+":1-9", gtidRun{}
	for _, next := range [][2]byte{{0xb, 10}, {0xb, 11}, {0xa, 6}, {0xa, 7}, {0xb, 13}, {0xb, 14}, {0xb, 12}} {
		id := gtid{number: uint64(next[1])}
		id.source[15] = next[0]
		var err error
		if text, err = run.add(text, id); err != nil {
			t.Fatal(err)
		}
	}
	if set, err := parseGTIDs(false, text); err != nil || set.String() != a+":1-7,"+b+":1-14" {
		t.Fatalf("%s: %v", text, err)
	}
}

func FuzzDocument(f *testing.F) {
	f.Add([]byte{smallArray, 1, 0, 7, 0, jsonInt16, 5, 0})
	f.Add([]byte{smallArray, 1, 0, 7, 0, smallArray, 0, 0})
	f.Add(binary.AppendUvarint([]byte{jsonOpaque, 246}, math.MaxUint64))
	f.Fuzz(func(t *testing.T, data []byte) {
		if text, err := appendDocument(nil, data); err == nil && len(text) == 0 {
			t.Fatal("a document has no text")
		}
	})
}
