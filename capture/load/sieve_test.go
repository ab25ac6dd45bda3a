package load

import (
	"context"
	"maps"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/internal/seeded"
	"github.com/trailhook/trailhook/trail"
	"github.com/trailhook/trailhook/trail/change"
)

// noServer makes sure that integers are compared in place.
type noServer struct{ Scanner }

func (noServer) Run(_ context.Context, ops []db.Op) error {
	if len(ops) > 0 {
		panic("the server has been asked")
	}
	return nil
}

// TestSieveKeepsTheCopiedPartInStep applies what is left of any changes to the rows up to a bound.
func TestSieveKeepsTheCopiedPartInStep(t *testing.T) {
	seeded.Checks(300)
	integer := change.Type{Class: change.Int}
	table := &change.Table{Columns: []change.Column{{Name: "id", Type: integer}}}
	row := func(id int) change.Row { return change.Row{change.Of(strconv.Itoa(id))} }
	rapid.Check(t, func(t *rapid.T) {
		ids := rapid.IntRange(-120, 120)
		bound, source := ids.Draw(t, "bound"), rapid.MapOf(ids, rapid.Just(true)).Draw(t, "rows")
		copiedPart := func() map[int]bool {
			part := maps.Clone(source)
			maps.DeleteFunc(part, func(id int, _ bool) bool { return id > bound })
			return part
		}
		target := copiedPart()
		var records []change.Record
		for _, pair := range rapid.SliceOf(rapid.SliceOfN(ids, 2, 2)).Draw(t, "changes") {
			switch from, to := pair[0], pair[1]; {
			case !source[from]:
				source[from], records = true, append(records, change.Record{Kind: change.Insert, Table: table, After: row(from)})
			case source[to]:
				delete(source, from)
				records = append(records, change.Record{Kind: change.Delete, Table: table, Before: row(from)})
			default:
				delete(source, from)
				source[to], records = true, append(records, change.Record{Kind: change.Update, Table: table, Before: row(from), After: row(to)})
			}
		}
		job := &Job{
			Load: &trail.Load{Progress: change.Progress{Step: change.Copying, Through: [][]byte{[]byte(strconv.Itoa(bound))}}},
			Key:  Key{{ColumnDesign: &change.ColumnDesign{Name: "id"}, Kind: integer}},
		}
		sieve := Sieve{Jobs: map[change.Name]map[int]*Job{{}: {0: job}}, Server: noServer{}, Only: func(t *change.Table, _ int) *change.Table { return t }}
		kept, err := sieve.Sift(context.Background(), records)
		for _, record := range kept {
			for i, image := range []change.Row{record.Before, record.After} {
				if image == nil {
					continue
				}
				id, _ := strconv.Atoi(image[0].Data)
				if target[id] != (i == 0) {
					t.Fatalf("a %s collides at %d", record.Kind, id)
				} else if target[id] = true; i == 0 {
					delete(target, id)
				}
			}
		}
		if err != nil || !maps.Equal(target, copiedPart()) {
			t.Fatalf("got %v, want %v: %v", target, copiedPart(), err)
		}
	})
}
