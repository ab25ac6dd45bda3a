package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/trailhook/trailhook/internal/discard"
	"github.com/trailhook/trailhook/internal/localdb"
)

// commandLimit ends a command that hangs. An agent between two Babelfish databases on a busy machine needs over half of it.
var commandLimit = 3 * time.Minute

const (
	everyTable = "TABLE public.*;"
	mirror     = "MAP public.*, TARGET public.*;"
)

// pipe is a source, a target and a home.
type pipe struct {
	t              tester
	source, target *database
	home           string
	env            []string
}

func newPipe(t *testing.T, schema ...string) *pipe {
	t.Parallel()
	return pipeOn(t, sourceServer, targetServer, schema...)
}

// pipeOn runs the schema on both sides, and writes the files of a plain mirror.
func pipeOn(t tester, source, target *localdb.Server, schema ...string) *pipe {
	t.Helper()
	home, err := os.MkdirTemp("", "trailhook-home-")
	must(t, err)
	p := &pipe{t: t, source: newDatabase(t, source), target: newDatabase(t, target), home: home}
	t.Cleanup(func() { _ = os.RemoveAll(home) })
	p.both(schema...)
	p.extract("TABLE " + p.source.schema() + ".*;")
	p.replicat(p.mirror())
	return p
}

func (p *pipe) mirror() string {
	return fmt.Sprintf("MAP %s.*, TARGET %s.*;", p.source.schema(), p.target.schema())
}

// mirrored returns a pipe whose capture has begun.
func mirrored(t *testing.T, schema ...string) *pipe {
	t.Helper()
	p := newPipe(t, schema...)
	p.drain()
	return p
}

func (p *pipe) both(texts ...string) {
	p.t.Helper()
	p.source.sql(texts...)
	p.target.sql(texts...)
}

func (p *pipe) write(path, content string) {
	p.t.Helper()
	path = filepath.Join(p.home, path)
	must(p.t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(p.t, os.WriteFile(path, []byte(content), 0o600))
}

func (p *pipe) read(path string) string {
	content, _ := os.ReadFile(filepath.Join(p.home, path))
	return string(content)
}

// extract and replicat write a file whose body begins on line 4.
func (p *pipe) extract(body string) {
	p.write("dirprm/ext.prm", fmt.Sprintf("EXTRACT ext\nSOURCEDB '%s'\nEXTTRAIL dirdat/aa\n%s\n", p.source.url, body))
}

func (p *pipe) replicat(body string) {
	p.write("dirprm/rep.prm", fmt.Sprintf("REPLICAT rep\nTARGETDB '%s'\nEXTTRAIL dirdat/aa\n%s\n", p.target.url, body))
}

func (p *pipe) command(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(background, commandLimit)
	p.t.Cleanup(cancel)
	command := exec.CommandContext(ctx, binary, args...)
	command.Dir, command.Env = p.home, append(os.Environ(), p.env...)
	return command
}

func (p *pipe) attempt(args ...string) (output string, code int) {
	p.t.Helper()
	raw, err := p.command(args...).CombinedOutput()
	lacks(p.t, string(raw), p.source.server.Password, p.target.server.Password, "panic:")
	return string(raw), exitCode(p.t, err)
}

// exits runs a command that must end with the code, and returns all that it printed.
func (p *pipe) exits(want int, args ...string) string {
	p.t.Helper()
	output, code := p.attempt(args...)
	if code != want {
		p.t.Fatalf("trailhook %s: exit code %d, want %d\n%s", strings.Join(args, " "), code, want, output)
	}
	return output
}

func (p *pipe) run(args ...string) string {
	p.t.Helper()
	return p.exits(0, args...)
}

func (p *pipe) drain() string {
	p.t.Helper()
	return p.run("run", "--drain", "dirprm")
}

// abends drains, and asserts the message with which that fails.
func (p *pipe) abends(parts ...string) string {
	p.t.Helper()
	output := p.exits(1, "run", "--drain", "dirprm")
	contains(p.t, output, parts...)
	return output
}

// sync drains and asserts that the tables are the same on both sides.
func (p *pipe) sync(tables ...string) {
	p.t.Helper()
	p.drain()
	p.same(tables...)
}

func (p *pipe) same(tables ...string) {
	p.t.Helper()
	for _, table := range tables {
		if got, want := p.target.contents(table), p.source.contents(table); got != want {
			p.t.Fatalf("%s differs\ntarget:\n%.3000s\nsource:\n%.3000s", table, got, want)
		}
	}
}

func (p *pipe) discards(group string) (entries []discard.Entry) {
	p.t.Helper()
	for line := range strings.Lines(p.read("dirrpt/" + group + ".dsc")) {
		var entry discard.Entry
		must(p.t, json.Unmarshal([]byte(line), &entry))
		entries = append(entries, entry)
	}
	return entries
}

// agent is a running process.
type agent struct {
	p       *pipe
	process *exec.Cmd
	log     string
}

func (p *pipe) start(args ...string) *agent {
	p.t.Helper()
	a := &agent{p: p, process: p.command(args...), log: fmt.Sprint("log", serial.Add(1))}
	log, err := os.Create(filepath.Join(p.home, a.log))
	must(p.t, err)
	defer log.Close()
	a.process.Stdout, a.process.Stderr = log, log
	must(p.t, a.process.Start())
	p.t.Cleanup(a.kill)
	return a
}

// follow starts every group and waits until they are at work.
func (p *pipe) follow() *agent {
	p.t.Helper()
	a := p.start("run", "dirprm", "--listen", ":0")
	a.awaitLog("INFO capturing", "INFO applying")
	return a
}

func (a *agent) output() string { return a.p.read(a.log) }

func (a *agent) awaitLog(parts ...string) {
	a.p.t.Helper()
	for _, part := range parts {
		eventually(a.p.t, part, func() bool { return strings.Contains(a.output(), part) || strings.Contains(a.output(), "abended") })
	}
	contains(a.p.t, a.output(), parts...)
}

func (a *agent) kill() {
	_ = a.process.Process.Kill() // It may have ended.
	_ = a.process.Wait()
}

func (a *agent) wait(want int) string {
	a.p.t.Helper()
	if code := exitCode(a.p.t, a.process.Wait()); code != want {
		a.p.t.Fatalf("exit code %d, want %d\n%s", code, want, a.output())
	}
	return a.output()
}

func (a *agent) stop() string {
	a.p.t.Helper()
	must(a.p.t, a.process.Process.Signal(syscall.SIGTERM))
	return a.wait(0)
}

func (a *agent) metrics() string {
	a.p.t.Helper()
	return a.get("/metrics", http.StatusOK)
}

func (a *agent) awaitMetrics(lines ...string) {
	a.p.t.Helper()
	for _, line := range lines {
		eventually(a.p.t, line, func() bool { return strings.Contains(a.metrics(), line+"\n") })
	}
}
