package apply

import (
	"github.com/trailhook/trailhook/apply/plan"
	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/trail/change"
)

const (
	// smallestSet is the number of rows from which a set statement beats prepared single ones.
	smallestSet = 16
	// largestSet keeps a statement's arguments within the server's cache. Larger ones are slower.
	largestSet = 4096
	// guardedSet limits a set whose failure is narrowed down in place.
	guardedSet = 256
)

// encoder turns the planner's steps into ops.
type encoder struct {
	target     Target
	door       *door
	statements map[*plan.Shape]*Statements
}

func (e *encoder) encode(ops []db.Op, steps []plan.Step, rows *change.Arena) []db.Op {
	var owners []writeOwner
	for _, step := range steps {
		if step.Op != nil {
			ops = append(ops, *step.Op)
			continue
		}
		statements := e.statements[step.Shape]
		if statements == nil {
			statements = e.target.Statements(step.Shape)
			e.statements[step.Shape] = statements
		}
		size := 1
		if step.Set && statements.Many != nil && len(step.Writes) >= smallestSet {
			size = setSize(step)
		}
		for rest := step.Writes; len(rest) > 0; {
			writes := rest[:min(size, len(rest))]
			if size > 1 && statements.Fit != nil {
				writes = writes[:statements.Fit(writes)]
			}
			rest = rest[len(writes):]
			if len(owners) == cap(owners) {
				owners = make([]writeOwner, 0, min(2*len(owners)+1, 512))
			}
			owners = append(owners, writeOwner{door: e.door, shape: step.Shape, statements: statements, writes: writes})
			ops = append(ops, owners[len(owners)-1].op(rows))
		}
	}
	clear(steps)
	return ops
}

func setSize(step plan.Step) int {
	switch {
	case step.Shape.Guarded:
		return guardedSet
	case step.Shape.Kind == change.Insert:
		return len(step.Writes)
	}
	return largestSet
}

// op takes the arguments from rows, if that is not nil.
func (o *writeOwner) op(rows *change.Arena) db.Op {
	op := db.Op{Statement: o.statements.One}
	if len(o.writes) > 1 {
		op = o.statements.Many(o.writes)
	} else {
		if rows != nil {
			op.Args = rows.Row(len(op.Statement.Inputs))[:0]
		}
		op.Args = o.shape.AppendArgs(op.Args, o.writes[0])
	}
	if op.Owner, op.Guarded = o, o.shape.Guarded; !o.statements.Uncounted {
		op.Affects = len(o.writes)
	}
	return op
}
