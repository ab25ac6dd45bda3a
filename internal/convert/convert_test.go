package convert

import (
	"strings"
	"testing"

	"github.com/trailhook/trailhook/trail/change"
)

func TestConversions(t *testing.T) {
	numeric := func(precision, scale int) change.Type {
		return change.Type{Class: change.Decimal, Name: "numeric(p,s)", Precision: precision, Scale: scale}
	}
	var (
		small   = change.Type{Class: change.Int, Name: "smallint", Bits: 16}
		huge    = change.Type{Class: change.Int, Name: "bigint unsigned", Bits: 64, Unsigned: true}
		single  = change.Type{Class: change.Float, Name: "real", Bits: 32}
		double  = change.Type{Class: change.Float, Name: "double", Bits: 64}
		three   = change.Type{Class: change.Text, Name: "varchar(3)", Length: 3}
		padded  = change.Type{Class: change.Text, Name: "char(9)", Length: 9, Padded: true}
		boolean = change.Type{Class: change.Bool, Name: "boolean"}
		date    = change.Type{Class: change.Date, Name: "date"}
		stamp   = change.Type{Class: change.Timestamp, Name: "timestamp(3)", Scale: 3}
		instant = change.Type{Class: change.Instant, Name: "timestamptz", Scale: 6}
		uuid    = change.Type{Class: change.UUID, Name: "uuid"}
		threes  = change.Type{Class: change.Native, Name: "varchar(3)[]", Element: &three}
		money   = change.Type{Class: change.Native, Name: "money", Scale: 2}
	)
	for _, c := range []struct {
		from, to change.Type
		// A want that begins with ! is part of an error.
		data, want string
	}{
		{String, small, " +007 ", "7"}, {Number, small, "-0.00", "0"}, {double, small, "1e+03", "1000"}, {Number, small, "1.5", "!fraction"},
		{Integer, small, "-32769", "!does not fit smallint"}, {Integer, huge, "-1", "!does not fit"}, {Number, huge, "18446744073709551615", "18446744073709551615"},
		{String, small, "NaN", "!not a number"}, {String, small, "", "!not a number"}, {boolean, small, "t", "1"}, {boolean, numeric(1, 1), "t", "!digits before"},
		{Number, numeric(4, 2), "-99.990", "-99.990"}, {Number, numeric(4, 2), "100", "!3 digits before"}, {Number, numeric(4, 2), "0.001", "!3 decimal places"},
		{Number, numeric(2, -2), "1200", "1200"}, {Number, numeric(2, -2), "1250", "!does not fit"}, {Number, numeric(2, 4), "0.0012", "0.0012"}, {Number, numeric(2, 4), "0.012", "!does not fit"},
		{Number, numeric(4, 2), "NaN", "NaN"}, {double, numeric(4, 2), "-Infinity", "!infinity"}, {double, Number, "1.5e-07", "0.00000015"},
		{Number, single, "0.10", "0.1"}, {Integer, single, "16777217", "!8 significant"}, {double, single, "1e+300", "!does not fit"}, {double, single, "1e-300", "!does not fit"},
		{String, three, "äöü", "äöü"}, {String, three, "abc ", "!4 characters"}, {padded, three, "ab       ", "ab"}, {boolean, String, "f", "false"},
		{Binary, String, "\xff", "!not UTF-8"}, {Integer, boolean, "2", "!true or false"},
		{String, date, "2024-02-29", "2024-02-29"}, {String, date, "2023-02-29", "!impossible date"}, {String, date, "01/02/2024", "!not a date"}, {String, date, "today", "!not a date"},
		{date, stamp, "0044-03-15 BC", "0044-03-15 00:00:00 BC"}, {date, stamp, "-infinity", "-infinity"}, {String, stamp, "2020-01-02:03:04:05.6000", "2020-01-02 03:04:05.6"},
		{String, stamp, "2020-01-02T03:04:05.0001", "!4 digits"}, {String, stamp, "2020-01-02 03:04+01", "!with a zone"}, {String, instant, "2020-01-02 03:04", "!no zone"},
		{String, instant, "2020-01-01 00:00:00+05:45", "2019-12-31 18:15:00+00"}, {Clock, instant, "2020-01-01 00:00:00.000000", "2020-01-01 00:00:00+00"},
		{stamp, instant, "", "!time zone"}, {date, small, "", "!can't be stored"},
		{String, uuid, "{A0EEBC999C0B4EF8BB6D6BB9BD380A11}", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"},
		{String, threes, `[1:3]={NULL,"a\"b",abc}`, `[1:3]={NULL,"a\"b",abc}`}, {String, threes, `{{a},{"ab  "}}`, "!4 characters"},
		{Number, money, "1.005", "!does not fit money"}, {double, money, "1e-05", "!does not fit money"},
	} {
		got := c.data
		conversion, err := Plan(c.from, c.to)
		if conversion.Apply != nil {
			got, err = conversion.Apply(c.data)
		}
		if message, fails := strings.CutPrefix(c.want, "!"); fails && (err == nil || !strings.Contains(err.Error(), message)) || !fails && (err != nil || got != c.want) {
			t.Errorf("%q from %s to %s: got %q, %v; want %q", c.data, c.from.Name, c.to.Name, got, err, c.want)
		}
	}
}
