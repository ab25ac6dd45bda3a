package sqlexec

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/trailhook/trailhook/paramfile/ast"
	"github.com/trailhook/trailhook/trail/change"
)

// Place locates one row's pass through one statement.
type Place struct {
	// Row and Turn rise through a run of the process. So does Txn, unless it is the Position.
	Txn, Row, Turn uint64
	// Position and Ordinal are the change's in the trail, where that is known.
	Position change.Position
	Ordinal  uint32
}

// Memory holds what the EXEC scopes remember. It outlives connections. The zero Memory is empty.
type Memory struct {
	memos map[string]*Memo
	// Clock is the latest place handed out.
	Clock Place
}

// Memo holds one hook's results, each for the scope in which it was made.
type Memo struct {
	scope   ast.Scope
	entries []memoEntry
	// Clauses are those that share it: they stand in statements for the same tables, and are the same.
	Clauses []*ast.Hook
}

type memoEntry struct {
	key    uint64
	made   Place
	result change.Row
}

func (m *Memory) memo(tables string, clause *ast.Hook, sql string) *Memo {
	if clause.Scope == ast.PerMap {
		return nil
	}
	var key strings.Builder
	fmt.Fprintf(&key, "%q %q %s %q", strings.ToLower(tables), strings.ToLower(clause.ID.Text), clause.Scope, sql)
	for _, param := range clause.Params.Entries {
		for node := range param.Value.Walk() {
			fmt.Fprintf(&key, " %q %d %q %q %d", strings.ToLower(param.Name.Text), node.Kind, node.Qualifier.Text, node.Text, len(node.Args))
		}
	}
	if m.memos == nil {
		m.memos = map[string]*Memo{}
	}
	memo := m.memos[key.String()]
	if memo == nil {
		memo = &Memo{scope: clause.Scope}
		m.memos[key.String()] = memo
	}
	if !slices.Contains(memo.Clauses, clause) {
		memo.Clauses = append(memo.Clauses, clause)
	}
	return memo
}

// Rewind forgets what was made past a position and so many changes of the next, since its writes have been rolled back.
func (m *Memory) Rewind(checkpoint change.Position, changes uint32) {
	for _, memo := range m.memos {
		memo.entries = slices.DeleteFunc(memo.entries, func(entry memoEntry) bool {
			return entry.made.Position > checkpoint+1 || entry.made.Position == checkpoint+1 && entry.made.Ordinal > changes
		})
	}
}

// Adopt takes over what another memory has of ONCE hooks.
func (m *Memory) Adopt(other *Memory) {
	if m.memos == nil {
		m.memos = map[string]*Memo{}
	}
	for key, memo := range other.memos {
		if memo.scope == ast.Once && len(memo.entries) > 0 {
			if m.memos[key] == nil {
				m.memos[key] = &Memo{scope: ast.Once}
			}
			m.memos[key].entries = []memoEntry{{result: memo.entries[0].result}}
		}
	}
}

// Key is equal for the places that share a result.
func (m *Memo) Key(place Place) uint64 {
	switch m.scope {
	case ast.PerSourceRow:
		return place.Row
	case ast.PerTransaction:
		return place.Txn
	}
	return 0
}

func (m *Memo) find(place Place) (int, bool) {
	return slices.BinarySearchFunc(m.entries, m.Key(place), func(entry memoEntry, key uint64) int { return cmp.Compare(entry.key, key) })
}

// Recall returns the result that an earlier turn made in the same scope, or nil.
func (m *Memo) Recall(place Place) change.Row {
	if index, found := m.find(place); found && m.entries[index].made.Turn <= place.Turn {
		return m.entries[index].result
	}
	return nil
}

// Keep remembers a result for the rest of its scope.
func (m *Memo) Keep(place Place, result change.Row) {
	index, _ := m.find(place)
	m.entries = slices.Insert(m.entries, index, memoEntry{key: m.Key(place), made: place, result: result})
}

// Prune forgets the scopes that ended before a place.
func (m *Memo) Prune(place Place) {
	index, _ := m.find(place)
	m.entries = slices.Delete(m.entries, 0, index)
}
