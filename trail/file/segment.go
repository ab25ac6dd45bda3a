package file

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/trailhook/trailhook/trail"
)

const (
	magic             = "TRAILHK\n"
	formatVersion     = 1
	segmentHeaderSize = 44
	numberDigits      = 9
	readAhead         = 1 << 20
)

type segmentHeader struct {
	trail  trailID
	number uint32
	// previousSize is the final size of the segment before, which shows if that one is cut short.
	previousSize int64
}

func (h segmentHeader) encode() []byte {
	header := binary.BigEndian.AppendUint32([]byte(magic), formatVersion)
	header = binary.BigEndian.AppendUint32(append(header, h.trail[:]...), h.number)
	header = binary.BigEndian.AppendUint64(header, uint64(h.previousSize))
	return binary.BigEndian.AppendUint32(header, trail.Checksum(header))
}

func (s *Store) segmentPath(number uint32) string {
	return fmt.Sprintf("%s%0*d", s.prefix, numberDigits, number)
}

// SplitSegmentPath returns the prefix and the number in a segment's path, if it is one.
func SplitSegmentPath(path string) (prefix string, number uint32, ok bool) {
	cut := len(path) - numberDigits
	if cut <= 0 {
		return "", 0, false
	}
	parsed, err := strconv.ParseUint(path[cut:], 10, 32)
	return path[:cut], uint32(parsed), err == nil
}

// segments lists the segment numbers in rising order.
func (s *Store) segments() ([]uint32, error) {
	entries, err := os.ReadDir(filepath.Dir(s.prefix))
	var numbers []uint32
	for _, entry := range entries {
		if prefix, number, ok := SplitSegmentPath(entry.Name()); ok && prefix == filepath.Base(s.prefix) {
			numbers = append(numbers, number)
		}
	}
	return numbers, err
}

// segment reads the frames of one file in order.
type segment struct {
	*os.File
	segmentHeader
	offset int64
	// ahead holds the bytes from offset on. It is replaced, never overwritten.
	ahead []byte
}

// openSegment checks that the file belongs to the trail, unless id is zero.
func (s *Store) openSegment(number uint32, id trailID) (*segment, error) {
	path := s.segmentPath(number)
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, corrupt(path, 0, "the segment is missing")
	} else if err != nil {
		return nil, err
	}
	header, err := readSegmentHeader(file)
	if err == nil && (header.number != number || (id != trailID{} && header.trail != id)) {
		err = corrupt(path, 0, "the segment belongs to another trail or has been renamed")
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return &segment{File: file, segmentHeader: header, offset: segmentHeaderSize}, nil
}

func readSegmentHeader(file *os.File) (segmentHeader, error) {
	var header [segmentHeaderSize]byte
	if _, err := file.ReadAt(header[:], 0); err != nil && !errors.Is(err, io.EOF) {
		return segmentHeader{}, err
	}
	order := binary.BigEndian
	switch {
	case !strings.HasPrefix(string(header[:]), magic):
		return segmentHeader{}, corrupt(file.Name(), 0, "the file is not a Trailhook segment")
	case order.Uint32(header[40:]) != trail.Checksum(header[:40]):
		return segmentHeader{}, corrupt(file.Name(), 0, "the segment header fails its checksum")
	case order.Uint32(header[8:]) != formatVersion:
		return segmentHeader{}, fmt.Errorf("%s has format version %d: it was %w", file.Name(), order.Uint32(header[8:]), trail.ErrNewerFormat)
	}
	return segmentHeader{trail: trailID(header[12:28]), number: order.Uint32(header[28:]), previousSize: int64(order.Uint64(header[32:]))}, nil
}

func (g *segment) size() (int64, error) {
	info, err := g.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func (g *segment) seek(offset int64) { g.offset, g.ahead = offset, nil }

// next reads the frame at the offset. Bytes from end on may still change and are not touched.
func (g *segment) next(end int64) (trail.Frame, error) {
	if err := g.fill(trail.FrameHeaderSize, end); err != nil {
		return trail.Frame{}, err
	}
	frame, size, err := trail.ParseFrameHeader(g.ahead)
	if err != nil {
		return trail.Frame{}, g.damage(err)
	}
	if err := g.fill(size, end); err != nil {
		return trail.Frame{}, err
	}
	if err := frame.ReadBody(g.ahead[:size]); err != nil {
		return trail.Frame{}, g.damage(err)
	}
	g.offset, g.ahead = g.offset+int64(size), g.ahead[size:]
	return frame, nil
}

func (g *segment) fill(size int, end int64) error {
	if len(g.ahead) >= size {
		return nil
	}
	if int64(size) <= end-g.offset {
		chunk := make([]byte, min(int64(max(size, readAhead)), end-g.offset))
		kept := copy(chunk, g.ahead)
		read, err := g.ReadAt(chunk[kept:], g.offset+int64(kept))
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		g.ahead = chunk[:kept+read]
	}
	if len(g.ahead) < size {
		return corrupt(g.Name(), g.offset, "a frame is cut short")
	}
	return nil
}

func (g *segment) damage(err error) error {
	if errors.Is(err, trail.ErrNewerFormat) {
		return fmt.Errorf("%s: %w", g.Name(), err)
	}
	return corrupt(g.Name(), g.offset, err.Error())
}

// firstFrame returns the header of a segment's first frame.
func (s *Store) firstFrame(number uint32, id trailID) (trail.Frame, error) {
	segment, err := s.openSegment(number, id)
	if err != nil {
		return trail.Frame{}, err
	}
	defer segment.Close()
	if err := segment.fill(trail.FrameHeaderSize, segmentHeaderSize+trail.FrameHeaderSize); err != nil {
		return trail.Frame{}, err
	}
	frame, _, err := trail.ParseFrameHeader(segment.ahead)
	if err != nil {
		return trail.Frame{}, segment.damage(err)
	}
	return frame, nil
}
