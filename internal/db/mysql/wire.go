package mysql

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"time"
)

const (
	headerSize = 4
	// fullPacket is the size of a packet that another continues.
	fullPacket = 1<<24 - 1
)

// Wire is a logged-in connection's packets. The driver's own commands can't be pipelined, and copy each packet twice.
type Wire struct {
	net.Conn
	// Patience, if set, is how long each read of the socket may wait.
	Patience time.Duration
	in       *bufio.Reader
	// left is the unread part of the packet that Read is in, and continued says that another follows it.
	left      int
	continued bool
}

func newWire(conn net.Conn) *Wire {
	w := &Wire{Conn: conn}
	w.in = bufio.NewReaderSize(socket{w}, 256<<10)
	return w
}

type socket struct{ *Wire }

func (s socket) Read(into []byte) (int, error) {
	if s.Patience > 0 {
		_ = s.SetReadDeadline(time.Now().Add(s.Patience)) // It fails only if the read will.
	}
	return s.Conn.Read(into)
}

// Buffered returns how many bytes can be read without waiting.
func (w *Wire) Buffered() int { return w.in.Buffered() }

// Peek waits for the next message, and returns its size and up to so many of its first bytes.
// The size of a message of several packets is that of the first. A timeout does no harm.
func (w *Wire) Peek(most int) (size int, start []byte, err error) {
	header, err := w.in.Peek(headerSize)
	if err != nil {
		return 0, nil, err
	}
	size = int(binary.LittleEndian.Uint32(header) & fullPacket)
	if start, err = w.in.Peek(headerSize + min(size, most)); err != nil {
		return 0, nil, err
	}
	return size, start[headerSize:], nil
}

// Next returns the next message, which is valid until the wire is used again.
func (w *Wire) Next() ([]byte, error) {
	size, message, err := w.Peek(w.in.Size() - headerSize)
	if err != nil {
		return nil, err
	} else if len(message) < size {
		return io.ReadAll(w.Stream())
	}
	_, err = w.in.Discard(headerSize + size)
	return message, err
}

// Stream returns the next message as a reader, which must be read to its end.
func (w *Wire) Stream() io.Reader {
	w.left, w.continued = 0, true
	return stream{w}
}

type stream struct{ *Wire }

func (s stream) Read(into []byte) (int, error) {
	for s.left == 0 {
		if !s.continued {
			return 0, io.EOF
		}
		size, _, err := s.Peek(0)
		if err != nil {
			return 0, cutOff(err)
		}
		s.left, s.continued = size, size == fullPacket
		_, _ = s.in.Discard(headerSize)
	}
	read, err := s.in.Read(into[:min(len(into), s.left)])
	s.left -= read
	return read, cutOff(err)
}

func cutOff(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// BeginCommand starts a command in out. EndCommand is given the length that out had before.
func BeginCommand(out []byte, command byte) []byte { return append(out, 0, 0, 0, 0, command) }

// EndCommand fills in the command's header, and splits it into packets if it needs several.
func EndCommand(out []byte, start int) []byte {
	if size := len(out) - start - headerSize; size < fullPacket {
		binary.LittleEndian.PutUint32(out[start:], uint32(size))
		return out
	}
	rest, out := out[start+headerSize:], out[:start:start]
	for sequence, size := uint32(0), fullPacket; size == fullPacket; sequence++ {
		size = min(len(rest), fullPacket)
		out, rest = append(binary.LittleEndian.AppendUint32(out, uint32(size)|sequence<<24), rest[:size]...), rest[size:]
	}
	return out
}

// Reader takes a message apart. Past the end it yields zeros, and sets Short.
type Reader struct {
	Rest  []byte
	Short bool
}

// Bytes reads so many bytes.
func (r *Reader) Bytes(size int) []byte {
	if uint(size) > uint(len(r.Rest)) {
		r.Rest, r.Short = nil, true
		return nil
	}
	data := r.Rest[:size]
	r.Rest = r.Rest[size:]
	return data
}

// Uint reads a number of up to 8 bytes, least significant first.
func (r *Reader) Uint(size int) (number uint64) {
	for i, b := range r.Bytes(size) {
		number |= uint64(b) << (8 * i)
	}
	return number
}

// BigEndian reads a number of up to 8 bytes, most significant first.
func (r *Reader) BigEndian(size int) (number uint64) {
	for _, b := range r.Bytes(size) {
		number = number<<8 | uint64(b)
	}
	return number
}

// Packed reads a number whose first byte tells its length.
func (r *Reader) Packed() uint64 {
	switch first := r.Uint(1); first {
	case 0xfc:
		return r.Uint(2)
	case 0xfd:
		return r.Uint(3)
	case 0xfe:
		return r.Uint(8)
	default:
		return first
	}
}

// Text reads bytes that follow their packed length.
func (r *Reader) Text() []byte { return r.Bytes(int(r.Packed())) }
