package e2e

import "testing"

const (
	wideTable   = "CREATE TABLE t (id int PRIMARY KEY, a int, v varchar(5))"
	partitioned = `CREATE TABLE t (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
		CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (100); CREATE TABLE mid PARTITION OF t FOR VALUES FROM (100) TO (200)`
)

// TestColumnChangeStopsReplicatAtItsPlace also covers a change that no row follows.
func TestColumnChangeStopsReplicatAtItsPlace(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ change, row, message string }{
		{"ADD c int DEFAULT 7", "(2, 2, 'b', 8)", "column c (integer) has been added to public.t"},
		{"DROP a", "(2, 'b')", "column a of public.t has been dropped or renamed"},
		{"RENAME v TO w", "(2, 2, 'b')", "column v of public.t has been dropped or renamed"},
		{"DROP v, ADD w varchar(5)", "(2, 2, 'b')", "column w (character varying(5)) has been added"},
		{"ALTER v TYPE varchar(9)", "(2, 2, 'b')", "column v of public.t has become character varying(9)"},
	} {
		for _, work := range []string{"INSERT INTO t VALUES " + c.row, "SELECT"} {
			t.Run(c.change+"/"+work, func(t *testing.T) {
				p := mirrored(t, wideTable)
				p.source.sql("INSERT INTO t VALUES (1, 1, 'a')", "ALTER TABLE t "+c.change, work)
				p.abends("rep.prm:4:1", c.message)
				p.target.has("TABLE t", "1|1|a")
				p.abends(c.message)
				p.target.sql("ALTER TABLE t " + c.change)
				p.sync("t")
			})
		}
	}
}

func TestUseDefaultsDoesNotHideANewColumn(t *testing.T) {
	p := newPipe(t, wideTable)
	p.target.sql("ALTER TABLE t DROP v")
	p.abends("column v of public.t has no column of that name", "COLMAP (USEDEFAULTS)")
	p.replicat("MAP t, TARGET t, COLMAP (USEDEFAULTS);")
	p.drain()
	p.source.sql("ALTER TABLE t ADD c int; INSERT INTO t VALUES (1, 2, 'x', 3)")
	p.abends("column c (integer) has been added")
	p.replicat("MAP t, TARGET t, COLMAP (id = id, a = a);")
	p.drain()
	p.target.has("TABLE t", "1|2")
}

// TestUnloggedChangeStopsExtract makes each change on the source, and then by hand on the target.
func TestUnloggedChangeStopsExtract(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ schema, change, message string }{
		{wideTable, "ALTER TABLE t ALTER a TYPE int USING a * 100", "column a of public.t has been altered and the table rewritten"},
		{wideTable, "ALTER TABLE t ALTER a TYPE bigint", "column a of public.t has been altered and the table rewritten"},
		{wideTable, "ALTER TABLE t DROP v, ADD v varchar(5) DEFAULT 'new'", "column v of public.t has been replaced"},
		{wideTable, "CREATE SCHEMA s; CREATE TABLE s.t (LIKE t INCLUDING ALL); INSERT INTO s.t VALUES (9, 9); DROP TABLE t; ALTER TABLE s.t SET SCHEMA public", "public.t has been replaced"},
		{partitioned, "TRUNCATE mid", "only some partitions of public.t have been truncated"},
		{partitioned, "DROP TABLE mid", "partition public.mid has been dropped or detached"},
		{partitioned, "CREATE SCHEMA s; CREATE TABLE s.high (LIKE t); INSERT INTO s.high VALUES (250); ALTER TABLE t ATTACH PARTITION s.high DEFAULT", "attached to public.t with rows"},
	} {
		t.Run(c.change, func(t *testing.T) {
			p := mirrored(t, c.schema)
			p.source.sql("INSERT INTO t VALUES (1, 1), (150, 2)", c.change)
			p.abends(c.message, "prepare --accept public.t")
			p.target.has("SELECT count(*) FROM t", "2")
			p.abends(c.message)
			p.target.sql(c.change)
			p.run("prepare", "--accept", "public.t", "dirprm/ext.prm")
			p.source.sql("INSERT INTO t VALUES (3, 3)")
			p.sync("t")
		})
	}
}

func TestHarmlessMaintenanceIsNoChange(t *testing.T) {
	p := mirrored(t, wideTable)
	for _, work := range []string{"INSERT INTO t VALUES (1)", "VACUUM FULL t", "ALTER TABLE t ALTER a SET DEFAULT 5; CREATE INDEX ON t (a)", "TRUNCATE t", "INSERT INTO t VALUES (2); ANALYZE t"} {
		p.source.sql(work)
		p.sync("t")
	}
}

func TestNewPartitionIsFollowed(t *testing.T) {
	p := mirrored(t, partitioned)
	const high = "CREATE TABLE high PARTITION OF t FOR VALUES FROM (200) TO (300)"
	p.target.sql(high)
	p.source.sql("INSERT INTO t VALUES (1)", "TRUNCATE t", high+"; INSERT INTO t VALUES (201)", "INSERT INTO t VALUES (202), (2)")
	p.sync("t")
	p.source.sql("TRUNCATE low, mid")
	p.abends("only some partitions")
}

func TestIgnoreTruncatesKeepsDroppedPartitions(t *testing.T) {
	p := newPipe(t, partitioned)
	p.extract("IGNORETRUNCATES\n" + everyTable)
	p.drain()
	p.source.sql("INSERT INTO t VALUES (1), (101)", "TRUNCATE low", "DROP TABLE mid", "INSERT INTO t VALUES (2)")
	p.drain()
	p.drain()
	p.target.has("SELECT id FROM t ORDER BY 1", "1", "2", "101")
}

func TestEveryPartitionMustLogWholeRows(t *testing.T) {
	p := newPipe(t, "CREATE TABLE t (a int, n int) PARTITION BY HASH (a); ALTER TABLE t REPLICA IDENTITY FULL",
		"CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0); CREATE TABLE t1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1)")
	p.abends("public.t has no key")
	p.run("prepare", "dirprm")
	p.source.sql("INSERT INTO t SELECT g, 0 FROM generate_series(1, 8) g", "UPDATE t SET n = 1 WHERE a < 5", "DELETE FROM t WHERE a > 6")
	p.sync("t")
}

func TestNewlyMatchingTable(t *testing.T) {
	p := mirrored(t, simpleTable)
	a := p.follow()
	p.both("CREATE TABLE empty (id int PRIMARY KEY)")
	p.source.await("SELECT count(*) FROM pg_publication_tables", "2")
	p.source.sql("INSERT INTO empty VALUES (1)")
	p.target.await("TABLE empty", "1")

	p.both("CREATE TABLE filled (id int PRIMARY KEY); INSERT INTO filled VALUES (1)")
	contains(t, a.abended(), "public.filled newly matches", "prepare --accept public.filled")
	p.run("prepare", "--accept", "public.filled", "dirprm")
	p.source.sql("INSERT INTO filled VALUES (2)", "INSERT INTO empty VALUES (2)", "DROP TABLE empty")
	p.sync("filled")
	p.target.has("TABLE empty", "1", "2")
}

func TestRenamedTable(t *testing.T) {
	p := mirrored(t, simpleTable)
	p.source.sql("INSERT INTO t VALUES (1)", "ALTER TABLE t RENAME TO u", "INSERT INTO u VALUES (2)")
	p.abends("public.t has been renamed to public.u", "--accept public.u")
	p.target.sql("ALTER TABLE t RENAME TO u")
	p.run("prepare", "--accept", "public.u", "dirprm")
	p.sync("u")
}

func TestTargetNarrowedWhileRunning(t *testing.T) {
	p := mirrored(t, "CREATE TABLE t (id int PRIMARY KEY, n numeric(6, 3))")
	a := p.follow()
	p.source.sql("INSERT INTO t VALUES (1, 1)")
	p.target.await("SELECT count(*) FROM t", "1")
	p.target.sql("ALTER TABLE t ALTER n TYPE numeric(6, 1)")
	p.source.sql("INSERT INTO t VALUES (2, 1.234)")
	contains(t, a.abended(), "3 decimal places does not fit numeric(6,1)")
	p.target.has("SELECT count(*) FROM t", "1")
}
