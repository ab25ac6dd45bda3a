package localdb

import (
	"net"
	"testing"
)

func TestFreePortsDifferAndAreNotThoseOfOutgoingConnections(t *testing.T) {
	seen := map[int]bool{}
	for range 500 {
		port, err := FreePort()
		if err != nil || port >= 32768 || seen[port] {
			t.Fatalf("port %d after %d others: %v", port, len(seen), err)
		}
		seen[port] = true
	}
}

func TestFreePortPassesOverOneInUse(t *testing.T) {
	port, err := FreePort()
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	portsTried.Add(-1)
	if next, err := FreePort(); err != nil || next == port {
		t.Fatalf("got %d, %v while %d is in use", next, err, port)
	}
}
