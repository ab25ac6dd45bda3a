package localdb

import (
	"bytes"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Proxy stands on loopback between clients and a server, as a distant or faulty network would.
type Proxy struct {
	listener net.Listener
	mutex    sync.Mutex
	server   *Server
	links    map[*link]bool
	oneWay   atomic.Int64
	refuses  atomic.Bool
	// atCommit is done in place of passing on the answer to the next COMMIT.
	atCommit atomic.Pointer[func(*link)]
	// Turns counts how often a connection's traffic has changed direction: twice in a round trip.
	Turns atomic.Int64
}

// link is a client's connection and its server's.
type link struct {
	client, server net.Conn
	speaker        atomic.Pointer[net.Conn]
	// commits means that the last request had a COMMIT.
	hangs, commits atomic.Bool
}

func (l *link) cut() {
	_ = l.client.Close()
	_ = l.server.Close()
}

func (l *link) hang() { l.hangs.Store(true) }

// NewProxy adds a delay to each round trip, without limiting throughput.
func NewProxy(server *Server, roundTrip time.Duration) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{server: server, listener: listener, links: map[*link]bool{}}
	p.Delay(roundTrip)
	go p.accept()
	return p, nil
}

// URL is Server.URL by way of the proxy.
func (p *Proxy) URL(database string) string {
	return strings.Replace(p.server.URL(database), p.server.address(), p.listener.Addr().String(), 1)
}

func (s *Server) address() string {
	if s.external != nil {
		return s.external.Host
	}
	return fmt.Sprintf("127.0.0.1:%d", s.Port)
}

// Delay sets what is added to each round trip.
func (p *Proxy) Delay(roundTrip time.Duration) { p.oneWay.Store(int64(roundTrip / 2)) }

// Refuse turns new connections away, or lets them through again.
func (p *Proxy) Refuse(refuses bool) { p.refuses.Store(refuses) }

// Lead sends new connections to another server.
func (p *Proxy) Lead(server *Server) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.server = server
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.mutex.Lock()
		l := &link{client: client}
		if p.refuses.Load() {
			_ = client.Close()
		} else if l.server, err = net.Dial("tcp", p.server.address()); err != nil {
			_ = client.Close()
		} else {
			p.links[l] = true
			go p.relay(l, &l.client, l.server)
			go p.relay(l, &l.server, l.client)
		}
		p.mutex.Unlock()
	}
}

func (p *Proxy) relay(l *link, from *net.Conn, to net.Conn) {
	type packet struct {
		due  time.Time
		data []byte
	}
	queue := make(chan packet, 4096)
	go func() {
		defer close(queue)
		for buffer := make([]byte, 64<<10); ; {
			read, err := (*from).Read(buffer)
			if err != nil {
				return
			}
			if l.speaker.Swap(from) != from {
				p.Turns.Add(1)
			}
			p.watchForCommit(l, from == &l.client, buffer[:read])
			queue <- packet{time.Now().Add(time.Duration(p.oneWay.Load())), bytes.Clone(buffer[:read])}
		}
	}()
	for next := range queue {
		if time.Sleep(time.Until(next.due)); l.hangs.Load() {
			continue
		} else if _, err := to.Write(next.data); err != nil {
			_ = (*from).Close()
		}
	}
	if !l.hangs.Load() {
		_ = to.Close()
		p.mutex.Lock()
		defer p.mutex.Unlock()
		delete(p.links, l)
	}
}

// watchForCommit knows the word in a request, also in UTF-16, and in PostgreSQL's answer to a prepared one.
func (p *Proxy) watchForCommit(l *link, isRequest bool, data []byte) {
	switch {
	case p.atCommit.Load() == nil:
	case isRequest:
		l.commits.Store(bytes.Contains(data, []byte("XA COMMIT")) || bytes.Contains(data, []byte("C\x00O\x00M\x00M\x00I\x00T\x00 ")))
	case l.commits.Swap(false) || bytes.Contains(data, []byte("\x0bCOMMIT\x00")):
		if act := p.atCommit.Swap(nil); act != nil {
			(*act)(l)
		}
	}
}

// LoseCommitAnswer cuts the next connection whose server has committed, or leaves it hanging, before the client hears.
// The function that it returns reports whether that has happened and, if told to, calls it off.
func (p *Proxy) LoseCommitAnswer(hang bool) (happened func(callOff bool) bool) {
	act := map[bool]func(*link){false: (*link).cut, true: (*link).hang}[hang]
	p.atCommit.Store(&act)
	return func(callOff bool) bool {
		if callOff {
			return p.atCommit.Swap(nil) == nil
		}
		return p.atCommit.Load() == nil
	}
}

func (p *Proxy) each(act func(*link)) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for l := range p.links {
		act(l)
	}
}

// Hang makes every open connection lose all that is sent, its end included.
func (p *Proxy) Hang() { p.each((*link).hang) }

// Cut breaks every open connection.
func (p *Proxy) Cut() { p.each((*link).cut) }

// Close ends the proxy.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.Cut()
}
