package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trailhook/trailhook/internal/localdb"
)

func TestBacklogIsFetchedAndThenStreamed(t *testing.T) {
	t.Parallel()
	p := pipeOn(t, own(t, localdb.Postgres, "max_replication_slots=2", "log_statement=all"), targetServer, numbers)
	fallBehind := func(first int) {
		p.source.backlog(first, first+3, "INSERT INTO t SELECT %[1]d * 1000 + g, g FROM generate_series(1, 500) g; COMMIT; SELECT pg_switch_wal()")
	}
	p.drain()
	fallBehind(1)
	p.sync("t")
	p.source.has("SELECT count(*), bool_and(pg_current_wal_lsn() - confirmed_flush_lsn < 1e6) FROM pg_replication_slots WHERE NOT temporary", "1|t")
	fallBehind(11)
	a := p.follow()
	p.target.await("SELECT count(*) FROM t", "4000")
	p.source.await("SELECT count(*), bool_and(active) FROM pg_replication_slots", "1|t")
	p.source.sql("DELETE FROM t WHERE n > 100")
	p.target.await("SELECT count(*) FROM t", "800")
	a.stop()
	before := p.stretches()
	if before < 4 {
		t.Fatalf("%d stretches were fetched, which takes a release of May 2025 or later", before)
	}

	p.source.sql("ALTER ROLE CURRENT_USER SET temp_file_limit = 0; ALTER ROLE CURRENT_USER SET work_mem = 2048", "INSERT INTO t SELECT -g, 0 FROM generate_series(1, 60000) g")
	fallBehind(21)
	if p.sync("t"); p.stretches() == before {
		t.Fatal("no stretch has met the limit")
	}
	before = p.stretches()
	p.source.sql("SELECT pg_create_physical_replication_slot('last')")
	fallBehind(31)
	if p.sync("t"); p.stretches() != before {
		t.Fatal("a stretch was asked for with no slot to spare")
	}
}

func TestBacklogSuitsItsStretchesToTheChanges(t *testing.T) {
	t.Parallel()
	p := pipeOn(t, own(t, localdb.Postgres, "log_statement=all"), targetServer, "CREATE TABLE t (id int PRIMARY KEY, v text); ALTER TABLE t ALTER v SET STORAGE EXTERNAL")
	p.drain()
	p.source.sql("BEGIN; INSERT INTO t VALUES (0, ''); SELECT pg_switch_wal(); INSERT INTO t SELECT -g, '' FROM generate_series(1, 2000) g; SELECT pg_switch_wal(); COMMIT")
	p.sync("t")
	if stretches := p.stretches(); stretches > 3 {
		t.Fatalf("one long transaction took %d stretches", stretches)
	}
	before := p.stretches()
	p.source.backlog(1, 600, "INSERT INTO t VALUES (%d, repeat('x', 50000))")
	if p.sync("t"); p.stretches() != before+1 {
		t.Fatalf("large rows took %d stretches before the stream", p.stretches()-before)
	}
}

func (p *pipe) stretches() int {
	log, err := os.ReadFile(filepath.Join(p.source.server.Folder, "log"))
	must(p.t, err)
	return strings.Count(string(log), "statement: COPY (SELECT data")
}
