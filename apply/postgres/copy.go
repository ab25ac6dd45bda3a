package postgres

import (
	"encoding/binary"

	"github.com/trailhook/trailhook/apply/plan"
	"github.com/trailhook/trailhook/internal/db"
	pg "github.com/trailhook/trailhook/internal/db/postgres"
	"github.com/trailhook/trailhook/internal/db/postgres/binform"
	"github.com/trailhook/trailhook/trail/change"
)

// copyFormat is a way to write the rows of a COPY.
type copyFormat struct {
	options, header, trailer string
	appendRow                func(data []byte, set []int, row change.Row) []byte
}

func copyIn(shape *plan.Shape, format copyFormat) func([]*plan.Write) db.Op {
	statement := &db.Statement{
		SQL: "COPY " + pg.QuoteTable(shape.Target.Table.Name) + " (" + names(shape.ArgColumns()) + ") FROM STDIN" + format.options, Role: shape.Role, Scans: scansOf(shape),
	}
	return func(writes []*plan.Write) db.Op {
		size := 0
		for _, write := range writes {
			for _, value := range write.New {
				size += binform.Room(value)
			}
		}
		load := pg.NewLoad(size)
		load.Data = append(load.Data, format.header...)
		for _, write := range writes {
			load.Data = format.appendRow(load.Data, shape.Set, write.New)
			load.Cut()
		}
		load.Data = append(load.Data, format.trailer...)
		return db.Op{Statement: statement, Load: load.End()}
	}
}

func binaryCopy(forms []*binform.Form) copyFormat {
	return copyFormat{" (FORMAT binary)", "PGCOPY\n\xff\r\n\x00\x00\x00\x00\x00\x00\x00\x00\x00", "\xff\xff", func(data []byte, set []int, row change.Row) []byte {
		data = binary.BigEndian.AppendUint16(data, uint16(len(set)))
		for i, column := range set {
			data = forms[i].AppendField(data, row[column])
		}
		return data
	}}
}

var textCopy = copyFormat{appendRow: func(data []byte, set []int, row change.Row) []byte {
	for _, column := range set {
		data = append(appendCopyText(data, row[column]), '\t')
	}
	data[len(data)-1] = '\n'
	return data
}}

// copyEscapes gives the letter that stands for a byte after a backslash in COPY's text format.
var copyEscapes = [256]byte{'\\': '\\', '\n': 'n', '\r': 'r', '\t': 't'}

func appendCopyText(data []byte, value change.Value) []byte {
	if value.State != change.Present {
		return append(data, `\N`...)
	}
	text, plain := value.Data, 0
	for i := range len(text) {
		if escape := copyEscapes[text[i]]; escape != 0 {
			data, plain = append(append(data, text[plain:i]...), '\\', escape), i+1
		}
	}
	return append(data, text[plain:]...)
}
