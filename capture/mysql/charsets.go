package mysql

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	my "github.com/trailhook/trailhook/internal/db/mysql"
	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/trail/change"
)

// charset turns text into UTF-8 as the server does, by asking it once about each character that turns up.
// Other tables differ from the server's in a few characters of most sets.
type charset struct {
	source *Source
	name   string
	// single and several give the UTF-8 of the characters of one byte and of more.
	single  [256]string
	several map[string]string
	// unit is the size of its smallest character.
	unit int
}

func (d *decoder) charset(name string) *charset {
	if d.charsets[name] == nil {
		if d.charsets == nil {
			d.charsets = map[string]*charset{}
		}
		unit := map[string]int{"ucs2": 2, "utf16": 2, "utf16le": 2, "utf32": 4}[name]
		d.charsets[name] = &charset{source: d.source, name: name, several: map[string]string{}, unit: max(unit, 1)}
	}
	return d.charsets[name]
}

func (d *decoder) charsetOf(ctx context.Context, collation uint64) (string, error) {
	if d.collations == nil {
		table := map[bool]string{false: "COLLATIONS", true: "COLLATION_CHARACTER_SET_APPLICABILITY"}[d.source.MariaDB]
		rows, err := d.source.Rows(ctx, "SELECT ID, CHARACTER_SET_NAME FROM information_schema."+table)
		if err != nil {
			return "", err
		}
		d.collations = map[uint64]string{}
		for _, row := range rows {
			number, _ := strconv.ParseUint(row[0], 10, 64)
			d.collations[number] = row[1]
		}
	}
	if d.collations[collation] == "" {
		return "", fmt.Errorf("the log uses collation %d, which the source does not have", collation)
	}
	return d.collations[collation], nil
}

// toUTF8 returns text itself, or else out with its UTF-8 appended.
func (c *charset) toUTF8(ctx context.Context, out, text []byte) ([]byte, error) {
	if strings.HasPrefix(c.name, "utf8") || c.name == "binary" {
		return text, nil
	}
	for len(text) > 0 {
		size, character := 1, c.single[text[0]]
		for character == "" && size < min(len(text), 4) {
			size++
			character = c.several[string(text[:size])]
		}
		if character == "" {
			var err error
			if size, character, err = c.learn(ctx, text[:min(len(text), 4)]); err != nil {
				return nil, err
			}
		}
		out, text = append(out, character...), text[size:]
	}
	return out, nil
}

// learn finds the shortest beginning of some bytes that is a character. A broken one is not kept: other bytes may complete it.
func (c *charset) learn(ctx context.Context, start []byte) (size int, character string, err error) {
	for size = c.unit; size <= len(start); size += c.unit {
		value := fmt.Sprintf("CONVERT(X'%x' USING %s)", start[:size], my.Quote(c.name))
		row, err := c.source.Row(ctx, fmt.Sprintf("SELECT CONVERT(%s USING utf8mb4), HEX(%[1]s)", value))
		if diag.IsTransient(err) {
			return 0, "", err
		} else if err != nil || row[1] != fmt.Sprintf("%X", start[:size]) || utf8.RuneCountInString(row[0]) != 1 {
			continue
		}
		if character = row[0]; character == "?" && strings.Trim(string(start[:size]), "\x00") != "?" {
			character = unmappable(start[:size])
		}
		if size == 1 {
			c.single[start[0]] = character
		} else {
			c.several[string(start[:size])] = character
		}
		return size, character, nil
	}
	size = min(c.unit, len(start))
	return size, unmappable(start[:size]), nil
}

func unmappable(raw []byte) string {
	var marked []byte
	for _, b := range raw {
		marked = append(marked, change.Unmappable, b)
	}
	return string(marked)
}
