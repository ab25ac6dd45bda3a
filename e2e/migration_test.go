package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trailhook/trailhook/internal/localdb"
)

// migrating returns a pipe to an empty target, with the files that init writes.
func migrating(t *testing.T, source, target *localdb.Server, schema ...string) *pipe {
	t.Helper()
	p := portablePipe(t, source, target)
	for _, text := range schema {
		if p.target.lacksCapture() && slices.Contains(mySQLKinds, source.Kind) { // Babelfish has no identity of 20 digits.
			text = strings.ReplaceAll(text, " serial", " int AUTO_INCREMENT")
		}
		p.source.sql(text)
	}
	must(t, os.RemoveAll(filepath.Join(p.home, "dirprm")))
	p.run("init", "--source", p.source.url, "--target", p.target.url)
	return p
}

// edit replaces a part of a group's file.
func (p *pipe) edit(group, old, replacement string) {
	p.t.Helper()
	path := "dirprm/" + group + ".prm"
	contains(p.t, p.read(path), old)
	p.write(path, strings.Replace(p.read(path), old, replacement, 1))
}

func (d *database) exists(table string) bool {
	_, err := d.try("SELECT 1 FROM " + table)
	return err == nil
}

func (p *pipe) verified(args ...string) string {
	p.t.Helper()
	output := p.run(append([]string{"verify", "dirprm"}, args...)...)
	lacks(p.t, output, "not judged")
	return output
}

// writer changes rows all over the tables of belongings, and moves keys both ways.
type writer struct {
	*database
	random *rand.Rand
	rows   int
	next   int
}

const belongings = `CREATE TABLE owners (id int PRIMARY KEY, email varchar(40) NOT NULL UNIQUE, n int NOT NULL DEFAULT 7, pad varchar(900));
	CREATE TABLE things (region varchar(9) NOT NULL, code varchar(20) NOT NULL, owner int, n int, pad varchar(900), PRIMARY KEY (code, region), FOREIGN KEY (owner) REFERENCES owners (id));
	CREATE INDEX things_n ON things (n);
	CREATE TABLE notes (n int, v varchar(9)); CREATE TABLE tickets (id serial PRIMARY KEY, v varchar(9))`

func fillBelongings(rows int) []string {
	pad := "'" + strings.Repeat("x", 800) + "'"
	numbers := fmt.Sprintf("(SELECT 100 * a.n + b.n - 100 AS n FROM (SELECT n FROM %s) a, (SELECT n FROM %s) b) numbers", series(rows/100), series(100))
	return []string{
		"INSERT INTO owners SELECT n, concat('o', n), 0, " + pad + " FROM " + numbers,
		"INSERT INTO things SELECT 'é', concat(CASE WHEN n % 2 = 0 THEN 'a' ELSE 'B' END, n), n, 0, " + pad + " FROM " + numbers,
		"INSERT INTO notes SELECT n % 50, 'old' FROM " + numbers, "INSERT INTO tickets (v) VALUES ('a'), ('b'), ('c')", "DELETE FROM tickets WHERE v = 'c'",
	}
}

func (w *writer) write() {
	w.next++
	id, fresh := 1+w.random.IntN(w.rows), w.rows+w.next
	code := func(n int) string { return fmt.Sprintf("'%c%d'", "aB"[n%2], n) }
	w.sql([]string{
		fmt.Sprintf("BEGIN; UPDATE owners SET n = n + 1 WHERE id = %d; UPDATE things SET n = n + 1 WHERE code = %s; COMMIT", id, code(id)),
		fmt.Sprintf("BEGIN; INSERT INTO owners (id, email) VALUES (%d, 'o%[1]d'); INSERT INTO notes VALUES (%d, 'new'); COMMIT", fresh*(1-w.next%2*2), id%50),
		fmt.Sprintf("UPDATE things SET code = %s WHERE code = %s", code(fresh), code(id)),
		fmt.Sprintf("DELETE FROM things WHERE code = %s", code(id)),
		fmt.Sprintf("INSERT INTO things VALUES ('ü', %s, NULL, 0, NULL)", code(fresh)),
		fmt.Sprintf("BEGIN; UPDATE things SET owner = NULL WHERE owner = %d; UPDATE owners SET id = %d WHERE id = %[1]d; COMMIT", id, -fresh),
		fmt.Sprintf("UPDATE notes SET v = 'seen' WHERE n = %d AND v = 'new'", id%50),
	}[w.random.IntN(7)])
}

func (w *writer) writeFor(length time.Duration) {
	for end := time.Now().Add(length); time.Now().Before(end); time.Sleep(2 * time.Millisecond) {
		w.write()
	}
}

// TestPairsMigrate takes the four steps while the source is written to, and kills the agent at every phase.
func TestPairsMigrate(t *testing.T) {
	onPairs(t, func(t *testing.T, source, target *localdb.Server) {
		w := &writer{random: rand.New(rand.NewPCG(5, 6)), rows: 5000}
		if source.Kind == localdb.SQLServer || target.Kind == localdb.SQLServer {
			w.rows = 1500
		}
		p := migrating(t, source, target, append([]string{belongings}, fillBelongings(w.rows)...)...)
		w.database = p.source
		p.target.sql("CREATE TABLE calls (id int, loaded int)")
		p.edit("rep", "-- A target", "MAP tickets, TARGET tickets, SQLEXEC (ID once, QUERY 'INSERT INTO calls VALUES (:id, :l)', PARAMS (id = id, l = @GETENV ('RECORD', 'LOAD')), ON INSERT);\n--")
		p.prepare()
		for round := range 8 {
			a := p.start("run", "dirprm")
			w.writeFor(time.Duration(100+50*round+w.random.IntN(100)) * time.Millisecond)
			a.kill()
			lacks(t, a.output(), "abended")
		}
		p.drain()
		p.source.sql("INSERT INTO tickets (v) VALUES ('d')")
		a, done := p.follow(), make(chan struct{})
		verifying := p.start("verify", "dirprm")
		go func() {
			defer close(done)
			_ = verifying.process.Wait()
		}()
		for busy := true; busy; {
			select {
			case <-done:
				busy = false
			default:
				w.writeFor(10 * time.Millisecond)
			}
		}
		if strings.Contains(verifying.output(), "stopped") || verifying.process.ProcessState.ExitCode() != 0 {
			t.Fatalf("rows in flight have raised an alarm:\n%s\n%s", verifying.output(), a.output())
		}
		contains(t, p.run("cutover", "--quiet", "100ms", "dirprm"), "The target is ready")
		a.stop()
		p.same("owners", "things", "notes", "tickets")
		p.target.has("SELECT id, loaded FROM calls ORDER BY id", "1|1", "2|1", "4|0")
		p.target.sql("INSERT INTO tickets (v) VALUES ('e')", "INSERT INTO owners (id, email) VALUES (0, 'zero')")
		p.target.has("SELECT count(*) FROM tickets, owners WHERE tickets.id > 4 AND owners.id = 0 AND n = 7", "1")
		for _, refused := range []string{"INSERT INTO owners (id, email) VALUES (999999, 'zero')", "INSERT INTO things (region, code, owner) VALUES ('x', 'x', 999999)"} {
			if _, err := p.target.try(refused); err == nil {
				t.Errorf("the target takes %s", refused)
			}
		}
	})
}

const sampleInPostgres = `CREATE SCHEMA "Back Office"; CREATE TYPE rating AS ENUM ('G', 'PG', 'it''s R'); CREATE DOMAIN year AS int CHECK (VALUE > 1900);
	CREATE TYPE place AS (x int, kind rating); CREATE SEQUENCE invoices START 500; CREATE FUNCTION lucky() RETURNS int LANGUAGE sql AS 'SELECT 7';
	CREATE TABLE film (id serial PRIMARY KEY, title text NOT NULL COLLATE "C", rated rating DEFAULT 'G', made year, tags text[], spot place, price numeric(5, 2) NOT NULL DEFAULT 4.99 CHECK (price >= 0),
		twice numeric(6, 2) GENERATED ALWAYS AS (price * 2) STORED, luck int DEFAULT lucky(), doc jsonb NOT NULL DEFAULT 'null', poster bytea, seen timestamp DEFAULT now(), fresh boolean DEFAULT true);
	CREATE UNIQUE INDEX film_title ON film (lower(title)); CREATE INDEX film_made ON film (made DESC) WHERE made > 2000;
	CREATE TABLE store (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, manager bigint); CREATE TABLE staff (id bigint PRIMARY KEY, store int NOT NULL REFERENCES store, boss bigint REFERENCES staff);
	ALTER TABLE store ADD FOREIGN KEY (manager) REFERENCES staff DEFERRABLE INITIALLY DEFERRED;
	CREATE TABLE payment (id int, paid date, film int REFERENCES film ON DELETE CASCADE, PRIMARY KEY (id, paid)) PARTITION BY RANGE (paid);
	CREATE TABLE payment_old PARTITION OF payment FOR VALUES FROM (MINVALUE) TO ('2020-01-01'); CREATE TABLE payment_new PARTITION OF payment FOR VALUES FROM ('2020-01-01') TO ('2030-01-01');
	CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END'; CREATE TRIGGER touch BEFORE UPDATE ON film FOR EACH ROW EXECUTE FUNCTION touch();
	INSERT INTO film (title, rated, made, tags, spot, doc, poster) VALUES ('Één', 'it''s R', 2001, '{a,"b c"}', '(1,PG)', '{"b": [1.50, null], "a": "é"}', '\x00ff'), ('Two', DEFAULT, NULL, NULL, NULL, DEFAULT, '');
	INSERT INTO store DEFAULT VALUES; INSERT INTO staff VALUES (2, 1, NULL), (1, 1, 2); UPDATE store SET manager = 1; INSERT INTO payment VALUES (1, '2019-05-05', 1), (2, '2024-02-29', 2); SELECT nextval('invoices')`

const sampleInMySQL = "CREATE TABLE film (id serial PRIMARY KEY, title varchar(99) CHARSET latin1 NOT NULL, rated enum('G', 'PG', 'it''s R') DEFAULT 'G', made year, tags set('a', 'b')," + `
		price decimal(5, 2) NOT NULL DEFAULT 4.99 CHECK (price >= 0), twice decimal(6, 2) AS (price * 2) STORED, half decimal(6, 3) AS (price / 2), secret int INVISIBLE DEFAULT 3, doc json, poster blob,
		seen timestamp(3) NULL DEFAULT CURRENT_TIMESTAMP(3) ON UPDATE CURRENT_TIMESTAMP(3), fresh boolean DEFAULT true, weight float, about text, UNIQUE (title), KEY prefix (about(9)), FULLTEXT (about));
	CREATE TABLE store (id int AUTO_INCREMENT PRIMARY KEY, manager bigint); CREATE TABLE staff (id bigint PRIMARY KEY, store int NOT NULL, boss bigint,
		FOREIGN KEY (store) REFERENCES store (id), FOREIGN KEY (boss) REFERENCES staff (id) ON DELETE SET NULL); ALTER TABLE store ADD FOREIGN KEY (manager) REFERENCES staff (id);
	CREATE TABLE payment (id int, paid date, film int, PRIMARY KEY (id, paid)) PARTITION BY RANGE (YEAR(paid)) (PARTITION old VALUES LESS THAN (2020), PARTITION new VALUES LESS THAN MAXVALUE);
	INSERT INTO film (title, rated, made, tags, secret, doc, poster, weight) VALUES ('Één', 'it''s R', 2001, 'a,b', 9, '{"b": [1.5, null], "a": "é"}', X'00ff', 1.2345678), ('Two', DEFAULT, NULL, NULL, 8, 'null', '', NULL);
	INSERT INTO store VALUES (); INSERT INTO staff VALUES (2, 1, NULL), (1, 1, 2); UPDATE store SET manager = 1; INSERT INTO payment VALUES (1, '2019-05-05', 1), (2, '2024-02-29', 2)`

const sampleInSQLServer = `CREATE TABLE film (id int IDENTITY PRIMARY KEY, title nvarchar(99) NOT NULL UNIQUE, rated varchar(9) DEFAULT 'G', price decimal(5, 2) NOT NULL DEFAULT 4.99 CHECK (price >= 0),
		twice AS price * 2 PERSISTED, poster varbinary(max), seen datetime2(6) DEFAULT SYSDATETIME(), fresh bit DEFAULT 1, fee money, tag uniqueidentifier);
	CREATE TABLE store (id int IDENTITY PRIMARY KEY, manager bigint); CREATE TABLE staff (id bigint PRIMARY KEY, store int NOT NULL REFERENCES store (id), boss bigint REFERENCES staff (id));
	ALTER TABLE store ADD FOREIGN KEY (manager) REFERENCES staff (id); CREATE TABLE payment (id int, paid date, film int REFERENCES film (id) ON DELETE CASCADE, PRIMARY KEY (id, paid))
GO
	INSERT INTO film (title, poster, fee, tag) VALUES (N'Één', 0x00ff, 1.5, NEWID()), ('Two', NULL, NULL, NULL);
	INSERT INTO store DEFAULT VALUES; INSERT INTO staff VALUES (2, 1, NULL), (1, 1, 2); UPDATE store SET manager = 1; INSERT INTO payment VALUES (1, '2019-05-05', 1), (2, '2024-02-29', 2)`

var samples = map[localdb.Kind]string{localdb.Postgres: sampleInPostgres, localdb.MySQL: sampleInMySQL, localdb.MariaDB: sampleInMySQL, localdb.SQLServer: sampleInSQLServer}

func TestPairsCreateSampleSchema(t *testing.T) {
	onPairs(t, func(t *testing.T, source, target *localdb.Server) {
		p := migrating(t, source, target, samples[source.Kind])
		printed := p.run("prepare", "--print", "dirprm")
		if contains(t, printed, "CREATE TABLE", "FOREIGN KEY", "after the load"); p.target.exists("film") {
			t.Fatal("--print has made a table")
		}
		p.prepare()
		output := p.drain()
		p.source.sql("UPDATE film SET price = 1 WHERE id = 2", "INSERT INTO staff VALUES (3, 1, 1)", "DELETE FROM payment WHERE id = 1")
		lacks(t, output+p.drain(), "is not carried over:")
		contains(t, p.verified(), "film: the same, 2 rows", "staff: the same, 3 rows", "payment: the same, 1 rows")
		p.run("cutover", "--quiet", "0s", "dirprm")
		p.target.sql("INSERT INTO film (title) VALUES ('Three')")
		p.target.has("SELECT rated, price FROM film WHERE id > 2 AND seen IS NOT NULL AND fresh IS NOT NULL", "G|4.99")
		for _, refused := range []string{"INSERT INTO film (title) VALUES (NULL)", "UPDATE staff SET store = 9", "UPDATE store SET manager = 9"} {
			if _, err := p.target.try(refused); err == nil {
				t.Errorf("the target takes %s", refused)
			}
		}
		if source.Kind == target.Kind {
			p.target.has("SELECT count(*) FROM film WHERE id > 2 AND twice = 9.98", "1")
			if _, err := p.target.try("UPDATE film SET price = -1"); err == nil {
				t.Error("the check has not been carried over")
			}
		}
		if source.Kind == localdb.Postgres && target.Kind == localdb.Postgres {
			contains(t, printed, "Not carried over to public.film: trigger touch", "the default of luck")
			p.target.has("SELECT nextval('invoices'), (SELECT count(*) FROM payment_new), (SELECT count(*) FROM pg_indexes WHERE tablename = 'film')", "501|1|3")
		}
	})
}
