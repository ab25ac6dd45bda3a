package file

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/trailhook/trailhook/trail"
	"github.com/trailhook/trailhook/trail/change"
)

const (
	markSuffix = ".mark"
	// The mark file has two slots. One is not written while the other may be torn.
	slotSpacing = 4096
	slotSize    = 48
)

// mark is the end of the last closed frame that is synced.
type mark struct {
	trail    trailID
	position change.Position
	segment  uint32
	// last is where that frame starts and end where it ends. They are equal in an empty trail.
	last, end int64
}

type trailID [16]byte

func (id trailID) String() string { return hex.EncodeToString(id[:]) }

func (m mark) encode() []byte {
	slot := append(make([]byte, 4, slotSize), m.trail[:]...)
	slot = binary.BigEndian.AppendUint64(slot, uint64(m.position))
	slot = binary.BigEndian.AppendUint32(slot, m.segment)
	slot = binary.BigEndian.AppendUint64(slot, uint64(m.last))
	slot = binary.BigEndian.AppendUint64(slot, uint64(m.end))
	binary.BigEndian.PutUint32(slot, trail.Checksum(slot[4:]))
	return slot
}

// readMark returns the later of the sound slots.
func readMark(file *os.File) (mark, error) {
	best, _, err := readSlots(file)
	return best, err
}

// readSlots also returns the slot that has it.
func readSlots(file *os.File) (best mark, at int64, err error) {
	var content [slotSpacing + slotSize]byte
	if _, err := file.ReadAt(content[:], 0); err != nil && !errors.Is(err, io.EOF) {
		return mark{}, 0, err
	}
	for i, slot := range [][]byte{content[:slotSize], content[slotSpacing:]} {
		order := binary.BigEndian
		found := mark{
			trail: trailID(slot[4:20]), position: change.Position(order.Uint64(slot[20:])),
			segment: order.Uint32(slot[28:]), last: int64(order.Uint64(slot[32:])), end: int64(order.Uint64(slot[40:])),
		}
		if order.Uint32(slot) == trail.Checksum(slot[4:]) && (best.segment == 0 || found.position > best.position) {
			best, at = found, int64(i)
		}
	}
	if best.segment == 0 {
		return mark{}, 0, corrupt(file.Name(), 0, "the commit mark fails its checksum")
	}
	return best, at, nil
}

func (s *Store) openMark() (*os.File, error) {
	file, err := os.Open(s.prefix + markSuffix)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, trail.ErrNoTrail
	}
	return file, err
}

// Mark implements trail.Store.
func (s *Store) Mark() (trail.Mark, error) {
	file, err := s.openMark()
	if err != nil {
		return trail.Mark{}, err
	}
	defer file.Close()
	found, err := readMark(file)
	if err != nil {
		return trail.Mark{}, err
	}
	source, err := s.sourceAt(found)
	return trail.Mark{Trail: found.trail.String(), Position: found.position, Source: source}, err
}

// sourceAt reads the source position from the frame that ends at the mark.
func (s *Store) sourceAt(m mark) (change.SourcePosition, error) {
	segment, err := s.openSegment(m.segment, m.trail)
	if err != nil {
		return "", err
	}
	defer segment.Close()
	if m.last == m.end {
		return "", nil
	}
	segment.seek(m.last)
	frame, err := segment.next(m.end)
	return frame.Source, err
}

func corrupt(path string, offset int64, reason string) error {
	return &trail.CorruptError{Place: trail.Place{File: path, Offset: offset}, Reason: reason}
}
