package e2e

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/trailhook/trailhook/internal/localdb"
)

var pgbenchTables = []string{"pgbench_accounts", "pgbench_branches", "pgbench_tellers", "pgbench_history"}

// TestKillsUnderPgbench kills the agent and crashes both servers at random moments, while a reader
// of the target checks that it only ever sees whole transactions.
func TestKillsUnderPgbench(t *testing.T) {
	t.Parallel()
	source, target := own(t, localdb.Postgres), own(t, localdb.Postgres)
	p := pipeOn(t, source, target)
	for _, d := range []*database{p.source, p.target} {
		setup, err := d.server.Pgbench(background, d.name, "-i", "-q", "-I", "dtGp")
		must(t, err)
		must(t, setup.Run())
		d.sql("DELETE FROM pgbench_accounts WHERE aid > 5000", "CHECKPOINT")
	}
	p.target.sql("CREATE TABLE calls (delta int)")
	p.write("dirprm/ext.prm", "EXTRACT ext\nSOURCEDB '"+p.source.url+"'\nEXTTRAIL dirdat/aa, MEGABYTES 1\n"+everyTable)
	p.replicat(mirror + "MAP pgbench_history, TARGET pgbench_history, SQLEXEC (ID once, QUERY 'INSERT INTO calls VALUES (?)', PARAMS (p1 = delta));")
	p.run("prepare", "dirprm")
	p.drain()

	const whole = `SELECT (SELECT sum(bbalance) FROM pgbench_branches) = ALL (SELECT sum(tbalance) FROM pgbench_tellers
		UNION ALL SELECT coalesce(sum(delta), 0) FROM pgbench_history UNION ALL SELECT coalesce(sum(delta), 0) FROM calls)`
	random := rand.New(rand.NewPCG(1, 2))
	for _, victim := range []*localdb.Server{nil, target, source} {
		load, err := source.Pgbench(background, p.source.name, "-n", "-c", "2", "-R", "800", "-T", "60")
		must(t, err)
		must(t, load.Start())
		for round := range 8 {
			a := p.start("run", "dirprm")
			for end := time.Now().Add(time.Duration(random.IntN(700)) * time.Millisecond); time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
				p.target.has(whole, "t")
			}
			if round == 7 && victim != nil {
				a.awaitLog("INFO capturing", "INFO applying")
				victim.Crash()
				must(t, victim.Resume(background))
				p.source.conn, p.target.conn = nil, nil
				p.source.sql("INSERT INTO pgbench_history (delta) VALUES (0)")
				p.target.await("SELECT count(*) >= "+p.source.sql("SELECT count(*) FROM pgbench_history")+" FROM pgbench_history", "t")
			}
			a.kill()
			lacks(t, a.output(), "abended")
		}
		_ = load.Process.Kill() // A crash of the source has ended it already.
		_ = load.Wait()
	}
	p.source.await("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgbench'", "0")
	p.sync(pgbenchTables...)
	p.target.has("SELECT count(*) > 1000, count(*) = (SELECT count(*) FROM pgbench_history) FROM calls", "t|t")
}

func TestSecondCopyIsRefused(t *testing.T) {
	p := mirrored(t, simpleTable)
	a := p.follow()
	p.abends("already running in this home")

	other := *p
	other.home = t.TempDir()
	succeeds(t, exec.Command("cp", "-R", p.home+"/.", other.home))
	other.abends("another copy of this group is capturing", "another copy of this group is applying")
	contains(t, p.exits(1, "remove", "dirprm"), "is in use", "another copy of this group is applying")

	p.target.sql("UPDATE trailhook_checkpoint SET epoch = epoch + 1")
	p.source.sql("INSERT INTO t VALUES (1)")
	contains(t, a.abended(), "the checkpoint has been changed by another copy")
	p.target.has("TABLE t")
}

func TestDeadlockIsRetried(t *testing.T) {
	p := mirrored(t, simpleTable, "INSERT INTO t VALUES (1, 0), (2, 0)")
	a := p.follow()
	rival := p.target.another()
	rival.sql("SET deadlock_timeout = '1min'", "BEGIN; SELECT FROM t WHERE id = 2 FOR UPDATE")
	p.source.sql("UPDATE t SET n = 1 WHERE id = 1; UPDATE t SET n = 1 WHERE id = 2")
	p.target.await("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'", "1")
	rival.sql("SELECT FROM t WHERE id = 1 FOR UPDATE; COMMIT")
	p.target.await("SELECT sum(n) FROM t", "2")
	contains(t, a.stop(), "deadlock detected")
}

func TestStopWhileBlocked(t *testing.T) {
	p := mirrored(t, simpleTable)
	a := p.follow()
	rival := p.target.another()
	rival.sql("BEGIN; LOCK t")
	p.source.sql("INSERT INTO t VALUES (1)")
	p.target.await("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'", "1")
	a.stop()
	rival.sql("COMMIT")
	p.sync("t")
}

func TestCorruptTrailStopsAtTheDamage(t *testing.T) {
	p := mirrored(t, "CREATE TABLE t (id int PRIMARY KEY, v text)")
	for _, row := range []string{"(1, 'sound')", "(2, 'DAMAGE')", "(3, 'after')"} {
		p.source.sql("INSERT INTO t VALUES " + row)
		p.run("extract", "--drain", "dirprm/ext.prm")
	}
	const segment = "dirdat/aa000000001"
	sound := p.read(segment)
	p.write(segment, replaceOnce(t, sound, "DAMAGE", "DAMAGF"))
	contains(t, p.exits(1, "trail", "--verify", "dirdat/aa"), "corrupt in "+segment+" at offset")
	contains(t, p.exits(1, "replicat", "--drain", "dirprm/rep.prm"), "corrupt in "+segment)
	p.target.has("SELECT id FROM t", "1")
	p.write(segment, sound+"a torn tail")
	p.sync("t")
}

func TestRolloverPurgeAndLateReader(t *testing.T) {
	p := newPipe(t, "CREATE TABLE t (id int PRIMARY KEY, pad text)")
	p.write("dirprm/ext.prm", "EXTRACT ext\nSOURCEDB '"+p.source.url+"'\nEXTTRAIL dirdat/aa, MEGABYTES 1\n"+everyTable)
	p.drain()
	p.source.sql("DO $$ BEGIN FOR i IN 1..40 LOOP INSERT INTO t SELECT i * 1000 + g, repeat('x', 200) FROM generate_series(1, 500) g; COMMIT; END LOOP; END $$")
	age := func() []string {
		segments, err := filepath.Glob(filepath.Join(p.home, "dirdat/aa0*"))
		must(t, err)
		for _, segment := range segments {
			must(t, os.Chtimes(segment, time.Time{}, time.Now().Add(-25*time.Hour)))
		}
		return segments
	}
	for range 2 {
		p.run("extract", "--drain", "dirprm/ext.prm")
		if segments := age(); len(segments) < 4 {
			t.Fatalf("unread segments are missing: %v", segments)
		}
	}
	p.sync("t")
	p.drain()
	if segments := age(); len(segments) != 1 {
		t.Fatalf("segments left after the purge: %v", segments)
	}
	p.write("late.prm", "REPLICAT late\nTARGETDB '"+p.target.url+"'\nMAP t, TARGET t;")
	contains(t, p.exits(1, "replicat", "--drain", "late.prm"), "has been purged", "--after")
	p.run("replicat", "--drain", "late.prm", "--after", p.target.sql("SELECT position FROM trailhook_checkpoint WHERE group_name = 'rep'"))
	p.same("t")
}
