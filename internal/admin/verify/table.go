// Package verify compares a target's table with what its MAP makes of the source's.
//
// Both sides are read once, and each row is added to the checksum of the range that its key's hash falls in.
// Only the ranges that differ are read again. So it needs no order of keys, on which two engines would not agree.
package verify

import (
	"context"
	"encoding/binary"
	"fmt"
	"hash/maphash"
	"slices"

	"github.com/trailhook/trailhook/capture/load"
	"github.com/trailhook/trailhook/internal/convert"
	"github.com/trailhook/trailhook/internal/mapping"
	"github.com/trailhook/trailhook/paramfile/ast"
	"github.com/trailhook/trailhook/trail/change"
)

// Table is a MAP that can be judged.
type Table struct {
	// Unjudged names the target's columns that the source's row does not decide.
	Unjudged []string

	source, target *change.Table
	plan           *mapping.Plan
	// stages are the TABLE and the MAP.
	stages [2]*mapping.Mirror
	width  int
	// judged lists the places of the columns that are compared, and normal has what gives each one spelling.
	judged []int
	normal []func(string) string
	// narrow is a place in the key that holds an integer of the source as it is, in the column narrowBy, or else -1.
	narrow   int
	narrowBy string
}

// NewTable says why if the MAP can't be judged.
func NewTable(extract, replicat *mapping.Plan, sameEngine bool) (*Table, string) {
	first, why := extract.Mirror(nil)
	if why != "" {
		return nil, "on its TABLE, " + why
	}
	second, why := replicat.Mirror(first.Steady)
	if why != "" {
		return nil, why
	}
	target := replicat.Target
	t := &Table{
		source: extract.Source, target: &change.Table{Name: target.Table.Name}, plan: replicat, stages: [2]*mapping.Mirror{first, second},
		width: len(extract.Output.Columns), narrow: -1, normal: make([]func(string) string, len(target.Columns)),
	}
	for i, column := range target.Columns {
		locates := slices.Contains(target.Locator, i)
		t.target.Columns = append(t.target.Columns, change.Column{Name: column.Name, Type: column.Type, Key: locates})
		input, _ := second.Input(i)
		origin := -1
		if input >= 0 {
			origin, _ = first.Input(input)
		}
		identical := origin >= 0 && sameEngine && t.source.Columns[origin].Type.Same(column.Type) && !column.Type.Zoned
		if !second.Steady[i] || column.Type.Class == change.Native && !identical && !locates {
			t.Unjudged = append(t.Unjudged, column.Name)
			continue
		}
		if t.judged = append(t.judged, i); !identical {
			t.normal[i] = convert.Normalizer(column.Type)
		}
		if t.narrow < 0 && locates && origin >= 0 && column.Type.Class == change.Int && t.source.Columns[origin].Type.Class == change.Int && column.NotNull {
			t.narrow, t.narrowBy = i, t.source.Columns[origin].Name
		}
	}
	return t, ""
}

// Sides are the connections on which a Table is read.
type Sides struct{ Source, Target load.Scanner }

// The sides, as indexes.
const (
	onSource = iota
	onTarget
)

// digest names a key, with too many bits for two to share one by chance.
type digest [2]uint64

var seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

// hasher is for one goroutine.
type hasher struct {
	*Table
	text []byte
}

func (h *hasher) spell(row change.Row, columns []int) []byte {
	h.text = h.text[:0]
	for _, i := range columns {
		data, state := row[i].Data, row[i].State
		if state != change.Present {
			data = ""
		} else if h.normal[i] != nil {
			data = h.normal[i](data)
		}
		h.text = append(binary.AppendUvarint(h.text, uint64(len(data))<<2|uint64(state)), data...)
	}
	return h.text
}

func (h *hasher) key(row change.Row) digest {
	text := h.spell(row, h.plan.Target.Locator)
	return digest{maphash.Bytes(seeds[0], text), maphash.Bytes(seeds[1], text)}
}

func (h *hasher) content(row change.Row) uint64 {
	return maphash.Bytes(seeds[0], h.spell(row, h.judged))
}

// read passes on one side's rows as the target has them or should. Each is valid during its call.
// among, if not nil, lists the only values of the narrow column that are of interest.
func (t *Table) read(ctx context.Context, sides Sides, side int, among []string, take func(*hasher, change.Row)) error {
	h := &hasher{Table: t}
	scanner, scan := sides.Target, load.Scan{Table: t.target, Among: among}
	each := func(row change.Row) { take(h, row) }
	if among != nil {
		scan.Column = t.target.Columns[t.narrow].Name
	}
	if side == onSource {
		middle, image := make(change.Row, t.width), make(change.Row, len(t.target.Columns))
		scanner, scan.Table, scan.Column, each = sides.Source, t.source, t.narrowBy, func(row change.Row) {
			if t.stages[0].Belongs(row) {
				if row = t.stages[0].Image(row, middle); t.stages[1].Belongs(row) {
					take(h, t.stages[1].Image(row, image))
				}
			}
		}
	}
	err := load.Frozen(ctx, scanner, func() error {
		return scanner.Scan(ctx, scan, func(row change.Row) error {
			each(row)
			return nil
		})
	})
	if err != nil {
		return fmt.Errorf("%s can't be read: %w", scan.Table.Name, err)
	}
	return nil
}

// keeps reports whether the target may have rows of its own.
func (t *Table) keeps() bool { return t.plan.Rule.Existing == ast.KeepRows }

// keysOf returns the target's keys that a change of the trail concerns. all means that it may concern any.
func (t *Table) keysOf(h *hasher, record *change.Record) (keys []digest, all bool) {
	if record.Table == nil || record.Table.Name != t.plan.Source.Name {
		return nil, false
	} else if record.Kind >= change.Truncate || len(record.Table.Columns) != t.width {
		return nil, true
	}
	for _, row := range []change.Row{record.Before, record.After} {
		if row == nil {
			continue
		}
		row = slices.Clone(row)
		for i, old := range record.Before {
			if row[i].State == change.Missing {
				row[i] = old
			}
		}
		keys = append(keys, h.key(t.stages[1].Image(row, make(change.Row, len(t.target.Columns)))))
	}
	return keys, false
}
