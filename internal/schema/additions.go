package schema

import (
	"cmp"
	"slices"
	"strings"

	"github.com/trailhook/trailhook/trail/change"
)

// LoadsBare reports whether a large table does well to be without its primary key while only a load writes to it.
// Its MAP must find rows in the same way meanwhile.
func (t *Table) LoadsBare() bool {
	design := t.Source.Design
	return t.Dialect.Traits().Heaps && t.Mirrors() && t.Rule.ColMap == nil && t.Rule.Hooks == nil && t.key() != nil &&
		design.Primary().Plain && !strings.Contains(design.Primary().Definition, " INCLUDE ") && (design.Partitioning == "" || !t.verbatim())
}

// DropKey returns the script that takes away a table's primary key, if its present design has one.
func (t *Table) DropKey(present *change.Design) []string {
	if primary := present.Primary(); primary.Primary {
		return []string{"ALTER TABLE " + t.quoted() + " DROP CONSTRAINT " + t.Dialect.Quote(primary.Name)}
	}
	return nil
}

// RestoreKey gives it back. The index is made apart, which other indexes need not wait for.
func (t *Table) RestoreKey() Addition {
	name := t.Dialect.Quote(t.ownName(t.Source.Table + "_pkey"))
	return Addition{
		What: "the primary key", Script: "CREATE UNIQUE INDEX IF NOT EXISTS " + name + " ON " + t.quoted() + " " + t.list(t.key()),
		Then: "ALTER TABLE " + t.quoted() + " ADD PRIMARY KEY USING INDEX " + name,
	}
}

// Addition is an index or a foreign key, and the script that adds it. Then, if there is one, comes after the table's other scripts.
type Addition struct{ What, Script, Then string }

// Indexes returns those that a table's present design lacks.
func (t *Table) Indexes(present *change.Design) (additions []Addition) {
	if present.Columns != nil && !present.Primary().Primary && t.LoadsBare() {
		additions = append(additions, t.RestoreKey())
	}
	for _, index := range t.Source.Design.Indexes {
		own := change.Index{Name: t.ownName(index.Name), Unique: index.Unique && t.Mirrors(), Columns: t.translate(index.Columns), Plain: index.Plain}
		switch {
		case index.Primary:
			continue
		case t.verbatim():
			own.Definition, own.Constraint = index.Definition, index.Constraint
		case !index.Plain || own.Columns == nil:
			t.omit("index %s", index.Name)
			continue
		}
		nullable := t.translate(slices.DeleteFunc(slices.Clone(index.Columns), func(name string) bool { return cmp.Or(t.Source.Design.Column(name), new(change.ColumnDesign)).NotNull }))
		if !slices.ContainsFunc(present.Indexes, func(other change.Index) bool {
			return strings.EqualFold(other.Name, own.Name) || own.Plain && other.Plain && (other.Unique || !own.Unique) && slices.Equal(other.Columns, own.Columns)
		}) {
			additions = append(additions, Addition{What: "index " + index.Name, Script: t.Dialect.Index(t.Name, own, nullable)})
		}
	}
	return additions
}

// ForeignKeys returns those that a table's present design lacks. parent finds the target of a source table, if it has one.
// live means that Replicat can't switch them off, so those with actions, which would be done twice, must wait.
func (t *Table) ForeignKeys(present *change.Design, parent func(change.Name) *Table, live bool) (additions []Addition) {
	for _, key := range t.Source.Design.ForeignKeys {
		to, name, what := parent(key.Parent), t.ownName(key.Name), "foreign key "+key.Name
		if to == nil || !t.Mirrors() || !to.Mirrors() || to.Rule.Filters != nil || t.translate(key.Columns) == nil || to.translate(key.Referenced) == nil {
			t.omit("%s", what)
			continue
		}
		definition := "FOREIGN KEY " + t.list(t.translate(key.Columns)) + " REFERENCES " + to.quoted() + " " + t.list(to.translate(key.Referenced))
		if key.OnDelete != "" {
			definition += " ON DELETE " + strings.ToUpper(string(key.OnDelete))
		}
		if key.OnUpdate != "" {
			definition += " ON UPDATE " + strings.ToUpper(string(key.OnUpdate))
		}
		if t.native() {
			definition += key.Options
		}
		if live && key.OnDelete+key.OnUpdate != "" {
			t.omit("%s, until the cutover", what)
		} else if !slices.ContainsFunc(present.ForeignKeys, func(other change.ForeignKey) bool {
			return strings.EqualFold(other.Name, name) || other.Parent == to.Name && slices.Equal(other.Columns, t.translate(key.Columns))
		}) {
			additions = append(additions, Addition{What: what, Script: t.Dialect.ForeignKey(t.Name, name, definition)})
		}
	}
	return additions
}
