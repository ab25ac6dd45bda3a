package ddl

import "testing"

func FuzzStatement(f *testing.F) {
	for _, sql := range []string{
		"ALTER TABLE t ADD b enum('x','y') DEFAULT 'x' FIRST, CHANGE a `c` decimal(9,2), DROP PRIMARY KEY, CONVERT TO CHARACTER SET latin1",
		"CREATE TABLE u (id int, KEY k (id(3)), FOREIGN KEY (id) REFERENCES t (id) ON DELETE CASCADE) /*!50100 PARTITION BY HASH (id) */",
		"RENAME TABLE t TO d.u, u TO t", "CREATE UNIQUE INDEX i ON t (a)", "DROP DATABASE d", "CREATE TABLE u LIKE t",
	} {
		f.Add(sql)
	}
	f.Fuzz(func(t *testing.T, sql string) {
		var schema Schema
		for _, text := range []string{"CREATE TABLE t (id int PRIMARY KEY, a varchar(9))", sql} {
			schema.Apply(Statement{Text: text, Database: "d"})
		}
		for _, table := range schema.All() {
			if schema.Table(table.Name) != table {
				t.Fatalf("%s is filed under another name", table.Name)
			}
		}
	})
}
