package e2e

import (
	"encoding/json"
	"testing"

	"github.com/trailhook/trailhook/internal/admin"
	"github.com/trailhook/trailhook/internal/localdb"
)

func TestPairsVerifyAndRepair(t *testing.T) {
	onPairs(t, func(t *testing.T, source, target *localdb.Server) {
		p := migrating(t, source, target, "CREATE TABLE t (id int PRIMARY KEY, v varchar(9), d decimal(6, 2), c char(3)); CREATE TABLE keyless (v varchar(9)); CREATE TABLE words (w varchar(9) PRIMARY KEY, n int)",
			"INSERT INTO t SELECT n, 'v', n, 'c' FROM "+series(300), "INSERT INTO keyless VALUES ('secret'), ('secret'), (NULL); INSERT INTO words VALUES ('a', 1), ('b', NULL)")
		p.prepare()
		contains(t, p.exits(1, "verify", "dirprm"), "not loaded yet")
		p.drain()
		contains(t, p.verified(), "t: the same, 300 rows", "The groups are stopped")
		p.target.sql("DELETE FROM t WHERE id = 7; UPDATE t SET v = 'V' WHERE id = 8; UPDATE t SET v = NULL WHERE id = 9; INSERT INTO t (id) VALUES (-1)",
			"INSERT INTO keyless VALUES ('secret'); UPDATE words SET w = 'A' WHERE w = 'a'; UPDATE words SET n = 0 WHERE w = 'b'")
		output := p.exits(1, "verify", "dirprm")
		contains(t, output, "missing    id=7", "different  id=8", "different  id=9", "extra      id=-1", "extra      a row with no key", "missing    w='a'", "different  w='b'")
		lacks(t, output, "secret")
		p.source.sql("INSERT INTO t (id) VALUES (301)")
		contains(t, p.verified("--repair"), "t: repaired, 4 keys")
		p.drain()
		p.same("keyless", "words")
		contains(t, p.verified(), "t: the same, 301 rows")
	})
}

func TestVerifyJudgesWhatItCan(t *testing.T) {
	p := newPipe(t, "CREATE TABLE t (id int PRIMARY KEY, n int, card text)")
	p.target.sql("CREATE TABLE big (k text PRIMARY KEY, twice numeric(9, 2), at timestamp); CREATE TABLE history (LIKE t); CREATE TABLE filtered (LIKE t)")
	p.source.sql("INSERT INTO t SELECT g, g, 'number ' || g FROM generate_series(1, 20) g")
	p.extract("INITIALLOAD\nTABLE t, COLMAP (USEDEFAULTS, card = @STREXT (card, 8, 20)), SUBSET (id <> 20);")
	p.replicat(`MAP t, TARGET t;
		MAP t, TARGET big, SUBSET (n > 10), COLMAP (k = @STRCAT ('k', id), twice = n * 2, at = @DATENOW ());
		MAP t, TARGET filtered, FILTER (n > 10);
		MAP t, TARGET history, INSERTALLRECORDS;`)
	p.prepare()
	p.source.sql("UPDATE t SET n = 21 - n")
	a := p.follow()
	a.awaitLog("the load is complete")
	contains(t, p.run("verify", "dirprm"), "public.t: the same, 19 rows", "big: the same, 10 rows; columns not judged: at", "filtered: not judged (dirprm/rep.prm:6:3): a row that once passed its FILTER", "history: not judged")
	p.target.sql("UPDATE big SET twice = 0 WHERE k = 'k1'; DELETE FROM t WHERE id = 2; DELETE FROM history WHERE id = 2; INSERT INTO filtered VALUES (99)")
	var verdicts []admin.Verdict
	must(t, json.Unmarshal([]byte(p.exits(1, "verify", "--repair", "--json", "dirprm")), &verdicts))
	if v := verdicts[1]; verdicts[0].State != admin.Repaired || v.State != admin.Different || !v.Live || v.Differences[0].Key != "k='k1'" {
		t.Fatalf("%+v", verdicts)
	}
	p.target.has("SELECT (SELECT card FROM t WHERE id = 2), (SELECT count(*) FROM history WHERE id = 2), (SELECT count(*) FROM filtered WHERE id = 99)", "2|0|1")
}

func TestCutoverRefusesABusySource(t *testing.T) {
	onKinds(t, allKinds[:3], func(t *testing.T, kind localdb.Kind) {
		t.Parallel()
		p := migrating(t, serverOf(t, kind), targetServer, counters)
		contains(t, p.exits(1, "cutover", "dirprm"), "has not been reading")
		p.drain()
		holder := p.source.another()
		holder.sql("BEGIN; INSERT INTO t VALUES (1, 0)")
		contains(t, p.exits(1, "cutover", "dirprm"), "an open transaction has changed")
		holder.sql("COMMIT")
		cutover := p.start("cutover", "--quiet", "2s", "dirprm")
		p.target.await("SELECT id FROM t", "1")
		p.source.sql("UPDATE t SET n = 1")
		contains(t, cutover.wait(1), "the source still takes writes", ".t has just been changed")
		p.target.sql("UPDATE t SET n = 2")
		contains(t, p.exits(1, "cutover", "--quiet", "0s", "dirprm"), "different  id=1", "the target is not ready")
	})
}
