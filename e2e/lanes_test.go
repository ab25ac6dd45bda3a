package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/trailhook/trailhook/internal/localdb"
)

const busyLanes = "SELECT count(*) FROM trailhook_checkpoint WHERE lane > 0 AND position > 0"

// backlog commits a statement for each number, in which %[1]d stands for it.
func (d *database) backlog(first, last int, statement string) {
	for n := first; n <= last; n++ {
		d.sql(fmt.Sprintf(statement, n))
	}
}

func TestLanesKeepDependentChangesInOrder(t *testing.T) {
	onKinds(t, allKinds, func(t *testing.T, kind localdb.Kind) {
		t.Parallel()
		p := portablePipe(t, sourceServer, serverOf(t, kind), `CREATE TABLE parent (id int PRIMARY KEY, n int);
			CREATE TABLE child (id int PRIMARY KEY, parent int, name varchar(9), FOREIGN KEY (parent) REFERENCES parent (id));
			CREATE TABLE names (id int PRIMARY KEY, name varchar(9) UNIQUE); CREATE TABLE labels (id int PRIMARY KEY, name varchar(9))`)
		p.replicat("APPLY_PARALLELISM 4\nDBOPTIONS NOSUPPRESSTRIGGERS\n" + p.mirror() +
			"\nMAP child, TARGET child, SQLEXEC (ID label, QUERY 'SELECT name FROM labels WHERE id = :id', PARAMS (id = 1)), COLMAP (USEDEFAULTS, name = label.name);")
		p.prepare()
		contains(t, p.run("explain", "dirprm"), "in parallel, each key's changes in order; in order with its parents in", "in one lane at a time, because it has more than one unique", "what its hooks read")
		p.source.sql("INSERT INTO labels VALUES (1, 'first'); INSERT INTO names VALUES (0, 'a')")
		for stretch := range 3 {
			p.source.backlog(stretch*100+1, stretch*100+60, `INSERT INTO parent VALUES (%[1]d, 0); COMMIT; INSERT INTO child SELECT %[1]d, %[1]d, name FROM labels; COMMIT;
				UPDATE names SET name = id WHERE lower(name) = 'a'; COMMIT; INSERT INTO names VALUES (%[1]d, CASE WHEN %[1]d %% 2 = 0 THEN 'a' ELSE 'A' END); COMMIT;
				UPDATE parent SET n = n + 1 WHERE id = %[1]d; COMMIT; UPDATE child SET id = -id WHERE id = %[1]d`)
			p.source.sql(fmt.Sprint("UPDATE labels SET name = 'v", stretch, "'"), "DELETE FROM child WHERE parent % 7 = 0", "DELETE FROM parent WHERE id % 7 = 0")
		}
		p.sync("parent", "child", "names")
		p.target.has(busyLanes, "4")
	})
}

func TestLanesSurviveKillsAndChangesOfTheirNumber(t *testing.T) {
	p := newPipe(t, numbers)
	p.target.sql(`CREATE TABLE calls (id int, scope text); ALTER TABLE t ADD CHECK (id % 97 <> 0);
		CREATE PROCEDURE note(id int, scope text) LANGUAGE plpgsql AS 'BEGIN INSERT INTO calls VALUES (id, scope); PERFORM pg_sleep(0.001); END'`)
	files := func(lanes string) {
		p.replicat(lanes + `
			REPERROR (23514, DISCARD)
			MAP t, TARGET t, SQLEXEC (ID row, SPNAME note, PARAMS (id = id, scope = 'row'), ON INSERT, INDEPENDENT),
				SQLEXEC (ID txn, SPNAME note, PARAMS (id = n, scope = 'txn'), ON INSERT, EXEC TRANSACTION, INDEPENDENT);`)
	}
	files("")
	p.drain()
	p.source.backlog(1, 1200, "INSERT INTO t SELECT %[1]d * 3 + g, %[1]d FROM generate_series(0, 2) g")
	p.run("extract", "--drain", "dirprm/ext.prm")
	random := rand.New(rand.NewPCG(1, 2))
	for _, lanes := range []int{8, 3, 1, 5, 2, 8, 8, 1, 4} {
		files(fmt.Sprint("APPLY_PARALLELISM ", lanes, "\nSPLIT_TRANS_RECS 1"))
		a := p.start("replicat", "dirprm/rep.prm")
		a.awaitLog("INFO applying")
		time.Sleep(time.Duration(random.IntN(250)) * time.Millisecond)
		a.kill()
	}
	p.drain()
	p.target.has("SELECT scope, count(*), count(DISTINCT id) FROM calls GROUP BY 1 ORDER BY 1", "row|3600|3600", "txn|1200|1200")
	p.target.has("SELECT count(*), ("+busyLanes+") >= 4 FROM t", "3563|t")
	if count := strings.Count(p.run("discards", "list", "rep"), "waiting"); count != 37 {
		t.Fatalf("%d discards are recorded", count)
	}
}

func TestLanesFailAsOneConnectionWould(t *testing.T) {
	p := newPipe(t, numbers)
	p.replicat("APPLY_PARALLELISM 4\nMAP t, TARGET t, SQLEXEC (ID nap, QUERY 'SELECT pg_sleep(0)', NOPARAMS);")
	p.drain()
	p.target.sql("INSERT INTO t VALUES (40, 0), (41, 0)")
	p.source.backlog(1, 80, "INSERT INTO t VALUES (%[1]d, 1)")
	p.abends("key (id=40)", "duplicate key")
	p.target.has("SELECT count(*) FROM t WHERE id < 40", "39")
	p.target.sql("DELETE FROM t WHERE n = 0")
	p.sync("t")
}

func TestThreadsSplitTransactionsAndHonourBarriers(t *testing.T) {
	p := newPipe(t, numbers, "CREATE TABLE ranged (id int PRIMARY KEY, n int); CREATE TABLE audited (id int PRIMARY KEY)")
	p.target.sql(`CREATE TABLE calls (id int); ALTER TABLE t ADD lane int DEFAULT pg_backend_pid();
		CREATE FUNCTION nap(n int) RETURNS int LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0); RETURN n; END';
		CREATE PROCEDURE audit(id int) LANGUAGE sql AS 'INSERT INTO calls VALUES (id)'`)
	p.replicat(`MAP t, TARGET t, THREADRANGE (1-3, n), SQLEXEC (ID first, QUERY 'INSERT INTO calls VALUES (0) RETURNING 7 AS n', NOPARAMS, EXEC ONCE),
			COLMAP (id = id, n = @CALL (nap, n) + first.n - 7);
		MAP ranged, TARGET ranged, FILTER (@RANGE (1, 2)), THREAD (4);
		MAP ranged, TARGET ranged, FILTER (@RANGE (2, 2)), THREAD (05);
		MAP audited, TARGET audited, SQLEXEC (SPNAME audit, PARAMS (id = id));`)
	p.drain()
	contains(t, p.run("explain", "dirprm"), "serial: its transactions wait for every lane, because hook audit may write")
	p.source.sql("INSERT INTO t VALUES (0, 0)", "INSERT INTO ranged SELECT g, 0 FROM generate_series(1, 900) g", "TRUNCATE ranged", "INSERT INTO audited VALUES (1)",
		"INSERT INTO t SELECT g, g % 30 FROM generate_series(1, 3000) g", "INSERT INTO ranged SELECT g, 1 FROM generate_series(500, 1400) g")
	p.sync("ranged", "audited")
	p.target.has("SELECT count(*), count(DISTINCT lane), count(DISTINCT (n, lane)) FROM t WHERE id > 0", "3000|3|30")
	p.target.has("SELECT id FROM calls ORDER BY id", "0", "1")
}

// A constraint on the checkpoint ends two runs in a row between a round's commits and the group's own.
func TestLanesRememberARoundUntilTheGroupHasPassedIt(t *testing.T) {
	p := newPipe(t, numbers)
	p.replicat("APPLY_PARALLELISM 2\nGROUPTRANSOPS 10\nMAP t, TARGET t, SQLEXEC (ID nap, QUERY 'SELECT pg_sleep(0)', NOPARAMS);")
	p.drain()
	p.source.backlog(1, 30, "INSERT INTO t VALUES (%[1]d, 1)")
	p.run("extract", "--drain", "dirprm/ext.prm")
	for _, passed := range []string{"0", "1"} {
		limit := p.target.sql("SELECT max(position) + 5 FROM trailhook_checkpoint")
		p.target.sql("ALTER TABLE trailhook_checkpoint ADD CONSTRAINT stop" + passed + " CHECK (lane > 0 OR position < " + limit + ")")
		p.abends("stop" + passed)
		p.target.sql("ALTER TABLE trailhook_checkpoint DROP CONSTRAINT stop" + passed)
	}
	p.sync("t")
}
