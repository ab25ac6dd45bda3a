package postgres

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/trailhook/trailhook/internal/convert"
	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/trail/change"
)

// Unhex overwrites the text form of a bytea with its bytes, and returns those.
func Unhex(text []byte) ([]byte, error) {
	size, err := hex.Decode(text, bytes.TrimPrefix(text, []byte(`\x`)))
	if err != nil {
		return nil, fmt.Errorf("the server sent binary data that is not in hex form: %w", err)
	}
	return text[:size], nil
}

// Canonical turns the server's text form into the canonical encoding. Most are the same.
func Canonical(class change.Class, text string) (string, error) {
	switch class {
	case change.Bytes:
		raw, err := Unhex([]byte(text))
		return db.Own(raw), err
	case change.Instant:
		// A user's script may have set another zone.
		if !strings.HasSuffix(text, "+00") {
			if moment, ok := convert.ParseMoment(text); ok {
				return moment.Format(class), nil
			}
		}
	}
	return text, nil
}
