package mapping

import (
	"slices"

	"github.com/trailhook/trailhook/filters"
	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/trail/change"
)

// Target is how a plan fills a table and finds its rows.
type Target struct {
	Table *db.Table
	// Columns are those written, in the order of a task's New and Old.
	Columns []*db.Column
	values  []columnValue
	// Locator lists the Columns whose old values find a row.
	Locator []int
	// Key is the unique key that the Locator is, if it is one.
	Key *db.Key
	// Whole means that the Locator is the whole row, of which there may be identical ones.
	Whole bool
	// Reach is what a write can change. Whoever knows which triggers are live may widen it.
	Reach db.TableSet
	// mirror means that a source row can be used as it is.
	mirror bool
}

type columnValue struct {
	filters.Stored
	name string
	uses filters.Uses
	pos  diag.Pos
	// alone means that one source column decides it, so it is unchanged if that one is.
	alone bool
}

// recomputable reports whether the old image gives the value that the row was written with.
func (v *columnValue) recomputable() bool { return !v.uses.Varies }

func (v *columnValue) neverWritten() bool { return v.Constant && v.Eval(nil).State == change.Missing }

// LocatorNames lists the columns that find a row.
func (t *Target) LocatorNames() []string {
	names := make([]string, len(t.Locator))
	for i, index := range t.Locator {
		names[i] = t.Columns[index].Name
	}
	return names
}

// Proven reports whether a column's values are canonical and sure to be accepted by its type.
func (t *Target) Proven(column int) bool { return t.values[column].Proven }

// Unconverted reports whether a column's values have its type already.
func (t *Target) Unconverted(column int) bool {
	return t.Proven(column) && t.values[column].Apply == nil
}

// Complete reports whether every column that can be written is.
func (t *Target) Complete() bool { return len(t.Unmapped()) == 0 }

// Unmapped returns the columns that are left to their defaults.
func (t *Target) Unmapped() []*db.Column {
	return slices.DeleteFunc(slices.Clone(t.Table.Columns), func(c *db.Column) bool { return c.Generated || slices.Contains(t.Columns, c) })
}

// hasConstantInKey spots a MAP that tags its rows to keep them apart from other sources'.
func (t *Target) hasConstantInKey() bool {
	return !t.Whole && slices.ContainsFunc(t.Locator, func(index int) bool { return t.values[index].Constant })
}

func (t *Target) build(task *Task, rows *change.Arena) {
	record := task.Record
	if task.Kind != change.Delete {
		if task.New = task.Row; !t.mirror || task.Kind != record.Kind {
			if task.New = rows.Row(len(t.values)); !task.fill(t.values) {
				return
			}
		}
	}
	switch {
	case task.Kind == change.Insert:
		return
	case t.mirror:
		task.Old = record.Identity()
	case record.Before == nil && task.New != nil:
		task.Old = task.New
	default:
		task.Old = rows.Row(len(t.values))
		t.buildOld(task)
	}
	for _, index := range t.Locator {
		value := &t.values[index]
		for _, input := range value.uses.Columns {
			column := &record.Table.Columns[input]
			unknown := task.Old[index].State == change.Missing || record.Kind == change.Update && !column.Logged
			if unknown && task.State != Failed {
				task.Fail(value.pos, "finding the row", unavailable(column, "or name other KEYCOLS"))
			}
		}
	}
}

// Lacks returns an error if an update does not carry all that inserting its row would need.
func (t *Target) Lacks(record *change.Record) error {
	for i := range t.values {
		for _, input := range t.values[i].uses.Columns {
			if record.Image()[input].State == change.Missing && !slices.Contains(t.values[i].uses.Tested, input) {
				return unavailable(&record.Table.Columns[input], "and put the row on the target")
			}
		}
	}
	return nil
}

// buildOld evaluates the locator on the old image, and identity columns where that image has them.
func (t *Target) buildOld(task *Task) {
	current := task.Row
	task.Row = task.Record.Identity()
	for i, column := range t.Columns {
		if value := &t.values[i]; slices.Contains(t.Locator, i) || column.Identity && value.recomputable() {
			var err error
			if task.Old[i], err = value.Value(&task.Env); err != nil {
				task.Fail(value.pos, "the old value of column "+column.Name, err)
			}
		}
	}
	task.Row = current
}
