package e2e

import (
	"fmt"
	"strings"
	"testing"
)

const jobLog = "CREATE TABLE log (n serial PRIMARY KEY, what text)"

func logs(what string) string { return "SQLEXEC 'INSERT INTO log (what) VALUES (''" + what + "'')'" }

const logged = "SELECT string_agg(what, ',' ORDER BY n) FROM log"

func TestSchedulesAcrossRestarts(t *testing.T) {
	p := newPipe(t, jobLog)
	p.write("job.prm", fmt.Sprintf("REPLICAT job\nTARGETDB '%s'\n%s ONEXIT\n%s\n%s EVERY 1 HOURS\n%s CRON 'TZ=Europe/Berlin 0 3 29 2 *'\n",
		p.target.url, logs("exit"), logs("start"), logs("hourly"), logs("leap")))
	p.run("run", "--drain", "job.prm")
	p.run("run", "--drain", "job.prm")
	p.target.has(logged, "start,hourly,exit,start,exit")

	p.target.sql("TRUNCATE log")
	year := p.target.sql("SELECT extract(year FROM now())::int")
	p.write("dirdat/job.schedule", strings.ReplaceAll(p.read("dirdat/job.schedule"), `"`+year+"-", `"2000-`))
	a := p.start("run", "job.prm")
	p.target.await(logged, "start,hourly,leap")
	// A run that is killed before it is recorded is made again.
	eventually(t, "both runs are recorded", func() bool { return !strings.Contains(p.read("dirdat/job.schedule"), `"2000-`) })
	a.kill()
	a = p.start("run", "job.prm")
	p.target.await(logged, "start,hourly,leap,start")
	a.stop()
	p.target.has(logged, "start,hourly,leap,start,exit")
}

func TestEveryFiresWhileIdleAndOutsideTransactions(t *testing.T) {
	p := newPipe(t, simpleTable, jobLog)
	p.extract(logs("tick") + " EVERY 100 MILLISECONDS\nTABLE t;")
	p.replicat("SQLEXEC 'VACUUM t' EVERY 50 MILLISECONDS\nSQLEXEC 'INSERT INTO log (what) ' &\n 'SELECT count(*) FROM t' EVERY 50 MILLISECONDS\n" + mirror)
	a := p.follow()
	p.source.await("SELECT count(*) > 3 FROM log", "t")
	p.source.sql("INSERT INTO t SELECT generate_series(1, 150000)")
	p.target.await("SELECT string_agg(DISTINCT what, ',') FROM log", "0,150000")
	a.stop()
}

func TestSettingsSurviveAReconnect(t *testing.T) {
	p := newPipe(t, "CREATE TABLE t (id int PRIMARY KEY, v text, at timestamptz)", jobLog,
		"CREATE PROCEDURE setup() LANGUAGE plpgsql AS $$ BEGIN PERFORM set_config('app.inner', 'b', false); COMMIT; END $$")
	p.extract("TABLE t;")
	p.replicat(`SQLEXEC "SET app.tenant = 'a'; SET work_mem = '9MB'; SET timezone = 'Asia/Tokyo'; INSERT INTO log (what) VALUES ('once')"
		SQLEXEC 'call setup()'
		MAP t, TARGET t, SQLEXEC (ID q, QUERY "SELECT concat(current_setting('app.tenant'), current_setting('app.inner'), current_setting('work_mem')) AS v,
			'2020-01-01 09:00'::timestamptz AS at", NOPARAMS), COLMAP (id = id, v = q.v, at = q.at);`)
	a := p.follow()
	p.target.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'trailhook'")
	p.source.sql("INSERT INTO t VALUES (1)")
	p.target.await("TABLE t", "1|ab9MB|2020-01-01 00:00:00+00")
	contains(t, a.stop(), "trying again")
	p.target.has(logged, "once")
}

func TestStandaloneErrors(t *testing.T) {
	p := newPipe(t, jobLog)
	job := func(statements string) {
		p.write("job.prm", fmt.Sprintf("EXTRACT job\nSOURCEDB '%s'\n%s\n%s\n", p.source.url, statements, logs("after")))
	}
	for statement, message := range map[string]string{
		"SQLEXEC 'SELECT 1 / 0'":                       "job.prm:3:1: SQLEXEC failed: division by zero",
		"SQLEXEC 'SELECT pg_sleep(100)' TIMEOUT 50 MS": "statement timeout",
		"SQLEXEC 'BEGIN'":                              "leaves a transaction open",
		"SQLEXEC 'SET DateStyle = German'":             "changes DateStyle",
	} {
		job(statement)
		contains(t, p.exits(1, "run", "job.prm"), message)
	}
	p.source.has(logged, "NULL")
	job("SQLEXEC 'SELECT 1 / 0' ERROR IGNORE\nSQLEXEC 'nonsense' ERROR REPORT\nSQLEXEC 'DISCARD ALL'")
	p.run("run", "job.prm")
	p.source.has(logged, "after")
	if entries := p.discards("job"); len(entries) != 1 || entries[0].Code != "42601" {
		t.Fatalf("discards: %+v", entries)
	}
}

func TestOwnCommands(t *testing.T) {
	p := newPipe(t, audited, jobLog)
	p.source.sql("CREATE TABLE only_on_source (id int)")
	p.extract("TABLE parent;")
	p.replicat(fmt.Sprintf("SQLEXEC 'SET TRIGGERS ON'\n%s\nSQLEXEC \"DBLOGIN SOURCEDB '%s'\"\n%s\nSQLEXEC 'LIST TABLES only*'\n%s", logs("own"), p.source.url, logs("other"), mirror))
	p.drain()
	p.target.has(logged, "own")
	p.source.has(logged, "other")
	contains(t, p.read("dirrpt/rep.rpt"), "table=public.only_on_source")
	p.source.sql("INSERT INTO parent VALUES (1)")
	p.sync("parent", "audit")

	if got := p.run("list-tables", "dirprm/ext.prm", "*l?"); got != "public.child\n" {
		t.Fatalf("list-tables: %q", got)
	}
	contains(t, p.run("dblogin", "dirprm/ext.prm"), "logged in to PostgreSQL")
	contains(t, p.run("dblogin", "--json", p.target.url), `"defaultSchema":"public"`)
	contains(t, p.exits(1, "dblogin", "SOURCEDB", p.source.url, "PASSWORD", "wrong"), "password authentication failed")
}

func TestRootClauseSetsParameters(t *testing.T) {
	p := newPipe(t, simpleTable, "CREATE TABLE config (rate int); INSERT INTO config VALUES (2)")
	p.extract("TABLE t;")
	p.replicat(`SQLEXEC (ID cfg, QUERY 'SELECT rate FROM config', NOPARAMS) EVERY 50 MSEC
		SQLEXEC (ID more, QUERY 'SELECT :r * 100 AS base', PARAMS (r = cfg.rate))
		MAP t, TARGET t, COLMAP (id = id, n = more.base + cfg.rate);`)
	a := p.follow()
	p.source.sql("INSERT INTO t VALUES (1)")
	p.target.await("TABLE t", "1|202")
	p.target.sql("UPDATE config SET rate = 3")
	eventually(t, "the new rate", func() bool {
		p.source.sql("UPDATE t SET n = 0")
		return p.target.sql("TABLE t") == "1|203"
	})
	a.stop()
}

const reports = `CREATE TABLE sales (region text, amount int); INSERT INTO sales VALUES ('east', 1), ('west', 2), ('west', 3); CREATE TABLE runs (n int);
	CREATE FUNCTION totals(least_amount int DEFAULT 0) RETURNS TABLE (region text, total bigint) LANGUAGE sql AS
		'SELECT region, sum(amount) FROM sales WHERE amount >= least_amount GROUP BY 1 ORDER BY 1';
	CREATE PROCEDURE two_sets(INOUT a refcursor DEFAULT NULL, INOUT b refcursor DEFAULT NULL, INOUT code int DEFAULT NULL) LANGUAGE plpgsql AS $$ BEGIN
		INSERT INTO runs VALUES (1); code := 7; OPEN a FOR SELECT 'first' AS which; OPEN b FOR SELECT * FROM totals(); END $$`

func TestResultSetsAsSources(t *testing.T) {
	p := newPipe(t)
	p.source.sql(reports)
	p.target.sql(`CREATE TABLE appended (region text, total int); CREATE TABLE upserted (region text PRIMARY KEY, total int);
		CREATE TABLE loose (region text, total int); CREATE TABLE replaced (LIKE upserted INCLUDING ALL); CREATE TABLE large (n int PRIMARY KEY, run int)`)
	p.extract(`TABLE report.appended, FROM (SPNAME totals, PARAMS (least_amount = 2)), EVERY 1 HOURS;
		TABLE report.upserted, FROM (SPNAME two_sets, NOPARAMS, RESULTSET 2, DBOP), KEYCOLS (region);
		TABLE report.loose, FROM (SPNAME totals), KEYCOLS (region);
		TABLE report.replaced, FROM (QUERY 'SELECT * FROM totals()'), REPLACE,
			SQLEXEC (ID q, QUERY 'SELECT count(*) AS n FROM sales WHERE region = :r', PARAMS (r = region), BEFOREFILTER), FILTER (q.n > 1);
		TABLE report.large, FROM (QUERY 'SELECT generate_series(1, 9000) AS n, count(*) AS run FROM runs'), KEYCOLS (n);`)
	p.replicat("MAP report.*, TARGET public.*;")
	p.drain()
	p.source.sql("DELETE FROM sales WHERE amount = 3; INSERT INTO sales VALUES ('north', 4), ('north', 5)")
	p.drain()
	p.target.has("SELECT * FROM appended ORDER BY 1, 2", "north|9", "west|2", "west|5")
	p.target.has("SELECT * FROM upserted ORDER BY 1", "east|1", "north|9", "west|2")
	p.target.has("SELECT * FROM loose ORDER BY 1", "east|1", "north|9", "west|2")
	p.target.has("TABLE replaced", "north|9")
	p.target.has("SELECT count(*), min(run) FROM large", "9000|2")
	p.source.has("SELECT count(*)"+ownSlot, "0")

	p.extract("TABLE report.upserted, FROM (SPNAME two_sets, RESULTSET 3, DBOP);")
	p.abends("there is no RESULTSET 3: this FROM yields 2")
	p.source.has("SELECT count(*) FROM runs", "2")
}

func TestScheduledResultSetBesideTheLog(t *testing.T) {
	p := newPipe(t, simpleTable)
	p.target.sql("CREATE TABLE counts (n int); CREATE TABLE hourly (n int)")
	p.extract(`TABLE t; TABLE counts, FROM (QUERY 'SELECT count(*) AS n FROM t'), EVERY 100 MSEC, REPLACE;
		TABLE hourly, FROM (QUERY 'SELECT 1 AS n'), EVERY 1 HOURS;`)
	for id := range 3 {
		a := p.follow()
		p.source.sql(fmt.Sprintf("INSERT INTO t VALUES (%d)", id))
		p.target.await("SELECT n, (SELECT count(*) FROM t) FROM counts", fmt.Sprintf("%d|%[1]d", id+1))
		a.kill()
	}
	p.target.has("TABLE hourly", "1")
}

func TestCallAndProcs(t *testing.T) {
	p := newPipe(t)
	p.source.sql(reports)
	p.extract("THIS LINE IS NOT NEEDED")
	contains(t, p.run("procs", "dirprm/ext.prm"), "function  public.totals(least_amount integer DEFAULT, OUT region text", "procedure public.two_sets(")
	lacks(t, p.run("procs", "--json", "dirprm/ext.prm", "tw*"), "totals")
	contains(t, p.run("call", "dirprm/ext.prm", "two_sets", "--rollback"), "code = 7\n", "result set 1:\nwhich\nfirst\n", "result set 2:\nregion  total\neast    1\n", "rolled back")
	p.source.has("TABLE runs")
	contains(t, p.run("call", "--json", "dirprm/ext.prm", "two_sets", "code"), `{"columns":["region","total"],"rows":[["east","1"],["west","5"]]}],"committed":true}`)
	p.source.has("TABLE runs", "1")
	contains(t, p.run("call", "dirprm/ext.prm", "totals", "least_amount=3"), "west    3\n")
	contains(t, p.exits(1, "call", "dirprm/ext.prm", "totals", "least_amount=1.5"), "parameter least_amount", "does not fit integer")
	contains(t, p.exits(1, "call", "dirprm/ext.prm", "totals", "most=1"), "has no input parameter most")
}
