package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/trailhook/trailhook/internal/localdb"
)

// pipeline is a home with an Extract of the database "work" and a Replicat, both with default settings.
type pipeline struct {
	ctx          context.Context
	binary, home string
	proxy        *localdb.Proxy
	nats         *localdb.Server
}

type usage struct {
	elapsed, cpu time.Duration
	peakMiB      float64
}

func (b *bench) newPipeline(name, tables, maps string, roundTrip time.Duration) (*pipeline, error) {
	return b.newPipelineOn(b.source, b.target, name, tables, maps, roundTrip)
}

func (b *bench) newHome() (p *pipeline, err error) {
	p = &pipeline{ctx: b.ctx}
	if p.binary, err = filepath.Abs(b.binary); err == nil {
		p.home, err = os.MkdirTemp("", "trailhook-bench-")
	}
	return p, err
}

func (b *bench) newPipelineOn(from, to *localdb.Server, name, tables, maps string, roundTrip time.Duration) (*pipeline, error) {
	p, err := b.newHome()
	if err != nil {
		return nil, err
	}
	target := to.URL(name)
	if roundTrip > 0 {
		if p.proxy, err = localdb.NewProxy(to, roundTrip); err != nil {
			return p, err
		}
		target = p.proxy.URL(name)
	}
	extract := fmt.Sprintf("EXTRACT %s\nSOURCEDB '%s'\nEXTTRAIL dirdat/aa\nTABLE %s;\n", name, from.URL("work"), strings.ReplaceAll(tables, ",", ";\nTABLE"))
	folder := filepath.Join(p.home, "dirprm")
	return p, errors.Join(os.Mkdir(folder, 0o700), os.WriteFile(filepath.Join(folder, "e.prm"), []byte(extract), 0o600), p.writeReplicat(target, maps))
}

func (p *pipeline) writeReplicat(target, maps string) error {
	return os.WriteFile(filepath.Join(p.home, "dirprm", "r.prm"), fmt.Appendf(nil, "REPLICAT apply\nTARGETDB '%s'\n%s\n", target, maps), 0o600)
}

func (p *pipeline) command(args ...string) *exec.Cmd {
	command := exec.CommandContext(p.ctx, p.binary, args...)
	command.Dir, command.Env = p.home, append(os.Environ(), "TRAILHOOK_IDENTITY="+filepath.Join(p.home, "identity"))
	return command
}

func (p *pipeline) edit(name, old, replacement string) error {
	path := filepath.Join(p.home, "dirprm", name)
	text, err := os.ReadFile(path)
	return errors.Join(err, os.WriteFile(path, []byte(strings.Replace(string(text), old, replacement, 1)), 0o600))
}

// run measures a command from its start to its exit.
func (p *pipeline) run(args ...string) (usage, error) { return measure(p.command(args...)) }

// measure keeps only stderr: a child's peak memory counts this process's too.
func measure(command *exec.Cmd) (usage, error) {
	var complaints strings.Builder
	began := time.Now()
	command.Stderr = &complaints
	if err := command.Run(); err != nil {
		return usage{}, fmt.Errorf("%w\n%.2000s", err, complaints.String())
	}
	state := command.ProcessState
	used := usage{elapsed: time.Since(began), cpu: state.UserTime() + state.SystemTime()}
	if resources, ok := state.SysUsage().(*syscall.Rusage); ok {
		used.peakMiB = float64(resources.Maxrss) / 1024
	}
	return used, nil
}

func (p *pipeline) remove() {
	if p.proxy != nil {
		p.proxy.Close()
	}
	if p.nats != nil {
		p.nats.Remove()
	}
	_ = os.RemoveAll(p.home)
}
