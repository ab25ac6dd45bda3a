package convert

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/cockroachdb/apd/v3"

	"github.com/trailhook/trailhook/trail/change"
)

// Normalizer returns what gives one spelling to the values that a column of a type takes as the same, or nil if each has just one.
// A server spells a value that it has stored in its own way.
func Normalizer(t change.Type) func(data string) string {
	switch t.Class {
	case change.Decimal:
		return normalNumber
	case change.Float:
		return func(data string) string {
			number, _ := strconv.ParseFloat(data, t.Bits)
			return strconv.FormatFloat(number+0, 'g', -1, t.Bits)
		}
	case change.Date, change.Timestamp, change.Instant:
		return func(data string) string {
			if moment, ok := ParseMoment(data); ok {
				return moment.Format(t.Class)
			}
			return data
		}
	case change.Time, change.Interval:
		return func(data string) string {
			if length, ok := parseClock(data); ok {
				return formatClock(length)
			}
			return data
		}
	case change.JSON:
		return normalJSON
	}
	if t.Padded {
		return func(data string) string { return strings.TrimRight(data, " ") }
	}
	return nil
}

func normalNumber(data string) string {
	var number apd.Decimal
	if strings.ContainsAny(data, "eE+") && ParseNumber(data, &number) {
		data = number.Text('f')
	}
	if strings.Contains(data, ".") {
		data = strings.TrimSuffix(strings.TrimRight(data, "0"), ".")
	}
	if data == "-0" {
		return "0"
	}
	return data
}

func normalJSON(data string) string {
	data = strings.TrimSpace(data)
	var members map[string]json.RawMessage
	var elements []json.RawMessage
	var text string
	var parts []string
	switch raw := []byte(data); {
	case data == "" || data == "null":
	case data[0] == '{' && json.Unmarshal(raw, &members) == nil:
		for _, name := range slices.Sorted(maps.Keys(members)) {
			parts = append(parts, fmt.Sprintf("%q:%s", name, normalJSON(string(members[name]))))
		}
		return "{" + strings.Join(parts, ",") + "}"
	case data[0] == '[' && json.Unmarshal(raw, &elements) == nil:
		for _, element := range elements {
			parts = append(parts, normalJSON(string(element)))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case data[0] == '"' && json.Unmarshal(raw, &text) == nil:
		return strconv.Quote(text)
	}
	return normalNumber(data)
}
