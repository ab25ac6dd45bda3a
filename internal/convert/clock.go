package convert

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/trail/change"
)

var clockForm = regexp.MustCompile(`^(-?)(\d{1,6}):([0-5]\d)(?::([0-5]\d(?:\.\d{1,9})?))?$`)

// parseClock reads [-]H:MI[:SS[.F]], whose hours may run past a day.
func parseClock(text string) (time.Duration, bool) {
	parts := clockForm.FindStringSubmatch(text)
	if parts == nil {
		return 0, false
	}
	length, err := time.ParseDuration(parts[1] + parts[2] + "h" + parts[3] + "m" + cmp.Or(parts[4], "0") + "s")
	return length, err == nil
}

func formatClock(length time.Duration) string {
	sign := ""
	if length < 0 {
		sign, length = "-", -length
	}
	return fmt.Sprintf("%s%02d%s", sign, length/time.Hour, time.Time{}.Add(length%time.Hour).Format(":04:05.999999999"))
}

// tick is the finest step of a type's seconds.
func tick(t change.Type) time.Duration {
	unit, _ := strconv.Atoi("1" + strings.Repeat("0", max(9-t.Scale, 0)))
	return time.Duration(unit)
}

// toClock is for times of day and durations. Other forms than a clock's are left to a server that knows them.
func (p Policy) toClock(from, to change.Type) Func {
	fraction := checkFraction(to)
	least, most := time.Duration(0), 24*time.Hour
	if to.Most != "" {
		least, _ = parseClock(to.Least)
		most, _ = parseClock(to.Most)
	}
	bounded := to.Most != "" || to.Class == change.Time
	return func(data string) (string, error) {
		length, ok := parseClock(data)
		if !ok {
			if to.Most != "" || from.Class == change.Interval && to.Class == change.Time {
				return "", malformed("a number of hours, minutes and seconds")
			}
			return fraction(data)
		}
		if p.Rounding {
			length = length.Round(tick(to))
		}
		if bounded && (length < least || length > most) {
			return "", misfit(diag.CodeBadTime, to, "a time outside %s to %s", formatClock(least), formatClock(most))
		}
		return fraction(formatClock(length))
	}
}
