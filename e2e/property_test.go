package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/trailhook/trailhook/internal/seeded"
)

// scenario is a random schema, workload and pair of parameter files.
type scenario struct {
	schema, target, work []string
	extract, replicat    string
	kills                []time.Duration
}

func pick(t *rapid.T, label string, choices ...string) string {
	return rapid.SampledFrom(choices).Draw(t, label)
}

var scenarioTables = []string{"a", "b", "c"}

const scenarioTarget = `CREATE TABLE effects (n serial, hook text, id int, seen text);
	CREATE TABLE copies (id int PRIMARY KEY, n int, extra text);
	CREATE VIEW b_view AS TABLE b;
	CREATE FUNCTION peek(x int) RETURNS text STABLE LANGUAGE plpgsql AS $$ BEGIN RETURN (SELECT count(*) || '/' || coalesce(sum(n), 0) FROM a) || 10 / (x - 7); END $$;
	CREATE PROCEDURE record(hook text, id int, INOUT v text DEFAULT NULL) LANGUAGE plpgsql AS $$ BEGIN
		v := (SELECT count(*) FROM a) || '/' || (SELECT coalesce(sum(n), 0) FROM b);
		INSERT INTO effects (hook, id, seen) VALUES (hook, id, v); IF id = 11 THEN RAISE 'eleven'; END IF; END $$`

func drawScenario(t *rapid.T) scenario {
	var s scenario
	for _, table := range scenarioTables {
		key := pick(t, "key", "PRIMARY KEY (id)", "PRIMARY KEY (id)", "PRIMARY KEY (part, id)", "PRIMARY KEY (id), UNIQUE (u)", "CHECK (true)")
		s.schema = append(s.schema, fmt.Sprintf(`CREATE TABLE %[1]s (id int NOT NULL, part text NOT NULL DEFAULT 'p', u int, n int, big text, %s);
			ALTER TABLE %[1]s ALTER big SET STORAGE EXTERNAL`, table, key))
		s.target = append(s.target, "ALTER TABLE "+table+" ADD extra text"+pick(t, "constraint", "", "", "", "", ", ADD CHECK (n <> 13)", ", ALTER n TYPE numeric(2)"))
	}
	s.target, s.extract = append(s.target, scenarioTarget), everyTable
	if rapid.Bool().Draw(t, "extract hook") {
		s.extract += `TABLE c, SQLEXEC (ID k, QUERY 'SELECT 10 / (:id::int - 9) AS v', PARAMS (id = id), ERROR IGNORE), TOKENS (v = k.v);`
	}
	s.replicat = pick(t, "rules", "", "REPERROR (DEFAULT, DISCARD)\n", "REPERROR (DEFAULT, DISCARD)\n", "REPERROR (DEFAULT, IGNORE)\nREPERROR (23514, DISCARD)\n") +
		pick(t, "grouping", "", "", "GROUPTRANSOPS 40\n")
	once := false
	for _, table := range scenarioTables {
		s.replicat += drawMap(t, table, &once)
	}
	for range rapid.IntRange(3, 14).Draw(t, "transactions") {
		s.work = append(s.work, strings.Join(rapid.SliceOfN(rapid.Custom(drawChange), 1, 5).Draw(t, "changes"), "; "))
	}
	if !once { // ONCE runs again in each process.
		for range rapid.IntRange(0, 2).Draw(t, "kills") {
			s.kills = append(s.kills, time.Duration(rapid.IntRange(10, 150).Draw(t, "kill after"))*time.Millisecond)
		}
	}
	return s
}

func drawMap(t *rapid.T, table string, once *bool) string {
	text, value := fmt.Sprintf("MAP %s, TARGET %[1]s", table), "@TOKEN ('v')"
	var shared, filter string
	for i := range rapid.SampledFrom([]int{0, 0, 1, 1, 2, 3}).Draw(t, "hooks") {
		id := fmt.Sprint(table, i)
		call := pick(t, "call",
			"QUERY 'SELECT sum(n)::text AS v FROM a WHERE id = :id'", "QUERY 'SELECT n::text AS v FROM b_view WHERE id <= :id ORDER BY id DESC, n'",
			"QUERY 'SELECT count(*)::text AS v FROM c WHERE n > :id'", "QUERY 'SELECT (100 / (:id::int - 5))::text AS v'", "QUERY 'SELECT md5(:id::int::text) AS v'",
			"QUERY 'SELECT count(*)::text AS v FROM effects WHERE id = :id'", "QUERY 'SELECT peek(:id) AS v'",
			"QUERY 'INSERT INTO effects (hook, id) VALUES (''dml'', :id) RETURNING hook AS v'", "SPNAME record, PARAMS (hook = '"+id+"')")
		scope := pick(t, "scope", "MAP", "MAP", "MAP", "SOURCEROW", "TRANSACTION", "ONCE")
		phase := pick(t, "phase", "AFTERFILTER", "BEFOREFILTER")
		text += fmt.Sprintf(",\n  SQLEXEC (ID %s, %s, PARAMS (id = id), EXEC %s, %s, ERROR %s%s)", id, call, scope, phase,
			pick(t, "policy", "IGNORE", "IGNORE", "REPORT", "REPORT", "RAISE", "FINAL"), pick(t, "on", "", "", ", ON INSERT", ", ON UPDATE, ON DELETE"))
		*once = *once || scope == "ONCE"
		switch use := pick(t, "use", "column", "column", "none", "filter", "other map"); {
		case use == "column":
			value = id + ".v"
		case use == "filter" && phase == "BEFOREFILTER":
			filter = fmt.Sprintf(", FILTER (id <> 3 OR @COLTEST (%s.v, PRESENT))", id)
		case use == "other map" && scope != "MAP":
			shared = fmt.Sprintf("MAP %s, TARGET copies, REPERROR (DEFAULT, DISCARD), COLMAP (id = id + %d, n = n, extra = %s.v);\n", table, 1000*int(table[0]), id)
		}
	}
	value = pick(t, "value", value, value, value, "@IF (id > 20, @CALL (peek, id), "+value+")")
	return text + filter + ",\n  COLMAP (USEDEFAULTS, extra = " + value + ");\nIGNORETRUNCATES\n" + shared + "GETTRUNCATES\n"
}

func drawChange(t *rapid.T) string {
	from := rapid.IntRange(1, 40).Draw(t, "from")
	to := from + rapid.SampledFrom([]int{0, 0, 1, 5, 30}).Draw(t, "span")
	return strings.NewReplacer("TBL", pick(t, "table", scenarioTables...), "FROM_ID", fmt.Sprint(from), "TO_ID", fmt.Sprint(to), "ROWS", fmt.Sprintf("WHERE id BETWEEN %d AND %d", from, to)).Replace(pick(t, "change",
		"INSERT INTO TBL (id, u, n) SELECT g, g, g % 12 FROM generate_series(FROM_ID, TO_ID) g ON CONFLICT DO NOTHING",
		"INSERT INTO TBL (id, u, n) SELECT g, g, g % 12 FROM generate_series(1, TO_ID) g ON CONFLICT DO NOTHING",
		"INSERT INTO TBL (id, big) SELECT g, repeat('x', 2500) FROM generate_series(FROM_ID, TO_ID) g ON CONFLICT DO NOTHING",
		"UPDATE TBL SET n = n + 1 ROWS", "UPDATE TBL SET n = n * 10 ROWS; UPDATE TBL SET n = n / 10 ROWS", "UPDATE TBL SET big = repeat(id::text, 2500) ROWS",
		"UPDATE TBL SET id = -id ROWS; UPDATE TBL SET id = FROM_ID + TO_ID + id WHERE id < 0", "UPDATE TBL SET u = -u ROWS; UPDATE TBL SET u = FROM_ID + TO_ID + u WHERE u < 0",
		"DELETE FROM TBL ROWS", "DELETE FROM TBL ROWS; INSERT INTO TBL (id, n) SELECT generate_series(FROM_ID, TO_ID), 1", "TRUNCATE TBL"))
}

var (
	abendMessage = regexp.MustCompile(`abended: .*`)
	groupNames   = strings.NewReplacer("plain", "rep")
)

// outcome is all that a Replicat has done, apart from generated values and clocks.
func (p *pipe) outcome(group, output string) string {
	parts := []string{abendMessage.FindString(groupNames.Replace(output)), p.target.sql("SELECT hook, id, seen FROM effects ORDER BY n")}
	for _, table := range append(scenarioTables[:3:3], "copies") {
		parts = append(parts, p.target.sql("SELECT (id, n, extra), md5(whole::text) FROM "+table+" whole ORDER BY 1, 2"))
	}
	var discards []string
	for _, entry := range p.discards(group) {
		image := entry.After
		if image == nil {
			image = entry.Before
		}
		discards = append(discards, fmt.Sprint(entry.Position, entry.Action, entry.Hook, entry.Target, entry.Operation, *image["id"], entry.Error))
	}
	slices.Sort(discards)
	return strings.Join(append(parts, discards...), "\n--\n")
}

// TestBatchedEqualsPlain applies one trail twice: batched, with kills, and under NOBATCHSQL.
func TestBatchedEqualsPlain(t *testing.T) {
	seeded.Checks(40)
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		s := drawScenario(t)
		fast := pipeOn(t, sourceServer, targetServer, s.schema...)
		plain := *fast
		plain.target = newDatabase(t, targetServer)
		plain.target.sql(s.schema...)
		fast.target.sql(s.target...)
		plain.target.sql(s.target...)
		fast.extract(s.extract)
		fast.replicat(s.replicat)
		fast.write("dirprm/plain.prm", fmt.Sprintf("REPLICAT plain\nTARGETDB '%s'\nNOBATCHSQL\n%s", plain.target.url, s.replicat))
		fast.run("prepare", "dirprm")
		for _, work := range s.work {
			_, _ = fast.source.try(work) // One that breaks a constraint of the source is only rolled back.
		}
		fast.run("extract", "--drain", "dirprm/ext.prm")

		for _, delay := range s.kills {
			a := fast.start("replicat", "dirprm/rep.prm")
			time.Sleep(delay)
			a.kill()
		}
		fastOutput, _ := fast.attempt("replicat", "--drain", "dirprm/rep.prm")
		plainOutput, _ := plain.attempt("replicat", "--drain", "dirprm/plain.prm")
		if got, want := fast.outcome("rep", fastOutput), plain.outcome("plain", plainOutput); got != want {
			t.Fatalf("%s\nbatched:\n%s\nplain:\n%s", s.replicat, got, want)
		}
		if !strings.Contains(s.replicat, "SQLEXEC") && !strings.Contains(fastOutput, "abended") && fast.discards("rep") == nil && !strings.Contains(s.replicat, "IGNORE)") {
			for _, table := range scenarioTables {
				rows := "SELECT id, u, n, md5(big) FROM " + table + " ORDER BY 1, 2, 3, 4"
				fast.target.has(rows, fast.source.sql(rows))
			}
		}
	})
}
