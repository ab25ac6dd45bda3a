package e2e

import (
	"strings"
	"testing"

	"github.com/trailhook/trailhook/internal/localdb"
)

// TestPairsKeepHostileTextAsText loads, creates, streams, discards and verifies a table whose names and values would be SQL, markup or escapes anywhere.
func TestPairsKeepHostileTextAsText(t *testing.T) {
	const table, column = "t'\"`]; DROP TABLE canary; --$1?%s\\", "c\x1b[2J\n\"'`]:a <b>/*"
	onPairs(t, func(t *testing.T, source, target *localdb.Server) {
		p := portablePipe(t, source, target, "CREATE TABLE canary (id int PRIMARY KEY)")
		if p.source.lacksCapture() || p.target.lacksCapture() {
			t.Skip("the stand-in's triggers do not quote names, and Babelfish can't read a doubled bracket")
		}
		quote := func(d *database, name string) string {
			mark := map[localdb.Kind]string{localdb.Postgres: `""`, localdb.MySQL: "``", localdb.MariaDB: "``", localdb.SQLServer: "[]"}[d.server.Kind]
			return mark[:1] + strings.ReplaceAll(name, mark[1:], mark[1:]+mark[1:]) + mark[1:]
		}
		literal := func(text string) string {
			if !p.source.is(localdb.Postgres) && !p.source.is(localdb.SQLServer) {
				text = strings.ReplaceAll(text, `\`, `\\`)
			}
			return "'" + strings.ReplaceAll(text, "'", "''") + "'"
		}
		from, to := quote(p.source, table), quote(p.target, table)
		p.source.sql("CREATE TABLE "+from+" ("+quote(p.source, column)+" varchar(90) PRIMARY KEY, n int)", "INSERT INTO "+from+" VALUES ("+literal(table)+", 1)")
		p.extract("INITIALLOAD\nTABLE " + p.source.schema() + ".*;")
		p.replicat("CREATETARGETS\nREPERROR (23505, DISCARD)\n" + p.mirror())
		p.prepare()
		shown := p.drain()
		p.source.sql("INSERT INTO "+from+" SELECT CONCAT("+literal(column+`\`)+", n), n FROM "+series(40), "UPDATE "+from+" SET n = 0", "DELETE FROM "+from+" WHERE "+quote(p.source, column)+" = "+literal(table))
		shown += p.drain() + p.run("verify", "dirprm")
		if got, want := p.target.contents(to), p.source.contents(from); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
		p.target.sql("UPDATE " + to + " SET " + quote(p.target, column) + " = CONCAT(" + quote(p.target, column) + ", 'x')")
		p.source.sql("INSERT INTO " + from + " VALUES (" + literal(column+`\1x`) + ", 1)")
		shown += p.drain() + p.run("discards", "list", "rep") + p.run("stats") + p.run("explain", "dirprm") + p.run("trail", "dirdat/aa") + p.exits(1, "verify", "dirprm")
		p.replicat(p.mirror())
		p.source.sql("INSERT INTO " + from + " VALUES (" + literal(column+`\2x`) + ", 1)")
		shown += p.abends("SQLSTATE 23505") + p.exits(1, "status") + p.read("dirrpt/rep.rpt")
		lacks(t, shown, "\x1b", "\n\"'`]")
		if entries := p.discards("rep"); len(entries) != 1 || *entries[0].After[column] != column+`\1x` {
			t.Fatalf("got %+v", entries)
		}
		p.target.has("SELECT count(*) FROM canary", "0")
	})
}
