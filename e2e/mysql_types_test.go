package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/trailhook/trailhook/internal/localdb"
)

// typeCase is a column's type and values for it.
type typeCase struct {
	declared string
	values   []string
}

var mySQLTypes = []typeCase{
	{"year", []string{"0", "1901", "2155"}}, {"int unsigned", []string{"4294967295"}}, {"int", []string{"-2147483648"}},
	{"tinyint", []string{"-128", "127"}}, {"tinyint unsigned", []string{"255"}}, {"smallint unsigned", []string{"65535"}},
	{"mediumint", []string{"-8388608"}}, {"mediumint unsigned", []string{"8592090"}}, {"int(8) zerofill", []string{"42"}},
	{"bigint", []string{"-9223372036854775808"}}, {"bigint unsigned", []string{"18446744073709551615"}},
	{"decimal(65,30)", []string{"-12345678901234567890123456789012345.000000000100000000000000000009", "0", "0.5"}}, {"decimal(9,9)", []string{"-0.000000001"}},
	{"decimal(18,0)", []string{"1000000000", "-7"}}, {"decimal(6,2) zerofill", []string{"1.5"}},
	{"float", []string{"3.14", "1.17549435e-38", "16777215", "3.4028234e38"}}, {"double", []string{"0.1e0 + 0.2e0", "-1.7976931348623157e308", "5e-324"}}, {"float(7,4)", []string{"999.0001"}},
	{"bit(1)", []string{"1", "0"}}, {"bit(9)", []string{"257"}}, {"bit(64)", []string{"18446744073709551615"}},
	{"date", []string{"'0000-00-00'", "'2022-11-00'", "'9999-12-31'", "'2023-02-31'"}},
	{"datetime", []string{"'0000-00-00 00:00:00'", "'1000-01-01 23:59:59'"}}, {"datetime(3)", []string{"'2024-02-29 13:05:00.250'"}}, {"datetime(6)", []string{"'9999-12-31 23:59:59.999999'"}},
	{"timestamp NULL", []string{"'1970-01-01 00:00:01'", "'0000-00-00 00:00:00'"}}, {"timestamp(5) NULL", []string{"'2038-01-19 03:14:07.00001'"}},
	{"time", []string{"'-838:59:59'", "'838:59:59'", "'00:00:00'"}}, {"time(1)", []string{"'-00:00:00.1'"}}, {"time(4)", []string{"'-01:02:03.0004'"}}, {"time(6)", []string{"'-100:00:00.999999'"}},
	{"char(5)", []string{"'a b'", "''", "'É'"}}, {"char(255)", []string{"REPEAT('😀', 255)"}}, {"varchar(300)", []string{`'it''s \\ \0 "x" '`, "REPEAT('é', 300)"}},
	{"binary(4)", []string{"X'01000000'", "X'00'"}}, {"varbinary(9)", []string{"X'ff275c00'", "''"}}, {"tinyblob", []string{"X'00ff'"}}, {"longblob", []string{"REPEAT(X'fe', 70000)"}},
	{"tinytext", []string{"'tiny'"}}, {"mediumtext", []string{"REPEAT('ü', 40000)"}},
	{"enum('sms','chat','it''s','2','😀') CHARSET utf8mb4", []string{"'chat'", "'it''s'", "4", "5"}}, {"enum('é','b') CHARSET latin1", []string{"'é'"}},
	{"set('a','b','c','d','e','f','g','h','i')", []string{"'a,i'", "''"}},
	{"varchar(9) CHARSET latin1", []string{"'é€'", "X'81'"}}, {"text CHARSET cp1251", []string{"'Жук'"}}, {"varchar(9) CHARSET swe7", []string{"'åÄ?'"}},
	{"varchar(9) CHARSET sjis", []string{"'表a?ｱ'"}}, {"varchar(9) CHARSET gbk", []string{"'汉字'"}}, {"varchar(9) CHARSET ujis", []string{"'丂あ'"}},
	{"char(9) CHARSET ucs2", []string{"'aé? '"}}, {"varchar(9) CHARSET utf16", []string{"'😀a'"}}, {"char(9) CHARSET utf32", []string{"'😀a'"}}, {"nchar(3)", []string{"'ü'"}},
	{"json", []string{
		`'{"a": 1.0, "bb": [true, null, -1, 70000, 18446744073709551615, 1e100, 0.30000000000000004], "": "x\\n\\u0001\\"é"}'`, `'null'`, `'"s"'`,
		"JSON_OBJECT('d', CAST(1.50 AS DECIMAL(30,20)), 'k\"', JSON_ARRAY(12345678901234567890.123456789), 't', CAST('2020-01-02 03:04:05' AS DATETIME), 'day', CAST('2020-01-02' AS DATE))",
		"JSON_ARRAY(REPEAT('x', 70000), 100000, JSON_OBJECT('n', -100000))",
	}},
	{"geometry", []string{"ST_GeomFromText('LINESTRING(0 0, 1 2)')", "ST_GeomFromText('POINT(1 2)', 4326)"}},
}

var ownTypes = map[localdb.Kind][]typeCase{
	localdb.MySQL: {{"varchar(9) CHARSET gb18030", []string{"'😀汉a'"}}},
	localdb.MariaDB: {
		{"uuid", []string{"'123e4567-e89b-12d3-a456-426655440000'", "'123e4567-e89b-72d3-a456-426655000000'"}},
		{"inet6", []string{"'2001:db8::'", "'::ffff:1.2.3.4'"}}, {"inet4", []string{"'10.0.0.0'"}},
	},
}

// TestMySQLTypes takes each value through single and set statements, and uses it to find a row that has no key.
func TestMySQLTypes(t *testing.T) {
	onKinds(t, mySQLKinds, func(t *testing.T, kind localdb.Kind) {
		t.Parallel()
		var columns, shown []string
		rows := make([][]string, 5)
		for i, c := range append(mySQLTypes[:len(mySQLTypes):len(mySQLTypes)], ownTypes[kind]...) {
			columns, shown = append(columns, fmt.Sprintf("c%d %s", i, c.declared)), append(shown, fmt.Sprintf("IF(LENGTH(c%d) > 200, MD5(c%[1]d), c%[1]d)", i))
			if strings.HasPrefix(c.declared, "float") {
				shown[i] = fmt.Sprintf("CAST(c%d AS DOUBLE)", i)
			} else if c.declared == "geometry" || strings.Contains(c.declared, "CHARSET") || c.declared == "uuid" || strings.HasPrefix(c.declared, "inet") {
				shown[i] = fmt.Sprintf("HEX(c%d)", i)
			}
			for row := range rows {
				rows[row] = append(rows[row], append(c.values[:len(c.values):len(c.values)], "NULL")[min(row, len(c.values))])
			}
		}
		all := strings.Join(columns, ", ")
		p := between(t, kind, kind, "CREATE TABLE keyed (id int PRIMARY KEY, "+all+"); CREATE TABLE keyless (id int, "+all+")")
		p.drain()
		p.both("CREATE TABLE later (id int PRIMARY KEY, " + all + ")")
		p.source.sql("SET sql_mode = 'STRICT_ALL_TABLES,ALLOW_INVALID_DATES'")
		same := func() {
			t.Helper()
			p.drain()
			for _, table := range []string{"keyed", "keyless", "later"} {
				for i, expression := range shown {
					query := fmt.Sprintf("SELECT id, %s /* %s */ FROM %s ORDER BY id", expression, columns[i], table)
					p.target.has(query, p.source.sql(query))
				}
			}
		}
		for _, copies := range []int{1, 8} {
			for _, table := range []string{"keyed", "keyless", "later"} {
				for n := range copies * len(rows) {
					p.source.sql(fmt.Sprintf("INSERT INTO %s VALUES (%d, %s)", table, 100*copies+n, strings.Join(rows[n%len(rows)], ", ")))
				}
			}
			same()
		}
		p.source.sql("UPDATE keyed SET c2 = id; UPDATE keyless SET id = -id; DELETE FROM keyless WHERE id < -830")
		same()
		p.replicat("MAP keyed, TARGET keyed; MAP keyless, TARGET keyless; MAP later, TARGET later;")
		contains(t, p.run("trail", "dirdat/aa"), "8592090", "-838:59:59", "表a?ｱ", "åÄ?", "18446744073709551615")
		if kind == localdb.MariaDB {
			contains(t, p.run("trail", "dirdat/aa"), "123e4567-e89b-12d3-a456-426655440000")
		}
	})
}
