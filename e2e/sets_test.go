package e2e

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/trailhook/trailhook/internal/seeded"
)

// syncInSets is sync, where no set may fail and leave its rows to single statements.
func (p *pipe) syncInSets(tables ...string) {
	p.t.Helper()
	lacks(p.t, p.run("--log-level", "debug", "run", "--drain", "dirprm"), "narrowing")
	p.same(tables...)
}

// randomValues has the SQL for a value of each type that is sent in binary.
var randomValues = map[string]string{
	"bool": "random() < 0.5", "int2": "random() * 65535 - 32768", "int4": "random() * 4294967295 - 2147483648", "int8": "hashtextextended(random()::text, 0)",
	"float4": "(random() - 0.5) * 10 ^ (random() * 60 - 30)", "float8": "(random() - 0.5) * 10 ^ (random() * 600 - 300)",
	"numeric":      "round(hashtextextended(random()::text, 0) * ('1e' || g % 60 - 40)::numeric, g % 37)",
	"numeric(6,2)": "random() * 1999 - 999", "uuid": "md5(random()::text)", "bytea": "sha224(random()::text::bytea)", "jsonb": "jsonb_build_array(random(), 'é')",
	"date": "date '4700-01-01 BC' + (10 ^ (random() * 9))::int", "timestamp": "timestamp '4700-01-01 BC' + 10 ^ (random() * 12.9) * interval '1 s'",
	"timestamptz": "timestamptz '1990-01-01' + random() * interval '20 years'", "timestamp(2)": "timestamp '1999-12-31' + random() * interval '2 days'",
	"text": "md5(random()::text)", "varchar(3)": "'é' || g % 9", "char(4)": "g % 99", "json": "to_json(random())", "mood": "'sad'", "positive": "g",
}

// TestBinaryForms sends awkward and random values through a binary COPY and binary arrays.
func TestBinaryForms(t *testing.T) {
	p := newPipe(t, customTypes)
	samples := map[string][]string{
		"numeric": {"-Infinity", "0", "0.000", "-0.0001", "10000", "1e131071", "1e-16383"}, "date": {"-infinity", "2000-01-01", "1999-12-31"},
		"timestamp": {"infinity", "4714-11-24 00:00:00 BC", "1999-12-31 23:59:59.999999"}, "float8": {"NaN", "-0", "Infinity"},
	}
	for _, sample := range typeSamples {
		samples[sample[0]] = append(samples[sample[0]], sample[1:]...)
	}
	var tables, inserts, updates []string
	for kind, random := range randomValues {
		table := fmt.Sprint("t", len(tables))
		p.both(fmt.Sprintf("CREATE TABLE %s (id serial PRIMARY KEY, v %s)", table, kind))
		insert := fmt.Sprintf("SELECT setseed(0.5); INSERT INTO %s (v) VALUES (NULL)", table)
		for _, sample := range samples[kind] {
			insert += ", ('" + strings.ReplaceAll(sample, "'", "''") + "')"
		}
		inserts = append(inserts, fmt.Sprintf("%s; INSERT INTO %s (v) SELECT CAST(%s AS %s) FROM generate_series(1, 500) g", insert, table, random, kind))
		tables, updates = append(tables, table), append(updates, fmt.Sprintf("UPDATE %s t SET v = o.v FROM %[1]s o WHERE o.id = t.id - 1", table))
	}
	p.drain()
	for _, work := range [][]string{inserts, updates} {
		p.source.sql(work...)
		p.syncInSets(tables...)
	}
}

func TestValueWithNoBinaryFormGetsTheServersOwnError(t *testing.T) {
	p := newPipe(t)
	p.source.sql("CREATE TABLE t (id int PRIMARY KEY, v date)")
	p.target.sql("CREATE TABLE t (id int PRIMARY KEY, v timestamp)")
	p.replicat("REPERROR (22008, DISCARD)\n" + mirror)
	p.drain()
	p.source.sql("INSERT INTO t SELECT g, CASE g WHEN 20 THEN date '5874897-12-31' ELSE '2020-01-01' END FROM generate_series(1, 40) g")
	p.drain()
	p.target.has("SELECT count(*), max(v) FROM t", "39|2020-01-01 00:00:00")
	contains(t, p.discards("rep")[0].Error, "timestamp out of range")
}

var keylessTables = []string{
	"CREATE TABLE t (a int, b text, c numeric, d float8); ALTER TABLE t REPLICA IDENTITY FULL",
	"CREATE TABLE t (a int, b text, c numeric, d float8); CREATE INDEX ON t (a); ALTER TABLE t REPLICA IDENTITY FULL",
	`CREATE TABLE t (a int, b text, c numeric, d float8) PARTITION BY HASH (a); CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);
		CREATE TABLE t1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1); ALTER TABLE t0 REPLICA IDENTITY FULL; ALTER TABLE t1 REPLICA IDENTITY FULL`,
}

// TestKeylessSets changes a table whose rows are often identical, or equal and not identical.
func TestKeylessSets(t *testing.T) {
	seeded.Checks(40)
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		p := pipeOn(t, sourceServer, targetServer, pick(t, "table", keylessTables...))
		p.drain()
		p.source.sql("INSERT INTO t SELECT g % 50, 'x', 1, 0 FROM generate_series(1, 150) g")
		for range 2 {
			for range rapid.IntRange(1, 12).Draw(t, "changes") {
				rows := pick(t, "rows", "true", "a % 2 = 0", "a < 30", "b IS NULL", "c::text = '1.0'", "hashtid(ctid) % 2 = 0")
				p.source.sql(pick(t, "change",
					"INSERT INTO t SELECT * FROM t WHERE "+rows+" LIMIT 60", "INSERT INTO t SELECT g, nullif(repeat('x', g % 3), 'xx'), 1, 0 FROM generate_series(1, 60) g",
					"UPDATE t SET a = (a + 1) % 50 WHERE "+rows, "UPDATE t SET b = CASE WHEN b IS NULL THEN '' END WHERE "+rows, "UPDATE t SET c = round(c, a % 3), d = -d WHERE "+rows,
					"UPDATE t SET a = nullif(a, 7), d = 'NaN' WHERE "+rows, "DELETE FROM t WHERE "+rows))
			}
			p.syncInSets("t")
		}
	})
}

func TestKeylessSetNamesItsMissingRow(t *testing.T) {
	p := mirrored(t, keylessTables[0]+"; INSERT INTO t SELECT g / 2, 'x', 1, 0 FROM generate_series(1, 100) g")
	contains(t, p.run("explain", "dirprm"), "in sets, the changes of identical rows in order")
	p.target.sql("DELETE FROM t WHERE ctid = (SELECT min(ctid) FROM t WHERE a = 20)")
	p.source.sql("DELETE FROM t")
	p.abends("no row was found")
	p.target.has("SELECT count(*) FROM t", "99")
}

func TestMirrorAllocatesNothingPerRow(t *testing.T) {
	const changes = 250_000
	p := mirrored(t, "CREATE TABLE t (id int PRIMARY KEY, amount numeric, at timestamptz, u uuid, note text)")
	a := p.follow()
	allocations := func() float64 {
		count, err := strconv.ParseFloat(regexp.MustCompile(`\ngo_memstats_mallocs_total (\S+)`).FindStringSubmatch(a.metrics())[1], 64)
		must(t, err)
		return count
	}
	before := allocations()
	p.source.sql("INSERT INTO t SELECT g, g / 7.0, clock_timestamp(), gen_random_uuid(), 'n' || g FROM generate_series(1, 100000) g", "UPDATE t SET amount = 1", "DELETE FROM t WHERE id > 50000")
	p.target.await("SELECT count(*) FROM t", "50000")
	if each := (allocations() - before) / changes; each > 0.2 {
		t.Fatalf("%.2f allocations for each change", each)
	} else {
		t.Logf("%.3f allocations for each change", each)
	}
}
