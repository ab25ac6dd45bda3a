package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/trailhook/trailhook/internal/localdb"
)

// crossing is a value on its way from one engine's type to another's. A problem means that it needs the policy, or can't cross at all.
type crossing struct{ from, value, to, problem, policy, want string }

var fromMySQL = []crossing{
	{from: "bigint unsigned", value: "18446744073709551615", to: "numeric(20)", want: "18446744073709551615"},
	{from: "bigint unsigned", value: "18446744073709551615", to: "bigint", problem: "does not fit bigint"},
	{from: "tinyint(1)", value: "1", to: "boolean", want: "t"},
	{from: "bit(4)", value: "5", to: "bit(4)", want: "0101"},
	{from: "float", value: "3.14", to: "real", want: "3.14"},
	{from: "enum('a','b')", value: "2", to: "text", want: "b"},
	{from: "varchar(9) CHARSET latin1", value: "'é€'", to: "varchar(2)", want: "é€"},
	{from: "binary(16)", value: "X'123e4567e89b12d3a456426655440000'", to: "uuid", want: "123e4567-e89b-12d3-a456-426655440000"},
	{from: "json", value: `'{"a": 1.0}'`, to: "jsonb", want: `{"a": 1.0}`},
	{from: "time(1)", value: "'-838:59:58.5'", to: "interval", want: "-838:59:58.5"},
	{from: "time", value: "'13:00:00'", to: "time", want: "13:00:00"},
	{from: "time", value: "'25:00:00'", to: "time", problem: "a time outside"},
	{from: "timestamp NULL", value: "'2024-02-29 13:05:00'", to: "timestamptz", want: "2024-02-29 13:05:00+00"},
	{from: "datetime(6)", value: "'2024-02-29 23:59:59.9996'", to: "timestamp(3)", problem: "ROUNDING", policy: "ROUNDING", want: "2024-03-01 00:00:00"},
	{from: "date", value: "'0000-00-00'", to: "date", problem: "ZERODATES", policy: "ZERODATES NULL", want: "NULL"},
	{from: "datetime", value: "'2022-11-00 10:00:00'", to: "timestamp", problem: "ZERODATES", policy: "ZERODATES '1970-01-01'", want: "1970-01-01 00:00:00"},
	{from: "timestamp NULL", value: "0", to: "timestamptz", problem: "ZERODATES", policy: "ZERODATES '1970-01-01'", want: "1970-01-01 00:00:00+00"},
	{from: "text", value: `'a\0b'`, to: "text", problem: "REPLACEBADCHAR", policy: "REPLACEBADCHAR SUBSTITUTE '\\uFFFD'", want: "a\ufffdb"},
	{from: "varchar(9) CHARSET cp1250", value: "X'6181'", to: "text", problem: "REPLACEBADCHAR", policy: "REPLACEBADCHAR ESCAPE", want: `a\x81`},
}

var toMySQL = []crossing{
	{from: "boolean", value: "true", to: "tinyint(1)", want: "1"},
	{from: "uuid", value: "'123e4567-e89b-12d3-a456-426655440000'", to: "char(36)", want: "123e4567-e89b-12d3-a456-426655440000"},
	{from: "int[]", value: "'{1,2}'", to: "text", want: "{1,2}"},
	{from: "bit(4)", value: "B'0101'", to: "int", want: "5"},
	{from: "jsonb", value: `'{"a": 1.10, "b": 12345678901234567890123}'`, to: "json", want: `{"a": 1.10, "b": 12345678901234567890123}`},
	{from: "timestamptz", value: "'2024-02-29 13:05:00.25+01'", to: "timestamp(2) NULL", want: "2024-02-29 12:05:00.25"},
	{from: "timestamptz", value: "'2040-01-01'", to: "timestamp NULL", problem: "a time outside 1970-01-01 to 2038-01-19"},
	{from: "date", value: "'infinity'", to: "date", problem: "a time outside"},
	{from: "float8", value: "'Infinity'", to: "double", problem: "infinity or NaN"},
	{from: "numeric", value: "'NaN'", to: "decimal(9,2)", problem: "infinity or NaN"},
	{from: "interval", value: "'1 month'", to: "time", problem: "hours, minutes and seconds"},
	{from: "int", value: "5", to: "year", problem: "does not fit year"},
	{from: "text", value: "'2'", to: "enum('a','b')", problem: "labels"},
	{from: "text", value: "'abc '", to: "varchar(3)", problem: "a text of 4 characters"},
	{from: "bytea", value: `'\x01'`, to: "binary(2)", problem: "a value of 1 bytes"},
	{from: "numeric", value: "-1.005", to: "decimal(9,2)", problem: "ROUNDING", policy: "ROUNDING", want: "-1.01"},
	{from: "time", value: "'10:00:00.5'", to: "time", problem: "ROUNDING", policy: "ROUNDING", want: "10:00:01"},
	{from: "text", value: "'a😀'", to: "text CHARSET utf8mb3", problem: "REPLACEBADCHAR", policy: "REPLACEBADCHAR SKIP", want: "a"},
	{from: "text", value: "'é汉'", to: "text CHARSET latin1", problem: "REPLACEBADCHAR", policy: "REPLACEBADCHAR NULL", want: "NULL"},
}

// cross gives each value a table, and applies the trail once with no policy and once with them.
func cross(t *testing.T, source, target localdb.Kind, crossings []crossing) {
	p, stated := between(t, source, target), "REPERROR (DEFAULT, ABEND)\n"
	for i, c := range crossings {
		p.source.sql(fmt.Sprintf("CREATE TABLE t%d (id int PRIMARY KEY, v %s)", i, c.from))
		p.target.sql(fmt.Sprintf("CREATE TABLE t%d (id int PRIMARY KEY, v %s)", i, c.to))
	}
	p.replicat("REPERROR (DEFAULT, DISCARD)\n" + p.mirror())
	if p.drain(); slices.Contains(mySQLKinds, source) {
		p.source.sql("SET sql_mode = ''")
	}
	for i, c := range crossings {
		p.source.sql(fmt.Sprintf("INSERT INTO t%d VALUES (1, %s)", i, c.value))
	}
	p.drain()
	for i, c := range crossings {
		if c.problem != "" {
			p.target.has(fmt.Sprintf("SELECT v FROM t%d", i))
			one := fmt.Sprintf("REPLICAT only%d\nTARGETDB '%s'\n%%s\nMAP t%[1]d, TARGET t%[1]d;", i, p.target.url)
			p.write("one.prm", fmt.Sprintf(one, stated))
			contains(t, p.exits(1, "replicat", "--drain", "one.prm"), "column v", c.problem)
			if c.policy == "" {
				continue
			}
			p.write("one.prm", fmt.Sprintf(one, c.policy))
			p.run("replicat", "--drain", "one.prm")
		}
		p.target.has(fmt.Sprintf("SELECT v FROM t%d", i), c.want)
	}
}

func TestValuesAcrossEngines(t *testing.T) {
	onKinds(t, mySQLKinds, func(t *testing.T, kind localdb.Kind) {
		t.Parallel()
		cross(t, kind, localdb.Postgres, fromMySQL)
		cross(t, localdb.Postgres, kind, toMySQL)
	})
}

func TestZonesAreNeverGuessed(t *testing.T) {
	t.Parallel()
	p := between(t, localdb.Postgres, localdb.MariaDB)
	p.source.sql("CREATE TABLE t (id int PRIMARY KEY, at timestamptz)")
	p.target.sql("CREATE TABLE t (id int PRIMARY KEY, at datetime(6))")
	output := p.abends("one has a time zone and the other has none")
	_, advice, _ := strings.Cut(output, "take it as UTC with ")
	advice, _, _ = strings.Cut(advice, " in COLMAP")
	p.replicat("MAP t, TARGET t, COLMAP (id = id, at = " + strings.Replace(advice, "column", "at", 1) + ");")
	p.drain()
	p.source.sql("INSERT INTO t VALUES (1, '2040-01-01 00:00:00.000001+01')")
	p.drain()
	p.target.has("SELECT at FROM t", "2039-12-31 23:00:00.000001")
}
