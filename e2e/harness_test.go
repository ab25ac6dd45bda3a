// Package e2e runs the binary against real servers, as a user would.
package e2e

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/trailhook/trailhook/internal/localdb"
)

var (
	binary                     string
	sourceServer, targetServer *localdb.Server
	serial                     atomic.Int64
	background                 = context.Background()
)

// serverSettings are unlike Trailhook's own, so that nothing can rest on a server's defaults.
var serverSettings = []string{
	"fsync=off", "full_page_writes=off", "max_replication_slots=100", "max_wal_senders=100", "max_connections=200",
	"datestyle=SQL,DMY", "timezone=Asia/Kathmandu", "intervalstyle=sql_standard", "extra_float_digits=-3", "bytea_output=escape",
}

func TestMain(m *testing.M) {
	code, err := runAll(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func runAll(m *testing.M) (int, error) {
	folder, err := os.MkdirTemp("", "trailhook-e2e-")
	if err != nil {
		return 0, err
	}
	defer func() { _ = os.RemoveAll(folder) }()
	binary = filepath.Join(folder, "trailhook")
	if err := errors.Join(os.Setenv("TRAILHOOK_IDENTITY", filepath.Join(folder, "identity")), os.Unsetenv("TRAILHOOK_HOME"), os.Unsetenv("TRAILHOOK_TOKEN")); err != nil {
		return 0, err
	}
	if output, err := exec.Command("go", "build", "-o", binary, "../cmd/trailhook").CombinedOutput(); err != nil {
		return 0, fmt.Errorf("%w\n%s", err, output)
	}
	if sourceServer, err = localdb.Start(background, localdb.Postgres, serverSettings...); err != nil {
		return 0, err
	}
	shared.servers, shared.missing = map[localdb.Kind]*localdb.Server{localdb.Postgres: sourceServer}, map[localdb.Kind]error{}
	defer removeShared()
	if targetServer, err = localdb.Start(background, localdb.Postgres, serverSettings...); err != nil {
		return 0, err
	}
	defer targetServer.Remove()
	return m.Run(), nil
}

// tester is what the harness needs of a test, which may be a property's.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

func must(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// database is a scratch database and a connection to it.
type database struct {
	t         tester
	server    *localdb.Server
	name, url string
	conn      localdb.Conn
	// portable means that its SQL is written for all engines.
	portable bool
}

// makingDatabase is for a server that can't make two at once.
var makingDatabase sync.Mutex

func newDatabase(t tester, server *localdb.Server) *database {
	t.Helper()
	d := &database{t: t, server: server, name: fmt.Sprint("db", serial.Add(1))}
	if d.is(localdb.SQLServer) {
		d.name = fmt.Sprint("trailhook_", os.Getpid(), "_", d.name) // The server outlives the tests.
	}
	d.url = server.URL(d.name)
	create, drop := "CREATE DATABASE "+d.name, "SET lock_wait_timeout = 1; DROP DATABASE "+d.name
	if d.is(localdb.Postgres) {
		create, drop = create+" TEMPLATE template0", "DROP DATABASE "+d.name+" WITH (FORCE)"
	} else if d.is(localdb.SQLServer) {
		drop = "DROP DATABASE " + d.name
	}
	alone := func(statement string) error {
		if d.is(localdb.SQLServer) {
			makingDatabase.Lock()
			defer makingDatabase.Unlock()
		}
		_, err := server.SQL(background, "", statement)
		return err
	}
	must(t, alone(create))
	if d.is(localdb.SQLServer) && !d.lacksCapture() {
		d.sql("ALTER DATABASE CURRENT SET READ_COMMITTED_SNAPSHOT ON")
	}
	t.Cleanup(func() {
		if d.conn != nil {
			d.conn.Close()
		}
		_ = alone(drop) // The server goes anyway.
	})
	return d
}

func (d *database) is(kind localdb.Kind) bool { return d.server.Kind == kind }

// schema is where its tables are made.
func (d *database) schema() string {
	return cmp.Or(map[localdb.Kind]string{localdb.Postgres: "public", localdb.SQLServer: "dbo"}[d.server.Kind], d.name)
}

func (d *database) connect() localdb.Conn {
	d.t.Helper()
	conn, err := d.server.Connect(background, d.name)
	must(d.t, err)
	return conn
}

// another returns a second connection to the database.
func (d *database) another() *database {
	other := *d
	other.conn = d.connect()
	d.t.Cleanup(other.conn.Close)
	return &other
}

func (d *database) try(sql string) (string, error) {
	if d.conn == nil {
		d.conn = d.connect()
	}
	if d.portable && d.is(localdb.SQLServer) {
		sql = inTSQL.Replace(sql)
	}
	return d.conn.Rows(background, sql)
}

// sql runs each text as a transaction, and returns the last one's rows.
func (d *database) sql(texts ...string) (rows string) {
	d.t.Helper()
	for _, text := range texts {
		var err error
		if rows, err = d.try(text); err != nil {
			d.t.Fatalf("%.300s: %v", text, err)
		}
	}
	return rows
}

// has asserts a query's rows, given as lines with | between values.
func (d *database) has(query string, lines ...string) {
	d.t.Helper()
	if got, want := d.sql(query), strings.Join(lines, "\n"); got != want {
		d.t.Fatalf("%s\ngot:\n%.2000s\nwant:\n%.2000s", query, got, want)
	}
}

// await waits until a query yields the rows.
func (d *database) await(query string, lines ...string) {
	d.t.Helper()
	eventually(d.t, query, func() bool {
		got, _ := d.try(query)
		return got == strings.Join(lines, "\n")
	})
}

func (d *database) contents(table string) string {
	d.t.Helper()
	return strings.Join(slices.Sorted(strings.SplitSeq(d.sql("SELECT * FROM "+table), "\n")), "\n")
}

func (d *database) version() int {
	var version int
	_, err := fmt.Sscan(d.sql("SELECT current_setting('server_version_num')::int / 10000"), &version)
	must(d.t, err)
	return version
}

// newRole makes a login with the attributes, and returns its name and URL.
func (d *database) newRole(attributes string) (name, url string) {
	name = fmt.Sprint("role", serial.Add(1))
	d.sql("CREATE ROLE " + name + " LOGIN PASSWORD 'secret' " + attributes)
	return name, fmt.Sprintf("postgres://%s:secret@127.0.0.1:%d/%s", name, d.server.Port, d.name)
}

func eventually(t tester, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(60 * time.Second); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for: %s", what)
		}
	}
}

func contains(t tester, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is not in:\n%s", part, text)
		}
	}
}

func lacks(t tester, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Fatalf("%q is in:\n%s", part, text)
		}
	}
}

func exitCode(t tester, err error) int {
	t.Helper()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	must(t, err)
	return 0
}
