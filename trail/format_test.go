package trail_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/trailhook/trailhook/trail"
	"github.com/trailhook/trailhook/trail/change"
	"github.com/trailhook/trailhook/trail/file"
)

// fixtureRecords is what testdata/v1 holds. That trail must stay readable, and must never be written again.
func fixtureRecords() []change.Record {
	table := &change.Table{Name: change.Name{Schema: "shop", Table: "items"}, Engine: "postgres", Dropped: []string{"old"}, Columns: []change.Column{
		{ID: 1, Name: "id", Type: change.Type{Class: change.Int, Name: "integer", Bits: 32}, Key: true, Logged: true},
		{ID: 3, Name: "body", Type: change.Type{Class: change.Bytes, Name: "bytea"}, Added: true},
	}}
	idle := &change.Txn{Time: 1_700_000_000_000_000, End: "\x00\x01", Position: 1}
	txn := &change.Txn{ID: 731, Time: -5, Sequence: 1 << 63, Origin: "east", End: "\x00\x02", Position: 2}
	one, null := change.Of("1"), change.Value{State: change.Null}
	records := []change.Record{
		{Kind: change.Heartbeat, Txn: idle},
		{Kind: change.Begin, Txn: txn},
		{Kind: change.Define, Txn: txn, Table: table},
		{Kind: change.Insert, Txn: txn, Table: table, After: change.Row{one, change.Of("\x00\xff")}, Tokens: []change.Token{{Name: "host", Value: change.Of("é")}, {Name: "none", Value: null}}},
		{Kind: change.Update, Txn: txn, Table: table, After: change.Row{one, change.Of("")}},
		{Kind: change.Update, Txn: txn, Table: table, Before: change.Row{one, {}}, After: change.Row{change.Of("2"), null}},
		{Kind: change.Upsert, Txn: txn, Table: table, After: change.Row{one, null}},
		{Kind: change.Delete, Txn: txn, Table: table, Before: change.Row{one, {}}},
		{Kind: change.Truncate, Txn: txn, Table: table},
		{Kind: change.Commit, Txn: txn},
	}
	for i := range records[3:9] {
		records[3+i].Ordinal = uint32(i + 1)
	}
	return records
}

func readAll(store trail.Store) ([]change.Record, error) {
	reader, err := trail.OpenReader(store, 0, "")
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	var batch change.Batch
	for err == nil && len(batch.Records) < 1000 {
		_, err = reader.Next(&batch)
	}
	return batch.Records, err
}

func writeFixture(t *testing.T, prefix string) {
	writer, _, err := trail.OpenWriter(context.Background(), file.New(prefix))
	if err != nil {
		t.Fatal(err)
	}
	for _, record := range fixtureRecords() {
		err = errors.Join(err, writer.Write(&record))
	}
	_, syncErr := writer.Sync()
	if err := errors.Join(err, syncErr, writer.Close()); err != nil {
		t.Fatal(err)
	}
}

func TestVersion1(t *testing.T) {
	fresh := filepath.Join(t.TempDir(), "aa")
	writeFixture(t, fresh)
	for _, prefix := range []string{"testdata/v1/aa", fresh} {
		records, err := readAll(file.New(prefix))
		if diff := cmp.Diff(fixtureRecords(), records); diff != "" || !errors.Is(err, trail.ErrEnd) {
			t.Errorf("%s: %v\n%s", prefix, err, diff)
		}
	}
}

// oneFrame is a store that holds any payload under a sound checksum.
type oneFrame struct {
	trail.Store
	trail.Cursor
	payload []byte
}

func (s *oneFrame) Frames(change.Position) (trail.Cursor, error) { return s, nil }

func (s *oneFrame) Close() error { return nil }

func (s *oneFrame) Next() (frame trail.Frame, place trail.Place, err error) {
	if frame.Payload, s.payload = s.payload, nil; frame.Payload == nil {
		err = trail.ErrEnd
	}
	return frame, place, err
}

// FuzzSegment reads a trail whose files may hold anything. Whatever it yields must be what was written.
func FuzzSegment(f *testing.F) {
	var seeds [2][]byte
	for i, name := range []string{"aa000000001", "aa.mark"} {
		var err error
		if seeds[i], err = os.ReadFile("testdata/v1/" + name); err != nil {
			f.Fatal(err)
		}
	}
	f.Add(seeds[0], seeds[1][:48])
	prefix := filepath.Join(f.TempDir(), "aa")
	f.Fuzz(func(t *testing.T, segment, mark []byte) {
		if err := errors.Join(os.WriteFile(prefix+"000000001", segment, 0o600), os.WriteFile(prefix+".mark", mark, 0o600)); err != nil {
			t.Fatal(err)
		}
		records, _ := readAll(&trail.Encrypted{Store: file.New(prefix), Secrets: func() ([][]byte, error) { return nil, nil }})
		for i, record := range records {
			if want := fixtureRecords()[i]; record.Kind != want.Kind || !cmp.Equal(record.After, want.After) {
				t.Fatalf("got %+v, want %+v", record, want)
			}
		}
	})
}

func FuzzDecode(f *testing.F) {
	segment, err := os.ReadFile("testdata/v1/aa000000001")
	if err != nil {
		f.Fatal(err)
	}
	for payload := segment[44+trail.FrameHeaderSize+2:]; len(payload) > 0; payload = payload[:len(payload)*9/10] {
		f.Add(payload)
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		records, _ := readAll(&oneFrame{payload: payload})
		for _, record := range records {
			if record.Kind.Changes() && record.Kind != change.Truncate && len(record.Image()) != len(record.Table.Columns) {
				t.Fatalf("a row of the wrong width: %+v", record)
			}
		}
	})
}
