package postgres

import (
	"encoding/binary"
	"fmt"

	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/internal/db/postgres/binform"
	"github.com/trailhook/trailhook/trail/change"
)

// Array describes how many values of one type travel as one parameter.
type Array struct {
	form *binform.Form
	cast string
}

// ArrayOf has the elements in a binary form, or as text if that is nil.
func ArrayOf(form *binform.Form, cast string) Array {
	if form == nil {
		form = binform.Text
	}
	return Array{form, cast}
}

// Unnest returns the SQL that yields the elements of parameter number. The subquery hides their
// count from the planner, which would otherwise scan a whole table rather than probe its index.
func (a Array) Unnest(number int) string {
	return fmt.Sprintf("unnest((SELECT $%d::%s[]))", number, a.form.Cast())
}

// Typed returns the SQL that gives an element its real type.
func (a Array) Typed(element string) string { return element + "::" + a.cast }

// Pack encodes count values. The parameter that takes the result has the type convert.Binary.
func (a Array) Pack(count int, value func(int) change.Value) change.Value {
	size := 20
	for i := range count {
		size += binform.Room(value(i))
	}
	packed := make([]byte, 0, size)
	for _, word := range []uint32{1, 1, a.form.OID, uint32(count), 1} { // Dimensions, may hold NULL, type, length, first index.
		packed = binary.BigEndian.AppendUint32(packed, word)
	}
	for i := range count {
		packed = a.form.AppendField(packed, value(i))
	}
	return change.Of(db.Own(packed))
}
