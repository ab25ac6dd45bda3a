// Package localdb starts throwaway database servers on loopback, for the tests, the demo and the benchmark.
package localdb

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// Kind is a server's product.
type Kind interface {
	fmt.Stringer
	// initialize makes the data folder. serve returns the command that runs the server on it.
	initialize(s *Server) error
	serve(s *Server) (*exec.Cmd, error)
	// login returns the scheme, the superuser and a database that is always there.
	login() (scheme, user, database string)
	connect(ctx context.Context, s *Server, database string) (Conn, error)
	// signals returns those for a clean stop and for a crash.
	signals() (stop, crash syscall.Signal)
}

// Conn is a superuser's connection, whose values have the same text whatever the server's settings.
type Conn interface {
	// Rows runs statements and returns the last one's rows, a line each, with | between values.
	Rows(ctx context.Context, sql string) (string, error)
	Close()
}

// ErrNotInstalled means that a kind's programs can't be found.
var ErrNotInstalled = errors.New("not installed")

// Server is a server in a temporary folder.
type Server struct {
	Kind     Kind
	Port     int
	Password string
	Folder   string
	settings []string
	// external is the address of a server that is already running.
	external *url.URL
	process  *exec.Cmd
	exited   chan struct{}
}

// Start makes and starts a server whose log can be captured. Settings are name=value.
func Start(ctx context.Context, kind Kind, settings ...string) (*Server, error) {
	return start(ctx, &Server{Kind: kind, Password: rand.Text(), settings: settings})
}

func start(ctx context.Context, s *Server) (_ *Server, err error) {
	if s.Folder, err = os.MkdirTemp("", "trailhook-db-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			s.Remove()
		}
	}()
	if s.Port, err = FreePort(); err != nil {
		return nil, err
	}
	if err := errors.Join(handOver(s.Folder), s.Kind.initialize(s)); err != nil {
		return nil, err
	}
	if s.external != nil {
		return s, nil
	}
	return s, s.Resume(ctx)
}

// WriteFile puts a file that only the server can read in its folder.
func (s *Server) WriteFile(name string, content []byte) error {
	path := filepath.Join(s.Folder, name)
	return errors.Join(os.WriteFile(path, content, 0o600), handOver(path))
}

// MakeFolder is WriteFile for a folder.
func (s *Server) MakeFolder(name string) error {
	path := filepath.Join(s.Folder, name)
	return errors.Join(os.Mkdir(path, 0o700), handOver(path))
}

func (s *Server) command(path string, owner *account, args ...string) *exec.Cmd {
	_, crash := s.Kind.signals()
	command := exec.Command(path, args...)
	command.Dir, command.SysProcAttr = s.Folder, processAttributes(owner, crash)
	return command
}

func run(command *exec.Cmd) error {
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", command.Path, err, output)
	}
	return nil
}

// Resume starts a server that is not running. Further settings stay in force.
func (s *Server) Resume(ctx context.Context, settings ...string) error {
	s.settings = append(s.settings[:len(s.settings):len(s.settings)], settings...)
	process, err := s.Kind.serve(s)
	if err != nil {
		return err
	}
	log, err := os.OpenFile(filepath.Join(s.Folder, "log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	process.Stderr = log
	if err := process.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	s.process, s.exited = process, exited
	go func() {
		_ = process.Wait() // Its log says why it ended.
		close(exited)
	}()
	for {
		_, err := s.SQL(ctx, "", "SELECT 1")
		select {
		case <-exited:
			output, _ := os.ReadFile(log.Name())
			return fmt.Errorf("%s has exited:\n%s", s.Kind, output)
		case <-time.After(20 * time.Millisecond):
			if err == nil || ctx.Err() != nil {
				return err
			}
		}
	}
}

// Stop shuts the server down cleanly.
func (s *Server) Stop() {
	stop, _ := s.Kind.signals()
	s.signal(stop)
}

// Crash ends the server without letting it write anything out.
func (s *Server) Crash() {
	_, crash := s.Kind.signals()
	s.signal(crash)
}

func (s *Server) signal(signal os.Signal) {
	if s.process != nil {
		_ = s.process.Process.Signal(signal) // It may have exited already.
		<-s.exited
	}
}

// Signal does not wait.
func (s *Server) Signal(signal os.Signal) error { return s.process.Process.Signal(signal) }

// Remove ends the server and deletes its files.
func (s *Server) Remove() {
	s.Crash()
	_ = os.RemoveAll(s.Folder)
}

// URL returns the superuser's login to a database.
func (s *Server) URL(database string) string {
	if s.external != nil {
		address, options := *s.external, s.external.Query()
		options.Set("database", database)
		address.RawQuery = options.Encode()
		return address.String()
	}
	scheme, user, _ := s.Kind.login()
	return fmt.Sprintf("%s://%s:%s@127.0.0.1:%d/%s", scheme, user, s.Password, s.Port, database)
}

// Connect opens a connection to a database, or with "" to one that is always there.
func (s *Server) Connect(ctx context.Context, database string) (Conn, error) {
	_, _, usual := s.Kind.login()
	return s.Kind.connect(ctx, s, cmp.Or(database, usual))
}

// SQL runs statements on a connection of their own, and returns the last one's rows.
func (s *Server) SQL(ctx context.Context, database, sql string) (string, error) {
	conn, err := s.Connect(ctx, database)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	return conn.Rows(ctx, sql)
}

// lines joins rows of values, of which nil is NULL.
func lines(rows [][][]byte) string {
	texts := make([]string, len(rows))
	for i, row := range rows {
		values := make([]string, len(row))
		for j, value := range row {
			if values[j] = string(value); value == nil {
				values[j] = "NULL"
			}
		}
		texts[i] = strings.Join(values, "|")
	}
	return strings.Join(texts, "\n")
}
