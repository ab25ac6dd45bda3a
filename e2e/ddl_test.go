package e2e

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/trailhook/trailhook/internal/localdb"
)

func seededRandom() *rand.Rand { return rand.New(rand.NewPCG(7, 8)) }

// change runs each text on the source, and drains through kills.
func (p *pipe) change(random *rand.Rand, texts ...string) {
	p.t.Helper()
	p.source.sql(texts...)
	a := p.start("run", "dirprm")
	time.Sleep(time.Duration(random.IntN(300)) * time.Millisecond)
	a.kill()
	p.drain()
}

func TestPairsFollowSchemaChanges(t *testing.T) {
	onPairs(t, func(t *testing.T, source, target *localdb.Server) {
		if source.Kind == localdb.SQLServer {
			t.Skip("TestSQLServerAddedColumnIsLoaded covers what its capture allows")
		}
		p, random := migrating(t, source, target, "CREATE TABLE t (id int PRIMARY KEY, v varchar(3), gone int)", "INSERT INTO t VALUES (1, 'a', 1)"), seededRandom()
		retype := map[bool]string{true: "ALTER TABLE t ALTER %s TYPE %s", false: "ALTER TABLE t MODIFY %s %s"}[source.Kind == localdb.Postgres]
		p.drain()
		p.change(random, "INSERT INTO t VALUES (2, 'b', 2)", "ALTER TABLE t ADD c varchar(9) NOT NULL DEFAULT 'it''s'", "ALTER TABLE t ALTER c SET DEFAULT 'later'", "ALTER TABLE t ADD d date",
			"INSERT INTO t (id, d) VALUES (3, '2024-02-29')", "CREATE TABLE fresh (id int PRIMARY KEY, n int)", "INSERT INTO fresh VALUES (1, 1)")
		p.same("t", "fresh")
		p.change(random, "UPDATE t SET gone = 0", "ALTER TABLE t RENAME COLUMN v TO w", "UPDATE t SET w = 'x' WHERE id = 3")
		p.target.has("SELECT w FROM t ORDER BY id", "a", "b", "x")
		if !p.target.lacksCapture() {
			p.change(random, fmt.Sprintf(retype, "w", "varchar(40)"), "UPDATE t SET w = 'a good deal longer' WHERE id = 1")
			p.change(random, fmt.Sprintf(retype, "gone", "bigint"), "UPDATE t SET gone = 5000000000 WHERE id = 1")
		}
		p.change(random, "ALTER TABLE t ADD idle int DEFAULT 4")
		p.same("t")

		p.source.sql("ALTER TABLE t DROP COLUMN gone", "DROP TABLE fresh")
		p.abends("column gone", "DDLOPTIONS DROPCOLUMNS", "DROP COLUMN")
		p.edit("rep", "\nCREATETARGETS", "\nDDLOPTIONS DROPCOLUMNS\nCREATETARGETS")
		p.sync("t")
		p.target.has("SELECT n FROM fresh", "1")
		p.edit("rep", "\nCREATETARGETS", "\nDDLOPTIONS DROPTABLES\nCREATETARGETS")
		p.change(random, "CREATE TABLE brief (id int PRIMARY KEY)", "INSERT INTO brief VALUES (1)")
		p.same("brief")
		if p.source.sql("DROP TABLE brief"); p.drain() != "" && p.target.exists("brief") {
			t.Error("the table has not been dropped")
		}
		p.verified()
	})
}

func TestPostgresRewritesAreReloaded(t *testing.T) {
	t.Parallel()
	p := migrating(t, sourceServer, targetServer, `CREATE TABLE t (id int PRIMARY KEY, v int, w int); INSERT INTO t VALUES (1, 2, 3);
		CREATE TABLE parts (id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE one PARTITION OF parts FOR VALUES IN (1); INSERT INTO parts VALUES (1)`)
	p.edit("rep", "\nCREATETARGETS", "\nDDLOPTIONS DROPCOLUMNS\nCREATETARGETS")
	p.drain()
	random := seededRandom()
	for _, step := range []string{
		"ALTER TABLE t ALTER v TYPE int USING v * 100", "ALTER TABLE t DROP w, ADD x int", "ALTER TABLE t ADD r float8 DEFAULT random()", "ALTER TABLE t ALTER v TYPE text USING 'v' || v",
		"INSERT INTO t (id) VALUES (2); ALTER TABLE t ADD late int DEFAULT 1; ALTER TABLE t RENAME x TO y; ALTER TABLE t ALTER late SET DEFAULT 2; INSERT INTO t (id, y) VALUES (3, 3)",
		"ALTER TABLE t RENAME y TO brief; UPDATE t SET brief = 4 WHERE id = 1; ALTER TABLE t RENAME brief TO z",
		"CREATE TABLE next (LIKE t INCLUDING ALL); INSERT INTO next (id) VALUES (9); DROP TABLE t; ALTER TABLE next RENAME TO t",
		"CREATE TABLE two PARTITION OF parts FOR VALUES IN (2); INSERT INTO parts VALUES (2)", "INSERT INTO t (id) VALUES (10); DELETE FROM parts WHERE id = 2; INSERT INTO parts VALUES (2); DROP TABLE two",
	} {
		p.change(random, step)
		p.same("t", "parts")
	}
	p.target.has("SELECT column_default FROM information_schema.columns WHERE column_name = 'late'", "2")
}

func TestSchemaChangeInsideALongTransaction(t *testing.T) {
	t.Parallel()
	p := migrating(t, sourceServer, targetServer, counters, "CREATE TABLE other (id int PRIMARY KEY)")
	p.drain()
	p.source.sql("ALTER TABLE t ADD c int", "INSERT INTO other SELECT generate_series(1, 5000); INSERT INTO t VALUES (1, 1, 1)")
	p.target.sql("ALTER TABLE t ADD CHECK (n <> 1)")
	p.abends("t_n_check")
	p.target.has("SELECT count(*) FROM other", "0")
	p.target.sql("ALTER TABLE t DROP CONSTRAINT t_n_check")
	p.sync("t", "other")
}

func TestMySQLRewritesAreReloaded(t *testing.T) {
	onKinds(t, mySQLKinds, func(t *testing.T, kind localdb.Kind) {
		t.Parallel()
		p, random := migrating(t, serverOf(t, kind), serverOf(t, kind), "CREATE TABLE t (id int PRIMARY KEY, v decimal(6, 3), e enum('a') DEFAULT 'a')", "INSERT INTO t (id, v) VALUES (1, 1.256)"), seededRandom()
		p.drain()
		for _, step := range []string{
			"ALTER TABLE t MODIFY v decimal(6, 1)", "ALTER TABLE t ADD n int NOT NULL, ADD at timestamp NULL DEFAULT CURRENT_TIMESTAMP", "ALTER TABLE t MODIFY e enum('a', 'b'); UPDATE t SET e = 'b'",
			"CREATE TABLE _new LIKE t; ALTER TABLE _new ADD extra int DEFAULT 8; INSERT INTO _new (id, n) VALUES (2, 2); RENAME TABLE t TO _old, _new TO t; DROP TABLE _old; UPDATE t SET n = 3",
		} {
			p.change(random, step)
			p.same("t")
		}
	})
}

func TestSQLServerAddedColumnIsLoaded(t *testing.T) {
	t.Parallel()
	p := migrating(t, serverOf(t, localdb.SQLServer), targetServer, counters, "INSERT INTO t VALUES (1, 1)")
	p.prepare()
	p.drain()
	p.source.alter("ALTER TABLE t ADD c int NOT NULL DEFAULT 5")
	if p.source.sql("INSERT INTO t VALUES (2, 2, 2)", "CREATE TABLE fresh (id int PRIMARY KEY)", "INSERT INTO fresh VALUES (1)"); p.source.lacksCapture() {
		p.abends("needs a new capture instance", "trailhook prepare")
		p.source.enableCapture("t", "second")
		p.source.enableCapture("fresh", "fresh")
	}
	p.sync("t", "fresh")
}

func TestWithoutDDLTheStatementIsGiven(t *testing.T) {
	t.Parallel()
	p := between(t, localdb.MySQL, localdb.Postgres, counters)
	p.source.sql("INSERT INTO t VALUES (1, 1)")
	p.target.sql("INSERT INTO t VALUES (1, 1)")
	p.drain()
	p.source.sql("ALTER TABLE t ADD c smallint DEFAULT 3, RENAME COLUMN n TO m", "INSERT INTO t VALUES (2, 2, 2)")
	const statements = `ALTER TABLE "public"."t" RENAME COLUMN "n" TO "m"; ALTER TABLE "public"."t" ADD COLUMN "c" smallint NULL DEFAULT '3'`
	p.abends("add DDL INCLUDE MAPPED, or run on the target: " + statements)
	p.target.sql(statements)
	p.sync("t")
}
