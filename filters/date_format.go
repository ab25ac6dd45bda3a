package filters

import (
	"slices"
	"strconv"
	"strings"
	"time"
)

// descriptors are tried in this order, so that the longest wins. Each has its width, or zero if it takes a whole number.
var descriptors = []struct {
	name  string
	width int
}{
	{"JTSGMT", 0}, {"JTSLCT", 0}, {"JTS", 0}, {"JUL", 0}, {"CDATE", 0}, {"FFFFFF", 6}, {"FFFFF", 5}, {"FFFF", 4}, {"FFF", 3}, {"FF", 2},
	{"YYYY", 4}, {"YY", 2}, {"CC", 2}, {"MMM", 3}, {"MM", 2}, {"DOW0", 1}, {"DOW1", 1}, {"DOWA", 3}, {"DDD", 3}, {"DD", 2}, {"HH", 2}, {"MI", 2}, {"SS", 2},
}

const (
	// julianDayEpoch is 1970-01-01 as a Julian day.
	julianDayEpoch = 2440588
	day            = 24 * time.Hour
	secondsPerDay  = 86400
)

// dateField is a descriptor or, with no name, one literal byte.
type dateField struct {
	name    string
	width   int
	literal byte
}

type dateFormat []dateField

func parseDateFormat(text string) dateFormat {
	var format dateFormat
	for text != "" {
		field := dateField{width: 1, literal: text[0]}
		for _, known := range descriptors {
			if len(text) >= len(known.name) && strings.EqualFold(text[:len(known.name)], known.name) {
				field = dateField{name: known.name, width: known.width}
				break
			}
		}
		format, text = append(format, field), text[max(len(field.name), 1):]
	}
	return format
}

func (f dateFormat) width() (width int) {
	for _, field := range f {
		width += field.width
	}
	return width
}

// grain returns the smallest unit of time that the format shows.
func (f dateFormat) grain() time.Duration {
	grain := day
	for _, field := range f {
		switch name := field.name; {
		case strings.HasPrefix(name, "JTS"):
			return time.Microsecond
		case strings.HasPrefix(name, "FF"):
			return time.Second / time.Duration(pow10(field.width))
		case name == "SS" || name == "CDATE":
			grain = min(grain, time.Second)
		case name == "MI":
			grain = min(grain, time.Minute)
		case name == "HH":
			grain = min(grain, time.Hour)
		}
	}
	return grain
}

func pow10(exponent int) int {
	power := 1
	for range exponent {
		power *= 10
	}
	return power
}

// dateParts gathers a date from one or more inputs. A century or year of -1 has not been given.
type dateParts struct {
	century, year, month, day, yearDay int
	hour, minute, second, nanos        int
}

func newDateParts() dateParts { return dateParts{century: -1, year: -1, month: 1, day: 1} }

func (p *dateParts) set(t time.Time) {
	*p = dateParts{century: t.Year() / 100, year: t.Year() % 100, month: int(t.Month()), day: t.Day(), hour: t.Hour(), minute: t.Minute(), second: t.Second(), nanos: t.Nanosecond()}
}

var monthNames = []string{"JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"}

// read takes in one input. Any sign matches a literal, and the input may end before the time of day does.
func (p *dateParts) read(format dateFormat, input string) bool {
	for i, field := range format {
		if input == "" {
			return i > 0 && !slices.ContainsFunc(format[i:], func(f dateField) bool { return strings.ContainsAny(f.name, "CYDJ") || strings.HasPrefix(f.name, "MM") })
		}
		size := min(field.width, len(input))
		digits := len(input) - len(strings.TrimLeft(input, "0123456789"))
		switch {
		case field.name == "" && digits > 0 && input[0] != field.literal:
			return false
		case field.name == "" || field.name == "DOWA":
		case field.name == "MMM":
			p.month = slices.Index(monthNames, strings.ToUpper(input[:size])) + 1
		default:
			if size = min(size, digits); field.width == 0 {
				size = digits
			}
			number, err := strconv.Atoi(input[:size])
			if err != nil {
				return false
			}
			p.take(field.name, number, size)
		}
		input = input[size:]
	}
	return strings.TrimRight(input, " ") == ""
}

func (p *dateParts) take(name string, number, digits int) {
	switch name {
	case "JTS", "JTSGMT", "JTSLCT":
		p.set(time.UnixMicro(int64(number) - julianEpoch).UTC())
	case "JUL":
		p.set(time.Unix(int64(number-julianDayEpoch)*secondsPerDay, 0).UTC())
	case "CDATE":
		p.set(time.Unix(int64(number), 0).UTC())
	case "YYYY":
		p.century, p.year = number/100, number%100
	case "CC":
		p.century = number
	case "YY":
		p.year = number
	case "MM":
		p.month = number
	case "DD":
		p.day = number
	case "DDD":
		p.yearDay = number
	case "HH":
		p.hour = number
	case "MI":
		p.minute = number
	case "SS":
		p.second = number
	case "DOW0", "DOW1":
	default:
		p.nanos = number * pow10(9-digits)
	}
}

// time returns false for a date that does not exist. With no year at all, it is in 1970.
func (p *dateParts) time() (time.Time, bool) {
	year := p.century*100 + p.year
	switch {
	case p.year < 0:
		year = 1970
	case p.century < 0 && p.year < 50:
		year = 2000 + p.year
	case p.century < 0:
		year = 1900 + p.year
	}
	t := time.Date(year, time.Month(p.month), p.day, p.hour, p.minute, p.second, p.nanos, time.UTC)
	sound := int(t.Month()) == p.month && t.Day() == p.day && p.hour < 24 && p.minute < 60 && p.second < 60
	if p.yearDay > 0 {
		t = t.AddDate(0, 0, p.yearDay-t.YearDay())
	}
	return t, sound && t.Year() == year && year >= 1 && year <= 9999
}

func (f dateFormat) write(t time.Time) string {
	out := make([]byte, 0, 32)
	year, month, date := t.Date()
	for _, field := range f {
		var number int
		switch field.name {
		case "":
			out = append(out, field.literal)
			continue
		case "MMM":
			out = append(out, monthNames[month-1]...)
			continue
		case "DOWA":
			out = append(out, strings.ToUpper(t.Weekday().String()[:3])...)
			continue
		case "YYYY":
			number = year
		case "MM":
			number = int(month)
		case "DD":
			number = date
		default:
			number = dateNumber(field, t)
		}
		for limit := pow10(field.width) / 10; limit > 1 && number < limit; limit /= 10 {
			out = append(out, '0')
		}
		out = strconv.AppendInt(out, int64(number), 10)
	}
	return string(out)
}

func dateNumber(field dateField, t time.Time) int {
	switch field.name {
	case "JTS", "JTSGMT", "JTSLCT":
		return int(t.UnixMicro() + julianEpoch)
	case "JUL":
		return int(t.Truncate(day).Unix()/secondsPerDay) + julianDayEpoch
	case "CDATE":
		return int(t.Unix())
	case "CC":
		return t.Year() / 100
	case "YY":
		return t.Year() % 100
	case "DDD":
		return t.YearDay()
	case "DOW0":
		return int(t.Weekday())
	case "DOW1":
		return int(t.Weekday()) + 1
	case "HH":
		return t.Hour()
	case "MI":
		return t.Minute()
	case "SS":
		return t.Second()
	}
	return t.Nanosecond() / pow10(9-field.width)
}
