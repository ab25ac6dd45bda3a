package convert

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/trail/change"
)

// Moment is a parsed day or time of day on a day.
type Moment struct {
	// Time is in UTC. Without a zone in the text, it holds the wall clock.
	Time time.Time
	// Infinite is -1 or 1 for the infinities.
	Infinite int
	Zoned    bool
}

// Compare orders moments.
func (m Moment) Compare(other Moment) int {
	return cmp.Or(cmp.Compare(m.Infinite, other.Infinite), m.Time.Compare(other.Time))
}

// ParseMoment reads YYYY-MM-DD[ HH:MI[:SS[.F]]][zone][ BC]. It is written out because time.Parse
// knows neither long years nor eras. T or, as in old GoldenGate, a colon may precede the time.
func ParseMoment(text string) (Moment, bool) {
	switch text = strings.Trim(text, " "); text {
	case "infinity":
		return Moment{Infinite: 1}, true
	case "-infinity":
		return Moment{Infinite: -1}, true
	}
	text, ancient := strings.CutSuffix(text, " BC")
	in := digitReader{text: text}
	year, month, day := in.number(4, 7), in.pair("-"), in.pair("-")
	var hour, minute, second, nanos, offset int
	if in.skip(" T:") {
		hour, minute = in.number(2, 2), in.pair(":")
		if in.skip(":") {
			second = in.number(2, 2)
		}
		if in.skip(".") {
			start := in.at
			nanos = in.number(1, 9)
			for range 9 - (in.at - start) {
				nanos *= 10
			}
		}
	}
	zoned := !in.done()
	if zoned && !in.skip("Z") {
		offset = in.zone()
	}
	valid := !in.failed && in.done() && year > 0 && month >= 1 && month <= 12 && day >= 1 && hour < 24 && minute < 60 && second < 60
	if ancient {
		year = 1 - year
	}
	wall := time.Date(year, time.Month(month), day, hour, minute, second, nanos, time.UTC)
	if valid = valid && (day <= 28 || wall.Day() == day); offset != 0 {
		wall = wall.Add(-time.Duration(offset) * time.Second)
	}
	return Moment{Time: wall, Zoned: zoned}, valid
}

type digitReader struct {
	text   string
	at     int
	failed bool
}

func (r *digitReader) done() bool { return r.at == len(r.text) }

func (r *digitReader) skip(oneOf string) bool {
	for i := 0; i < len(oneOf) && r.at < len(r.text); i++ {
		if r.text[r.at] == oneOf[i] {
			r.at++
			return true
		}
	}
	return false
}

func (r *digitReader) number(least, most int) int {
	value, at := 0, r.at
	for end := min(at+most, len(r.text)); at < end && r.text[at]-'0' <= 9; at++ {
		value = value*10 + int(r.text[at]-'0')
	}
	r.at, r.failed = at, r.failed || at-r.at < least
	return value
}

// pair reads two digits after a separator.
func (r *digitReader) pair(separator string) int {
	r.failed = !r.skip(separator) || r.failed
	return r.number(2, 2)
}

// zone returns the seconds east of UTC.
func (r *digitReader) zone() int {
	r.skip(" ")
	west := strings.HasPrefix(r.text[r.at:], "-")
	seconds := r.pair("+-") * 3600
	for unit := 60; unit > 0 && !r.done(); unit /= 60 {
		r.skip(":")
		seconds += r.number(2, 2) * unit
	}
	if west {
		return -seconds
	}
	return seconds
}

// Format returns the canonical encoding for a Date, Timestamp or Instant.
func (m Moment) Format(class change.Class) string {
	switch m.Infinite {
	case 1:
		return "infinity"
	case -1:
		return "-infinity"
	}
	layout, year, era := "-01-02 15:04:05.999999999", m.Time.Year(), ""
	switch class {
	case change.Date:
		layout = "-01-02"
	case change.Instant:
		layout += "-07"
	}
	if year < 1 {
		year, era = 1-year, " BC"
	}
	if era == "" && year <= 9999 {
		return m.Time.Format("2006" + layout)
	}
	return fmt.Sprintf("%04d%s%s", year, m.Time.Format(layout), era)
}

// laxDate is the form of the dates that some servers keep although no calendar has them.
var laxDate = regexp.MustCompile(`^\d{4}-(?:0\d|1[0-2])-(?:[0-2]\d|3[01])( (?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d+)?)?(?:\+00)?$`)

// zeroDate converts a date that matches laxDate and is not a real one.
func (p Policy) zeroDate(data string, to change.Type) (string, error) {
	day, clock, _ := strings.Cut(strings.TrimSuffix(data, "+00"), " ")
	clock = cmp.Or(clock, "00:00:00")
	switch {
	case to.Lax && to.Class == change.Timestamp:
		return checkFraction(to)(day + " " + clock)
	case to.Lax && to.Class == change.Date && clock == "00:00:00":
		return day, nil
	case to.Lax && to.Class == change.Instant && day+clock == "0000-00-0000:00:00":
		return day + " " + clock + "+00", nil
	case p.ZeroDates == "NULL":
		return "", ErrNull
	case p.ZeroDates != "":
		return Policy{}.toMoment(to, true)(p.ZeroDates)
	}
	return "", misfit(diag.CodeBadTime, to, "a zero or impossible date").Fix("say what to store with ZERODATES NULL or ZERODATES 'YYYY-MM-DD'")
}

func (p Policy) toMoment(to change.Type, inUTC bool) Func {
	fraction, step := checkFraction(to), tick(to)
	least, bounded := ParseMoment(to.Least)
	most, _ := ParseMoment(to.Most)
	return func(data string) (string, error) {
		moment, ok := ParseMoment(data)
		if p.Rounding && to.Class != change.Date {
			moment.Time = moment.Time.Round(step)
		}
		hour, minute, second := moment.Time.Clock()
		switch {
		case !ok && laxDate.MatchString(data):
			return p.zeroDate(data, to)
		case !ok:
			return "", malformed("a date in the form YYYY-MM-DD[ HH:MI:SS]")
		case bounded && (moment.Compare(least) < 0 || moment.Compare(most) > 0):
			return "", misfit(diag.CodeBadTime, to, "a time outside %.10s to %.10s", to.Least, to.Most).Fix("use a wider type, or map such values to others with @IF")
		case to.Coarse && !p.Rounding && !fitsCoarse(moment.Time, to):
			return "", misfit(diag.CodeBadTime, to, "a time between two of its steps").Fix(mayRound)
		case moment.Zoned && to.Zoned && !p.Rounding && keepsOffset.MatchString(data):
			return fraction(data)
		case moment.Infinite != 0:
		case moment.Zoned && to.Class != change.Instant:
			return "", misfit(diag.CodeBadTime, to, "a time with a zone")
		case !moment.Zoned && to.Class == change.Instant && !inUTC:
			return "", misfit(diag.CodeBadTime, to, "a time with no zone")
		case to.Class == change.Date && hour+minute+second+moment.Time.Nanosecond() != 0:
			return "", misfit(diag.CodeBadTime, to, "a time of day")
		}
		return fraction(moment.Format(to.Class))
	}
}

// keepsOffset is the canonical form of an instant whose type remembers its offset.
var keepsOffset = regexp.MustCompile(`^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d+)?[-+]\d\d:\d\d$`)

// fitsCoarse is for a type that counts whole minutes, or with a fraction 300ths of a second, which it shows as thousandths.
func fitsCoarse(t time.Time, to change.Type) bool {
	if to.Scale == 0 {
		return t.Second() == 0
	}
	return slices.Contains([]int{0, 3, 7}, t.Nanosecond()/1e6%10)
}

// checkFraction refuses more digits after the point than the type keeps.
func checkFraction(to change.Type) Func {
	return func(data string) (string, error) {
		_, fraction, _ := strings.Cut(data, ".")
		fraction = fraction[:len(fraction)-len(strings.TrimLeft(fraction, "0123456789"))]
		if places := len(strings.TrimRight(fraction, "0")); places > to.Scale {
			return "", misfit(diag.CodeBadTime, to, "a fraction of %d digits", places).Fix(mayRound)
		}
		return data, nil
	}
}
