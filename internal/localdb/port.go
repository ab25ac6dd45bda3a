package localdb

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
)

// Systems give outgoing connections the ports from 32768 up, so one of those could be taken while its server is down.
const lowestPort, portCount = 10000, 22000

var (
	firstPort  = rand.IntN(portCount) // It keeps processes apart.
	portsTried atomic.Int32
)

// FreePort returns a loopback port that nothing is listening on, and a different one each time.
func FreePort() (int, error) {
	var err error
	for range 100 {
		port := lowestPort + (firstPort+int(portsTried.Add(1)))%portCount
		var listener net.Listener
		if listener, err = net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port}); err == nil {
			return port, listener.Close()
		}
	}
	return 0, fmt.Errorf("no loopback port is free: %w", err)
}
