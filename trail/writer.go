package trail

import (
	"context"
	"fmt"

	"github.com/trailhook/trailhook/trail/change"
)

const (
	// frameSize is the payload at which a frame is cut.
	frameSize = 256 << 10
	// freshEvery is the payload between fresh frames. It bounds a seek and a segment's overshoot.
	freshEvery = 1 << 20
)

// Writer appends records to a trail. Closing it abandons an unfinished transaction.
// It is not safe for concurrent use.
type Writer struct {
	Appender
	encoder encoder
	// frame is being filled. Its first closed bytes end with the record that completed Through.
	frame      Frame
	closed     int
	sinceFresh int
}

// OpenWriter becomes the trail's writer and returns its last position.
func OpenWriter(ctx context.Context, store Store) (*Writer, Mark, error) {
	appender, err := store.Append(ctx)
	if err != nil {
		return nil, Mark{}, err
	}
	mark, err := appender.Secure()
	if err != nil {
		_ = appender.Close()
		return nil, Mark{}, err
	}
	writer := &Writer{Appender: appender, frame: Frame{After: mark.Position, Through: mark.Position, Source: mark.Source, Fresh: true}}
	writer.encoder.forgetTables()
	return writer, mark, nil
}

// Write adds a record, which it does not keep.
func (w *Writer) Write(record *change.Record) error {
	payload, err := w.encoder.append(w.frame.Payload, record)
	if err != nil {
		return err
	}
	if len(payload) > MaxPayload {
		return fmt.Errorf("a row of %s is larger than the trail's limit of 2 GiB", record.Table.Name)
	}
	w.frame.Payload = payload
	if record.Kind.Closes() {
		w.frame.Through++
		w.frame.Source, w.closed = record.Txn.End, len(payload)
	}
	if len(payload) < frameSize {
		return nil
	}
	if err := w.cut(w.closed); err != nil {
		return err
	}
	if len(w.frame.Payload) >= frameSize/2 || w.sinceFresh >= freshEvery {
		return w.cut(len(w.frame.Payload))
	}
	return nil
}

// Position returns the last position written, synced or not.
func (w *Writer) Position() change.Position { return w.frame.Through }

// Sync makes every complete transaction durable and visible to readers.
func (w *Writer) Sync() (Mark, error) {
	if err := w.cut(w.closed); err != nil {
		return Mark{}, err
	}
	return w.Appender.Sync()
}

// cut stores the first size bytes as a frame. They hold every closing record of the buffer.
func (w *Writer) cut(size int) error {
	if size == 0 {
		return nil
	}
	frame, rest := w.frame, w.frame.Payload[size:]
	frame.Payload, frame.Open = frame.Payload[:size], size != w.closed
	if err := w.Append(frame); err != nil {
		return err
	}
	buffer := frame.Payload[:0]
	if cap(buffer) > 4*frameSize {
		buffer = nil
	}
	w.frame = Frame{After: frame.Through, Through: frame.Through, Source: frame.Source, Continues: frame.Open, Payload: append(buffer, rest...)}
	w.closed = 0
	if w.sinceFresh += size; w.sinceFresh >= freshEvery && len(rest) == 0 {
		w.frame.Fresh, w.sinceFresh = true, 0
		w.encoder.forgetTables()
	}
	return nil
}
