package convert

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/ianaindex"

	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/trail/change"
)

// Repertoire returns the test for the characters of a Type's Charset, or nil if it has all or is not known.
func Repertoire(charset string) func(rune) bool {
	if charset == change.BasicPlane {
		return func(r rune) bool { return r <= 0xffff }
	}
	encoding, _ := ianaindex.IANA.Encoding(charset)
	if encoding == nil {
		return nil
	}
	return func(r rune) bool {
		_, err := encoding.NewEncoder().String(string(r))
		return err == nil
	}
}

// checkCharacters deals with NUL, bytes that mean nothing in their character set, and characters that the target's lacks.
func (p Policy) checkCharacters(from, to change.Type) Func {
	var holds func(rune) bool
	if from.Charset != to.Charset {
		holds = Repertoire(to.Charset)
	}
	if holds == nil && p.BadChars == "" && (!from.Lax || to.Lax) {
		return nil
	}
	return func(data string) (string, error) {
		var mended []byte
		copied := 0
		for at := 0; at < len(data); {
			if data[at]-1 < utf8.RuneSelf-1 {
				at++
				continue
			}
			r, size := utf8.DecodeRuneInString(data[at:])
			if data[at] == change.Unmappable && at+1 < len(data) {
				size = 2
			}
			bad, invalid := data[at:at+size], r == utf8.RuneError && size < 3
			if at += size; !invalid && (r == 0 && to.Lax || r != 0 && (holds == nil || holds(r))) {
				continue
			}
			instead, err := p.replace(bad, r, invalid, to)
			if err != nil {
				return "", err
			}
			mended, copied = append(append(mended, data[copied:at-size]...), instead...), at
		}
		if copied == 0 {
			return data, nil
		}
		return string(mended) + data[copied:], nil
	}
}

func (p Policy) replace(bad string, r rune, invalid bool, to change.Type) (string, error) {
	switch p.BadChars {
	case "SKIP":
		return "", nil
	case "SPACE":
		return " ", nil
	case "SUBSTITUTE":
		return p.Substitute, nil
	case "NULL":
		return "", ErrNull
	case "ESCAPE":
		var escaped strings.Builder
		for _, b := range []byte(strings.TrimPrefix(bad, string([]byte{change.Unmappable}))) {
			fmt.Fprintf(&escaped, `\x%02X`, b)
		}
		return escaped.String(), nil
	}
	what := "a character outside " + to.Charset
	if invalid {
		what = "a byte that is no character"
	} else if r == 0 {
		what = "the NUL character"
	}
	return "", diag.Faultf(diag.CodeBadText, "%s does not fit %s", what, to.Name).Fix("say what to put in its place with REPLACEBADCHAR")
}
