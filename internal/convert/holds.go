package convert

import (
	"cmp"
	"slices"
	"strings"

	"github.com/trailhook/trailhook/trail/change"
)

// Holds reports whether a column of one type has room for the lengths, digits and labels of another.
func Holds(to, from change.Type) bool {
	covers := func(room, size int) bool { return room == 0 || size != 0 && size <= room }
	switch {
	case to.Same(from):
		return true
	case to.Labels != "":
		labels := strings.Split(to.Labels, "\x00")
		return from.Labels != "" && !slices.ContainsFunc(strings.Split(from.Labels, "\x00"), func(label string) bool { return !slices.Contains(labels, label) })
	case to.Class == change.Text:
		size := map[change.Class]int{change.Text: cmp.Or(from.Length, from.Octets, len(from.Labels)), change.UUID: 36, change.Time: 32, change.Interval: 100}[from.Class]
		return covers(to.Length, size) && covers(to.Octets, cmp.Or(from.Octets, 4*size))
	case to.Class == change.Decimal && from.Class == change.Int:
		return covers(max(to.Precision-to.Scale, min(to.Precision, 1)), from.Bits*302/1000+1)
	case to.Class != from.Class:
		return from.Class == change.Bool && to.Class == change.Int || from.Class == change.Time && to.Class == change.Interval && from.Scale <= to.Scale
	}
	switch to.Class {
	case change.Int:
		return from.Unsigned == to.Unsigned && from.Bits <= to.Bits || from.Unsigned && from.Bits < to.Bits
	case change.Decimal:
		return to.Precision == 0 || from.Precision > 0 && from.Scale <= to.Scale && from.Precision-from.Scale <= to.Precision-to.Scale
	case change.Bytes:
		return covers(to.Octets, cmp.Or(from.Length, from.Octets)) && (to.Length == 0 || to.Length == from.Length)
	case change.Native:
		return to.Name == from.Name
	case change.JSON:
		return true
	}
	return from.Bits <= to.Bits && from.Scale <= to.Scale
}
