package e2e

import (
	"fmt"
	"testing"
)

func TestValueThatDoesNotFit(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ from, to, fits, misfit, cause string }{
		{"text", "varchar(3)", "äöü", "abc ", "4 characters does not fit character varying(3)"},
		{"numeric", "numeric(5,2)", "1.50", "1.505", "3 decimal places"},
		{"bigint", "smallint", "32767", "32768", "does not fit smallint"},
		{"float8", "float4", "0.5", "0.123456789012", "significant digits"},
		{"timestamp", "timestamp(0)", "2020-01-01 00:00:01", "2020-01-01 00:00:01.5", "fraction of 1 digits"},
		{"timestamp", "date", "2020-01-01", "2020-01-01 12:34", "time of day"},
		{"numeric[]", "numeric(3,1)[]", "{1.5}", "{1.55}", "2 decimal places"},
		{"text", "inet", "10.0.0.1", "secret-value", "invalid input syntax for type inet"},
	} {
		t.Run(c.to, func(t *testing.T) {
			p := newPipe(t)
			p.source.sql("CREATE TABLE t (id int PRIMARY KEY, c " + c.from + ")")
			p.target.sql("CREATE TABLE t (id int PRIMARY KEY, c " + c.to + ")")
			p.drain()
			p.source.sql("INSERT INTO t SELECT generate_series(1, 50), '"+c.fits+"'", "INSERT INTO t VALUES (51, NULL), (52, '"+c.misfit+"')", "INSERT INTO t VALUES (53)")
			output := p.abends("rep.prm:4:1: MAP public.t, TARGET public.t: insert of key (id=52) at position ", "column c: ", c.cause, "then start again")
			lacks(t, output, "secret-value")
			p.target.has("SELECT max(id) FROM t", "50")
			p.target.sql("ALTER TABLE t ALTER c TYPE " + c.from)
			p.drain()
			p.target.has("SELECT count(*), count(*) FILTER (WHERE c = '"+c.misfit+"') FROM t", "53|1")
		})
	}
}

func TestZoneChangeIsRefused(t *testing.T) {
	p := newPipe(t, "CREATE TABLE t (id int PRIMARY KEY, at timestamptz)")
	p.target.sql("ALTER TABLE t ALTER at TYPE timestamp")
	p.abends("column at of public.t", "one has a time zone")
}

// TestRowThatCannotBeApplied puts the fault in the middle of a backlog that merging would hide it in.
func TestRowThatCannotBeApplied(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ name, damage, work, message, cure string }{
		{"update of a missing row", "DELETE FROM t WHERE id = 7", "UPDATE t SET n = 1 WHERE id = 7", "update of key (id=7)", "INSERT INTO t VALUES (7, 0)"},
		{"delete of a missing row", "DELETE FROM t WHERE id = 7", "DELETE FROM t WHERE id = 7", "column id: no row was found", "INSERT INTO t VALUES (7, 0)"},
		{"insert and delete over a row", "INSERT INTO t VALUES (500)", "INSERT INTO t VALUES (500); DELETE FROM t WHERE id = 500", "column id: duplicate key", "DELETE FROM t WHERE id = 500"},
		{"middle value under a check", "ALTER TABLE t ADD CONSTRAINT c CHECK (n <> 13)", "UPDATE t SET n = 13 WHERE id = 7; UPDATE t SET n = 0 WHERE id = 7", `check constraint "c"`, "ALTER TABLE t DROP CONSTRAINT c"},
		{"middle NULL", "ALTER TABLE t ALTER n SET NOT NULL", "UPDATE t SET n = NULL WHERE id = 7; UPDATE t SET n = 0 WHERE id = 7", "column n: null value", "ALTER TABLE t ALTER n DROP NOT NULL"},
	} {
		t.Run(c.name, func(t *testing.T) {
			p := mirrored(t, simpleTable, "INSERT INTO t SELECT generate_series(1, 100), 0")
			p.target.sql(c.damage)
			for step := 1; step <= 40; step++ {
				if p.source.sql(fmt.Sprintf("UPDATE t SET n = %d WHERE id > 50 AND id <= 100", 100+step)); step == 25 {
					p.source.sql(c.work)
				}
			}
			p.abends(c.message)
			p.target.has("SELECT DISTINCT n FROM t WHERE id > 50 AND id <= 100", "125")
			p.target.sql(c.cure)
			p.sync("t")
		})
	}
}

const audited = `CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child (id int PRIMARY KEY, parent int REFERENCES parent ON DELETE CASCADE);
	CREATE TABLE audit (id int PRIMARY KEY);
	CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO audit VALUES (NEW.id); RETURN NEW; END $$;
	CREATE TRIGGER audit AFTER INSERT ON parent FOR EACH ROW EXECUTE FUNCTION audit()`

func TestTriggersAndCascadesHappenOnce(t *testing.T) {
	p := mirrored(t, audited)
	contains(t, p.run("check", "dirprm"), "off for rows written to public.parent: cascading foreign key child_parent_fkey", "trigger audit")
	p.source.sql("INSERT INTO parent VALUES (1), (2); INSERT INTO child VALUES (1, 1), (2, 2)", "DELETE FROM parent WHERE id = 1")
	p.sync("parent", "child", "audit")
}

// asOwner makes the Replicat log in as a role that owns the target's tables and is no superuser.
func (p *pipe) asOwner() string {
	role, url := p.target.newRole("")
	p.target.url = url
	p.target.sql("GRANT ALL ON SCHEMA public TO " + role + "; GRANT ALL ON ALL TABLES IN SCHEMA public TO " + role)
	return role
}

func TestTriggersThatCannotBeSuppressed(t *testing.T) {
	p := newPipe(t, audited)
	role := p.asOwner()
	grant := `GRANT SET ON PARAMETER session_replication_role TO "` + role + `"`
	if p.target.version() < 15 {
		grant = `ALTER ROLE "` + role + `" SUPERUSER`
	}
	p.replicat(mirror)
	p.abends("public.parent has cascading foreign key child_parent_fkey, trigger audit", grant, "DBOPTIONS SUPPRESSTRIGGERS", "DBOPTIONS NOSUPPRESSTRIGGERS")
	p.replicat("DBOPTIONS SUPPRESSTRIGGERS\n" + mirror)
	p.abends(grant)

	p.replicat("DBOPTIONS NOSUPPRESSTRIGGERS\nMAP parent, TARGET parent;")
	p.drain()
	p.source.sql("INSERT INTO parent SELECT generate_series(1, 30)")
	p.sync("parent", "audit")

	p.target.sql(grant)
	p.replicat(mirror)
	p.source.sql("INSERT INTO parent VALUES (31); INSERT INTO child VALUES (1, 31)", "DELETE FROM parent")
	p.sync("parent", "child", "audit")
}

func TestLiveForeignKeysKeepSourceOrder(t *testing.T) {
	p := newPipe(t, "CREATE TABLE parent (id int PRIMARY KEY, n int); CREATE TABLE child (id int PRIMARY KEY, parent int REFERENCES parent)",
		"CREATE TABLE late (id int PRIMARY KEY, parent int REFERENCES parent DEFERRABLE INITIALLY DEFERRED)",
		"CREATE TABLE shifting (id int PRIMARY KEY DEFERRABLE); ALTER TABLE shifting REPLICA IDENTITY FULL; INSERT INTO shifting VALUES (1), (2), (3)")
	p.asOwner()
	p.replicat(mirror)
	p.drain()
	p.source.sql("INSERT INTO parent VALUES (1); INSERT INTO child VALUES (1, 1); UPDATE parent SET n = 1", "DELETE FROM child; DELETE FROM parent",
		"INSERT INTO late VALUES (1, 2); INSERT INTO parent VALUES (2), (3)", "UPDATE shifting SET id = id + 1")
	p.sync("parent", "child", "late", "shifting")

	p.target.sql("DELETE FROM parent WHERE id = 3")
	p.source.sql("INSERT INTO late VALUES (2, 3)", "DELETE FROM late WHERE id = 2")
	p.abends("a deferred constraint fails at the end of the transaction", "late_parent_fkey")
}

func TestMapping(t *testing.T) {
	p := newPipe(t)
	p.source.sql(`CREATE SCHEMA "Shop"; CREATE TABLE "Shop"."Order Lines" (id int PRIMARY KEY, "Qty" int, note text); ALTER TABLE "Shop"."Order Lines" REPLICA IDENTITY FULL;
		CREATE TABLE "Shop".a_one (id int PRIMARY KEY); CREATE TABLE "Shop".a_two (id int PRIMARY KEY); CREATE TABLE "Shop".other (id int PRIMARY KEY)`)
	p.target.sql(`CREATE TABLE lines (serial bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, "NOTE" text, qty numeric, id int, site text, day date);
		CREATE TABLE copy_a_one (id int PRIMARY KEY); CREATE TABLE copy_a_two (id int PRIMARY KEY, flag bool)`)
	p.extract(`TABLE "Shop"."Order Lines", FILTER ("Qty" <> 13); TABLE shop.A_???;`)
	p.replicat(`MAP "Shop"."Order Lines", TARGET public.LINES, FILTER (qty > 0 AND (note <> 'skip' OR id = 4)), COLMAP (USEDEFAULTS, site = 'it''s', day = '2020-02-29');
		MAP Shop.a_*, TARGET public.copy_*;
		MAP Shop.a_two, TARGET public.copy_a_two, COLMAP (id = id * 10, flag = 1);`)
	p.drain()
	p.source.sql(`INSERT INTO "Shop"."Order Lines" VALUES (1, 5, 'a'), (2, 13, 'b'), (3, 1, 'skip'), (4, 1, 'skip'), (5, NULL, 'c'), (6, 6, 'd');
		INSERT INTO "Shop".a_one VALUES (1); INSERT INTO "Shop".a_two VALUES (1), (2); INSERT INTO "Shop".other VALUES (1)`,
		`UPDATE "Shop"."Order Lines" SET id = 7, "Qty" = 9 WHERE id = 1; DELETE FROM "Shop"."Order Lines" WHERE id IN (2, 3, 6)`,
		`UPDATE "Shop".a_two SET id = 3 WHERE id = 1; DELETE FROM "Shop".a_two WHERE id = 2; UPDATE "Shop".a_one SET id = 1`)
	p.drain()
	p.target.has("SELECT * FROM lines ORDER BY id", "2|skip|1|4|it's|2020-02-29", "1|a|9|7|it's|2020-02-29")
	p.target.has("TABLE copy_a_one", "1")
	p.target.has("TABLE copy_a_two", "30|t")
}

func TestTruncatePolicies(t *testing.T) {
	p := newPipe(t, "CREATE TABLE east (id int PRIMARY KEY); CREATE TABLE west (id int PRIMARY KEY); CREATE TABLE t (id int PRIMARY KEY)")
	const maps = "MAP east, TARGET t;\nMAP west, TARGET t;"
	p.replicat(maps)
	p.drain()
	p.source.sql("INSERT INTO east VALUES (1); INSERT INTO west VALUES (2)", "TRUNCATE east")
	p.abends("rep.prm:4:1", "also holds rows", "GETTRUNCATES", "IGNORETRUNCATES")
	p.replicat("IGNORETRUNCATES\n" + maps)
	p.drain()
	p.target.has("TABLE t", "1", "2")
	p.replicat("GETTRUNCATES\n" + maps)
	p.source.sql("TRUNCATE west")
	p.drain()
	p.target.has("TABLE t")
}

func TestGroupTransOps(t *testing.T) {
	t.Parallel()
	for parameter, commits := range map[string]string{"": "1", "GROUPTRANSOPS 1": "6", "GROUPTRANSOPS 3": "3"} {
		t.Run(parameter, func(t *testing.T) {
			p := mirrored(t, simpleTable)
			p.replicat(parameter + "\n" + mirror)
			for id := range 6 {
				p.source.sql(fmt.Sprintf("INSERT INTO t VALUES (%d), (%d)", id, id+100))
			}
			p.run("extract", "--drain", "dirprm/ext.prm")
			p.run("replicat", "--drain", "dirprm/rep.prm")
			p.target.has("SELECT count(DISTINCT xmin::text) FROM t", commits)
		})
	}
}

func TestHotKeyEndsTheGroup(t *testing.T) {
	p := mirrored(t, "CREATE TABLE t (id int PRIMARY KEY, u int UNIQUE); INSERT INTO t VALUES (1, 0); CREATE TABLE log (n int PRIMARY KEY)")
	p.source.sql("DO $$ BEGIN FOR i IN 1..5000 LOOP UPDATE t SET u = i; INSERT INTO log VALUES (i); COMMIT; END LOOP; END $$")
	p.run("extract", "--drain", "dirprm/ext.prm")
	p.sync("t")
	p.target.has("SELECT max(n) < 2500 FROM (SELECT count(*) FROM log GROUP BY xmin::text) commits(n)", "t")
}

func TestErrorRules(t *testing.T) {
	p := newPipe(t, "CREATE TABLE t (id int PRIMARY KEY, n int, v text)")
	p.target.sql("ALTER TABLE t ADD CHECK (n <> 13), ALTER v TYPE varchar(2); INSERT INTO t VALUES (500, -1)")
	p.source.sql("INSERT INTO t VALUES (-1)")
	const rules = "REPERROR (23505, DISCARD)\nREPERROR 1403, IGNORE\nREPERROR (22001, DISCARD)\n"
	p.replicat(rules + mirror)
	p.drain()
	p.source.sql("INSERT INTO t SELECT g, 0, CASE g WHEN 700 THEN 'long' END FROM generate_series(1, 1000) g", "UPDATE t SET n = 1 WHERE id < 100", "UPDATE t SET n = 13 WHERE id = 5")
	p.abends("update of key (id=5)", "REPERROR (23514, DISCARD)")
	p.replicat(rules + "MAP t, TARGET t, REPERROR (DEFAULT, DISCARD);")
	p.drain()
	p.target.has("SELECT count(*), sum(n) FROM t", "999|98")
	var got []string
	for _, entry := range p.discards("rep") {
		got = append(got, entry.Operation+" "+*entry.After["id"]+" "+entry.Code)
	}
	if text := fmt.Sprint(got); text != "[insert 700 22001 insert 500 23505 update 5 23514]" && text != "[insert 500 23505 insert 700 22001 update 5 23514]" {
		t.Fatalf("discards: %s", text)
	}
}

func TestUniqueValuesPassFromRowToRowInSets(t *testing.T) {
	p := newPipe(t, "CREATE TABLE t (id int PRIMARY KEY, u int UNIQUE)", "INSERT INTO t SELECT g, g FROM generate_series(1, 40) g", "ANALYZE t")
	p.drain()
	p.source.backlog(1, 40, "UPDATE t SET u = u + 1 WHERE id = 41 - %[1]d")
	p.source.backlog(1, 40, "UPDATE t SET u = -u WHERE id = %[1]d; INSERT INTO t VALUES (100 + %[1]d, %[1]d + 1)")
	p.sync("t")

	// Only the target's order shows this conflict.
	p.source.sql("ALTER TABLE t DROP CONSTRAINT t_u_key")
	p.source.backlog(101, 140, "UPDATE t SET u = u + 1 WHERE id = %[1]d")
	p.abends("key (id=101)", "duplicate key")
}

func TestPlansDoNotScanATableThatWasSmall(t *testing.T) {
	p := newPipe(t, numbers, "ANALYZE t")
	p.replicat("NOBATCHSQL\nMAP t, TARGET t, SQLEXEC (ID s, QUERY 'SELECT current_setting(''enable_seqscan'') AS v', NOPARAMS, BEFOREFILTER), FILTER (s.v = 'on');")
	p.drain()
	p.source.backlog(1, 50, "INSERT INTO t VALUES (%[1]d, 0); UPDATE t SET n = 1 WHERE id = %[1]d")
	p.drain()
	p.target.await("SELECT idx_scan, n_tup_upd FROM pg_stat_user_tables WHERE relname = 't'", "50|50")
}
