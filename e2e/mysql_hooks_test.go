package e2e

import (
	"testing"
	"time"

	"github.com/trailhook/trailhook/internal/localdb"
)

func TestMySQLLookups(t *testing.T) {
	onMySQL(t, "CREATE TABLE t (id int PRIMARY KEY, code varchar(20))", func(t *testing.T, p *pipe) {
		p.target.sql(`ALTER TABLE t ADD name text, ADD price decimal(6,2), ADD at timestamp(3) NULL, ADD latest int, ADD echo text, ADD ratio double, ADD viewed text;
			CREATE TABLE items (code varchar(20) PRIMARY KEY, id int UNIQUE, name text, price decimal(6,2) zerofill, at timestamp(3) NULL, ratio double);
			CREATE VIEW named AS SELECT id, name FROM items`,
			"INSERT INTO items SELECT CONCAT('C''', n), n, IF(n = 3, NULL, CONCAT('é,', n)), n / 4, '2020-01-02 03:04:05.5', n / 8e0 FROM "+series(40))
		p.replicat("MAP t, TARGET t,\n" +
			"SQLEXEC (ID item, QUERY 'SELECT `name`, i.price cost, at FROM items i # :not this\n WHERE code = :code AND name <> ''it\\''s :not''', PARAMS (code = code)),\n" +
			`SQLEXEC (ID last, QUERY 'SELECT max(id) AS id FROM items WHERE id <= ? AND ? > 0', PARAMS (p1 = id, p2 = id)),
			SQLEXEC (ID echo, QUERY 'SELECT CONCAT(:code, :id + 1) AS v', PARAMS (code = code, id = id)),
			SQLEXEC (ID ratio, QUERY 'SELECT ratio FROM items WHERE id = :id', PARAMS (id = id)),
			SQLEXEC (ID viewed, QUERY 'SELECT name FROM named WHERE id = :id', PARAMS (id = id)),
			COLMAP (USEDEFAULTS, name = item.name, price = item.cost, at = item.at, latest = last.id, echo = echo.v, ratio = ratio.ratio, viewed = viewed.name);`)
		explained := p.run("explain", "dirprm")
		contains(t, explained, "one set query", p.target.name+".items")
		lacks(t, explained, "in order, a round trip")
		p.source.sql("INSERT INTO t SELECT n, CASE n WHEN 5 THEN NULL WHEN 6 THEN 'null' ELSE CONCAT('c''', n) END FROM " + series(50))
		p.drain()
		p.target.has("SELECT * FROM t WHERE id IN (2, 3, 5, 6, 50)", "2|c'2|é,2|0.50|2020-01-02 03:04:05.500|2|c'23|0.25|é,2", "3|c'3|NULL|NULL|NULL|3|c'34|0.375|NULL",
			"5|NULL|NULL|NULL|NULL|5|NULL|0.625|é,5", "6|null|NULL|NULL|NULL|6|null7|0.75|é,6", "50|c'50|NULL|NULL|NULL|40|c'5051|NULL|NULL")
	})
}

const mySQLRoutines = `CREATE TABLE calls (n serial, id int, note text);
	CREATE PROCEDURE split(IN id int, INOUT note varchar(20), OUT twice decimal(6,1), OUT day date) BEGIN
		INSERT INTO calls (id, note) VALUES (id, note); SELECT 1 AS one, 'x' AS letter UNION SELECT 2, NULL; SELECT id AS given;
		IF id = 3 THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'three'; END IF;
		SET note = UPPER(note), twice = id * 2, day = '2020-01-02'; END;
	CREATE FUNCTION parity(id int) RETURNS char(1) DETERMINISTIC RETURN IF(id % 2, 'I', 'V');
	CREATE PROCEDURE commits() BEGIN INSERT INTO calls (id) VALUES (-1); COMMIT; END;
	CREATE PROCEDURE handles() BEGIN DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; RESIGNAL; END; SIGNAL SQLSTATE '45000'; END;
	CREATE PROCEDURE slow(id int) BEGIN INSERT INTO calls (id) VALUES (id); IF id = 2 THEN DO SLEEP(50); END IF; END`

func TestMySQLRoutines(t *testing.T) {
	onMySQL(t, "CREATE TABLE t (id int PRIMARY KEY, note varchar(20))", func(t *testing.T, p *pipe) {
		p.target.sql("ALTER TABLE t ADD twice int, ADD day date", mySQLRoutines)
		contains(t, p.run("procs", "dirprm/rep.prm", p.target.name+".*"), "split(id int, INOUT note varchar(20), OUT twice decimal(6,1), OUT day date)", "parity(id int) RETURNS char(1)")
		contains(t, p.run("call", "--rollback", "dirprm/rep.prm", "split", "id=4", "note=a"), "result set 1", "2    NULL", "result set 2", "note = A", "twice = 8.0", "rolled back")
		contains(t, p.run("call", "dirprm/rep.prm", "parity", "id=4"), "RETURN_VALUE = V")
		contains(t, p.exits(1, "call", "--rollback", "dirprm/rep.prm", "commits"), "error 1399")
		p.target.has("SELECT id FROM calls")

		p.replicat(`MAP t, TARGET t, FILTER (@CALL (parity, id) = 'I'), SQLEXEC (SPNAME split, PARAMS (USEDEFAULTS), ERROR REPORT),
			COLMAP (USEDEFAULTS, note = split.note, twice = split.twice, day = split.day);`)
		p.source.sql("INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c'), (5, NULL)")
		p.drain()
		p.target.has("SELECT * FROM t", "1|A|2|2020-01-02", "3|NULL|NULL|NULL", "5|NULL|10|2020-01-02")
		p.target.has("SELECT id FROM calls ORDER BY n", "1", "5")
		contains(t, p.read("dirrpt/rep.dsc"), "three")

		p.source.sql("DELETE FROM t")
		p.target.sql("DELETE FROM calls")
		p.replicat("MAP t, SQLEXEC (SPNAME commits, NOPARAMS, ON DELETE);")
		p.abends("tried to commit", "take START TRANSACTION, COMMIT")
		p.replicat("MAP t, SQLEXEC (SPNAME handles, NOPARAMS, ON DELETE);")
		p.abends("hides the one that it handled")
		p.replicat("MAP t, SQLEXEC (SPNAME slow, PARAMS (id = id), ON DELETE, TIMEOUT 1 SECONDS, ERROR REPORT);")
		began := time.Now()
		if p.drain(); time.Since(began) > 30*time.Second {
			t.Error("the call was not cancelled")
		}
		p.target.has("SELECT id FROM calls ORDER BY n", "1", "3", "5")
		contains(t, p.read("dirrpt/rep.dsc"), "57014")
	})
}

func TestMySQLExtractHooksAndResultSets(t *testing.T) {
	onMySQL(t, "CREATE TABLE t (id int PRIMARY KEY, note varchar(20))", func(_ *testing.T, p *pipe) {
		p.source.sql(mySQLRoutines)
		p.target.sql("CREATE TABLE letters (one int PRIMARY KEY, letter text, u int UNIQUE); CREATE TABLE counted (n int); CREATE TABLE seen (v text)")
		const tables = `TABLE letters, FROM (SPNAME split, PARAMS (id = 1, note = 'q'), DBOP, RESULTSET 1), KEYCOLS (one);
			TABLE counted, FROM (QUERY 'SELECT count(*) AS n FROM t', NOPARAMS), REPLACE;`
		p.extract("TABLE t, SQLEXEC (SPNAME slow, PARAMS (id = id), ON INSERT);")
		p.source.sql("INSERT INTO t VALUES (1, 'a')")
		p.abends("may write only with DBOP")
		p.extract("TABLE t, SQLEXEC (SPNAME slow, PARAMS (id = id), ON INSERT, DBOP), SQLEXEC (SPNAME parity, PARAMS (id = id)), TOKENS (p = parity.RETURN_VALUE);" + tables)
		p.replicat(`SQLEXEC 'SET @who = ''me'', SESSION group_concat_max_len = 77'
			SQLEXEC 'INSERT INTO seen VALUES (@who)' ONEXIT
			MAP t, TARGET t, SQLEXEC (ID s, QUERY 'SELECT CONCAT(@who, @@group_concat_max_len) AS v', NOPARAMS), COLMAP (id = id, note = @STRCAT (@TOKEN ('p'), s.v));
			MAP letters, TARGET letters; MAP counted, TARGET counted;`)
		p.drain()
		a := p.follow()
		p.target.sql("KILL " + p.target.sql("SELECT max(id) FROM information_schema.processlist WHERE db = DATABASE() AND id <> CONNECTION_ID()"))
		p.source.sql("INSERT INTO t VALUES (4, 'b')")
		p.target.await("SELECT * FROM t", "1|Ime77", "4|Vme77")
		a.stop()
		p.target.has("SELECT one, letter FROM letters", "1|x", "2|NULL")
		p.target.has("SELECT count(*) FROM counted", "1")
		p.target.has("SELECT v FROM seen", "me", "me")
		p.replicat("SQLEXEC 'SET time_zone = ''+02:00'''\nMAP t, TARGET t;")
		p.abends("the SQL changes time_zone")
	})
}

// TestGeneratedKeysSurviveAFailedCall has calls that succeeded run again, after a later one has been undone.
func TestGeneratedKeysSurviveAFailedCall(t *testing.T) {
	onKinds(t, append(mySQLKinds[:2:2], localdb.Postgres), func(t *testing.T, kind localdb.Kind) {
		t.Parallel()
		p := between(t, localdb.Postgres, kind)
		p.source.sql("CREATE TABLE t (id int PRIMARY KEY)")
		p.target.sql("CREATE TABLE parent (made serial PRIMARY KEY, id int NOT NULL UNIQUE); CREATE TABLE child (made bigint, id int CHECK (id <> 7))")
		last := map[bool]string{true: "lastval()", false: "LAST_INSERT_ID()"}[kind == localdb.Postgres]
		p.replicat("MAP t, TARGET parent; MAP t, SQLEXEC (ID c, QUERY 'INSERT INTO child VALUES (" + last + ", :id)', PARAMS (id = id), ON INSERT, ERROR IGNORE);")
		p.drain()
		p.source.sql("INSERT INTO t SELECT generate_series(1, 30)")
		p.drain()
		p.target.has("SELECT count(*) FROM parent JOIN child USING (made, id)", "29")
	})
}
