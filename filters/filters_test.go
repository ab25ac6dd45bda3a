package filters

import (
	"errors"
	"fmt"
	"math/big"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/trailhook/trailhook/internal/convert"
	"github.com/trailhook/trailhook/internal/seeded"
	"github.com/trailhook/trailhook/paramfile"
	"github.com/trailhook/trailhook/paramfile/ast"
	"github.com/trailhook/trailhook/trail/change"
)

var (
	dateType    = change.Type{Class: change.Date, Name: "date"}
	instantType = change.Type{Class: change.Instant, Name: "timestamptz", Scale: 6}
	columns     = []struct {
		name  string
		t     change.Type
		value change.Value
	}{
		{"id", integer, change.Of("7")}, {"a", integer, change.Of("25")}, {"b", integer, change.Of("10")}, {"price", convert.Number, change.Of("-1.27")},
		{"s", text, change.Of("ABC123ABC")}, {"greek", text, change.Of("αβγδ")}, {"padded", change.Type{Class: change.Text, Name: "char(4)", Padded: true}, change.Of("ab  ")},
		{"flag", change.Type{Class: change.Bool, Name: "boolean"}, change.Of("t")}, {"day", dateType, change.Of("2024-02-29")}, {"at", instantType, change.Of("2024-02-29 13:04:05.25+00")},
		{"doc", change.Type{Class: change.JSON, Name: "json"}, change.Of(`{"a": [1.50, {"b c": "x\u00e9"}], "n": null}`)}, {"nothing", integer, null}, {"absent", text, missing},
	}
)

// evaluate returns the value, a state in brackets, or the error after a !.
func evaluate(source string, to ...change.Type) string {
	file, problems := paramfile.Parse("", "f", "REPLICAT r\nTARGETDB x\nMAP t, TARGET t, COLMAP (c = "+source+");")
	if err := problems.Err(); err != nil {
		return "!" + err.Error()
	} else if file.Rules[0].ColMap == nil || len(file.Rules[0].ColMap.Entries) == 0 {
		return "!no expression"
	}
	record := &change.Record{Kind: change.Update, Ordinal: 3, Table: &change.Table{Name: change.Name{Schema: "s", Table: "t"}}, Txn: &change.Txn{ID: 9, Time: 86400_000001, Sequence: 77, Position: 5}}
	for i, column := range columns {
		record.Table.Columns = append(record.Table.Columns, change.Column{Name: column.name, Type: column.t, Key: i == 0, Logged: i < 2})
		record.After, record.Before = append(record.After, column.value), append(record.Before, missing)
	}
	record.Before[0], record.Before[1] = change.Of("6"), change.Of("24")
	scope := Scope{Table: record.Table, Group: "rep", Width: 5, Env: ast.Env{"KEY": "key"}}
	scope.Output = func(ast.Ident, ast.Ident) (Output, error) { return Output{}, errors.ErrUnsupported }
	scope.Call = func(*ast.Hook, []Expr) (Output, error) { return Output{}, errors.ErrUnsupported }
	expr, _, err := scope.Compile(file.Rules[0].ColMap.Entries[0].Value)
	if err == nil && to != nil {
		expr, err = expr.as(to[0])
	}
	if err != nil {
		return "!" + err.Error()
	}
	value := expr.Eval(&Env{Record: record, Row: record.After})
	if value.State != change.Present {
		return map[change.State]string{change.Missing: "[missing]", change.Null: "[null]", change.Invalid: "[invalid]"}[value.State]
	}
	return expr.Type.Display(value.Data)
}

func FuzzExpression(f *testing.F) {
	for line := range strings.Lines(vectors) {
		source, _, _ := strings.Cut(line, "=>")
		f.Add(source)
	}
	f.Fuzz(func(t *testing.T, source string) {
		began := time.Now()
		if result := evaluate(source); len(result) > 16<<20 || time.Since(began) > 5*time.Second {
			t.Fatalf("%d bytes after %s", len(result), time.Since(began))
		}
	})
}

const vectors = `
(a + b) / 5                                  => 7
a > 0 AND b < 3                              => 0
a < 0 AND absent = 'x'                       => 0
absent = 'x' OR a = 25                       => 1
absent = 'x' AND a = 25                      => [missing]
nothing = 1 OR a = 1                         => [null]
1 + 2 * 3 - -4 \ 3                           => 8
@COMPUTE (0.1 + 0.2)                         => 0.3
price *.10                                   => -0.1270
1 / 3                                        => 0.33333333333333333333333333333333333333
9223372036854775807 + 1                      => 9223372036854775808
1 / 0                                        => [invalid]
1000 + nothing                               => [null]
s + 1                                        => [invalid]
a = 25.0 AND price < -1.269 AND '10' = b     => 1
padded = 'ab' AND s > 'ABC' AND flag         => 1
day > '2024-02-28 23:00' AND at < '2024-02-29 14:05+01' => 1
day < at                                     => !one has a time zone
day = 'soon'                                 => !not a date
doc > 'a'                                    => !no order
'a\x41\u00e9\101\\\d'                        => aAéA\\d
@AFTER (id) * 100 + @BEFORE (id)             => 706
before.a + BEFORE id                         => 30
@BEFORE (b)                                  => [missing]
@BEFOREAFTER (a) + @BEFOREAFTER (b)          => 34
@BINARY ('é')                                => \xc3a9
@BINTOHEX ('12345')                          => 3132333435
@BINTOHEX (@HEXTOBIN ('ff0a'))               => FF0A
@HEXTOBIN ('414243')                         => \x414243
@HEXTOBIN ('4')                              => [invalid]
@CASE (a, 1, 'one', 25, 'many')              => many
@CASE (a, 1, 'one')                          => [missing]
@CASE (nothing, 1, 'one', 'other')           => other
@EVAL (a < 0, 'low', a < 10, 'mid')          => [missing]
@EVAL (a < 0, 1, b = 10, 2.5, 3)             => 2.5
@IF (absent = 'x', 1, 2)                     => [missing]
@IF (nothing = 1, 1, 2)                      => 2
@IF (a, @COLSTAT (NULL), 1)                  => [null]
@IF (@COLTEST (absent, MISSING, INVALID), 0, absent) => 0
@COLTEST (nothing, PRESENT)                  => 0
@COLTEST (1 / 0, INVALID)                    => 1
@COLTEST (absent, NULL)                      => [missing]
nothing = @PRESENT AND nothing = @NULL AND absent = @ABSENT AND a <> @NULL => 1
absent = @PRESENT AND absent > 'a'           => 0
@COALESCE (nothing, a)                       => 25
@COALESCE (absent, 'x')                      => [missing]
@DATE ('YYYY-MM-DD HH:MI:SS.FFFFFF', 'JTS', 210866760000000000) => 1970-01-01 00:00:00.000000
@DATE ('JTS', 'YYYY-MM-DD', '1970-01-02')    => 210866846400000000
@DATE ('JUL', 'YYYY-MM-DD', day) - @DATE ('JUL', 'YYYY', 2024) => 59
@DATE ('DOWA DOW0 DOW1 DDD MMM CC', 'X', at) => THU 4 5 060 FEB 20
@DATE ('YYYYMMDD', 'YY', 49, 'MM', 4, 'DD', 1) => 20490401
@DATE ('YYYY-MM-DD', "DD-MMM-YY", '01-apr-50') => 1950-04-01
@DATE ('YYYY-MM-DD', 'MMDDYY', 10299)        => 1999-01-02
@DATE ('HH:MI:SS.FFF', 'YYYY-MM-DD:HH:MI:SS.FFFFFF', '2020-01-02 03:04:05.6') => 03:04:05.600
@DATE ('MM-DD', 'YYYYDDD', '2023365')        => 12-31
@DATE ('YYYY', 'YYYY-MM-DD', '2023-02-29')   => [invalid]
@DATE ('YYYY', 'YYYY-MM-DD', '2023-02')      => [invalid]
@DATE ('YYYY', 'CDATE', nothing)             => [null]
@DATEDIFF ('DD', '2024-02-29:00:01', at)     => 0
@DATEDIFF ('DD', day, '2023-12-31 23:59')    => -60
@DATEDIFF ('SS', day, at)                    => 47045
@DATEDIFF ('SS', @DATENOW (), @DATENOW ()) < 2 => 1
@HIGHVAL (3)                                 => \xffffff
@LOWVAL ()                                   => \x0000000000
@LOWVAL (9)                                  => \x0000000000
@NUMBIN (@HEXTOBIN ('0100'))                 => 256
@NUMSTR (' 012.50')                          => 12.50
@NUMSTR (s)                                  => [invalid]
@OGG_SHA1 ('abc')                            => \xa9993e364706816aba3e25717850c26c9cd0d89d
@SHA256 ('abc')                              => ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad
@HMAC ('The quick brown fox jumps over the lazy dog', 'KEY') => f7bc83f430538424b13298e6aa6fb143ef4d59a14946175997479dbc2d1a3cd8
@HMAC (s, 'NO_SUCH_VARIABLE')                => !neither in the environment
@RANGE (1, 3) + @RANGE (2, 3, id) + @RANGE (3, 3) => 1
@RANGE (4, 3)                                => !from 1 to n
@STRCAT (s, '-', a)                          => ABC123ABC-25
@STRCAT (s, nothing)                         => [null]
@STRCAT (nothing, absent)                    => [missing]
@STRNCAT ('ABCDEF', 3, '123456', 3)          => ABC123
@STRCMP ('JOHNSON', 'JONES')                 => -1
@STRNCMP ('JOHNSON', 'JONES', 2)             => 0
@STREQ ('a  ', 'a')                          => 1
@STRCAT (@STREXT ('0123456789', 1, 3), '/', @STREXT ('0123456789', 4, 6), '/', @STREXT ('0123456789', 7, 10)) => 012/345/6789
@STREXT (greek, 2, 3)                        => βγ
@STRFIND (s, '23')                           => 5
@STRFIND (s, 'ZZ')                           => 0
@STRFIND (s, 'ABC', 2)                       => 7
@STRFIND (greek, 'δ')                        => 4
@STRLEN (greek)                              => 4
@STRCAT ('[', @STRLTRIM (' a '), @STRRTRIM (' b '), @STRTRIM (' c '), ']') => [a  bc]
@STRCAT (@STRUP (greek), @STRLOW (s))        => ΑΒΓΔabc123abc
@STRSUB ('123ABC123', '123', 'xx')           => xxABCxx
@STRSUB ('123ABC123', 'A', 'z', '1', '0')    => 023zBC023
@STRCAT (@STRNUM (15, LEFT), '|', @STRNUM (15, LEFTSPACE), '|', @STRNUM (15, RIGHT), '|', @STRNUM (15, RIGHTZERO)) => 15|15   |   15|00015
@STRCAT (@STRNUM (15, LEFTSPACE, 4), '|', @STRNUM (15, RIGHT, 4), '|', @STRNUM (15, RIGHTZERO, 4)) => 15  |  15|0015
@STRCAT ('|', @STRNUM (price, RIGHT, 6), '|', @STRNUM (price, RIGHTZERO, 6), '|', @STRNUM (123, RIGHT, 2)) => |  -1.27|-001.27|123
@VALONEOF (a, 1, 25.0)                       => 1
@VALONEOF (s, 'x', 'y')                      => 0
@REGEX (s, '^[A-C]+\d{3}')                   => 1
@REGEX (s, '(')                              => !missing closing
@REGEXSUB (s, '(\d)\d+', '<$1>')             => ABC<1>ABC
@JSONVAL (doc, '$.a[0]')                     => 1.50
@JSONVAL (doc, 'a[1]."b c"')                 => xé
@JSONVAL (doc, '$.a[1]')                     => {"b c": "x\u00e9"}
@JSONVAL (doc, '$.n')                        => [null]
@JSONVAL (doc, '$.a[2]')                     => [null]
@JSONVAL (s, '$')                            => [invalid]
@TOKEN ('none')                              => [missing]
@GETENV ("GGHEADER", "OPTYPE")               => PK UPDATE
@GETENV ('ggheader', 'committimestamp')      => 1970-01-02 00:00:00.000001
@STRCAT (@GETENV ('GGHEADER', 'TABLENAME'), @GETENV ('GGHEADER', 'BEFOREAFTERINDICATOR'), @GETENV ('GGENVIRONMENT', 'GROUPNAME'), @GETENV ('OSVARIABLE', 'KEY')) => s.tAFTERREPkey
@STRCAT (@GETENV ('TRANSACTION', 'CSN'), @GETENV ('TRANSACTION', 'XID'), @GETENV ('RECORD', 'FILESEQNO'), @GETENV ('RECORD', 'FILERBA')) => 77953
@GETENV ('GGHEADER', 'OPTYPO')               => !did you mean GGHEADER OPTYPE?
@STRLEN (s, s)                               => !write @STRLEN (text)
@STRCATT (s)                                 => !did you mean @STRCAT?
`

func TestVectors(t *testing.T) {
	for line := range strings.Lines(strings.TrimSpace(vectors)) {
		source, want, _ := strings.Cut(strings.TrimSpace(line), " => ")
		if got := evaluate(source); got != want && (want[0] != '!' || !strings.Contains(got, want[1:])) {
			t.Errorf("%s: got %s, want %s", strings.TrimSpace(source), got, want)
		}
	}
}

func TestDateTakesTheTargetsForm(t *testing.T) {
	if got := evaluate("@DATE ('DD.MM.YY', 'X', at)", dateType); got != "2024-02-29" {
		t.Errorf("got %s", got)
	}
	if got := evaluate("@DATE ('JTS', 'X', at)", instantType); got != "2024-02-29 13:04:05.25+00" {
		t.Errorf("got %s", got)
	}
}

func TestArithmeticIsExact(t *testing.T) {
	seeded.Checks(500)
	number := rapid.StringMatching(`-?[0-9]{1,25}(\.[0-9]{1,12})?`)
	rapid.Check(t, func(t *rapid.T) {
		a, b := number.Draw(t, "a"), number.Draw(t, "b")
		x, _ := new(big.Rat).SetString(a)
		y, _ := new(big.Rat).SetString(b)
		less := new(big.Rat)
		if x.Cmp(y) < 0 {
			less.SetInt64(1)
		}
		for operator, want := range map[string]*big.Rat{"+": new(big.Rat).Add(x, y), "-": new(big.Rat).Sub(x, y), "*": new(big.Rat).Mul(x, y), "<": less} {
			text := evaluate(fmt.Sprintf("%s %s (%s)", a, operator, b))
			if got, ok := new(big.Rat).SetString(text); !ok || got.Cmp(want) != 0 {
				t.Fatalf("%s %s %s = %s", a, operator, b, text)
			}
		}
	})
}
