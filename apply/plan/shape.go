package plan

import (
	"slices"

	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/trail/change"
)

// Write is one row's change, or several of one key merged.
type Write struct {
	Route *Route
	Kind  change.Kind
	// Lenient marks a delete whose row need not be there.
	Lenient  bool
	New, Old change.Row
	// Record is the last change that went into it.
	Record *change.Record
}

// Shape is what writes have in common if one statement can make them.
type Shape struct {
	*Route
	Kind change.Kind
	// Set lists the columns written from New, and Match those that find the row by Old.
	Set, Match []int
	// Confirm lists identity columns, which an update can't set, and which must already be as in New.
	Confirm []int
	// Renumbers means that Set holds an identity column.
	Renumbers bool
	Lenient   bool
	signature string
	// wave and step say where the planner last put the shape.
	wave, step int
}

const (
	leave = iota
	set
	confirm
)

func (w *Write) treatment(column int) byte {
	value := w.New[column]
	if value.State == change.Missing {
		return leave
	} else if w.Kind != change.Update {
		return set
	}
	switch locates := w.Route.locates[column]; {
	case !locates && !w.Route.Target.Columns[column].Identity:
		return set
	case w.Old[column].State != change.Missing && w.Old[column] != value:
		return set
	case locates:
		return leave
	}
	return confirm
}

// SetsNothing reports whether the write is an update that would change no column.
func (w *Write) SetsNothing() bool {
	if w.Kind != change.Update {
		return false
	}
	for column := range w.New {
		if w.treatment(column) == set {
			return false
		}
	}
	return true
}

const lenientMark = 0x80

func (w *Write) appendSignature(signature []byte) []byte {
	if signature = append(signature, byte(w.Kind)); w.Lenient {
		signature[0] |= lenientMark
	}
	for column := range w.New {
		signature = append(signature, w.treatment(column))
	}
	return signature
}

// OwnShape returns a shape that no planner knows. It is safe for concurrent use.
func (w *Write) OwnShape() *Shape { return w.Route.newShape(w.Kind, string(w.appendSignature(nil))) }

func (w *Write) findShape() *Shape {
	r := w.Route
	signature := w.appendSignature(r.signature[:0])
	r.signature = signature
	if r.lastShape == nil || r.lastShape.signature != string(signature) {
		if r.lastShape = r.shapes[string(signature)]; r.lastShape == nil {
			r.lastShape = r.newShape(w.Kind, string(signature))
			r.shapes[r.lastShape.signature] = r.lastShape
		}
	}
	return r.lastShape
}

func (r *Route) newShape(kind change.Kind, signature string) *Shape {
	shape := &Shape{Route: r, Kind: kind, signature: signature, Lenient: signature[0]&lenientMark != 0}
	if kind != change.Insert {
		shape.Match = r.Target.Locator
	}
	for column, treatment := range []byte(signature[1:]) {
		switch treatment {
		case set:
			shape.Set = append(shape.Set, column)
			shape.Renumbers = shape.Renumbers || kind == change.Update && r.Target.Columns[column].Identity
		case confirm:
			shape.Confirm = append(shape.Confirm, column)
		}
	}
	return shape
}

// AppendArgs appends the values of Set, Match and Confirm: the arguments of the statement for one write.
func (s *Shape) AppendArgs(args change.Row, w *Write) change.Row {
	for _, column := range s.Set {
		args = append(args, w.New[column])
	}
	for _, column := range s.Match {
		args = append(args, w.Old[column])
	}
	for _, column := range s.Confirm {
		args = append(args, w.New[column])
	}
	return args
}

// ArgColumns returns the column of each argument.
func (s *Shape) ArgColumns() []*db.Column {
	var columns []*db.Column
	for _, column := range slices.Concat(s.Set, s.Match, s.Confirm) {
		columns = append(columns, s.Target.Columns[column])
	}
	return columns
}
