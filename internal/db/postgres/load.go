package postgres

import (
	"encoding/binary"

	"github.com/trailhook/trailhook/internal/db"
)

// Load makes an op's Load, which is a COPY's messages as they are sent. The rows are appended to Data.
type Load struct {
	Data []byte
	// start is where the length of the open message is.
	start int
}

// NewLoad has room for rows of about a size.
func NewLoad(size int) *Load {
	l := &Load{Data: db.NewLoad(size + 64)}
	l.open('d')
	return l
}

func (l *Load) open(kind byte) { l.Data, l.start = append(l.Data, kind, 0, 0, 0, 4), len(l.Data)+1 }

func (l *Load) close() { binary.BigEndian.PutUint32(l.Data[l.start:], uint32(len(l.Data)-l.start)) }

// Cut begins another message if this one has grown long, since the server holds each whole.
func (l *Load) Cut() {
	if len(l.Data)-l.start >= 32<<10 {
		l.close()
		l.open('d')
	}
}

// End returns the messages.
func (l *Load) End() []byte {
	l.close()
	l.open('c')
	return l.Data
}
