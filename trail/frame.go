package trail

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/trailhook/trailhook/trail/change"
)

// FrameHeaderSize is the length of the fixed part of a frame.
const FrameHeaderSize = 36

// MaxPayload limits a frame, and so one record.
const MaxPayload = 1<<31 - 1<<10

const (
	flagFresh     = 1
	flagContinues = 2
	flagOpen      = 4
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Checksum is the CRC32C that guards everything stored.
func Checksum(data []byte) uint32 { return crc32.Checksum(data, castagnoli) }

// Frame is a run of whole records, the unit that is checksummed and stored.
type Frame struct {
	// After is the last position before the frame, and Through the last one at its end.
	After, Through change.Position
	// Source is the source position that belongs to Through.
	Source change.SourcePosition
	// Fresh means that no record from here on needs a table definition from an earlier frame.
	Fresh bool
	// Continues and Open mean that the frame begins and ends inside a transaction.
	Continues, Open bool
	// Key is the number of the key that the payload is encrypted with, or zero.
	Key uint32
	// Codec says how it was compressed before that, or is zero.
	Codec   byte
	Payload []byte
}

func (f *Frame) flags() byte {
	return bit(f.Fresh, flagFresh) | bit(f.Continues, flagContinues) | bit(f.Open, flagOpen)
}

// AppendHead appends all of the frame's bytes that precede the payload.
func (f *Frame) AppendHead(dst []byte) []byte {
	var header [FrameHeaderSize]byte
	order := binary.BigEndian
	order.PutUint32(header[4:], crc32.Update(Checksum([]byte(f.Source)), castagnoli, f.Payload))
	order.PutUint32(header[8:], uint32(len(f.Payload)))
	order.PutUint32(header[12:], uint32(len(f.Source)))
	order.PutUint64(header[16:], uint64(f.After))
	order.PutUint32(header[24:], uint32(f.Through-f.After))
	header[28], header[29] = f.flags(), f.Codec
	order.PutUint32(header[32:], f.Key)
	order.PutUint32(header[0:], Checksum(header[4:]))
	return append(append(dst, header[:]...), f.Source...)
}

func bit(set bool, flag byte) byte {
	if set {
		return flag
	}
	return 0
}

// ErrNewerFormat marks sound data that this version can't read.
var ErrNewerFormat = errors.New("written by a newer Trailhook; upgrade this one")

// ParseFrameHeader returns a frame without source and payload, and the frame's whole size.
func ParseFrameHeader(header []byte) (Frame, int, error) {
	order := binary.BigEndian
	if order.Uint32(header) != Checksum(header[4:FrameHeaderSize]) {
		return Frame{}, 0, errors.New("a frame header fails its checksum")
	}
	if codec := header[29]; codec > Zstandard {
		return Frame{}, 0, fmt.Errorf("a frame with codec %d was %w", codec, ErrNewerFormat)
	}
	frame := Frame{
		After: change.Position(order.Uint64(header[16:])), Key: order.Uint32(header[32:]), Codec: header[29],
		Fresh: header[28]&flagFresh != 0, Continues: header[28]&flagContinues != 0, Open: header[28]&flagOpen != 0,
	}
	frame.Through = frame.After + change.Position(order.Uint32(header[24:]))
	return frame, FrameHeaderSize + int(order.Uint32(header[8:])) + int(order.Uint32(header[12:])), nil
}

// ReadBody completes a frame from data, the whole of it as sized by ParseFrameHeader.
func (f *Frame) ReadBody(data []byte) error {
	body := data[FrameHeaderSize:]
	if binary.BigEndian.Uint32(data[4:]) != Checksum(body) {
		return errors.New("a frame fails its checksum")
	}
	sourceSize := binary.BigEndian.Uint32(data[12:])
	f.Source, f.Payload = change.SourcePosition(body[:sourceSize]), body[sourceSize:]
	return nil
}
