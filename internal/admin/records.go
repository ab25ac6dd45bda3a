package admin

import (
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/trailhook/trailhook/internal/discard"
	"github.com/trailhook/trailhook/trail/change"
)

// RecordInfo is a record as JSON shows it.
type RecordInfo struct {
	Position   change.Position `json:"position"`
	Kind       string          `json:"kind"`
	Time       time.Time       `json:"time,omitzero"`
	XID        uint64          `json:"xid,omitempty"`
	Origin     string          `json:"origin,omitempty"`
	Source     string          `json:"source,omitempty"`
	Table      string          `json:"table,omitempty"`
	Before     discard.Values  `json:"before,omitempty"`
	After      discard.Values  `json:"after,omitempty"`
	Tokens     discard.Values  `json:"tokens,omitempty"`
	Definition *change.Table   `json:"definition,omitempty"`
}

// DescribeRecord returns what there is to show of a record.
func DescribeRecord(record *change.Record) RecordInfo {
	txn := record.Txn
	info := RecordInfo{Position: txn.Position, Kind: record.Kind.String()}
	if record.Kind == change.Begin || record.Kind == change.Heartbeat {
		info.Time, info.XID, info.Origin = time.UnixMicro(txn.Time).UTC(), txn.ID, txn.Origin
	}
	if record.Kind.Closes() {
		info.Source = hex.EncodeToString([]byte(txn.End))
	}
	if record.Table != nil {
		entry := discard.Of(record)
		info.Table, info.Before, info.After, info.Tokens = entry.Table, entry.Before, entry.After, entry.Tokens
	}
	if record.Kind == change.Define {
		info.Definition = record.Table
	}
	return info
}

// RecordText shows a record on one line.
func RecordText(record *change.Record) string {
	line := strconv.AppendUint(nil, uint64(record.Txn.Position), 10)
	line = append(append(line, ' '), record.Kind.String()...)
	if record.Table == nil {
		info := DescribeRecord(record)
		if !info.Time.IsZero() {
			line = info.Time.AppendFormat(append(line, ' '), time.RFC3339Nano)
		}
		if info.XID != 0 {
			line = fmt.Appendf(line, " xid=%d", info.XID)
		}
		if info.Source != "" {
			line = append(append(line, " source="...), info.Source...)
		}
		return string(line)
	}
	columns := record.Table.Columns
	line = append(append(line, ' '), Printable(record.Table.Name.String())...)
	for image, row := range []change.Row{record.Before, record.After} {
		if image == 1 && record.Before != nil && row != nil {
			line = append(line, " ->"...)
		}
		for i, value := range row {
			line = appendValue(line, columns[i].Name, columns[i].Type, value)
		}
	}
	for _, token := range record.Tokens {
		line = appendValue(line, "@"+token.Name, change.Type{}, token.Value)
	}
	if record.Kind == change.Define {
		line = append(append(line, ' '), Printable(strings.Join(record.Table.ColumnNames(), ","))...)
	}
	return string(line)
}

func appendValue(line []byte, name string, t change.Type, value change.Value) []byte {
	if value.State == change.Missing {
		return line
	}
	line = append(append(append(line, ' '), Printable(name)...), '=')
	switch {
	case value.State == change.Null:
		return append(line, "NULL"...)
	case t.Numeric() || t.Class == change.Bytes:
		return append(line, t.Display(value.Data)...)
	}
	return strconv.AppendQuote(line, value.Data)
}

// Printable quotes text that would break a line or steer a terminal.
func Printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}
