package deal

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/internal/seeded"
	"github.com/trailhook/trailhook/trail/change"
)

// TestDependentChangesShareALane holds the dealer against the plain rule, pair by pair.
func TestDependentChangesShareALane(t *testing.T) {
	seeded.Checks(2000)
	number := &change.Type{Class: change.Decimal}
	key := func(index int) Key { return Key{{Index: index, Name: "id", Type: number}} }
	table := func(name string, bit uint64) *db.Table {
		return &db.Table{Name: change.Name{Table: name}, Family: db.TableSet{bit}}
	}
	parent, child := &Profile{Writes: []*Write{{Table: table("parent", 1), Key: key(0)}}}, &Profile{Writes: []*Write{{Table: table("child", 2), Key: key(0)}}}
	child.Writes[0].Parents = []Parent{{Table: change.Name{Table: "parent"}, Key: key(1)}}
	caseless, reader := &Profile{Writes: []*Write{{Table: table("caseless", 4)}}}, &Profile{Reads: db.TableSet{2}, PerTransaction: true}
	rapid.Check(t, func(t *rapid.T) {
		value := rapid.Custom(func(t *rapid.T) change.Value {
			return change.Of(fmt.Sprint(rapid.IntRange(1, 6).Draw(t, "id"), rapid.SampledFrom([]string{"", ".0"}).Draw(t, "zeros")))
		})
		var changes []Change
		txn, loose := new(change.Txn), rapid.Bool().Draw(t, "loose")
		for i := range rapid.IntRange(1, 10).Draw(t, "changes") {
			if rapid.Bool().Draw(t, "commit") {
				txn = &change.Txn{Position: txn.Position + 1}
			}
			record := &change.Record{Kind: rapid.SampledFrom([]change.Kind{change.Insert, change.Update, change.Delete}).Draw(t, "kind"), Txn: txn, Ordinal: uint32(i + 1)}
			if record.Kind != change.Delete {
				record.After = change.Row{value.Draw(t, "key"), value.Draw(t, "parent")}
			}
			if record.Kind == change.Delete || record.Kind == change.Update && rapid.Bool().Draw(t, "moves") {
				record.Before = change.Row{value.Draw(t, "old"), {}}
			}
			changes = append(changes, Change{record, rapid.SampledFrom([]*Profile{parent, parent, child, child, caseless, reader}).Draw(t, "table"), loose})
		}
		has := func(c Change, value change.Value) bool {
			return slices.ContainsFunc([]change.Row{c.Before, c.After}, func(row change.Row) bool { return row != nil && row[0].Data[0] == value.Data[0] })
		}
		depends := func(a, b Change) bool {
			switch {
			case a.Txn == b.Txn && (!loose || a.Profile == reader && b.Profile == reader):
				return true
			case a.Profile == child && b.Profile == parent:
				leaves := b.Kind == change.Delete || b.Before != nil && b.Before[0].Data[0] != b.After[0].Data[0]
				return a.After != nil && has(b, a.After[1]) || a.Kind != change.Insert && leaves
			case a.Profile == reader:
				return b.Profile == child
			}
			return a.Profile == b.Profile && (a.Profile == caseless || has(b, a.Image()[0]) || has(b, a.Identity()[0]))
		}
		dealt, shares := Deal(changes, 16), make([][]change.Record, 16)
		for i, a := range changes {
			shares[dealt[i]] = append(shares[dealt[i]], *a.Record)
			for j, b := range changes {
				if depends(a, b) && dealt[i] != dealt[j] {
					t.Fatalf("changes %d and %d are apart", i, j)
				}
			}
		}
		var applied Applied
		if err := applied.Add(Encode(shares[0])); err != nil {
			t.Fatal(err)
		}
		for i, c := range changes {
			if applied.Has(c.Txn.Position, c.Ordinal) != (dealt[i] == 0) {
				t.Fatalf("change %d is wrongly listed", i)
			}
		}
	})
}
