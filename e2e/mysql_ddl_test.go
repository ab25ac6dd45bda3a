package e2e

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/trailhook/trailhook/internal/db/mysql/ddl"
	"github.com/trailhook/trailhook/internal/localdb"
	"github.com/trailhook/trailhook/internal/seeded"
	"github.com/trailhook/trailhook/trail/change"
)

var (
	spelledTypes = []string{
		"INTEGER(7) UNSIGNED NOT NULL DEFAULT 5", "bool", "serial", "numeric", "DEC(9) ZEROFILL", "double precision", "real", "float(30)", "FLOAT(6,2) DEFAULT -1.5", "bit", "year",
		"character varying(12) BINARY", "national char(3)", "varchar(8) CHARACTER SET binary", "char ASCII", "varchar(9) COLLATE latin1_bin COMMENT 'not null, first'",
		"text(70)", "long varchar", "blob(300)", "tinytext", "json", "datetime(0)", "timestamp(3) NULL DEFAULT NULL", "time(2)", "enum('a ', \"b\", 'c''d', 'e\\\\f')",
		"set('x','y') CHARSET utf8 DEFAULT 'x'", "int AS (1 + 2) STORED", "int GENERATED ALWAYS AS (7) VIRTUAL", "int /*!50100 NOT NULL */ -- unique\n", "int UNIQUE KEY", "point",
	}
	alterations = []string{
		"ADD NEW TYPE", "ADD COLUMN NEW TYPE FIRST", "ADD NEW TYPE AFTER OLD", "ADD (NEW TYPE, `a ``b` TYPE)", "DROP OLD", "DROP COLUMN `OLD`", "MODIFY OLD TYPE", "MODIFY COLUMN OLD TYPE AFTER OLD",
		"CHANGE OLD NEW TYPE FIRST", "RENAME COLUMN OLD TO NEW", "ALTER OLD SET DEFAULT 1", "ADD PRIMARY KEY (OLD)", "DROP PRIMARY KEY", "ADD CONSTRAINT UNIQUE INDEX USING BTREE (OLD DESC, OLD)",
		"DROP INDEX OLD", "ADD INDEX (OLD)", "DEFAULT CHARSET = cp1251", "CONVERT TO CHARACTER SET utf8mb4", "ENGINE InnoDB COMMENT = 'drop c1'", "ALGORITHM = COPY",
		"ADD FOREIGN KEY (c0) REFERENCES parent (id) ON UPDATE SET NULL ON DELETE CASCADE", "DROP FOREIGN KEY t_ibfk_1",
	}
)

// meaning is what capture takes from a definition.
func meaning(table *ddl.Table) (lines []string) {
	for _, c := range table.Columns {
		lines = append(lines, fmt.Sprint(c.Name, " ", c.Spelling(), " ", c.Charset, c.Virtual, c.NotNull))
	}
	for _, key := range table.ForeignKeys {
		lines = append(lines, fmt.Sprint(key.Name, key.Parent, key.Referenced, key.OnDelete, key.OnUpdate, table.ByID(key.Columns[0]).Name))
	}
	var keys []string
	for _, key := range table.Keys {
		keys = append(keys, fmt.Sprint(table.ByID(key.Columns[0]).Name, len(key.Columns), key.Name == ddl.Primary))
	}
	return append(lines, slices.Sorted(slices.Values(keys))...)
}

// TestDefinitionsFollowTheServer holds what Trailhook makes of random statements against what the server has made of them.
func TestDefinitionsFollowTheServer(t *testing.T) {
	onKinds(t, mySQLKinds, func(t *testing.T, kind localdb.Kind) {
		t.Parallel()
		d, accepted := newDatabase(t, serverOf(t, kind)), 0
		name := change.Name{Schema: d.name, Table: "t"}
		d.sql("SET sql_log_bin = 0; CREATE TABLE parent (id int PRIMARY KEY)")
		for seed := range seeded.Cases(8) {
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			followed := ddl.Schema{MariaDB: kind == localdb.MariaDB, Charsets: map[string]string{d.name: "utf8mb4"}}
			words := regexp.MustCompile("NEW|OLD|TYPE")
			for step := range 30 {
				text := "CREATE TABLE t (c0 int, c1 TYPE, c2 TYPE, c3 TYPE)"
				if followed.Table(name) != nil {
					text = "ALTER TABLE t " + alterations[random.IntN(len(alterations))] + strings.Repeat(", "+alterations[random.IntN(len(alterations))], random.IntN(2))
				}
				text = words.ReplaceAllStringFunc(text, func(word string) string {
					if word == "TYPE" {
						return spelledTypes[random.IntN(len(spelledTypes))]
					}
					return fmt.Sprint("c", random.IntN(7))
				})
				if _, err := d.try(text); err != nil {
					continue
				}
				accepted++
				followed.Apply(ddl.Statement{Text: text, Database: d.name})
				if followed.Table(name).Obstacle != "" { // MariaDB can change a column in the statement that adds it. Capture stops at that.
					break
				}
				shown := ddl.Schema{MariaDB: followed.MariaDB}
				shown.Apply(ddl.Statement{Text: strings.TrimPrefix(d.sql("SHOW CREATE TABLE t"), "t|"), Database: d.name})
				if difference := cmp.Diff(meaning(shown.Table(name)), meaning(followed.Table(name))); difference != "" {
					t.Errorf("seed %d, step %d: %s\n%s", seed, step, text, difference)
					break
				}
			}
			d.sql("DROP TABLE IF EXISTS t")
		}
		if accepted < 50 {
			t.Errorf("the server took only %d statements", accepted)
		}
	})
}
