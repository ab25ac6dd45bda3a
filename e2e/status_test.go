package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/trailhook/trailhook/internal/localdb"
	"github.com/trailhook/trailhook/internal/status"
)

const numbers = "CREATE TABLE t (id int PRIMARY KEY, n int)"

// health is what status says of a group.
func (p *pipe) health(group string) status.Health {
	p.t.Helper()
	output, _ := p.attempt("status", "--json", group)
	var groups []status.Health
	if err := json.Unmarshal([]byte(output), &groups); err != nil || len(groups) != 1 {
		p.t.Fatalf("status: %v\n%s", err, output)
	}
	return groups[0]
}

func (p *pipe) awaitHealth(group string, holds func(status.Health) bool) status.Health {
	p.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(200 * time.Millisecond) {
		if h := p.health(group); holds(h) {
			return h
		} else if time.Now().After(deadline) {
			p.t.Fatalf("%s stays at %+v, after %+v", group, h, h.LastError)
		}
	}
}

func (p *pipe) awaitState(group string, state status.State) status.Health {
	p.t.Helper()
	return p.awaitHealth(group, func(h status.Health) bool { return h.State == state })
}

// abended waits for an abend, stops the other groups and returns the log.
func (a *agent) abended() string {
	a.p.t.Helper()
	a.awaitLog("abended")
	_ = a.process.Process.Signal(syscall.SIGTERM) // It may have had no other group.
	return a.wait(1)
}

func isCurrent(h status.Health) bool { return h.LagSeconds == 0 && !h.Current.IsZero() }

func TestLagIsTrueWhenIdleAndGrowsWhenCaptureIsStuck(t *testing.T) {
	onKinds(t, allKinds, func(t *testing.T, kind localdb.Kind) {
		t.Parallel()
		p := portablePipe(t, serverOf(t, kind), targetServer, numbers)
		p.prepare()
		p.start("replicat", "dirprm/rep.prm")
		extract := p.start("extract", "dirprm/ext.prm")
		p.source.sql("INSERT INTO t VALUES (1, 1)")
		p.target.await("SELECT count(*) FROM t", "1")
		time.Sleep(5 * time.Second)
		p.awaitHealth("rep", isCurrent)
		if h := p.awaitHealth("ext", func(h status.Health) bool { return isCurrent(h) && h.SourcePosition != "" }); (h.HeldBytes == nil) != (kind == localdb.SQLServer) || h.Trouble != "" {
			t.Fatalf("got %+v", h)
		}
		must(t, extract.process.Process.Signal(syscall.SIGSTOP))
		p.awaitHealth("rep", func(h status.Health) bool { return h.LagSeconds > 4 })
		p.awaitState("ext", status.Unresponsive)
		must(t, extract.process.Process.Signal(syscall.SIGCONT))
		p.awaitHealth("rep", isCurrent)
	})
}

func TestStuckSenderShowsAsLagAndHeldWAL(t *testing.T) {
	p := mirrored(t, numbers)
	p.follow()
	sender, err := strconv.Atoi(p.source.sql("SELECT active_pid FROM pg_replication_slots WHERE database = current_database()"))
	must(t, err)
	must(t, syscall.Kill(sender, syscall.SIGSTOP))
	defer func() { _ = syscall.Kill(sender, syscall.SIGCONT) }()
	p.source.sql("INSERT INTO t SELECT n, n FROM generate_series(1, 20000) n")
	p.awaitHealth("ext", func(h status.Health) bool {
		return h.LagSeconds > 4 && h.BacklogBytes > 1<<20 && *h.HeldBytes > 1<<20 && h.Waiting == "the source to send its log"
	})
	must(t, syscall.Kill(sender, syscall.SIGCONT))
	p.target.await("SELECT count(*) FROM t", "20000")
	p.awaitHealth("ext", isCurrent)
}

func TestStatusNamesTheLockThatReplicatWaitsFor(t *testing.T) {
	p := mirrored(t, numbers)
	p.write("dirprm/mgr.prm", "LAGINFOSECONDS 1\nLAGCRITICALSECONDS 5\n")
	a, other := p.follow(), p.target.another()
	holder := other.sql("BEGIN; INSERT INTO t VALUES (1, 0); SELECT pg_backend_pid()")
	p.source.sql("INSERT INTO t VALUES (1, 1)")
	h := p.awaitHealth("rep", func(h status.Health) bool { return strings.Contains(h.Trouble, "a lock held by process "+holder) })
	if h.BacklogBytes == 0 || h.BacklogPositions == 0 {
		t.Fatalf("got %+v", h)
	}
	a.awaitLog("INFO lag is above LAGINFO group=rep", "WARN lag is above LAGCRITICAL group=rep")
	a.get("/readyz", 503)
	a.get("/healthz", 200)
	other.sql("ROLLBACK")
	p.awaitHealth("rep", isCurrent)
	a.get("/readyz", 200)
}

func TestStatusAndStatsWithNothingRunning(t *testing.T) {
	p := newPipe(t, numbers)
	contains(t, p.run("status"), "ext    extract   stopped", "rep is not running")
	p.replicat("REPORTCOUNT EVERY 10 RECORDS, RATE\nMAP t, TARGET t, FILTER (id <> 7), SQLEXEC (ID twin, QUERY 'SELECT 1 AS one WHERE :id > 5', PARAMS (id = id)), COLMAP (id = id, n = twin.one);")
	p.drain()
	p.source.sql("INSERT INTO t SELECT n, n FROM generate_series(1, 40) n; DELETE FROM t WHERE id > 38")
	p.drain()
	var groups []status.Stats
	must(t, json.Unmarshal([]byte(p.run("stats", "--json", "REP")), &groups))
	table, hook := groups[0].Tables[0], groups[0].Hooks[0]
	if table != (status.TableStats{Table: "public.t", Inserts: 39, Deletes: 2, Filtered: 1}) || hook.Calls != 39 || hook.RoundTrips != 1 || hook.NoRows != 5 || hook.Seconds == 0 {
		t.Fatalf("got %+v and %+v", table, hook)
	}
	contains(t, p.run("stats", "dirprm"), "public.t  40 ", "twin  t      39     1 ")
	contains(t, p.read("dirrpt/rep.rpt"), "msg=REPORTCOUNT records=41", " rate=", "msg=counts table=public.t inserts=39", "msg=stopped")

	p.source.sql("INSERT INTO t VALUES (100, 1)")
	p.run("extract", "--drain", "dirprm/ext.prm")
	if h := p.awaitHealth("rep", func(h status.Health) bool { return h.LagSeconds > 3 }); h.BacklogBytes == 0 || h.Position == 0 || p.health("ext").HeldBytes == nil {
		t.Fatalf("got %+v", h)
	}
	p.target.sql("INSERT INTO t VALUES (100, 1)")
	p.abends("duplicate key")
	contains(t, p.exits(1, "status"), "rep is abended: ", "duplicate key")
	contains(t, p.exits(1, "resume", "rep"), "rep is not running")
	contains(t, p.exits(1, "status", "nope"), "no group or file nope")
	p.target.sql("DELETE FROM t WHERE id = 100")
	p.follow().kill()
	contains(t, p.run("status"), "its process was killed", "rep had its last error")
}

func TestPauseAndResumeThroughAPrivateSocket(t *testing.T) {
	p := newPipe(t, numbers)
	deep := filepath.Join(p.home, strings.Repeat("deep", 40))
	must(t, os.Mkdir(deep, 0o755))
	must(t, os.Rename(filepath.Join(p.home, "dirprm"), filepath.Join(deep, "dirprm")))
	p.env = []string{"TRAILHOOK_HOME=" + deep}
	a := p.follow()
	for path, want := range map[string]os.FileMode{"control": 0o700, "control/rep.sock": 0o600} {
		if info, err := os.Stat(filepath.Join(deep, "dirdat", path)); err != nil || info.Mode().Perm() != want {
			t.Fatalf("%s: %v, %v", path, info, err)
		}
	}
	contains(t, p.run("pause", "rep"), "rep is paused")
	p.source.sql("INSERT INTO t VALUES (1, 1)")
	p.awaitHealth("rep", func(h status.Health) bool { return h.State == status.Paused && h.BacklogBytes > 0 && h.LagSeconds > 3 })
	p.target.has("SELECT count(*) FROM t", "0")
	contains(t, p.exits(1, "verify", "dirprm"), "rep is paused")
	contains(t, p.exits(1, "replicat", "dirprm/rep.prm"), "already running", "resume")
	contains(t, p.run("pause", "ext"), "must keep its log")
	p.run("resume", "dirprm/rep.prm")
	p.source.sql("INSERT INTO t VALUES (2, 2)")
	p.run("resume", "ext")
	p.target.await("SELECT count(*) FROM t", "2")
	watch := p.start("status", "--watch")
	eventually(t, "two pages", func() bool { return strings.Count(watch.output(), "Healthy.") >= 2 })
	watch.stop()
	a.stop()
}

func TestAbendStaysVisibleUntilResumed(t *testing.T) {
	p := mirrored(t, numbers)
	a := p.follow()
	p.target.sql("INSERT INTO t VALUES (1, 0)")
	p.source.sql("INSERT INTO t VALUES (1, 1)", "INSERT INTO t VALUES (2, 2)")
	contains(t, p.awaitState("rep", status.Abended).Trouble, "duplicate key", "trailhook resume rep")
	a.awaitMetrics(`trailhook_group_state{group="rep",kind="replicat",state="abended"} 1`, `trailhook_group_state{group="ext",kind="extract",state="running"} 1`)
	contains(t, p.exits(1, "resume", "rep"), "rep has abended", "duplicate key")
	p.replicat("REPERROR (23505, DISCRAD)\n" + mirror)
	contains(t, p.exits(1, "resume", "rep"), "rep.prm:4")
	p.replicat("REPERROR (23505, DISCARD)\n" + mirror)
	p.run("resume", "rep")
	p.target.await("SELECT n FROM t ORDER BY id", "0", "2")
	contains(t, p.run("status"), "rep has discarded 1 changes", "Healthy.")
	a.stop()
}

func TestAutoRestartHasALimit(t *testing.T) {
	p := mirrored(t, numbers)
	p.write("dirprm/mgr.prm", "PORT 7809\nAUTORESTART EXTRACT *, RETRIES 9\nAutoRestart ER R*, RETRIES 2, WAITSECONDS 1\n")
	p.target.sql("INSERT INTO t VALUES (1, 0)")
	p.source.sql("INSERT INTO t VALUES (1, 1)")
	p.run("extract", "--drain", "dirprm/ext.prm")
	if log := p.exits(1, "replicat", "dirprm/rep.prm"); strings.Count(log, "abended") != 3 {
		t.Fatalf("want three abends:\n%s", log)
	}
	p.write("dirprm/mgr.prm", "AUTORESTART REPLICAT rep, RETRIES 99, WAITSECONDS 1\n")
	p.start("replicat", "dirprm/rep.prm").awaitLog("abended")
	p.target.sql("DELETE FROM t")
	p.target.await("SELECT n FROM t", "1")
}

func TestHangupTakesInSoundFilesOnly(t *testing.T) {
	p := mirrored(t, numbers)
	p.target.sql("CREATE TABLE other (id int PRIMARY KEY, n int)")
	p.write("dirprm/map.inc", mirror)
	p.replicat("INCLUDE dirprm/map.inc")
	a, hangups := p.follow(), 0
	hangUp := func(started int) {
		t.Helper()
		must(t, a.process.Process.Signal(syscall.SIGHUP))
		hangups++
		eventually(t, "the files", func() bool { return strings.Count(a.output(), "read again") == hangups })
		contains(t, a.output()[strings.LastIndex(a.output(), "read again"):], fmt.Sprint("started=", started))
	}
	for i, broken := range []string{"MAP t TARGET;", "MAP t, TARGET t, COLMAP (id = id, nope = n);"} {
		p.write("dirprm/map.inc", broken)
		hangUp(0)
		contains(t, p.health("rep").LastError.Message, "not taken in", "map.inc:1")
		p.source.sql(fmt.Sprintf("INSERT INTO t VALUES (%d, 1)", i))
		p.target.await(fmt.Sprint("SELECT n FROM t WHERE id = ", i), "1")
	}
	p.write("dirprm/map.inc", "MAP t, TARGET t, COLMAP (id = id, n = n * 10);")
	p.write("dirprm/new.prm", fmt.Sprintf("REPLICAT new\nTARGETDB '%s'\nMAP t, TARGET other;", p.target.url))
	hangUp(2)
	p.source.sql("INSERT INTO t VALUES (5, 1)")
	p.target.await("SELECT (SELECT n FROM t WHERE id = 5), count(*) FROM other", "10|3")
	must(t, os.Remove(filepath.Join(p.home, "dirprm/new.prm")))
	hangUp(0)
	lacks(t, p.run("status"), "new")
	if log := a.stop(); strings.Count(log, "INFO capturing") != 1 {
		t.Fatalf("the Extract was restarted:\n%s", log)
	}
}

func TestLowDiskStopsCaptureAndPurgeFollowsTheManager(t *testing.T) {
	p := newPipe(t, "CREATE TABLE t (id int PRIMARY KEY, v text)")
	p.write("dirprm/ext.prm", fmt.Sprintf("EXTRACT ext\nSOURCEDB '%s'\nEXTTRAIL dirdat/aa, MEGABYTES 1\n%s", p.source.url, everyTable))
	p.drain()
	for i := range 6 {
		p.source.sql(fmt.Sprintf("INSERT INTO t VALUES (%d, repeat('x', 1200000))", i))
	}
	p.sync("t")
	segments := func() int {
		found, _ := filepath.Glob(filepath.Join(p.home, "dirdat/aa0*"))
		return len(found)
	}
	all := segments()
	p.write("dirprm/mgr.prm", "PURGEOLDEXTRACTS ./dirdat/*, USECHECKPOINTS, MINKEEPDAYS 1\nPURGEOLDEXTRACTS /u01/dirdat")
	if contains(t, p.drain(), "names none of these files' trails"); all < 6 || segments() < all {
		t.Fatalf("%d of %d segments are left", segments(), all)
	}
	p.write("dirprm/mgr.prm", "MINFREEMEGABYTES 2000000000\nPURGEOLDEXTRACTS dirdat/aa*, MINKEEPFILES 3")
	p.source.sql("INSERT INTO t VALUES (9, 'late')")
	p.abends("free space")
	a := p.start("run", "dirprm", "--log-format", "json")
	if h := p.awaitState("ext", status.Retrying); h.Waiting != "disk space" || segments() != 3 {
		t.Fatalf("%d segments, and %+v", segments(), h)
	}
	p.target.has("SELECT count(*) FROM t", "6")
	p.write("dirprm/mgr.prm", "MINFREEMEGABYTES 1")
	must(t, a.process.Process.Signal(syscall.SIGHUP))
	p.target.await("SELECT count(*) FROM t", "7")
	for line := range strings.Lines(a.stop()) {
		var entry struct{ Level, Msg string }
		if err := json.Unmarshal([]byte(line), &entry); err != nil || entry.Level == "" || entry.Msg == "" {
			t.Fatalf("%v: %s", err, line)
		}
	}
}
