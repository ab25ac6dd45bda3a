package plan

import (
	"encoding/binary"
	"slices"
	"strings"
	"unsafe"

	"github.com/trailhook/trailhook/trail/change"
)

// MovesKey reports whether the write is an update of the columns that find its row.
func (w *Write) MovesKey() bool {
	if w.Kind != change.Update {
		return false
	}
	for _, column := range w.Route.Target.Locator {
		if w.New[column].State != change.Missing && w.New[column] != w.Old[column] {
			return true
		}
	}
	return false
}

// identity returns the row that holds the key which the write means.
func (w *Write) identity() change.Row {
	if w.Kind == change.Insert {
		return w.New
	}
	return w.Old
}

// finalKey returns a row that holds the key after an update.
func (w *Write) finalKey(rows *change.Arena) change.Row {
	final := rows.Copy(w.Old)
	overlay(final, w.New)
	return final
}

func overlay(row, later change.Row) {
	for column, value := range later {
		if value.State != change.Missing {
			row[column] = value
		}
	}
}

// absorb merges the key's next write into w, if the one statement fails exactly when the two would.
// An insert and a delete stay apart: together they would hide a row that is already there.
func (w *Write) absorb(next *Write, rows *change.Arena) bool {
	if w.Route != next.Route || w.MovesKey() || w.breaksNotNull() || w.leavesDefaults() {
		return false
	}
	switch {
	case next.Kind == change.Update && (w.Kind == change.Insert || w.Kind == change.Update):
		if next.hasMissing() {
			merged := rows.Copy(w.New)
			overlay(merged, next.New)
			w.New = merged
		} else {
			w.New = next.New
		}
	case next.Kind == change.Delete && w.Kind == change.Update:
		w.Kind, w.New = change.Delete, nil
	case next.Kind == change.Insert && w.Kind == change.Delete && w.Route.complete && !next.hasMissing():
		replacement := Write{Route: w.Route, Kind: change.Update, New: next.New, Old: w.Old}
		if replacement.MovesKey() || replacement.SetsNothing() {
			return false
		}
		*w = replacement
	default:
		return false
	}
	w.Record = next.Record
	return true
}

// keepsUniqueValues reports whether next is an update that leaves them as w has set them.
func (w *Write) keepsUniqueValues(next *Write) bool {
	return next.Kind == change.Update && w.New != nil && w.Route == next.Route && !slices.ContainsFunc(w.Route.unique, func(column int) bool {
		return next.New[column].State != change.Missing && next.New[column] != w.New[column]
	})
}

func (w *Write) hasMissing() bool {
	for _, value := range w.New {
		if value.State == change.Missing {
			return true
		}
	}
	return false
}

// leavesDefaults reports whether the write is an insert for which the server picks values, which may be NULL.
func (w *Write) leavesDefaults() bool { return w.Kind == change.Insert && w.hasMissing() }

func (w *Write) breaksNotNull() bool {
	for column, value := range w.New {
		if value.State == change.Null && w.Route.Target.Columns[column].NotNull {
			return true
		}
	}
	return false
}

// keyMaker turns a row's key into a string that is equal exactly when the target finds the keys equal.
type keyMaker struct {
	// chunk only grows, so the strings cut from it stay as they are.
	chunk []byte
}

func (k *keyMaker) of(route *Route, row change.Row) string {
	target := route.Target
	if len(target.Locator) == 1 {
		return Significant(&target.Columns[target.Locator[0]].Type, row[target.Locator[0]].Data)
	}
	if cap(k.chunk)-len(k.chunk) < 256 {
		k.chunk = make([]byte, 0, 32<<10)
	}
	key := k.chunk[len(k.chunk):]
	for _, column := range route.keyOrder {
		part := Significant(&target.Columns[column].Type, row[column].Data)
		key = append(binary.AppendUvarint(key, uint64(len(part))), part...)
	}
	if len(key) <= cap(k.chunk)-len(k.chunk) {
		k.chunk = k.chunk[:len(k.chunk)+len(key)]
	}
	return unsafe.String(unsafe.SliceData(key), len(key))
}

// Significant returns the part of a value by which a key compares.
func Significant(t *change.Type, data string) string {
	switch {
	case t.Padded:
		return strings.TrimRight(data, " ")
	case t.Class == change.Decimal && strings.Contains(data, "."):
		return strings.TrimSuffix(strings.TrimRight(data, "0"), ".")
	}
	return data
}
