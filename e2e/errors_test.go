package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
)

const (
	noThirteens    = "ALTER TABLE t ADD CONSTRAINT lucky CHECK (n <> 13)"
	exceptionTable = "CREATE TABLE failures (seq serial PRIMARY KEY, id int, n int, code int, message text, op text, kind text, found int)"
	lastError      = `USEDEFAULTS, code = @GETENV ('LASTERR', 'DBERRNUM'), message = @GETENV ('LASTERR', 'DBERRMSG'),
		op = @GETENV ('LASTERR', 'OPTYPE'), kind = @GETENV ('LASTERR', 'ERRTYPE')`
)

func TestExceptionMaps(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode string) {
		t.Parallel()
		const normal = "MAP t, TARGET t, FILTER (ON INSERT, RAISEERROR 21000, id <> 40), REPERROR (DEFAULT, EXCEPTION)"
		for name, c := range map[string]struct{ maps, found string }{
			"nested":   {normal + ", MAPEXCEPTION (TARGET public.failures, INSERTALLRECORDS, COLMAP (" + lastError + "));", "NULL"},
			"separate": {normal + ";\nMAP t, TARGET failures, EXCEPTIONSONLY, SQLEXEC (ID now, QUERY 'SELECT n FROM t WHERE id = ?', PARAMS (p1 = id)), COLMAP (" + lastError + ", found = now.n);", "0"},
		} {
			t.Run(name, func(t *testing.T) {
				p := newPipe(t, simpleTable)
				p.target.sql(noThirteens, exceptionTable)
				p.replicat(c.maps + mode)
				p.drain()
				p.source.sql("INSERT INTO t SELECT generate_series(1, 60), 0", "UPDATE t SET n = id", "UPDATE t SET n = 1 WHERE id = 13; DELETE FROM t WHERE id = 40")
				p.drain()
				p.target.has("SELECT count(*), sum(n) FROM t", "59|1778")
				p.target.has("SELECT id, n, code, op, kind, found, message ~ 'lucky' FROM failures ORDER BY op, id", "40|NULL|100|DELETE|DB|NULL|f", "40|0|21000|INSERT|MAP|NULL|f",
					"13|13|23514|SQL COMPUPDATE|DB|"+c.found+"|t", "40|40|100|SQL COMPUPDATE|DB|NULL|f")
			})
		}
	})
}

func TestWholeTransactionRules(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode string) {
		t.Parallel()
		for rule, c := range map[string]struct{ rows, failures, discards string }{
			"REPERROR (DEFAULT, TRANSDISCARD)":                            {"1,4", "NULL", "t2 u2 t3"},
			"REPERROR (23514, TRANSEXCEPTION)":                            {"1,4", "2:23514,3:23514", "u2"},
			"REPERROR (DEFAULT, EXCEPTION)\nREPERROR (DEFAULT2, DISCARD)": {"1,3,4", "NULL", "u2"},
		} {
			t.Run(rule, func(t *testing.T) {
				p := newPipe(t, simpleTable, "CREATE TABLE u (id int PRIMARY KEY, n int)")
				p.target.sql("ALTER TABLE u ADD CHECK (n <> 13)", exceptionTable)
				p.replicat(rule + "\nMAP t, TARGET t, FILTER (id <> 2), MAPEXCEPTION (TARGET failures, COLMAP (" + lastError + "));\nMAP u, TARGET u;" + mode)
				p.drain()
				p.source.sql("INSERT INTO t VALUES (1)", "INSERT INTO t VALUES (2); INSERT INTO u VALUES (2, 13); INSERT INTO t VALUES (3)", "INSERT INTO t VALUES (4)")
				p.drain()
				p.target.has("SELECT string_agg(id::text, ',' ORDER BY id) FROM t", c.rows)
				p.target.has("SELECT string_agg(id || ':' || code, ',' ORDER BY seq) FROM failures", c.failures)
				var discards []string
				for _, entry := range p.discards("rep") {
					discards = append(discards, strings.TrimPrefix(entry.Table, "public.")+*entry.After["id"])
				}
				if got := strings.Join(discards, " "); got != c.discards {
					t.Fatalf("discards: %s, want %s", got, c.discards)
				}
			})
		}
	})
}

func TestRetryRules(t *testing.T) {
	p := mirrored(t, simpleTable)
	p.target.sql(noThirteens)
	p.source.sql("INSERT INTO t VALUES (1, 1)", "INSERT INTO t VALUES (2, 13)")
	p.replicat("REPERROR (23514, TRANSABORT, MAXRETRIES 2, DELAYCSECS 1)\n" + mirror)
	lacks(t, p.abends("try=2 of=2", "lucky"), "try=3")
	p.replicat("RETRYDELAY 1\nREPERROR (23514, RETRYOP MAXRETRIES 50)\n" + mirror)
	a := p.follow()
	a.awaitLog("try=1")
	p.target.sql("ALTER TABLE t DROP CONSTRAINT lucky")
	p.target.await("SELECT count(*) FROM t", "2")
	a.stop()
}

func TestHandleCollisions(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode string) {
		p := newPipe(t, "CREATE TABLE t (id int PRIMARY KEY, n int, u int UNIQUE)")
		p.source.sql("INSERT INTO t VALUES (2, 0), (3, 0), (4, 0), (5, 0)")
		p.target.sql("INSERT INTO t VALUES (1, -1), (5, 0), (55, -1); INSERT INTO t VALUES (70, 0, 7)")
		p.replicat("HANDLECOLLISIONS\n" + mirror + mode)
		a := p.follow()
		p.source.sql("INSERT INTO t VALUES (1, 1)", "UPDATE t SET n = 2 WHERE id = 2", "DELETE FROM t WHERE id = 3", "UPDATE t SET id = 44, n = 4 WHERE id = 4", "UPDATE t SET id = 55, n = 5 WHERE id = 5")
		a.awaitMetrics(`trailhook_collisions_total{group="rep",table="public.t"} 5`)
		p.target.has("SELECT id, n FROM t ORDER BY 1", "1|1", "44|4", "55|5", "70|0")
		p.source.sql("INSERT INTO t VALUES (7, 0, 7)")
		contains(t, a.abended(), "column u: duplicate key")
	})
}

var skipAdvice = regexp.MustCompile("`trailhook (skip rep (\\d+))`")

func TestSkipAndReplay(t *testing.T) {
	p := mirrored(t, "CREATE TABLE t (id int PRIMARY KEY, n int, b bytea)")
	p.target.sql(noThirteens)
	p.source.sql("INSERT INTO t VALUES (1, 1)", `INSERT INTO t VALUES (2, 2, '\x00ff'), (3, 13, NULL)`, "INSERT INTO t VALUES (4, 4)")
	advice := skipAdvice.FindStringSubmatch(p.abends("trailhook skip rep "))
	contains(t, p.exits(1, "skip", "rep", "9999"), "has no position 9999")
	contains(t, p.run(strings.Fields(advice[1])...), "keep its 2 changes")
	a := p.follow()
	p.target.await("SELECT string_agg(id::text, ',' ORDER BY id) FROM t", "1,4")
	contains(t, p.exits(1, "skip", "rep", advice[2]), "is past position")
	contains(t, p.run("discards", "list", "rep"), advice[2]+".1  waiting  public.t  insert     id=2", "id=3")
	contains(t, p.run("discards", "show", "dirprm/rep.prm", advice[2]+".2"), `"n": "13"`)

	contains(t, p.exits(1, "discards", "replay", "rep"), "lucky", "0 replayed, 2 not")
	p.target.sql("ALTER TABLE t DROP CONSTRAINT lucky")
	contains(t, p.run("discards", "replay", "rep"), "2 replayed")
	p.same("t")
	contains(t, p.run("discards", "replay", "rep"), "0 replayed, 0 not")
	lacks(t, p.run("discards", "list", "--json", "rep"), "waiting", `"after"`)
	a.stop()
}

func TestSkipWhileRunning(t *testing.T) {
	p := mirrored(t, simpleTable)
	p.target.sql(noThirteens)
	p.replicat("REPERROR (23514, TRANSABORT, MAXRETRIES 9999, DELAYCSECS 5)\n" + mirror)
	a := p.follow()
	p.source.sql("INSERT INTO t VALUES (1, 13)", "INSERT INTO t VALUES (2, 2)")
	a.awaitLog("try=1")
	p.run("skip", "rep", regexp.MustCompile(`at position (\d+)`).FindStringSubmatch(a.output())[1])
	p.target.await("TABLE t", "2|2")
	a.stop()
}

func TestReplayRefusesARowThatHasChanged(t *testing.T) {
	p := newPipe(t, simpleTable, "INSERT INTO t VALUES (1, 0), (2, 0); CREATE TABLE whole (id int PRIMARY KEY, n int); ALTER TABLE whole REPLICA IDENTITY FULL; INSERT INTO whole VALUES (1, 0)")
	p.target.sql(noThirteens, "ALTER TABLE whole ADD CONSTRAINT lucky CHECK (n <> 13)")
	p.replicat("REPERROR (DEFAULT, DISCARD)\n" + mirror)
	p.drain()
	p.source.sql("UPDATE t SET n = 13", "UPDATE t SET n = 14 WHERE id = 1", "INSERT INTO t VALUES (3, 13)", "UPDATE t SET n = 15 WHERE id = 3", "UPDATE whole SET n = 13")
	p.drain()
	p.target.sql("ALTER TABLE t DROP CONSTRAINT lucky; ALTER TABLE whole DROP CONSTRAINT lucky; UPDATE whole SET n = -1")
	entries := p.discards("rep")
	contains(t, p.exits(1, "discards", "replay", "rep"), fmt.Sprintf("the row of %s has changed since", entries[0].ID()), "it is missing, or has changed since", "3 replayed, 2 not")
	p.same("t")
	p.target.has("TABLE whole", "1|-1")
	p.run("discards", "replay", "rep", entries[len(entries)-1].ID(), "--force")
	p.same("whole")
}
