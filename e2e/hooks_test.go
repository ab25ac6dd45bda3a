package e2e

import (
	"fmt"
	"strings"
	"testing"
)

const shop = `CREATE TABLE customers (id int PRIMARY KEY, name text); CREATE TABLE orders (id int PRIMARY KEY, customer int, label text)`

// inBothModes runs a test batched and under NOBATCHSQL. Its files get the mode after their bodies.
func inBothModes(t *testing.T, test func(t *testing.T, mode string)) {
	t.Parallel()
	for _, mode := range []string{"BATCHSQL", "NOBATCHSQL"} {
		t.Run(mode, func(t *testing.T) { test(t, "\n"+mode) })
	}
}

func TestLookupSeesEveryEarlierWriteAndNoLater(t *testing.T) {
	t.Parallel()
	for name, query := range map[string]string{
		"table":    "SELECT name FROM customers WHERE id = :c",
		"view":     "SELECT name FROM names WHERE id = :c; -- a comment",
		"function": "SELECT lying(:c) AS name",
	} {
		t.Run(name, func(t *testing.T) {
			p := newPipe(t, shop, `CREATE VIEW names AS TABLE customers;
				CREATE FUNCTION lying(int) RETURNS text IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN RETURN (SELECT fresh($1)); END $$;
				CREATE FUNCTION fresh(int) RETURNS text LANGUAGE sql AS 'SELECT name FROM customers WHERE id = $1'`)
			p.replicat(mirror + "MAP orders, TARGET orders, SQLEXEC (ID q, QUERY '" + query + "', PARAMS (c = customer)), COLMAP (USEDEFAULTS, label = @GETVAL (q.NAME));")
			p.drain()
			p.source.sql("INSERT INTO orders SELECT g, g FROM generate_series(1, 20) g", "INSERT INTO customers SELECT g, 'old' FROM generate_series(1, 20) g",
				"INSERT INTO orders SELECT 100 + g, g FROM generate_series(1, 20) g; UPDATE customers SET name = 'new'; INSERT INTO orders SELECT 200 + g, g FROM generate_series(1, 20) g",
				"UPDATE orders SET customer = 999 WHERE id = 201; DELETE FROM orders WHERE id = 202")
			p.drain()
			p.target.has("SELECT id / 100, label, count(*) FROM orders GROUP BY 1, 2 ORDER BY 1, 2", "0|NULL|20", "1|old|20", "2|new|18", "2|NULL|1")
		})
	}
}

func TestValuesStayData(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode string) {
		p := newPipe(t, shop)
		p.replicat(`MAP customers, TARGET customers, SQLEXEC (ID q, QUERY 'SELECT /* :no ? */ :name::text || '':no?'' || $$:no$$ || '
			"(array['x', 'y'])[1:1]::text AS desc -- :no", PARAMS (name = name)), COLMAP (USEDEFAULTS, name = q.DESC);` + mode)
		p.drain()
		p.source.sql(`INSERT INTO customers SELECT g, g || '''); DROP TABLE orders; -- :name ? $1' FROM generate_series(1, 20) g`)
		p.drain()
		p.target.has("SELECT name FROM customers WHERE id = 7 AND NOT EXISTS (TABLE orders)", "7'); DROP TABLE orders; -- :name ? $1:no?:no{x}")
	})
}

func TestExtractHooksFilterAndMakeTokens(t *testing.T) {
	p := newPipe(t, shop, "INSERT INTO customers VALUES (1, 'Mary'), (2, 'Tom'); ALTER TABLE orders REPLICA IDENTITY FULL")
	p.extract(`TABLE orders, SQLEXEC (ID q, QUERY "select name from customers " &
		"where id = ?", PARAMS (p1 = customer), BEFOREFILTER, EXEC SOURCEROW), FILTER (@STRFIND (q.name, "M") = 1),
		TOKENS (TK-NAME = q.name, op = @GETENV ("GGHEADER", "OPTYPE"));`)
	p.replicat(`MAP orders, TARGET orders, COLMAP (USEDEFAULTS, label = @IF (@STREQ (@TOKEN ('OP'), 'PK UPDATE'), @BEFORE (id), @TOKEN ('tk-name')));`)
	p.drain()
	p.source.sql("INSERT INTO orders VALUES (1, 1), (2, 2), (3, 3), (4, 1)", "UPDATE orders SET id = 5 WHERE id = 4")
	p.drain()
	p.target.has("SELECT id, label FROM orders ORDER BY 1", "1|Mary", "5|4")
}

func TestExtractHookWritesOnlyWithDBOP(t *testing.T) {
	p := newPipe(t, simpleTable, "CREATE TABLE seen (id int)")
	const hook = "TABLE t, SQLEXEC (ID note, QUERY 'INSERT INTO seen VALUES (:id)', PARAMS (id = id)%s);"
	p.extract(fmt.Sprintf(hook, ""))
	p.drain()
	p.source.sql("INSERT INTO t VALUES (1), (2)")
	p.abends("ext.prm:4:10: TABLE public.t: insert of key (id=1): hook note", "read-only", "DBOP")
	p.extract(fmt.Sprintf(hook, ", DBOP"))
	p.sync("t")
	p.source.has("TABLE seen", "1", "2")
}

func TestScopes(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode string) {
		p := newPipe(t, simpleTable)
		p.target.sql(`CREATE TABLE a (id int PRIMARY KEY, per_row int, per_txn int, once int); CREATE TABLE b (LIKE a INCLUDING ALL, per_map int DEFAULT -1);
			CREATE TABLE calls (scope text, id int)`)
		hook := func(scope string) string {
			return fmt.Sprintf("SQLEXEC (ID %s, QUERY 'INSERT INTO calls VALUES (''%[1]s'', :id) RETURNING id', PARAMS (id = id), EXEC %[1]s),\n", scope)
		}
		const columns = "COLMAP (id = id, per_row = SOURCEROW.id, per_txn = TRANSACTION.id, once = ONCE.id"
		p.replicat("MAP t, TARGET a, FILTER (id <> 1),\n" + hook("MAP") + hook("SOURCEROW") + hook("TRANSACTION") + hook("ONCE") + columns + ");\n" +
			"MAP t, TARGET b, " + columns + ", per_map = MAP.id);" + mode)
		p.drain()
		p.source.sql("INSERT INTO t VALUES (1), (2), (3)", "INSERT INTO t VALUES (4), (5)")
		p.drain()
		p.target.has("SELECT * FROM a ORDER BY 1", "2|2|2|2", "3|3|2|2", "4|4|4|2", "5|5|4|2")
		p.target.has("SELECT * FROM b ORDER BY 1", "1|NULL|NULL|NULL|-1", "2|2|2|2|-1", "3|3|2|2|-1", "4|4|4|2|-1", "5|5|4|2|-1")
		p.target.has("SELECT scope, count(*) FROM calls GROUP BY 1 ORDER BY 1", "MAP|4", "ONCE|1", "SOURCEROW|4", "TRANSACTION|2")
	})
}

const failsOnTwo = `CREATE TABLE calls (hook text, id int);
	CREATE PROCEDURE first(id int) LANGUAGE plpgsql AS $$ BEGIN INSERT INTO calls VALUES ('first', id); IF id = 2 THEN RAISE 'no twos'; END IF; END $$`

func TestErrorPolicies(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode string) {
		t.Parallel()
		for _, c := range []struct {
			policy, rule, rows, calls, discards string
		}{
			{"IGNORE", "", "1,2,3", "first1,second1,second2,first3,second3", ""},
			{"REPORT", "", "1,2,3", "first1,second1,second2,first3,second3", "REPORT"},
			{"RAISE", "REPERROR (P0001, DISCARD)", "1,3", "first1,second1,second2,first3,second3", "DISCARD"},
			{"FINAL", "REPERROR (DEFAULT, IGNORE)", "1,3", "first1,second1,first3,second3", ""},
			{"FATAL", "REPERROR (DEFAULT, DISCARD)", "NULL", "NULL", ""},
			{"RAISE", "", "NULL", "NULL", ""},
		} {
			t.Run(c.policy+c.rule, func(t *testing.T) {
				p := newPipe(t, simpleTable, failsOnTwo)
				p.extract("TABLE t;")
				p.replicat("MAP t, TARGET t, SQLEXEC (SPNAME first, PARAMS (id = id), ERROR " + c.policy + ", TRACE ERROR),\n" +
					"SQLEXEC (ID second, QUERY 'INSERT INTO calls VALUES (''second'', ?)', PARAMS (p1 = id)) " + c.rule + ";" + mode)
				p.drain()
				p.source.sql("INSERT INTO t VALUES (1), (2), (3)")
				if c.rows == "NULL" {
					p.abends("rep.prm:4:18: MAP public.t, TARGET public.t: insert of key (id=2)", "hook first: no twos (SQLSTATE P0001)")
				} else {
					p.drain()
				}
				p.target.has("SELECT string_agg(id::text, ',' ORDER BY id) FROM t", c.rows)
				p.target.has("SELECT string_agg(hook || id, ',' ORDER BY id, hook) FROM calls", c.calls)
				var actions []string
				for _, entry := range p.discards("rep") {
					actions = append(actions, entry.Action)
					contains(t, entry.Error+*entry.After["id"], "no twos (SQLSTATE P0001)2")
				}
				if got := strings.Join(actions, ","); got != c.discards {
					t.Fatalf("discards: %q, want %q", got, c.discards)
				}
				contains(t, p.read("dirrpt/rep.rpt"), `in.id=2 error="no twos`)
				lacks(t, p.read("dirrpt/rep.rpt"), "in.id=1")
			})
		}
	})
}

func TestRoutineSignatures(t *testing.T) {
	p := newPipe(t, "CREATE TABLE t (id int PRIMARY KEY, word text, a text, b text, c text, d text, e text)", `CREATE SCHEMA s;
		CREATE PROCEDURE s.both_ways(id int, INOUT word text, OUT started text, extra text DEFAULT 'default') LANGUAGE plpgsql AS
			$$ BEGIN started := coalesce(started, 'null') || ' ' || extra; word := word || id; END $$;
		CREATE FUNCTION kind(x int) RETURNS text LANGUAGE sql AS $$ SELECT 'int' $$; CREATE FUNCTION kind(x text) RETURNS text LANGUAGE sql AS $$ SELECT 'text' $$;
		CREATE FUNCTION halves(int, OUT low int, OUT high int) LANGUAGE sql AS 'SELECT $1 / 2, $1 - $1 / 2';
		CREATE FUNCTION explode(id int) RETURNS text LANGUAGE plpgsql AS $$ BEGIN IF id = 5 THEN RAISE 'taken'; END IF; RETURN 'fine'; END $$`)
	p.replicat(`MAP t, TARGET t, SQLEXEC (SPNAME s.both_ways, PARAMS (USEDEFAULTS), ON INSERT), SQLEXEC (SPNAME kind, PARAMS (x = id)),
		SQLEXEC (SPNAME halves, PARAMS (p1 = id)), SQLEXEC (SPNAME kind, ID again, PARAMS (x = halves.high)),
		COLMAP (id = id, word = both_ways.word, a = s.both_ways.started, b = kind.RETURN_VALUE, c = @CALL (kind, @CALL (upper, word)), d = halves.high,
			e = @IF (id = 5, 'not called', @CALL (explode, id)));`)
	p.drain()
	p.source.sql("INSERT INTO t VALUES (5, 'w'), (6, 'x')")
	p.drain()
	p.target.has("SELECT * FROM t ORDER BY id", "5|w5|null default|int|text|3|not called", "6|x6|null default|int|text|3|fine")

	for clause, message := range map[string]string{
		"SQLEXEC (SPNAME s.both_ways, PARAMS (id = id))":                    "rep.prm:4:18: parameter word of s.both_ways(id integer, INOUT word text, OUT started text, extra text DEFAULT) is not given",
		"SQLEXEC (SPNAME explode, PARAMS (id = id, idd = 1))":               "rep.prm:4:60: public.explode(id integer) has no input parameter idd",
		"SQLEXEC (SPNAME explod, NOPARAMS)":                                 "rep.prm:4:34: there is no procedure or function explod; did you mean explode?",
		"SQLEXEC (SPNAME halves, PARAMS (p1 = id)), COLMAP (a = halves.hi)": "rep.prm:4:73: hook halves has no output hi",
		"COLMAP (id = id, a = @CALL (halves, id))":                          "@CALL needs one result",
	} {
		p.replicat("MAP t, TARGET t, " + clause + ";")
		contains(t, p.exits(1, "check", "dirprm"), message)
	}
}

func TestMissingInputs(t *testing.T) {
	p := newPipe(t, "CREATE TABLE t (id int PRIMARY KEY, n int, big text); CREATE TABLE calls (hook text, size int)")
	hook := func(id, need string) string {
		return fmt.Sprintf(", SQLEXEC (ID %s, QUERY 'INSERT INTO calls VALUES (''%[1]s'', length(:big))', %s)", id, need)
	}
	p.extract("TABLE t;")
	p.replicat("MAP t, TARGET t" + hook("plain", "PARAMS (big = big)") + ";")
	p.abends("hook plain needs the old value of column big", "trailhook prepare")
	p.replicat("MAP t, TARGET t" + hook("plain", "PARAMS (big = big), ON UPDATE") + ";")
	p.drain()
	p.source.sql("INSERT INTO t VALUES (1, 0, "+bigText+")", "UPDATE t SET n = 1", "DELETE FROM t")
	p.abends("update of key (id=1)", "parameter big: the log does not hold column big", "OPTIONAL or REQUIRED")
	p.replicat("MAP t, TARGET t" + hook("optional", "PARAMS (OPTIONAL big = big), ALLPARAMS REQUIRED") + hook("required", "PARAMS (big = big), ALLPARAMS REQUIRED") + ";")
	p.sync("t")
	p.target.has("TABLE calls", "optional|NULL", "optional|NULL")
}

func TestHookLimits(t *testing.T) {
	t.Parallel()
	for option, message := range map[string]string{
		"'SELECT repeat(''x'', :id * 300) AS v', MAXVARCHARLEN 300":       "output v has 600 characters, and MAXVARCHARLEN is 300",
		"'SELECT repeat(''x'', :id * 300) AS v', PARAMBUFSIZE 400":        "take 601 bytes, and PARAMBUFSIZE is 400",
		"'SELECT pg_sleep((:id - 1) * 100)::text AS v', TIMEOUT 200 MSEC": "statement timeout",
		"'CALL commits(:id, NULL)'":                                       "take COMMIT and ROLLBACK out of the routine",
	} {
		t.Run(option, func(t *testing.T) {
			p := newPipe(t, "CREATE TABLE t (id int PRIMARY KEY, v text)",
				"CREATE PROCEDURE commits(id int, INOUT v text) LANGUAGE plpgsql AS $$ BEGIN IF id = 2 THEN COMMIT; END IF; END $$")
			p.replicat("MAP t, TARGET t, SQLEXEC (ID q, PARAMS (id = id), ON INSERT, QUERY " + option + "), COLMAP (id = id, v = q.v);")
			p.drain()
			p.source.sql("INSERT INTO t VALUES (1), (2)")
			p.abends("key (id=2)", message)
			p.target.has("TABLE t")
		})
	}
}

func TestCacheOutlivesWindowsUntilItExpires(t *testing.T) {
	p := newPipe(t, shop, "INSERT INTO customers VALUES (1, 'old')")
	const lookup = "SQLEXEC (ID %s, QUERY 'SELECT name FROM customers WHERE id = :c', PARAMS (c = customer), CACHE %s, TRACE ALL), "
	p.target.sql("ALTER TABLE orders ADD brief text")
	p.replicat("MAP orders, TARGET orders, " + fmt.Sprintf(lookup, "long", "1 HOURS") + fmt.Sprintf(lookup, "short", "1 MSEC") + "COLMAP (USEDEFAULTS, label = long.name, brief = short.name);")
	a := p.follow()
	p.source.sql("INSERT INTO orders VALUES (1, 1)")
	p.target.await("SELECT label FROM orders", "old")
	p.target.sql("UPDATE customers SET name = 'new'")
	p.source.sql("INSERT INTO orders VALUES (2, 1)")
	p.target.await("SELECT label, brief FROM orders WHERE id = 2", "old|new")
	a.awaitMetrics(`trailhook_hook_cache_hits_total{group="rep",hook="long",table="orders"} 1`)
	contains(t, p.read("dirrpt/rep.rpt"), "hook=short", "in.c=1 out.name=new")
}

func TestHookActsAsAClientWhileRowsDoNot(t *testing.T) {
	p := newPipe(t, audited)
	p.extract("TABLE parent;")
	p.replicat("MAP parent, TARGET parent, SQLEXEC (ID more, QUERY 'INSERT INTO parent VALUES (-:id::int)', PARAMS (id = id));")
	p.drain()
	p.source.sql("INSERT INTO parent VALUES (1), (2)")
	p.drain()
	p.target.has("TABLE audit", "-1", "-2")
}

func TestWritingOnceHookSurvivesRetries(t *testing.T) {
	p := newPipe(t, simpleTable, "CREATE TABLE calls (id int); CREATE SEQUENCE tries", `CREATE PROCEDURE die(id int) LANGUAGE plpgsql AS $$ BEGIN
		IF id IN (2, 4) AND nextval('tries') % 2 = 1 THEN PERFORM pg_terminate_backend(pg_backend_pid()); END IF; END $$`)
	p.extract("TABLE t;")
	p.replicat(`GROUPTRANSOPS 1
		MAP t, TARGET t, SQLEXEC (ID first, QUERY 'INSERT INTO calls VALUES (:id)', PARAMS (id = id), EXEC ONCE), SQLEXEC (SPNAME die, PARAMS (id = id), ERROR IGNORE);`)
	p.drain()
	p.source.sql("INSERT INTO t VALUES (1), (2)", "INSERT INTO t VALUES (3), (4)")
	if output := p.drain(); strings.Count(output, "trying again") != 2 {
		t.Fatalf("want two retries:\n%s", output)
	}
	p.same("t")
	p.target.has("TABLE calls", "1")
}

func TestExplain(t *testing.T) {
	p := newPipe(t, shop, failsOnTwo, "ALTER TABLE customers ADD UNIQUE (name)")
	p.extract("TABLE orders; TABLE customers;")
	p.replicat(mirror + `MAP orders, TARGET orders, SQLEXEC (ID q, QUERY 'SELECT name FROM customers WHERE id = :c', PARAMS (c = customer)),
		SQLEXEC (SPNAME first, PARAMS (id = id)), SQLEXEC (ID r, QUERY 'SELECT random() AS n', NOPARAMS), COLMAP (USEDEFAULTS, label = q.name, customer = r.n);`)
	contains(t, p.run("explain", "dirprm"), "each key's changes merged", "because it has more than one unique",
		"hook q (lookup", "one set query", "reads:   customers", "a delete has no use", "hook first (effect", "pipelined with the rows", "hook r (ordered", "it calls ")
	contains(t, p.run("explain", "--json", "dirprm"), `"id":"q","mode":"lookup"`)
}
