package trail

import (
	"context"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/trailhook/trailhook/trail/change"
)

// Zstandard is the one codec of a frame's payload.
const Zstandard = 1

// Compressed is a Store whose frames are compressed as they are written, where that makes them smaller.
type Compressed struct{ Store }

// Options that are valid can't fail.
var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false))
		return encoder
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		decoder, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(MaxPayload))
		return decoder
	})
)

// Append implements Store.
func (c Compressed) Append(ctx context.Context) (Appender, error) {
	appender, err := c.Store.Append(ctx)
	if err != nil {
		return nil, err
	}
	return &compressingAppender{Appender: appender}, nil
}

type compressingAppender struct {
	Appender
	packed []byte
}

func (a *compressingAppender) Append(frame Frame) error {
	packed := compressor().EncodeAll(frame.Payload, a.packed[:0])
	if len(packed) < len(frame.Payload) {
		frame.Codec, frame.Payload = Zstandard, packed
	}
	if len(packed) <= 4*frameSize {
		a.packed = packed
	}
	return a.Appender.Append(frame)
}

// Frames implements Store.
func (c Compressed) Frames(after change.Position) (Cursor, error) {
	cursor, err := c.Store.Frames(after)
	if err != nil {
		return nil, err
	}
	return decompressingCursor{cursor}, nil
}

type decompressingCursor struct{ Cursor }

func (c decompressingCursor) Next() (Frame, Place, error) {
	frame, place, err := c.Cursor.Next()
	if err != nil || frame.Codec == 0 || frame.Key != 0 {
		return frame, place, err
	}
	if frame.Payload, err = decompressor().DecodeAll(frame.Payload, nil); err != nil {
		return frame, place, &CorruptError{Place: place, Reason: err.Error()}
	}
	frame.Codec = 0
	return frame, place, nil
}
