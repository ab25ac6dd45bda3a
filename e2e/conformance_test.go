package e2e

import (
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/trailhook/trailhook/internal/localdb"
	"github.com/trailhook/trailhook/internal/seeded"
)

// onPairs runs a test from each kind of server to each. Its SQL must suit them all.
func onPairs(t *testing.T, test func(t *testing.T, source, target *localdb.Server)) {
	t.Parallel()
	for _, source := range allKinds {
		for _, target := range allKinds {
			t.Run(source.String()+" to "+target.String(), func(t *testing.T) {
				t.Parallel()
				test(t, serverOf(t, source), serverOf(t, target))
			})
		}
	}
}

// inTSQL respells the portable SQL. A captured table can't be truncated there, and no cascade may lead back to its own table.
var inTSQL = strings.NewReplacer(" varchar(", " nvarchar(", "'it''s", "N'it''s", "BEGIN;", "BEGIN TRANSACTION;", "TRUNCATE TABLE", "DELETE FROM", " serial", " int IDENTITY",
	", FOREIGN KEY (up) REFERENCES tree (id) ON DELETE CASCADE", "")

var foreignKey = regexp.MustCompile(`, FOREIGN KEY [^;]*(CASCADE|NULL)`)

// portablePipe leaves foreign keys out of a SQL Server target, which can't switch them off.
func portablePipe(t *testing.T, source, target *localdb.Server, schema ...string) *pipe {
	p := pipeOn(t, source, target)
	p.source.portable, p.target.portable = true, true
	for _, text := range schema {
		if p.source.lacksCapture() { // Its triggers would note the second level of a cascade twice.
			text = strings.Replace(text, ", FOREIGN KEY (parent, child) REFERENCES child (parent, id) ON DELETE CASCADE ON UPDATE CASCADE", "", 1)
		}
		if p.source.sql(text); p.target.is(localdb.SQLServer) {
			text = foreignKey.ReplaceAllString(text, "")
		}
		p.target.sql(text)
	}
	return p
}

func TestPairsMirror(t *testing.T) {
	onPairs(t, func(t *testing.T, source, target *localdb.Server) {
		p := portablePipe(t, source, target, family, `CREATE TABLE t (id bigint PRIMARY KEY, name varchar(40), amount decimal(12, 2), day date);
			CREATE TABLE keyless (n int, v varchar(9)); CREATE TABLE pairs (a int, b varchar(9), n int, PRIMARY KEY (a, b))`)
		p.prepare()
		p.source.sql(familyWork...)
		p.source.sql("INSERT INTO t SELECT n, 'it''s é😀', n * 1.25, '2024-02-29' FROM "+series(200), "UPDATE t SET amount = -amount, name = NULL WHERE id < 100",
			"UPDATE t SET id = id + 1000 WHERE id > 150", "DELETE FROM t WHERE id % 3 = 0",
			"INSERT INTO keyless VALUES (1, 'a'), (1, 'a'), (NULL, 'b')", "UPDATE keyless SET v = 'c' WHERE n IS NULL",
			"INSERT INTO pairs SELECT n, 'x', 0 FROM "+series(90), "TRUNCATE TABLE pairs", "INSERT INTO pairs SELECT n, 'y', 0 FROM "+series(60), "DELETE FROM pairs WHERE a > 20")
		p.sync(append(familyTables[:5:5], "t", "keyless", "pairs")...)
		p.source.sql("DELETE FROM keyless WHERE n = 1")
		p.sync("keyless")
	})
}

// TestPairsSurviveKills moves money while the agent is killed, and a reader checks that it only ever sees whole transactions.
func TestPairsSurviveKills(t *testing.T) {
	onPairs(t, func(t *testing.T, source, target *localdb.Server) {
		p := portablePipe(t, source, target, "CREATE TABLE accounts (id int PRIMARY KEY, balance int); CREATE TABLE moves (amount int)", "INSERT INTO accounts SELECT n, 0 FROM "+series(50))
		p.target.sql("CREATE TABLE calls (amount int)")
		p.replicat(p.mirror() + "MAP moves, TARGET moves, SQLEXEC (ID once, QUERY 'INSERT INTO calls VALUES (?)', PARAMS (p1 = amount));")
		p.prepare()
		random := rand.New(rand.NewPCG(3, 4))
		for range 5 {
			a := p.start("run", "dirprm")
			for end := time.Now().Add(time.Duration(random.IntN(500)) * time.Millisecond); time.Now().Before(end); time.Sleep(2 * time.Millisecond) {
				p.source.sql(fmt.Sprintf("BEGIN; UPDATE accounts SET balance = balance + %d WHERE id = %d; INSERT INTO moves VALUES (%[1]d); COMMIT", 1+random.IntN(99), 1+random.IntN(50)))
				p.target.has("SELECT sum(balance) - (SELECT coalesce(sum(amount), 0) FROM moves), sum(balance) - (SELECT coalesce(sum(amount), 0) FROM calls) FROM accounts", "0|0")
			}
			a.kill()
			lacks(t, a.output(), "abended")
		}
		p.sync("accounts", "moves")
		p.target.has("SELECT count(*) FROM calls", p.source.sql("SELECT count(*) FROM moves"))
	})
}

// recorders make a procedure that writes what it sees, and then fails for one row.
var recorders = map[localdb.Kind]string{
	localdb.MySQL: mySQLRecorder, localdb.MariaDB: mySQLRecorder,
	localdb.SQLServer: `CREATE PROCEDURE record @given int, @v varchar(9) OUTPUT AS BEGIN SET @v = (SELECT count(*) FROM a);
		INSERT INTO effects (id, seen) VALUES (@given, @v); IF @given = 11 RAISERROR ('eleven', 16, 1) END`,
	localdb.Postgres: `CREATE PROCEDURE record(given int, INOUT v text) LANGUAGE plpgsql AS $$ BEGIN v := (SELECT count(*) FROM a);
		INSERT INTO effects (id, seen) VALUES (given, v); IF given = 11 THEN RAISE 'eleven'; END IF; END $$`,
}

const mySQLRecorder = `CREATE PROCEDURE record(given int, INOUT v text) BEGIN SET v = (SELECT count(*) FROM a);
	INSERT INTO effects (id, seen) VALUES (given, v); IF given = 11 THEN SIGNAL SQLSTATE '45000'; END IF; END`

func drawPortable(t *rapid.T) (s scenario) {
	s.replicat = pick(t, "rules", "", "REPERROR (DEFAULT, DISCARD)\n", "REPERROR (DEFAULT, DISCARD)\nHANDLECOLLISIONS\n")
	for _, table := range []string{"a", "b"} {
		key := pick(t, "key", "PRIMARY KEY (id)", "PRIMARY KEY (id)", "PRIMARY KEY (part, id)", "PRIMARY KEY (id), UNIQUE (u)", "CHECK (id = id)")
		columns := "CREATE TABLE " + table + " (id int NOT NULL, part varchar(3) NOT NULL DEFAULT 'p', u int, n int, "
		s.schema = append(s.schema, columns+key+")")
		s.target = append(s.target, columns+"extra varchar(99), "+key+pick(t, "check", "", "", ", CHECK (n <> 13)")+")", pick(t, "stray", "", "", "INSERT INTO "+table+" (id) VALUES (17)"))
		hook, value := "", "'none'"
		if call := pick(t, "call", "", "QUERY 'SELECT sum(n) AS v FROM a WHERE id = :given'", "QUERY 'SELECT max(n) AS v FROM b WHERE id <= :given'",
			"QUERY 'SELECT count(*) AS v FROM effects WHERE id = :given'", "SPNAME record, PARAMS (v = '')"); call != "" {
			hook = fmt.Sprintf("SQLEXEC (ID h, %s, PARAMS (given = id), EXEC %s, ERROR %s), ", call, pick(t, "scope", "MAP", "MAP", "TRANSACTION"), pick(t, "policy", "IGNORE", "REPORT", "RAISE"))
			value = pick(t, "value", "h.v", "h.v", value)
		}
		s.replicat += fmt.Sprintf("MAP %s, TARGET %[1]s, %sCOLMAP (USEDEFAULTS, extra = %s);\n", table, strings.ReplaceAll(hook, "ID h", "ID h"+table), strings.Replace(value, "h.", "h"+table+".", 1))
	}
	for range rapid.IntRange(5, 16).Draw(t, "changes") {
		from := rapid.IntRange(1, 30).Draw(t, "from")
		rows := fmt.Sprintf("WHERE id BETWEEN %d AND %d", from, from+rapid.SampledFrom([]int{0, 3, 40}).Draw(t, "span"))
		fill := "INSERT INTO TBL (id, u, n) SELECT n, n, n % 12 FROM " + series(60) + " WHERE n NOT IN (SELECT id FROM TBL) ORDER BY n"
		s.work = append(s.work, strings.ReplaceAll(pick(t, "change", fill, fill, "UPDATE TBL SET n = n + 1 "+rows, "UPDATE TBL SET n = n + 2 "+rows+"; UPDATE TBL SET n = n - 2 "+rows,
			"UPDATE TBL SET id = -id "+rows+"; UPDATE TBL SET id = -id WHERE id < 0", "DELETE FROM TBL "+rows, "TRUNCATE TABLE TBL"), "TBL", pick(t, "table", "a", "b")))
	}
	s.kills = []time.Duration{time.Duration(rapid.IntRange(20, 200).Draw(t, "kill after")) * time.Millisecond}
	return s
}

func TestPairsBatchedEqualsPlain(t *testing.T) {
	cases := seeded.Cases(4)
	onPairs(t, func(t *testing.T, source, target *localdb.Server) {
		for number := range cases {
			s := rapid.Custom(drawPortable).Example(int(crc32.ChecksumIEEE([]byte(t.Name()))) + number)
			fast := portablePipe(t, source, target)
			plain := *fast
			plain.target = newDatabase(t, target)
			plain.target.portable = true
			fast.source.sql(s.schema...)
			for _, p := range []*pipe{fast, &plain} {
				p.target.sql(append(s.target, "CREATE TABLE effects (n serial PRIMARY KEY, id int, seen varchar(99))", recorders[target.Kind])...)
			}
			fast.replicat(s.replicat)
			fast.write("dirprm/plain.prm", fmt.Sprintf("REPLICAT plain\nTARGETDB '%s'\nNOBATCHSQL\n%s", plain.target.url, s.replicat))
			fast.prepare()
			fast.source.sql(s.work...)
			fast.run("extract", "--drain", "dirprm/ext.prm")
			a := fast.start("replicat", "dirprm/rep.prm")
			time.Sleep(s.kills[0])
			a.kill()
			if got, want := fast.portableOutcome("rep"), plain.portableOutcome("plain"); got != want {
				t.Fatalf("%s\n%s\nbatched:\n%s\nplain:\n%s", s.replicat, s.target, got, want)
			}
		}
	})
}

func (p *pipe) portableOutcome(group string) string {
	output, _ := p.attempt("replicat", "--drain", "dirprm/"+group+".prm")
	lacks(p.t, output, "matches no table")
	parts := []string{abendMessage.FindString(output), p.target.contents("a"), p.target.contents("b"), p.target.sql("SELECT id, seen FROM effects ORDER BY n")}
	var discards []string
	for _, entry := range p.discards(group) {
		discards = append(discards, fmt.Sprint(entry.Position, entry.Change, entry.Action, entry.Hook, entry.Error))
	}
	slices.Sort(discards)
	return strings.NewReplacer("plain", "rep", p.target.name, "db").Replace(strings.Join(append(parts, discards...), "\n--\n"))
}
