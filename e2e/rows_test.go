package e2e

import (
	"fmt"
	"strings"
	"testing"
)

// bigText is stored out of line.
const bigText = "(SELECT string_agg(md5(g::text), '') FROM generate_series(1, 500) g)"

// TestMirrors runs each case in batches and a row at a time. Every text of work is a transaction.
func TestMirrors(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, schema string
		// before is applied first, so that the work meets rows that are already on the target.
		before, work []string
	}{
		{"unchanged TOAST", "CREATE TABLE t (id int PRIMARY KEY, n int, big text)",
			[]string{"INSERT INTO t SELECT n, 0, " + bigText + " FROM generate_series(1, 40) n"}, []string{"UPDATE t SET n = 1", "UPDATE t SET n = 2 WHERE id = 1"}},
		{"unchanged TOAST after its insert", "CREATE TABLE t (id int PRIMARY KEY, n int, big text)",
			nil, []string{"INSERT INTO t VALUES (1, 0, " + bigText + ")", "UPDATE t SET n = 1", "UPDATE t SET id = 2", "UPDATE t SET big = big || 'x'", "UPDATE t SET n = 3"}},
		{"unchanged TOAST in a whole old row", "CREATE TABLE t (n int, big text); ALTER TABLE t REPLICA IDENTITY FULL",
			[]string{"INSERT INTO t VALUES (0, " + bigText + "), (5, NULL)"}, []string{"UPDATE t SET n = n + 1", "DELETE FROM t WHERE n = 6"}},
		{"a key stored out of line", "CREATE TABLE t (id text PRIMARY KEY DEFAULT 'other', n int); ALTER TABLE t ALTER id SET STORAGE EXTERNAL",
			[]string{"INSERT INTO t VALUES (left(" + bigText + ", 2500), 0), ('other', 0)"}, []string{"UPDATE t SET n = 1 WHERE id <> 'other'"}},
		{"key changes", "CREATE TABLE t (id int PRIMARY KEY, n int)", []string{"INSERT INTO t SELECT g, g FROM generate_series(1, 50) g"},
			[]string{"UPDATE t SET id = id + 1000", "INSERT INTO t VALUES (1, -1)", "UPDATE t SET n = 0 WHERE id = 1001", "UPDATE t SET id = 2 WHERE id = 1001", "UPDATE t SET id = 1001 WHERE id = 1"}},
		{"keys that shift within a statement", "CREATE TABLE t (id int PRIMARY KEY DEFERRABLE, n int); ALTER TABLE t REPLICA IDENTITY FULL",
			[]string{"INSERT INTO t SELECT g, g % 2 FROM generate_series(1, 10000) g"}, []string{"UPDATE t SET id = id + 1"}},
		{"identical rows with no key", "CREATE TABLE t (a int, b json, c numeric, d point); ALTER TABLE t REPLICA IDENTITY FULL",
			[]string{"INSERT INTO t SELECT NULL, '{\"a\": 1}', 1.0, '(1,2)' FROM generate_series(1, 4)", "INSERT INTO t VALUES (NULL, '{\"a\": 1}', 1.00, '(1,2)')"},
			[]string{"DELETE FROM t WHERE c::text = '1.00'", "DELETE FROM t WHERE ctid = (SELECT min(ctid) FROM t)", "UPDATE t SET a = 1 WHERE ctid = (SELECT min(ctid) FROM t)"}},
		{"many deletes by a composite key", "CREATE TABLE t (a int, b text, n int, PRIMARY KEY (b, a))",
			[]string{"INSERT INTO t SELECT g, 'k' || g % 7, 0 FROM generate_series(1, 12000) g"}, []string{"DELETE FROM t WHERE a > 2000"}},
		{"composite keys that would join to the same text", "CREATE TABLE t (a text, b text, n int, PRIMARY KEY (a, b))",
			[]string{"INSERT INTO t VALUES ('a.b', 'c', 0), ('a', 'b.c', 0), ('ab', '', 0), ('a', 'b', 0)"}, []string{"UPDATE t SET n = length(a)", "UPDATE t SET n = n + length(b) * 10"}},
		{"truncate in order", "CREATE TABLE t (id int PRIMARY KEY)", []string{"INSERT INTO t VALUES (1), (2)"},
			[]string{"INSERT INTO t VALUES (3); TRUNCATE t; INSERT INTO t VALUES (1), (4)"}},
		{"truncate across a foreign key", "CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE t (id int PRIMARY KEY REFERENCES p)",
			[]string{"INSERT INTO p VALUES (1); INSERT INTO t VALUES (1)"}, []string{"TRUNCATE p CASCADE", "INSERT INTO p VALUES (2); INSERT INTO t VALUES (2)"}},
		{"generated columns", "CREATE TABLE t (id int PRIMARY KEY, a int, g int GENERATED ALWAYS AS (a * 2) STORED)",
			nil, []string{"INSERT INTO t SELECT n, n FROM generate_series(1, 30) n", "UPDATE t SET a = a + 1"}},
		{"generated columns with no key", "CREATE TABLE t (a int, g int GENERATED ALWAYS AS (a * 2) STORED); ALTER TABLE t REPLICA IDENTITY FULL",
			nil, []string{"INSERT INTO t VALUES (1), (2)", "UPDATE t SET a = 5 WHERE a = 1", "DELETE FROM t WHERE a = 2"}},
		{"identity columns", "CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, other int GENERATED ALWAYS AS IDENTITY, n int)",
			[]string{"SELECT setval('t_id_seq', 100), setval('t_other_seq', 500)", "INSERT INTO t (n) SELECT g FROM generate_series(1, 30) g"},
			[]string{"UPDATE t SET n = -n", "UPDATE t SET id = DEFAULT WHERE n = -1", "INSERT INTO t (n) VALUES (0)"}},
		{"a value handed on through a second unique key", "CREATE TABLE t (id int PRIMARY KEY, u text UNIQUE, n int)", []string{"INSERT INTO t VALUES (1, 'a', 0), (2, 'b', 0)"},
			[]string{"UPDATE t SET u = 'tmp' WHERE id = 1", "UPDATE t SET u = 'a' WHERE id = 2", "UPDATE t SET u = 'b' WHERE id = 1", "UPDATE t SET n = 1 WHERE id = 1"}},
		{"keys that are equal in other spellings", "CREATE TABLE t (id numeric PRIMARY KEY, n int)", nil,
			[]string{"INSERT INTO t VALUES (1.0, 1)", "DELETE FROM t", "INSERT INTO t VALUES (1.00, 2)", "UPDATE t SET id = 1.000", "UPDATE t SET n = 3"}},
		{"keys that are equal in another case", "CREATE EXTENSION citext; CREATE TABLE t (id citext PRIMARY KEY, n int)", []string{"INSERT INTO t VALUES ('a', 1)"},
			[]string{"INSERT INTO t VALUES ('z', 0)", "DELETE FROM t WHERE id = 'a'", "INSERT INTO t VALUES ('A', 2)", "UPDATE t SET n = 3"}},
		{"a rolled-back savepoint in a large transaction", "CREATE TABLE t (id int PRIMARY KEY)", nil, []string{`BEGIN; INSERT INTO t SELECT generate_series(1, 500);
			SAVEPOINT s; INSERT INTO t SELECT generate_series(501, 1000); ROLLBACK TO s; INSERT INTO t SELECT generate_series(2001, 2005); COMMIT`}},
		{"a replica identity that is not the primary key", "CREATE TABLE t (id int PRIMARY KEY, u int NOT NULL UNIQUE); ALTER TABLE t REPLICA IDENTITY USING INDEX t_u_key",
			[]string{"INSERT INTO t VALUES (1, 10), (2, 20)"}, []string{"UPDATE t SET id = 3 WHERE id = 1", "UPDATE t SET u = 30 WHERE id = 2", "DELETE FROM t WHERE u = 10"}},
		{"partitions", `CREATE TABLE t (id int, part int, n text, PRIMARY KEY (id, part)) PARTITION BY LIST (part); CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1);
			CREATE TABLE t2 (n text, part int NOT NULL, id int NOT NULL); ALTER TABLE t ATTACH PARTITION t2 FOR VALUES IN (2)`,
			[]string{"INSERT INTO t VALUES (0, 1, 'gone')", "TRUNCATE t"},
			[]string{"INSERT INTO t SELECT g, 1 + g % 2, 'n' || g FROM generate_series(1, 60) g", "UPDATE t SET part = 2 WHERE id < 10", "UPDATE t SET n = 'x' WHERE id > 20", "DELETE FROM t2 WHERE id = 1"}},
		{"inheritance", "CREATE TABLE t (id int PRIMARY KEY, n int); CREATE TABLE heir (PRIMARY KEY (id)) INHERITS (t)",
			[]string{"INSERT INTO t VALUES (1, 0); INSERT INTO heir VALUES (1, 0), (2, 0)"}, []string{"UPDATE ONLY t SET n = 1", "DELETE FROM heir WHERE id = 2", "TRUNCATE ONLY t"}},
		{"odd names and text", `CREATE TABLE t ("I ""d" text PRIMARY KEY, "select" text, "t" text, "u" text)`, nil,
			[]string{`INSERT INTO t SELECT g || E'\t''); DROP TABLE t; --', E'\\N\n\\.\r\n\\', '', 'é😀' FROM generate_series(1, 20) g`, `INSERT INTO t VALUES ('', '\.')`, `UPDATE t SET t = NULL`}},
	} {
		for _, mode := range []string{"BATCHSQL", "NOBATCHSQL"} {
			t.Run(c.name+"/"+mode, func(t *testing.T) {
				p := newPipe(t, c.schema)
				p.replicat(mode + "\n" + mirror)
				p.drain()
				if c.before != nil {
					p.source.sql(c.before...)
					p.sync("t")
				}
				p.source.sql(c.work...)
				p.sync("t")
			})
		}
	}
}

// typeSamples holds awkward values of each type.
var typeSamples = [][]string{
	{"bool", "t", "f"}, {"int2", "-32768"}, {"int4", "2147483647"}, {"int8", "-9223372036854775808"}, {"oid", "4294967295"},
	{"float4", "3.4028235e38", "NaN", "-0", "1e-45"}, {"float8", "0.1234567890123456789", "-Infinity", "5e-324"},
	{"numeric", "NaN", "Infinity", "123456789012345678901234567890.000000000000000000000100"}, {"numeric(6,2)", "-9999.99"}, {"money", "-92233720368547758.08"},
	{"text", "", `a\b "c" {d} NULL`, "\t\n é😀"}, {"varchar(3)", "ab "}, {"char(4)", "a"}, {`"char"`, "x"}, {"name", "n"}, {"bytea", `\x00ff5c0a`, ""},
	{"date", "infinity", "4713-01-01 BC", "5874897-12-31"}, {"time", "24:00:00", "00:00:00.000001"}, {"timetz", "10:00:00+05:45"},
	{"timestamp", "-infinity", "294276-12-31 23:59:59.999999", "0001-02-03 04:05:06 BC"}, {"timestamptz", "2024-03-31 02:30:00+02", "1800-01-01 00:00:00.5+00"},
	{"interval", "-1 year 2 mons -3 days 04:05:06.000007"}, {"interval day to minute", "3 days 04:05"}, {"uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"},
	{"json", `{"b": 1.0,  "a": 2, "a": 3}`, "null"}, {"jsonb", "null", `{"n": 1.50, "s": "\u00e9\\"}`}, {"jsonpath", "$.a[*] ? (@ > 1)"}, {"xml", "<a>b</a>c"},
	{"inet", "::ffff:1.2.3.4/120"}, {"cidr", "10.0.0.0/8"}, {"macaddr", "08:00:2b:01:02:03"}, {"macaddr8", "08:00:2b:01:02:03:04:05"},
	{"bit(3)", "101"}, {"varbit", "", "10101"}, {"tsvector", "'a b':1A c:2"}, {"tsquery", "a & !b"},
	{"point", "(0.1,1e300)"}, {"line", "{1,2,3}"}, {"lseg", "[(0,0),(1,1)]"}, {"box", "(1,1),(0,0)"}, {"path", "[(0,0),(1,1)]"}, {"polygon", "((0,0),(1,1),(1,0))"}, {"circle", "<(0,0),1>"},
	{"int4range", "empty", "[1,)"}, {"tstzrange", "[2020-01-01 00:00+03,infinity)"}, {"nummultirange", "{[1.0,2),[3,4]}"},
	{"pg_lsn", "1/A"}, {"tid", "(1,2)"}, {"xid", "5"}, {"xid8", "18446744073709551615"}, {"pg_snapshot", "10:20:14,15"}, {"regtype", "mood"},
	{"int4[]", "{}", "[0:1][2:2]={{1},{NULL}}"}, {"text[]", `{"NULL",NULL,"a,\"b\\"}`}, {"bytea[]", `{"\\x00"}`}, {"box[]", "{(1,1),(0,0);(2,2),(1,1)}"}, {"varchar(2)[]", "{ab}"},
	{"mood", "sad", "it's ok"}, {"mood[]", "{sad}"}, {"positive", "1"}, {"positive[]", "{1,2}"}, {"feeling", "sad"}, {"pair", `(sad,"{1}")`}, {"pair[]", `{"(sad,)"}`},
}

const customTypes = `CREATE TYPE mood AS ENUM ('sad', 'it''s ok'); CREATE DOMAIN positive AS int CHECK (VALUE > 0);
	CREATE DOMAIN feeling AS mood; CREATE TYPE pair AS (m mood, p positive[])`

// TestEveryType sends each type through COPY, set updates, single statements and the search for a row with no key.
func TestEveryType(t *testing.T) {
	p := newPipe(t)
	p.target.sql("CREATE TYPE shifts_the_oids AS ENUM ('a', 'b')")
	var columns, rotations []string
	values := make([]string, 4)
	for i, sample := range typeSamples {
		columns, rotations = append(columns, fmt.Sprintf("c%d %s", i, sample[0])), append(rotations, fmt.Sprintf("c%d = o.c%d", i, i))
		for row := range values {
			values[row] += ", '" + strings.ReplaceAll(sample[1+row%(len(sample)-1)], "'", "''") + "'"
		}
	}
	list := strings.Join(columns, ", ")
	p.both(customTypes, "CREATE TABLE keyed (id int PRIMARY KEY, "+list+"); CREATE TABLE keyless (id int, "+list+"); ALTER TABLE keyless REPLICA IDENTITY FULL")
	p.drain()
	for _, table := range []string{"keyed", "keyless"} {
		rows := []string{"INSERT INTO " + table + " (id) VALUES (0)"}
		for id := 1; id <= 40; id++ {
			rows = append(rows, fmt.Sprintf("INSERT INTO %s VALUES (%d%s)", table, id, values[id%4]))
		}
		for _, work := range []string{
			strings.Join(rows[:5], "; "), strings.Join(rows[5:], "; "),
			"UPDATE " + table + " t SET " + strings.Join(rotations, ", ") + " FROM " + table + " o WHERE o.id = t.id - 1",
			"UPDATE " + table + " SET id = -id WHERE id < 6; DELETE FROM " + table + " WHERE id > 30",
		} {
			p.source.sql(work)
			p.sync(table)
		}
	}
}
