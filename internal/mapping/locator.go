package mapping

import (
	"slices"

	"github.com/trailhook/trailhook/filters"
	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/internal/diag"
)

// chooseLocator takes KEYCOLS, else a unique key of the target, else the source's key, else the whole row.
func (b *builder) chooseLocator(t *Target) {
	rule, source := b.plan.Rule, b.plan.Source
	fixed := func(index int) bool { return t.values[index].recomputable() }
	logged := func(index int) bool {
		return !slices.ContainsFunc(t.values[index].uses.Columns, func(input int) bool { return !source.Columns[input].Logged })
	}
	keys := t.mappedKeys()
	best := func(qualities ...func(int) bool) []int {
		for _, key := range keys {
			if all(key, qualities...) {
				return key
			}
		}
		return nil
	}
	sourceKey := b.sourceKey(t)
	switch {
	case b.CompareRows && len(source.Columns) > 0 && all(allIndexes(t), logged):
		t.Locator, t.Whole = t.wholeRow(), true
	case len(rule.KeyCols) > 0:
		t.Locator = b.namedKey(t)
	case best(fixed, logged) != nil:
		t.Locator = best(fixed, logged)
	case best(fixed) != nil:
		t.Locator = best(fixed)
	case len(keys) > 0:
		t.Locator = keys[0]
	case sourceKey != nil && !slices.ContainsFunc(t.Table.Keys, func(key db.Key) bool { return key.Deferrable && all(allIndexes(t), logged) }):
		t.Locator = sourceKey
	default:
		t.Locator, t.Whole = t.wholeRow(), true
	}
	searches := b.plan.Searches()
	if index := slices.IndexFunc(t.Locator, func(index int) bool { return !fixed(index) }); index >= 0 && searches {
		b.problems.Report(diag.Errorf(t.values[t.Locator[index]].pos, "key column %s of %s can't be computed again for an update or a delete: it depends on more than the row",
			t.Columns[t.Locator[index]].Name, t.Table.Name).Fix("name columns that come from the row alone in KEYCOLS"))
	} else if len(t.Locator) == 0 && b.problems == nil && searches {
		b.problems.Report(diag.Errorf(rule.Pos, "no mapped column can find a row of %s again", t.Table.Name).Fix("map the source's key"))
	}
	for i, key := range t.Table.Keys {
		if t.Key == nil && key.Locates && len(key.Columns) == len(t.Locator) && all(t.Locator, func(index int) bool { return slices.Contains(key.Columns, t.Columns[index]) }) {
			t.Key, t.Whole = &t.Table.Keys[i], false
		}
	}
}

func (t *Target) wholeRow() []int {
	return slices.DeleteFunc(allIndexes(t), func(index int) bool { return !t.values[index].recomputable() || t.values[index].neverWritten() })
}

func allIndexes(t *Target) []int {
	indexes := make([]int, len(t.Columns))
	for i := range indexes {
		indexes[i] = i
	}
	return indexes
}

func all(indexes []int, qualities ...func(int) bool) bool {
	for _, holds := range qualities {
		if slices.ContainsFunc(indexes, func(index int) bool { return !holds(index) }) {
			return false
		}
	}
	return true
}

// mappedKeys returns the unique keys whose every column is written, as indexes of Columns.
func (t *Target) mappedKeys() [][]int {
	var keys [][]int
	for _, key := range t.Table.Keys {
		indexes := make([]int, len(key.Columns))
		for i, column := range key.Columns {
			indexes[i] = slices.Index(t.Columns, column)
		}
		if key.Locates && !slices.Contains(indexes, -1) {
			keys = append(keys, indexes)
		}
	}
	return keys
}

// sourceKey returns the columns that hold the source's key as it is, if all of it is mapped.
func (b *builder) sourceKey(t *Target) []int {
	var key []int
	for input, column := range b.plan.Source.Columns {
		if !column.Key {
			continue
		}
		index := slices.IndexFunc(t.values, func(value columnValue) bool { return value.Column != nil && value.Index == input })
		if index < 0 {
			return nil
		}
		key = append(key, index)
	}
	return key
}

func (b *builder) namedKey(t *Target) []int {
	var key []int
	for _, name := range b.plan.Rule.KeyCols {
		found, err := filters.Find(name, t.Table.ColumnNames(), "column", t.Table.Name.String())
		if b.problems.Add(name.Pos, err); err != nil {
			continue
		}
		if index := slices.Index(t.Columns, t.Table.Columns[found]); index < 0 {
			b.problems.Report(diag.Errorf(name.Pos, "KEYCOLS names %s, and nothing is mapped to that column", name).Fix("map it in COLMAP"))
		} else if !slices.Contains(key, index) {
			key = append(key, index)
		}
	}
	return key
}
