package convert

import (
	"encoding/hex"
	"regexp"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/trail/change"
)

func (p Policy) toText(from, to change.Type) Func {
	if from.Class == change.Bytes {
		from.Lax = true
	}
	if to.Labels != "" {
		return checkLabels(to)
	}
	if characters := p.checkCharacters(from, to); characters != nil {
		from.Length = 0 // A replacement may be longer.
		return then(characters, fitText(from, to))
	}
	return fitText(from, to)
}

// checkLabels wants labels exactly and in their order: a server would take others and change them.
func checkLabels(to change.Type) Func {
	labels := strings.Split(strings.TrimSuffix(to.Labels, "\x00"), "\x00")
	return func(data string) (string, error) {
		chosen, rest := []string{data}, labels
		if to.Several {
			chosen = strings.Split(data, ",")
		}
		for _, label := range chosen {
			index := slices.Index(rest, label)
			if index < 0 && (data != "" || !to.Several) {
				return "", diag.Faultf(diag.CodeBadValue, "the value is not made of the labels of %.80s", to.Name).Fix("add the label to the type")
			}
			rest = rest[index+1:]
		}
		return data, nil
	}
}

func toBytes(from, to change.Type) Func {
	if to.Length+to.Octets == 0 && from.Class != change.UUID {
		return nil
	}
	return func(data string) (string, error) {
		if from.Class == change.UUID {
			raw, _ := hex.DecodeString(strings.ReplaceAll(data, "-", ""))
			data = string(raw)
		}
		if to.Length > 0 && len(data) != to.Length || to.Octets > 0 && len(data) > to.Octets {
			return "", misfit(diag.CodeTooLong, to, "a value of %d bytes", len(data)).Fix("use a type of varying length that can hold it")
		}
		return data, nil
	}
}

const mayCut = "widen the type, cut the text with @STREXT in COLMAP, or set such rows aside with REPERROR"

func fitText(from, to change.Type) Func {
	fits := to.Octets == 0 && (!to.Wide || from.Wide || to.Length == 0) && (to.Length == 0 || from.Class == change.Text && from.Length > 0 && from.Length <= to.Length)
	if fits && !from.Padded && from.Class != change.Bytes && from.Class != change.Bool {
		return nil
	}
	return func(data string) (string, error) {
		switch {
		case from.Padded:
			data = strings.TrimRight(data, " ")
		case from.Class == change.Bytes && !utf8.ValidString(data):
			return "", diag.Faultf(diag.CodeBadText, "the bytes are not UTF-8 text").Fix("use a binary type")
		case from.Class == change.Bool && (to.Length == 0 || to.Length >= len("false")):
			data = map[string]string{change.True: "true", change.False: "false"}[data]
		}
		if to.Length > 0 && len(data) > to.Length {
			length := utf8.RuneCountInString(data)
			if to.Wide {
				length = len(utf16.Encode([]rune(data)))
			}
			if length > to.Length {
				return "", misfit(diag.CodeTooLong, to, "a text of %d characters", length).Fix(mayCut)
			}
		}
		if to.Octets > 0 && len(data) > to.Octets {
			return "", misfit(diag.CodeTooLong, to, "a text of %d bytes", len(data)).Fix(mayCut)
		}
		return data, nil
	}
}

var uuidForm = regexp.MustCompile(`^\{?([0-9a-f]{8})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{12})\}?$`)

func toUUID(data string) (string, error) {
	parts := uuidForm.FindStringSubmatch(strings.ToLower(strings.Trim(data, " ")))
	if parts == nil {
		return "", malformed("a UUID")
	}
	return strings.Join(parts[1:], "-"), nil
}

var (
	arrayBounds  = regexp.MustCompile(`^(\[[-\d:]+\])+=`)
	arrayElement = regexp.MustCompile(`(?s)"((?:[^"\\]|\\.)*)"|[^{},"\s](?:[^{},"]*[^{},"\s])?`)
	arrayEscape  = regexp.MustCompile(`(?s)\\(.)`)
)

// checkElements checks each element of an array's text form, and leaves the text as it is.
func checkElements(check Func) Func {
	if check == nil {
		return nil
	}
	return func(data string) (string, error) {
		for _, match := range arrayElement.FindAllStringSubmatch(arrayBounds.ReplaceAllString(data, ""), -1) {
			element := match[0]
			if element[0] == '"' {
				element = arrayEscape.ReplaceAllString(match[1], "$1")
			} else if strings.EqualFold(element, "NULL") {
				continue
			}
			if _, err := check(element); err != nil {
				return "", err
			}
		}
		return data, nil
	}
}
