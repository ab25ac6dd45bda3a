package e2e

import (
	"errors"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/trailhook/trailhook/internal/localdb"
)

// shared holds the servers that tests share, which are started when first needed.
var shared struct {
	sync.Mutex
	servers map[localdb.Kind]*localdb.Server
	missing map[localdb.Kind]error
}

// settingsOf are unlike Trailhook's own, so that nothing can rest on a server's defaults. What is logged is left as it comes.
func settingsOf(kind localdb.Kind) []string {
	if kind == localdb.Postgres {
		return serverSettings
	}
	settings := []string{
		"sync-binlog=0", "innodb-flush-log-at-trx-commit=2", "innodb-flush-method=nosync", "default-time-zone=+05:45", "max-connections=300", "performance-schema=OFF",
		"log-bin-trust-function-creators", "character-set-server=utf8mb4", "max-allowed-packet=20M", "lc-messages=de_DE",
	}
	if kind == localdb.MySQL {
		return append(settings, "gtid-mode=ON", "enforce-gtid-consistency=ON", "innodb-doublewrite=0")
	}
	return settings
}

// serverOf skips the test if the kind is not installed. In CI that is a failure, for those that can be.
func serverOf(t *testing.T, kind localdb.Kind) *localdb.Server {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.servers[kind] == nil && shared.missing[kind] == nil {
		server, err := localdb.Start(background, kind, settingsOf(kind)...)
		if errors.Is(err, localdb.ErrNotInstalled) && (os.Getenv("TRAILHOOK_TEST_ALL") == "" || kind == localdb.SQLServer) {
			shared.missing[kind] = err
		} else {
			must(t, err)
			shared.servers[kind] = server
		}
	}
	if err := shared.missing[kind]; err != nil {
		t.Skip(err)
	}
	return shared.servers[kind]
}

func removeShared() {
	for _, server := range shared.servers {
		server.Remove()
	}
}

// own starts a server for a test that restarts or reconfigures it.
func own(t *testing.T, kind localdb.Kind, settings ...string) *localdb.Server {
	t.Helper()
	serverOf(t, kind)
	server, err := localdb.Start(background, kind, slices.Concat(settingsOf(kind), settings)...)
	must(t, err)
	t.Cleanup(server.Remove)
	return server
}

var (
	mySQLKinds = []localdb.Kind{localdb.MySQL, localdb.MariaDB}
	allKinds   = []localdb.Kind{localdb.Postgres, localdb.MySQL, localdb.MariaDB, localdb.SQLServer}
)

// onKinds runs a test for each kind, side by side.
func onKinds(t *testing.T, kinds []localdb.Kind, test func(*testing.T, localdb.Kind)) {
	t.Parallel()
	for _, kind := range kinds {
		t.Run(kind.String(), func(t *testing.T) { test(t, kind) })
	}
}

// between returns a pipe that mirrors one scratch database in another, with the schema on both sides.
func between(t *testing.T, source, target localdb.Kind, schema ...string) *pipe {
	t.Helper()
	return pipeOn(t, serverOf(t, source), serverOf(t, target), schema...)
}

// onMySQL runs a test from MySQL to MySQL and from MariaDB to MariaDB, once capture has begun.
func onMySQL(t *testing.T, schema string, test func(*testing.T, *pipe)) {
	onKinds(t, mySQLKinds, func(t *testing.T, kind localdb.Kind) {
		t.Parallel()
		p := between(t, kind, kind, schema)
		p.drain()
		test(t, p)
	})
}
