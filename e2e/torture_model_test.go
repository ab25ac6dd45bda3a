package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/trailhook/trailhook/internal/localdb"
)

// The model knows nothing of Trailhook. Every operation is valid on any rows, so a worker's transactions can be
// replayed afterwards, leaving out those that the source's journal shows not to have committed.

// keyStyle is how a drawn table's rows are identified.
type keyStyle int

const (
	numberKey keyStyle = iota
	compositeKey
	textKey
	caselessKey
	noKey
	keyStyles
)

// drawnTable has the columns k, n, u, body and looked, then perhaps part, and those that have been added.
type drawnTable struct {
	name           string
	style          keyStyle
	unique, enrich bool
	// child is the name of a table whose rows follow these by a foreign key, or "".
	child string
	added int
}

const keysPerTable = 24

func drawTable(random *rand.Rand, name string) *drawnTable {
	t := &drawnTable{name: name, style: keyStyle(random.IntN(int(keyStyles))), unique: random.IntN(2) == 0, enrich: random.IntN(2) == 0}
	if t.style == numberKey {
		t.child = name + "_child"
	}
	t.unique = t.unique && t.style != noKey
	return t
}

func (t *drawnTable) ddl(d *database) string {
	key, primary := "k int NOT NULL", ", PRIMARY KEY (k)"
	switch t.style {
	case compositeKey:
		key, primary = "k int NOT NULL, part varchar(9) NOT NULL DEFAULT 'p'", ", PRIMARY KEY (part, k)"
	case textKey, caselessKey:
		if key = "k varchar(20) NOT NULL"; t.style == caselessKey && d.is(localdb.Postgres) {
			key += " COLLATE caseless"
		}
	case noKey:
		key, primary = "k int", ""
	}
	large := map[localdb.Kind]string{localdb.Postgres: "text", localdb.MySQL: "mediumtext", localdb.MariaDB: "mediumtext", localdb.SQLServer: "nvarchar(max)"}[d.server.Kind]
	sql := fmt.Sprintf("CREATE TABLE %s (%s, n int, u int, body %s, looked int%s%s)", t.name, key, large, primary, map[bool]string{true: ", UNIQUE (u)"}[t.unique])
	if t.child != "" {
		sql += fmt.Sprintf("; CREATE TABLE %s (id int PRIMARY KEY, k int, FOREIGN KEY (k) REFERENCES %s (k) ON DELETE CASCADE ON UPDATE CASCADE)", t.child, t.name)
	}
	return sql
}

// key spells a key, in either case where that makes no difference.
func (t *drawnTable) key(k int, upper bool) string {
	switch {
	case t.style == caselessKey && upper:
		return fmt.Sprint("KEY'É ", k)
	case t.style == caselessKey || t.style == textKey:
		return fmt.Sprint("key'é ", k)
	}
	return fmt.Sprint(k)
}

func (t *drawnTable) literal(d *database, k int, upper bool) string {
	if t.style != textKey && t.style != caselessKey {
		return t.key(k, upper)
	}
	return map[bool]string{true: "N"}[d.is(localdb.SQLServer)] + "'" + strings.ReplaceAll(t.key(k, upper), "'", "''") + "'"
}

type verb int

const (
	put verb = iota
	set
	drop
	move
	takeUnique
	sweep
	adopt
	fill
	truncate
)

// operation concerns the row with key k, and perhaps the one with key other.
type operation struct {
	table       *drawnTable
	verb        verb
	k, other, n int
	upper       bool
	// unique is a value that no other operation has, and size is that of a body.
	unique, size int
}

func drawOperation(random *rand.Rand, table *drawnTable, unique int) operation {
	o := operation{table: table, k: random.IntN(keysPerTable), n: random.IntN(100), upper: random.IntN(2) == 0, unique: unique, size: random.IntN(20)}
	o.other = (o.k + 1 + random.IntN(keysPerTable-1)) % keysPerTable
	verbs := []verb{put, put, put, set, set, drop, move, takeUnique, sweep, adopt, fill}
	if o.verb = verbs[random.IntN(len(verbs))]; random.IntN(40) == 0 {
		o.size = 20_000 + random.IntN(200_000)
	}
	switch {
	case random.IntN(500) == 0 && table.child == "":
		o.verb = truncate
	case o.verb == adopt && table.child == "", o.verb == fill && table.added == 0:
		o.verb = set
	case o.verb == fill:
		o.other = 1 + random.IntN(table.added)
	}
	return o
}

// body does not compress, so that it is stored apart from its row.
func (o operation) body() string {
	random, text := rand.New(rand.NewPCG(uint64(o.unique), 0)), make([]byte, o.size)
	for i := range text {
		text[i] = 'a' + byte(random.IntN(26))
	}
	return string(text)
}

func (o operation) sql(d *database) string {
	name, k, other := o.table.name, o.table.literal(d, o.k, o.upper), o.table.literal(d, o.other, !o.upper)
	switch o.verb {
	case put:
		insert := fmt.Sprintf("INSERT INTO %s (k, n, u, body) VALUES (%s, %d, %d, '%s')", name, k, o.n, o.unique, o.body())
		if o.table.style == noKey {
			insert += "; " + insert
		}
		return fmt.Sprintf("DELETE FROM %s WHERE k = %s; %s", name, k, insert)
	case set:
		return fmt.Sprintf("UPDATE %s SET n = %d, k = %s WHERE k = %[3]s", name, o.n, k)
	case drop:
		return fmt.Sprintf("DELETE FROM %s WHERE k = %s", name, k)
	case move:
		return fmt.Sprintf("DELETE FROM %s WHERE k = %s; UPDATE %[1]s SET k = %[2]s WHERE k = %[3]s", name, other, k)
	case takeUnique: // A few values pass from row to row.
		return fmt.Sprintf("UPDATE %s SET u = %d WHERE u = %d; UPDATE %[1]s SET u = %[3]d WHERE k = %[4]s", name, o.unique, o.n%4, k)
	case sweep:
		return fmt.Sprintf("UPDATE %s SET n = n + 1 WHERE n < %d", name, o.n)
	case adopt:
		return fmt.Sprintf("DELETE FROM %s WHERE id = %d; INSERT INTO %[1]s SELECT %[2]d, k FROM %[3]s WHERE k = %[4]s", o.table.child, o.n, name, k)
	case fill:
		return fmt.Sprintf("UPDATE %s SET added%d = %d WHERE k = %s", name, o.other, o.n, k)
	}
	return map[bool]string{false: "DELETE FROM ", true: "TRUNCATE "}[d.is(localdb.Postgres)] + name
}

type modelRow struct {
	key     string
	n, u    int
	written operation
	added   map[int]int
}

type modelTable struct {
	rows map[int]*modelRow
	// children gives each one's parent.
	children map[int]int
}

func (m *modelTable) remove(k int) {
	delete(m.rows, k)
	maps.DeleteFunc(m.children, func(_, parent int) bool { return parent == k })
}

func (m *modelTable) apply(o operation) {
	row := m.rows[o.k]
	switch o.verb {
	case put:
		m.remove(o.k)
		m.rows[o.k] = &modelRow{key: o.table.key(o.k, o.upper), n: o.n, u: o.unique, written: o, added: map[int]int{}}
	case drop:
		m.remove(o.k)
	case move:
		if m.remove(o.other); row != nil {
			row.key, m.rows[o.other] = o.table.key(o.other, !o.upper), row
			for child, parent := range m.children {
				if parent == o.k {
					m.children[child] = o.other
				}
			}
			delete(m.rows, o.k)
		}
	case adopt:
		if delete(m.children, o.n); row != nil {
			m.children[o.n] = o.k
		}
	case truncate:
		clear(m.rows)
	default:
		for _, each := range m.rows {
			each.change(o, each == row)
		}
	}
}

func (r *modelRow) change(o operation, isChosen bool) {
	switch {
	case o.verb == set && isChosen:
		r.key, r.n = o.table.key(o.k, o.upper), o.n
	case o.verb == fill && isChosen:
		r.added[o.other] = o.n
	case o.verb == takeUnique && isChosen:
		r.u = o.n % 4
	case o.verb == takeUnique && r.u == o.n%4:
		r.u = o.unique
	case o.verb == sweep && r.n < o.n:
		r.n++
	}
}

// expect adds what a target must have, by query.
func (m *modelTable) expect(t *drawnTable, into map[string][]string) {
	query, lines := "SELECT k, n, u, body, looked", []string{}
	for column := 1; column <= t.added; column++ {
		query += fmt.Sprint(", added", column)
	}
	for _, row := range m.rows {
		line := fmt.Sprintf("%s|%d|%d|%s|%s", row.key, row.n, row.u, row.written.body(), map[bool]string{false: "NULL", true: fmt.Sprint(row.n % 5 * 11)}[t.enrich])
		for column := 1; column <= t.added; column++ {
			value, isSet := row.added[column]
			line += "|" + map[bool]string{false: "NULL", true: fmt.Sprint(value)}[isSet]
		}
		lines = append(lines, slices.Repeat([]string{line}, map[bool]int{false: 1, true: 2}[t.style == noKey])...)
	}
	if into[query+" FROM "+t.name] = lines; t.child != "" {
		children := []string{}
		for id, parent := range m.children {
			children = append(children, fmt.Sprint(id, "|", parent))
		}
		into["SELECT id, k FROM "+t.child] = children
	}
}
