package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/trailhook/trailhook/internal/admin"
	"github.com/trailhook/trailhook/internal/console"
	"github.com/trailhook/trailhook/paramfile/ast"
	"github.com/trailhook/trailhook/trail/change"
)

type runFlags struct {
	Drain     bool   `help:"Handle everything committed before the start, then exit." xor:"mode"`
	Standby   bool   `help:"Wait until another machine's copy of each group has gone silent, and take over. The trails must be remote." xor:"mode"`
	Listen    string `help:"Serve the console, /metrics, /healthz and /readyz at [HOST]:PORT, on loopback unless a host is given." placeholder:"ADDR"`
	TokenFile string `help:"Holds the token that --listen needs beyond loopback. TRAILHOOK_TOKEN can instead." placeholder:"FILE"`
	TLSCert   string `name:"tls-cert" help:"Makes --listen serve HTTPS." placeholder:"FILE" and:"tls"`
	TLSKey    string `name:"tls-key" help:"The certificate's key." placeholder:"FILE" and:"tls"`
}

type afterFlag struct {
	After *uint64 `help:"Start the Replicat after this position of the trail." placeholder:"POSITION"`
}

type runCommand struct {
	Paths []string `arg:"" name:"path" help:"Parameter files, or folders of .prm files."`
	runFlags
	afterFlag
}

type extractCommand struct {
	File string `arg:"" help:"The Extract's parameter file."`
	runFlags
}

type replicatCommand struct {
	File string `arg:"" help:"The Replicat's parameter file."`
	runFlags
	afterFlag
}

func (c *runCommand) Run(e *environment) error { return c.start(e, "", c.After, c.Paths...) }

func (c *extractCommand) Run(e *environment) error { return c.start(e, ast.Extract, nil, c.File) }

func (c *replicatCommand) Run(e *environment) error { return c.start(e, ast.Replicat, c.After, c.File) }

// start runs the files, which must be one group of the kind if that is given.
func (f *runFlags) start(e *environment, kind ast.GroupKind, after *uint64, paths ...string) error {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	if err := report(e.stderr, e.LoadToRun(paths...)); err != nil {
		return err
	}
	if kind != "" && (len(e.Files) != 1 || e.Files[0].Kind != kind) {
		return usageError{fmt.Errorf("%s is not one file that begins with %s; `trailhook run` takes any", paths[0], kind)}
	}
	replicats := 0
	for _, file := range e.Files {
		if file.Kind == ast.Replicat && len(file.Rules) > 0 {
			replicats++
		}
	}
	if after != nil && replicats != 1 {
		return usageError{fmt.Errorf("--after needs exactly one Replicat, and there are %d", replicats)}
	}
	agent := &admin.Agent{Deployment: e.Deployment, Paths: paths, Hangups: hangups, Drain: f.Drain, Standby: f.Standby, After: (*change.Position)(after)}
	if f.Listen != "" {
		server, err := f.serve(e, agent)
		if err != nil {
			return err
		}
		defer server.Close()
	}
	return agent.Run(e.ctx)
}

func (f *runFlags) serve(e *environment, agent *admin.Agent) (io.Closer, error) {
	options := console.Options{Address: f.Listen, Token: os.Getenv(console.TokenVariable), Version: buildVersion()}
	if f.TokenFile != "" {
		token, err := os.ReadFile(e.Home.Path(f.TokenFile))
		if options.Token = strings.Trim(string(token), " \t\r\n\ufeff"); err != nil || options.Token == "" {
			return nil, fmt.Errorf("--token-file: %w", cmp.Or(err, errors.New("it is empty")))
		}
	}
	if f.TLSCert != "" {
		options.Certificate, options.Key = e.Home.Path(f.TLSCert), e.Home.Path(f.TLSKey)
	}
	return console.Serve(options, agent.Groups)
}
