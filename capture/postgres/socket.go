package postgres

import (
	"net"
	"time"
)

const (
	// nearby is a round trip so short that a small receive window does not limit throughput.
	nearby = 500 * time.Microsecond
	// smallWindow must hold a whole loopback packet, or the connection stalls.
	smallWindow = 64 << 10
	// pause must be long enough for single messages to fill the window.
	pause = 25 * time.Millisecond
)

// pacedSocket reads a backlog in few large pieces. The server sends each message on its own, and a
// reader that keeps up makes each a packet and a wake-up, which costs more than the decoding.
// Letting the receive window fill makes the server's writes pile up and travel together.
type pacedSocket struct {
	net.Conn
	buffer, unread []byte
	// behind allows pausing, and short says that the last read emptied the socket.
	behind, short bool
}

func (s *pacedSocket) tune(roundTrip time.Duration) {
	if tcp, ok := s.Conn.(*net.TCPConn); ok && roundTrip < nearby {
		_ = tcp.SetReadBuffer(smallWindow) // Only speed depends on it.
	}
	s.buffer = make([]byte, chunkSize)
}

func (s *pacedSocket) buffered() bool { return len(s.unread) > 0 }

func (s *pacedSocket) Read(into []byte) (int, error) {
	if s.buffer == nil {
		return s.Conn.Read(into)
	}
	if len(s.unread) == 0 {
		if s.behind && s.short {
			time.Sleep(pause)
		}
		read, err := s.Conn.Read(s.buffer)
		if s.unread, s.short = s.buffer[:read], read < smallWindow/4; read == 0 {
			return 0, err
		}
	}
	copied := copy(into, s.unread)
	s.unread = s.unread[copied:]
	return copied, nil
}
