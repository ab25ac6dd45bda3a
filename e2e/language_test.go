package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const people = "CREATE TABLE people (id int PRIMARY KEY, region text, email text, card text, notes text)"

func TestOperationConversions(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode string) {
		p := newPipe(t, simpleTable)
		p.target.sql(`CREATE TABLE history (seq serial PRIMARY KEY, op text, image text, at timestamptz NOT NULL, id int, n int);
			CREATE TABLE soft (id int PRIMARY KEY, n int, gone bool DEFAULT false); CREATE TABLE graves (id int, n int); CREATE TABLE versions (id int, n int)`)
		p.replicat(`MAP t, TARGET t, FILTER (ON INSERT, id <> 9), WHERE (id = @PRESENT AND id < 100);
			GETUPDATEBEFORES
			MAP t, TARGET history, INSERTALLRECORDS, COLMAP (USEDEFAULTS, op = @GETENV ('GGHEADER', 'OPTYPE'),
				image = @GETENV ('GGHEADER', 'BEFOREAFTERINDICATOR'), at = @GETENV ('GGHEADER', 'COMMITTIMESTAMP'));
			IGNOREDELETES
			MAP t, TARGET soft;
			INSERTUPDATES
			MAP t, TARGET versions;
			NOINSERTUPDATES
			GETDELETES
			IGNOREINSERTS
			IGNOREUPDATES
			UPDATEDELETES
			MAP t, TARGET soft, COLMAP (id = id, gone = 1);
			NOUPDATEDELETES
			INSERTDELETES
			MAP t, TARGET graves;` + mode)
		p.abends("needs the old value of column n", "trailhook prepare")
		p.run("prepare", "dirprm")
		p.source.sql("INSERT INTO t VALUES (1, 10), (2, 20), (9, 0)", "UPDATE t SET n = 11 WHERE id = 1", "DELETE FROM t WHERE id = 2")
		p.drain()
		p.target.has("TABLE t", "1|11")
		p.source.sql("TRUNCATE t")
		p.drain()
		p.target.has("TABLE t")
		p.target.has("SELECT op, image, id, n FROM history WHERE id < 9 ORDER BY seq",
			"INSERT|AFTER|1|10", "INSERT|AFTER|2|20", "SQL COMPUPDATE|BEFORE|1|10", "SQL COMPUPDATE|AFTER|1|11", "DELETE|BEFORE|2|20")
		p.target.has("SELECT * FROM soft ORDER BY id", "1|11|f", "2|20|t", "9|0|f")
		p.target.has("SELECT * FROM versions ORDER BY 1, 2", "1|10", "1|11", "2|20", "9|0")
		p.target.has("TABLE graves", "2|20")
	})
}

func TestMaskedColumnsNeverReachTheTrail(t *testing.T) {
	p := newPipe(t)
	p.source.sql(people, "ALTER TABLE people REPLICA IDENTITY FULL; CREATE TABLE logins (email text PRIMARY KEY, n int, secret text)")
	p.target.sql("CREATE TABLE masked (id int PRIMARY KEY, region text, email text, last4 text); CREATE TABLE logins (email text PRIMARY KEY, n int)")
	p.env = []string{"MASK=k"}
	const tables = `TABLE people, TARGET public.masked, COLSEXCEPT (%s, notes), COLMAP (USEDEFAULTS, email = @HMAC (email, 'MASK'), last4 = @STREXT (card, 7, 10));
		TABLE logins, COLS (email, n), COLMAP (USEDEFAULTS, email = @SHA256 (email));`
	p.extract(fmt.Sprintf(tables, "crad"))
	p.abends("has no column crad; did you mean card?")
	p.extract(fmt.Sprintf(tables, "card"))
	p.drain()
	p.source.sql("INSERT INTO people VALUES (1, 'w', 'SECRET@a', 'SECRET1234', 'SECRET'), (2, 'w', 'SECRET@b', 'SECRET5678', 'SECRET')",
		"UPDATE people SET email = 'SECRET@c', card = 'SECRET0000' WHERE id = 1; DELETE FROM people WHERE id = 2",
		"INSERT INTO logins VALUES ('SECRET@a', 1, 'SECRET'), ('SECRET@b', 1, 'SECRET')", "UPDATE logins SET n = 2", "UPDATE logins SET email = 'SECRET@c' WHERE email = 'SECRET@a'; DELETE FROM logins WHERE email = 'SECRET@b'")
	p.drain()
	p.target.has("SELECT id, length(email), last4 FROM masked", "1|64|0000")
	p.target.has("SELECT email = encode(sha256('SECRET@c'), 'hex'), n FROM logins", "t|2")

	p.source.sql("ALTER TABLE people RENAME notes TO remarks", "INSERT INTO people (id, remarks) VALUES (3, 'SECRET')")
	p.abends("column notes of public.people is gone and another has come")
	lacks(t, p.read("dirdat/aa000000001"), "SECRET")
}

func TestSubset(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ extract, replicat string }{
		"on MAP":   {"TABLE people;", "MAP people, TARGET people, SUBSET (region = 'west');"},
		"on TABLE": {"TABLE people, SUBSET (region = 'west');", mirror},
		"by hook":  {"TABLE people;", "MAP people, TARGET people, SQLEXEC (ID q, QUERY 'SELECT 1 AS ok WHERE :r = ''west''', PARAMS (r = region), BEFOREFILTER), SUBSET (q.ok = 1);"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPipe(t, people)
			p.extract(c.extract)
			p.replicat(c.replicat)
			p.run("prepare", "dirprm")
			for _, work := range []string{
				"INSERT INTO people SELECT g, (ARRAY['west', 'east', NULL])[1 + g % 3], 'e', 'c', " + bigText + " FROM generate_series(1, 90) g",
				"UPDATE people SET region = CASE region WHEN 'west' THEN 'east' ELSE 'west' END WHERE id > 30",
				"UPDATE people SET id = id + 100, region = CASE WHEN id % 2 = 0 THEN 'west' END WHERE id < 60; UPDATE people SET region = region; DELETE FROM people WHERE id % 5 = 0",
			} {
				p.source.sql(work)
				p.drain()
				p.target.has("SELECT id, md5(notes) FROM people ORDER BY id", p.source.sql("SELECT id, md5(notes) FROM people WHERE region = 'west' ORDER BY id"))
			}
		})
	}
}

func TestFetchCols(t *testing.T) {
	p := newPipe(t, people)
	p.extract("TABLE people, FETCHCOLS (notes), FILTER (ON UPDATE, @STRLEN (notes) > 10);")
	p.replicat("INSERTMISSINGUPDATES\n" + mirror)
	p.source.sql("INSERT INTO people VALUES (1, 'w', 'e', 'c', " + bigText + ")")
	p.drain()
	p.source.sql("UPDATE people SET region = 'e'")
	p.sync("people")
}

func TestExclusionsColMatchAndMacros(t *testing.T) {
	p := newPipe(t, simpleTable, "CREATE TABLE tmp_a (n int); CREATE TABLE skipped (id int PRIMARY KEY)")
	p.source.sql("CREATE TABLE u (u_id int PRIMARY KEY, name_txt text, cust_code text)")
	p.target.sql("CREATE TABLE u (id int PRIMARY KEY, name text, customer text, site text)")
	p.write("GLOBALS", "NOUSEANSISQLQUOTES\n")
	p.write("dirprm/mgr.prm", "PORT 7809\n")
	p.write("dirprm/lib.prm", "MACRO #site PARAMS (#name) BEGIN COLMAP (USEDEFAULTS, site = #name) END;\nCOLMATCH PREFIX u_\n")
	p.extract("SETENV (OWNER = public)\nSOURCECATALOG " + p.source.name + "\nTABLE ?OWNER.*;\nTABLEEXCLUDE public.tmp_*")
	p.replicat(`INCLUDE dirprm/lib.prm
		COLMATCH SUFFIX _txt
		COLMATCH NAMES customer = cust_code
		MAP *.public.*, TARGET *.*;
		MAP public.u, TARGET public.u, #site ("id");
		MAP elsewhere.public.t, TARGET public.skipped, COLMAP (id = id);
		MAPEXCLUDE public.skipped`)
	p.drain()
	p.source.sql("INSERT INTO t VALUES (1); INSERT INTO tmp_a VALUES (1); INSERT INTO skipped VALUES (2); INSERT INTO u VALUES (1, 'n', 'c')")
	p.sync("t")
	p.target.has("TABLE u", "1|n|c|id")
	p.target.has("SELECT n FROM tmp_a UNION SELECT id FROM skipped")
}

func TestSeveralTrails(t *testing.T) {
	p := newPipe(t, simpleTable, "CREATE TABLE u (n int); ALTER TABLE u REPLICA IDENTITY FULL; CREATE TABLE odd (id int PRIMARY KEY, n int)")
	p.extract("TABLE t;\nEXTTRAIL dirdat/bb\nTABLE u;\nTABLE t, TARGET odd, FILTER (id \\ 2 = 1);")
	p.write("dirprm/second.prm", fmt.Sprintf("REPLICAT second\nTARGETDB '%s'\nEXTTRAIL dirdat/bb\n%s", p.target.url, mirror))
	p.drain()
	p.source.sql("SELECT pg_copy_logical_replication_slot(slot_name, current_database())" + ownSlot)
	files := map[string]string{"dirdat/aa000000001": "", "dirdat/aa.mark": ""}
	for path := range files {
		files[path] = p.read(path)
	}
	p.source.sql("INSERT INTO t VALUES (1), (2); INSERT INTO u VALUES (1)")
	p.run("extract", "--drain", "dirprm/ext.prm")
	for path, content := range files { // As after a crash between the two trails' syncs.
		p.write(path, content)
	}
	p.slotAt(p.source.name)
	p.source.sql("INSERT INTO t VALUES (3); INSERT INTO u VALUES (2)")
	p.sync("t", "u")
	p.target.has("SELECT id FROM odd", "1", "3")
	if other, _ := filepath.Glob(filepath.Join(p.home, "dirdat/bb0*")); len(other) != 1 {
		t.Fatal("the second trail is missing")
	}
}

func TestMaxTransOpsResumesInsideATransaction(t *testing.T) {
	p := newPipe(t, "CREATE TABLE t (id int, n int); ALTER TABLE t REPLICA IDENTITY FULL")
	p.target.sql("ALTER TABLE t ADD CONSTRAINT stop CHECK (id <> 35), ADD CHECK (id NOT IN (5, 32)) NOT VALID, ALTER n TYPE smallint")
	p.replicat("MAXTRANSOPS 10\nREPERROR (22003, DISCARD)\n" + mirror)
	p.drain()
	p.source.sql("INSERT INTO t SELECT g + 100 * (g IN (5, 32))::int, CASE WHEN g IN (5, 32) THEN 99999 END FROM generate_series(1, 45) g")
	p.abends(`check constraint "stop"`)
	p.target.has("SELECT count(*), count(DISTINCT xmin::text) >= 3 FROM t", "29|t")
	p.target.sql("ALTER TABLE t DROP CONSTRAINT stop")
	p.drain()
	p.target.has("SELECT count(*), count(DISTINCT id) FROM t", "43|43")
	if entries := p.discards("rep"); len(entries) != 2 {
		t.Fatalf("discards: %+v", entries)
	}
}

func TestDeferApplyInterval(t *testing.T) {
	p := mirrored(t, simpleTable)
	p.replicat("DEFERAPPLYINTERVAL 1 HOUR\n" + mirror)
	a := p.follow()
	began := time.Now()
	p.source.sql("INSERT INTO t VALUES (1)")
	a.awaitMetrics(`trailhook_rows_total{group="ext",operation="insert",table="public.t"} 1`)
	a.stop()
	p.target.has("TABLE t")
	p.replicat("DEFERAPPLYINTERVAL 2 SECONDS\n" + mirror)
	if p.sync("t"); time.Since(began) < 2*time.Second {
		t.Fatal("the row was applied early")
	}
}

func TestEventActions(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode string) {
		p := newPipe(t, simpleTable, "CREATE TABLE events (what text PRIMARY KEY)")
		event := func(what, actions string) string {
			return fmt.Sprintf("TABLE events, WHERE (what = '%s'), EVENTACTIONS (%s);\n", what, actions)
		}
		p.replicat("MAP t, TARGET t;\n" + event("stop", "STOP, LOG WARNING") + event("void", "IGNORE TRANSACTION") + event("note", "DISCARD") + event("abort", "ABORT") + mode)
		p.drain()
		for id, what := range []string{"note", "void", "stop", "later", "abort"} {
			p.source.sql(fmt.Sprintf("INSERT INTO t VALUES (%d); INSERT INTO events VALUES ('%s'); INSERT INTO t VALUES (%[1]d + 10)", id, what))
		}
		contains(t, p.drain(), "WARN event", "what='stop'")
		p.target.has("SELECT id FROM t ORDER BY 1", "0", "2", "10", "12")
		p.abends("rep.prm:8:39", "EVENTACTIONS (ABORT) has fired")
		p.target.has("SELECT count(*) FROM t", "6")
		if entries := p.discards("rep"); len(entries) != 1 || entries[0].Key != "what='note'" {
			t.Fatalf("discards: %+v", entries)
		}
	})
}

func TestExtractStopsAtAnEvent(t *testing.T) {
	p := newPipe(t, simpleTable, "CREATE TABLE marker (id int PRIMARY KEY)")
	p.extract("TABLE t;\nTABLE marker, EVENTACTIONS (STOP, IGNORE);")
	a := p.follow()
	p.source.sql("INSERT INTO marker VALUES (1); INSERT INTO t VALUES (1)", "INSERT INTO t VALUES (2)")
	a.wait(0)
	p.target.has("SELECT id FROM t UNION ALL TABLE marker", "1")
	p.sync("t")
}

func TestTenThousandMaps(t *testing.T) {
	p := newPipe(t, simpleTable)
	var maps strings.Builder
	for i := range 10_000 {
		fmt.Fprintf(&maps, "MAP other.t%d, TARGET public.t%[1]d, COLMAP (USEDEFAULTS, c = @STRUP (c));\n", i)
	}
	p.replicat(maps.String() + "MAP t, TARGET t;")
	p.drain()
	p.source.sql("INSERT INTO t VALUES (1)")
	p.sync("t")
}
