package e2e

import (
	"strings"
	"testing"

	"github.com/trailhook/trailhook/internal/localdb"
)

func TestMySQLKeys(t *testing.T) {
	onMySQL(t, `CREATE TABLE auto (id int AUTO_INCREMENT PRIMARY KEY, at timestamp(6) DEFAULT now(6) ON UPDATE now(6), n int);
		CREATE TABLE folded (k varchar(9) PRIMARY KEY, u char(3) UNIQUE, n int); CREATE TABLE twins (v varchar(9), f float)`, func(_ *testing.T, p *pipe) {
		p.source.sql("SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO'", "INSERT INTO auto (id) SELECT n - 1 FROM "+series(50), "UPDATE auto SET n = 1", "UPDATE auto SET id = id + 1 ORDER BY id DESC",
			"INSERT INTO auto (id) VALUES (0)", "INSERT INTO folded SELECT CONCAT('k', n), n, 0 FROM "+series(50), "DELETE FROM folded WHERE u < 30",
			"INSERT INTO folded SELECT CONCAT('K', n), n, 1 FROM "+series(29), "UPDATE folded SET k = UPPER(k), n = 2",
			"INSERT INTO twins VALUES ('a', 3.14), ('A', 3.14), ('a ', 3.14), ('A', 3.14)", "DELETE FROM twins WHERE HEX(v) = '41' LIMIT 1", "UPDATE twins SET f = 1 WHERE HEX(v) = '6120'")
		p.sync("auto", "folded", "twins")
	})
}

func TestMySQLFailuresAreNarrowedDown(t *testing.T) {
	onMySQL(t, "CREATE TABLE t (id int PRIMARY KEY, n int, secret varchar(20) UNIQUE); CREATE TABLE u (id int PRIMARY KEY, n int)", func(t *testing.T, p *pipe) {
		p.source.sql("INSERT INTO u SELECT n, 0 FROM " + series(300))
		p.drain()
		p.target.sql("DELETE FROM u WHERE id = 77; INSERT INTO t VALUES (0, 0, 'hush''hush')")
		p.source.sql("UPDATE u SET n = id % 2")
		p.abends("update of key (id=77)", "no row was found")
		p.target.has("SELECT count(*), sum(n) FROM u", "299|0")
		p.replicat("REPERROR (1403, DISCARD)\n" + p.mirror())
		p.source.sql("INSERT INTO t SELECT n, n, IF(n = 9, 'hush''hush', n) FROM " + series(100))
		lacks(t, p.abends("insert of key (id=9)", "column secret", "23505", "error 1062"), "hush")
		p.target.has("SELECT count(*), sum(n) FROM u", "299|149")
		p.replicat("REPERROR (1062, DISCARD)\n" + p.mirror())
		p.drain()
		p.target.has("SELECT count(*) FROM t", "100")
		p.target.sql("DELETE FROM t WHERE id = 0; INSERT INTO u VALUES (77, 0)")
		p.run("discards", "replay", "dirprm/rep.prm")
		p.same("t", "u")
		p.run("remove", "dirprm")
		p.target.has("SELECT count(*) FROM trailhook_checkpoint", "0")
	})
}

func TestMySQLTargetsThatAreRefused(t *testing.T) {
	onMySQL(t, counters+"; CREATE TABLE audit (id int)", func(t *testing.T, p *pipe) {
		a := p.follow()
		p.source.sql("INSERT INTO t VALUES (1, 1)")
		p.target.await("SELECT id FROM t", "1")
		p.both("CREATE TRIGGER noting AFTER DELETE ON t FOR EACH ROW INSERT INTO audit VALUES (OLD.id)")
		p.source.sql("DELETE FROM t")
		contains(t, a.abended(), "trigger noting", "SUPPRESSTRIGGERS", "NOSUPPRESSTRIGGERS")
		p.target.has("SELECT id FROM audit")
		p.replicat("DBOPTIONS SUPPRESSTRIGGERS\n" + p.mirror())
		p.abends("no GRANT lets")
		p.replicat("DBOPTIONS NOSUPPRESSTRIGGERS\nMAP t, TARGET t;")
		p.sync("t", "audit")
		p.source.sql("TRUNCATE t")
		p.abends("would fire trigger noting")
		p.target.sql("DROP TRIGGER noting; ALTER TABLE t ENGINE = MyISAM")
		p.abends("uses the engine myisam", "ENGINE = InnoDB")
		p.target.sql("ALTER TABLE t ENGINE = InnoDB")
		p.target.sql("CREATE USER " + p.target.name + " IDENTIFIED BY 'secret'; GRANT SELECT, INSERT ON " + p.target.name + ".* TO " + p.target.name)
		p.target.url = strings.Replace(p.target.url, "admin:"+p.target.server.Password, p.target.name+":secret", 1)
		p.replicat("MAP t, TARGET t;")
		contains(t, p.exits(1, "check", "dirprm"), "lacks UPDATE, DELETE", "GRANT UPDATE, DELETE", "checkpoint table")
	})
}

func TestRowsLargerThanAPacket(t *testing.T) {
	t.Parallel()
	p := between(t, localdb.Postgres, localdb.MariaDB)
	p.source.sql("CREATE TABLE t (id int PRIMARY KEY, body text)")
	p.target.sql("CREATE TABLE t (id int PRIMARY KEY, body longtext)")
	p.drain()
	p.source.sql("INSERT INTO t SELECT g, repeat('''', 600000) FROM generate_series(1, 40) g", "INSERT INTO t VALUES (0, repeat('x', 22000000))")
	p.abends("key (id=0)", "max_allowed_packet")
	p.target.has("SELECT sum(length(body)) FROM t", "24000000")
}

const family = `CREATE TABLE parent (id int PRIMARY KEY, code varchar(9) NOT NULL UNIQUE);
	CREATE TABLE child (id int NOT NULL, parent int NOT NULL, PRIMARY KEY (parent, id), FOREIGN KEY (parent) REFERENCES parent (id) ON DELETE CASCADE ON UPDATE CASCADE);
	CREATE TABLE grandchild (id int PRIMARY KEY, parent int, child int, FOREIGN KEY (parent, child) REFERENCES child (parent, id) ON DELETE CASCADE ON UPDATE CASCADE);
	CREATE TABLE friend (id int PRIMARY KEY, code varchar(9), FOREIGN KEY (code) REFERENCES parent (code) ON DELETE SET NULL ON UPDATE SET NULL);
	CREATE TABLE tree (id int PRIMARY KEY, up int, FOREIGN KEY (up) REFERENCES tree (id) ON DELETE CASCADE)`

var familyTables = []string{"parent", "child", "grandchild", "friend", "tree"}

var familyWork = []string{
	`INSERT INTO parent VALUES (1, 'a'), (2, 'b'), (3, 'c'), (4, 'd'); INSERT INTO child VALUES (1, 1), (2, 1), (1, 2), (1, 3), (1, 4);
	INSERT INTO grandchild VALUES (1, 1, 2), (2, 2, 1), (3, 3, 1), (4, 4, 1); INSERT INTO friend VALUES (1, 'a'), (2, 'b'), (3, 'c')`,
	"INSERT INTO tree VALUES (1, NULL), (2, 1), (3, 2), (4, 3), (5, 4), (6, NULL), (7, 6)",
	"DELETE FROM parent WHERE id = 1", "UPDATE parent SET id = 20 WHERE id = 2", "UPDATE parent SET code = 'z' WHERE id = 3", "DELETE FROM tree WHERE id = 2",
	"UPDATE grandchild SET id = 22 WHERE id = 2",
}

func TestUnloggedCascades(t *testing.T) {
	onKinds(t, mySQLKinds, func(t *testing.T, kind localdb.Kind) {
		t.Parallel()
		p := between(t, kind, kind, family)
		p.extract("TABLE child;")
		p.abends("changes rows of "+p.source.name+".child without logging them", "capture "+p.source.name+".parent too")
		p.extract("TABLE " + p.source.name + ".*;")
		p.replicat("INSERTALLRECORDS\nMAP child, TARGET child;")
		p.abends("this MAP needs each row that is changed")
		p.replicat(p.mirror())
		bare := *p
		bare.target = newDatabase(t, serverOf(t, localdb.Postgres))
		bare.target.sql("CREATE TABLE kids (number int, parent int); CREATE TABLE grandchild (id int PRIMARY KEY, parent int, child int)")
		p.write("dirprm/bare.prm", "REPLICAT bare\nTARGETDB '"+bare.target.url+"'\nMAP child, TARGET kids, COLMAP (USEDEFAULTS, number = id); MAP grandchild, TARGET grandchild;")
		p.drain()
		p.source.sql(familyWork...)
		p.source.sql("SET foreign_key_checks = 0; DELETE FROM parent WHERE id = 4; TRUNCATE parent; SET foreign_key_checks = 1")
		p.sync(familyTables...)
		bare.same("grandchild")
		bare.target.has("SELECT * FROM kids ORDER BY parent", "1|3", "1|4", "1|20")
	})
}

func TestMirroredTriggersOnPostgres(t *testing.T) {
	t.Parallel()
	p := between(t, localdb.MariaDB, localdb.Postgres, family, "CREATE TABLE audit (id int)")
	p.source.sql("CREATE TRIGGER noting AFTER DELETE ON parent FOR EACH ROW INSERT INTO audit VALUES (OLD.id)")
	p.target.sql(`CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO audit VALUES (OLD.id); RETURN NULL; END $$;
		CREATE TRIGGER noting AFTER DELETE ON parent FOR EACH ROW EXECUTE FUNCTION note()`)
	p.drain()
	p.source.sql(familyWork...)
	p.sync(append(familyTables[:5:5], "audit")...)
}
