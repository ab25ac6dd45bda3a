package apply

import (
	"cmp"

	"github.com/trailhook/trailhook/apply/plan"
	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/internal/status"
	"github.com/trailhook/trailhook/trail/change"
)

// rescue writes a row another way where HANDLECOLLISIONS, INSERTMISSINGUPDATES or SUBSET says how.
// If that fails too, the error rules hear of the first failure.
func (o *writeOwner) rescue(cause error) ([]db.Op, error) {
	const mostTries = 2
	write, code, failure := *o.writes[0], diag.FaultOf(cause).Code, o.explain(cause)
	route, collisions := write.Route, write.Route.Rule.Collisions
	if code == diag.CodeNoRow && o.first != nil && diag.FaultOf(o.first.Cause).Code == diag.CodeDuplicate {
		return nil, o.door.rejectSent(o.first) // The duplicate was in another key.
	}
	var instead []plan.Write
	switch {
	case o.tries == mostTries:
		return nil, o.door.rejectSent(failure)
	case code == diag.CodeNoRow && write.Kind == change.Update && (route.InsertsMissing || collisions && write.MovesKey()):
		if err := route.Target.Lacks(write.Record); err != nil {
			failure.Cause = err
			return nil, o.door.rejectSent(failure)
		}
		instead = []plan.Write{{Kind: change.Insert}}
	case !collisions || code != diag.CodeNoRow && code != diag.CodeDuplicate:
		return nil, o.door.rejectSent(failure)
	case code == diag.CodeNoRow:
	case write.Kind == change.Insert:
		instead = []plan.Write{{Kind: change.Update, Old: write.New}}
	case write.MovesKey() && route.Target.Key != nil && (len(route.Target.Table.Keys) == 1 || diag.FaultOf(cause).Constraint == route.Target.Key.Name):
		// The row in the way gives up its key, and the old row keeps whatever the update does not carry.
		instead = []plan.Write{{Kind: change.Delete, Old: write.New, Lenient: true}, {Kind: change.Update, Old: write.Old}}
	default:
		return nil, o.door.rejectSent(failure)
	}
	if collisions && o.tries == 0 && (code == diag.CodeDuplicate || write.Kind != change.Update || !route.InsertsMissing) {
		o.door.tally.Add(route.Counts, status.Collided, 1)
	}
	ops := make([]db.Op, len(instead))
	for i := range instead {
		next := &instead[i]
		if next.Route, next.Record = route, write.Record; next.Kind != change.Delete {
			next.New = write.New
		}
		shape := next.OwnShape()
		owner := &writeOwner{door: o.door, shape: shape, statements: o.door.target.Statements(shape), writes: []*plan.Write{next}, first: cmp.Or(o.first, failure), tries: o.tries + 1}
		ops[i] = owner.op(nil)
	}
	return ops, nil
}
