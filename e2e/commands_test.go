package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trailhook/trailhook/internal/localdb"
)

func replaceOnce(t tester, text, old, replacement string) string {
	t.Helper()
	contains(t, text, old)
	return strings.Replace(text, old, replacement, 1)
}

func TestUsage(t *testing.T) {
	p := newPipe(t, simpleTable)
	contains(t, p.run("--version"), "trailhook ")
	contains(t, p.exits(2, "rnu"), "--help")
	p.exits(2, "run")
	p.exits(2, "extract", "dirprm/rep.prm")
	p.exits(2, "run", "--after", "1", "dirprm/ext.prm")
	contains(t, p.exits(1, "run", "nowhere"), "nowhere: no such file")
	contains(t, p.exits(1, "replicat", "--drain", "dirprm/rep.prm"), "there is no trail dirdat/aa")
}

func TestLoginForms(t *testing.T) {
	p := newPipe(t, simpleTable)
	p.target.sql("CREATE ROLE " + p.target.name + " LOGIN SUPERUSER PASSWORD 'p@ss/w#rd;(1'")
	p.write("dirprm/ext.prm", fmt.Sprintf("\uFEFFextract ext\r\nsourcedb %s@127.0.0.1:%d &\r\n dbtype postgres, userid postgres, password ?SECRET -- no quotes\r\nexttrail .\\dirdat\\aa\r\ntable t;",
		p.source.name, sourceServer.Port))
	p.write("dirprm/rep.prm", fmt.Sprintf("REPLICAT rep\nTARGETDB postgresql://127.0.0.1:%d/%s\nUSERID %[2]s PASSWORD p@ss/w#rd;(1\n%s", targetServer.Port, p.target.name, mirror))
	p.abends("ext.prm:3:", "the environment variable SECRET is not set")
	p.env = []string{"SECRET=not-the-password"}
	lacks(t, p.abends("ext.prm:2:1: can't log in to postgres://postgres@127.0.0.1", "password authentication failed", "correct the password"), "not-the-password")
	p.env = []string{"SECRET=" + sourceServer.Password}
	p.drain()

	p.env = []string{"PGPASSWORD=" + sourceServer.Password}
	p.source.url = replaceOnce(t, p.source.url, ":"+sourceServer.Password, "")
	p.extract(everyTable)
	p.source.sql("INSERT INTO t VALUES (1)")
	home := p.home
	p.home = t.TempDir()
	p.run("--home", home, "run", "--drain", "dirprm")
	p.same("t")
}

func TestUnreachableServer(t *testing.T) {
	p := mirrored(t, simpleTable)
	port, err := localdb.FreePort()
	must(t, err)
	p.target.url = fmt.Sprintf("postgres://u:hunter2@127.0.0.1:%d/db?sslmode=disable", port)
	p.replicat(mirror)
	lacks(t, p.abends("can't reach postgres://u@127.0.0.1", "connection refused"), "hunter2")
	p.target.url = "postgres://u:hun/ter2@127.0.0.1/db"
	p.replicat(mirror)
	lacks(t, p.abends("the URL is malformed"), "ter2")
}

func TestCheckReportsEverythingAndChangesNothing(t *testing.T) {
	p := newPipe(t, simpleTable, "CREATE TABLE orders (id int PRIMARY KEY, total int); CREATE TABLE u (id int PRIMARY KEY)")
	p.extract(everyTable + "\nTABLE public.ordres;")
	p.replicat(`MAP t, TARGET missing;
MAP orders, TARGET orders, COLMAP (USEDEFAULTS, totl = 1);
MAP u, TARGET u, SQLEXEC (ID q, QUERY 'SELECT nothing FROM t', NOPARAMS);
MAP nosuch, TARGET t;`)
	contains(t, p.exits(1, "check", "dirprm"),
		"dirprm/ext.prm:5:7: there is no table public.ordres on the source; did you mean public.orders?",
		"dirprm/rep.prm:4:15: there is no table public.missing on the target",
		"dirprm/rep.prm:5:49: public.orders has no column totl; did you mean total?",
		`dirprm/rep.prm:6:18: the database refuses the SQL of hook q: column "nothing" does not exist`,
		"dirprm/rep.prm:7:5: warning: MAP nosuch matches no table")
	contains(t, p.exits(1, "check", "--json", "dirprm"), `{"file":"dirprm/ext.prm","line":5,"column":7,"severity":"error"`)
	p.run("check", "--offline", "dirprm")
	p.source.has("SELECT count(*)"+ownSlot, "0")
	p.target.has("SELECT to_regclass('trailhook_checkpoint')", "NULL")
	if _, err := os.Stat(filepath.Join(p.home, "dirdat")); err == nil {
		t.Fatal("check has made dirdat")
	}

	p.replicat("CUSEREXIT x.so y\n" + mirror)
	contains(t, p.run("check", "--offline", "dirprm"), "rep.prm:4:1: warning: CUSEREXIT is not supported")
	p.abends("rep.prm:4:1: CUSEREXIT is not supported")
}

func TestTrailCommand(t *testing.T) {
	p := mirrored(t, "CREATE TABLE t (id int PRIMARY KEY, v text, b bytea)")
	p.source.sql(`INSERT INTO t VALUES (1, E'a\nb', '\xff'); UPDATE t SET id = 2, v = NULL; DELETE FROM t`)
	p.drain()
	contains(t, p.run("trail", "dirdat/aa"), ` insert public.t id=1 v="a\nb" b=\xff`+"\n", ` update public.t id=1 -> id=2 v=NULL b=\xff`, " delete public.t id=2\n", "1 transactions, 3 changes")
	contains(t, p.run("trail", "--json", "dirdat/aa000000001"), `"kind":"update","table":"public.t","before":{"id":"1"},"after":{"b":"\\xff","id":"2","v":null}}`)
	lacks(t, p.run("trail", "--verify", "dirdat/aa"), "insert")
	info, err := os.Stat(filepath.Join(p.home, "dirdat/aa000000001"))
	if must(t, err); info.Mode().Perm() != 0o600 {
		t.Fatalf("a segment has mode %v", info.Mode())
	}
}

func TestMetrics(t *testing.T) {
	p := newPipe(t, simpleTable, "ALTER TABLE t REPLICA IDENTITY FULL")
	p.replicat("MAP t, TARGET t, SQLEXEC (ID q, QUERY 'SELECT 1 AS one WHERE :id < 3', PARAMS (id = id), BEFOREFILTER), FILTER (q.one = 1 AND id <> 1);")
	a := p.follow()
	p.source.sql("INSERT INTO t VALUES (1, 0), (2, 0), (3, 0)", "UPDATE t SET n = 1 WHERE id = 2")
	a.awaitMetrics(
		`trailhook_rows_total{group="ext",operation="insert",table="public.t"} 3`, `trailhook_rows_total{group="rep",operation="insert",table="public.t"} 1`,
		`trailhook_rows_total{group="rep",operation="update",table="public.t"} 1`, `trailhook_rows_skipped_total{group="rep",reason="filter",table="public.t"} 1`,
		`trailhook_rows_skipped_total{group="rep",reason="filter_null",table="public.t"} 1`, `trailhook_hook_calls_total{group="rep",hook="q",table="t"} 4`,
		`trailhook_hook_no_rows_total{group="rep",hook="q",table="t"} 1`, `trailhook_lag_seconds{group="rep"} 0`)
	lacks(t, a.metrics(), `trailhook_hook_seconds_total{group="rep",hook="q",table="t"} 0`+"\n")
	a.stop()
}

func TestRemove(t *testing.T) {
	p := mirrored(t, simpleTable)
	contains(t, p.run("remove", "--print", "dirprm"), "pg_drop_replication_slot", "DELETE FROM")
	p.source.has("SELECT count(*)"+ownSlot, "1")
	p.run("remove", "dirprm/ext.prm")
	p.run("remove", "dirprm/rep.prm")
	p.source.has("SELECT (SELECT count(*) FROM pg_publication), count(*)"+ownSlot, "0|0")
	p.target.has("TABLE trailhook_checkpoint")
	if hold := p.read("dirdat/aa.readers/rep"); hold != "" {
		t.Fatalf("the hold is still there: %s", hold)
	}
	contains(t, p.run("remove", "dirprm"), "Nothing to do on the source")
}
