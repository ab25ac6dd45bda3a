// Package example plays the folders under examples, for the demo and the tests.
//
// A folder holds source.sql and target.sql, with .mysql or .sqlserver before .sql for a side that is not PostgreSQL,
// dirprm, and a README whose console blocks are a transcript:
// "$ trailhook ...", "source> SQL" or "target> SQL", each followed by what it prints on stdout.
package example

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"regexp"
	"strings"

	"github.com/trailhook/trailhook/examples"
	"github.com/trailhook/trailhook/internal/localdb"
)

// Step is a command of a transcript and its output.
type Step struct{ Command, Output string }

// Side is one of an example's two databases.
type Side struct {
	Server   *localdb.Server
	Database string
}

// Stage is an example that has been copied to a scratch home and given its schemas.
type Stage struct {
	Binary, Home   string
	Source, Target Side
	Steps          []Step
	// nats is started for an example whose files name NATS_URL.
	nats *localdb.Server
}

var (
	consoleBlock = regexp.MustCompile("(?s)```console\n(.*?)```")
	prompt       = regexp.MustCompile(`^(\$|source>|target>) `)
)

// Names lists the examples.
func Names() (names []string) {
	entries, _ := examples.Folders.ReadDir(".") // It is embedded.
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// Schema returns the SQL file of an example's source or target, and the kinds of server that it is for.
func Schema(name, side string) (path string, kinds []localdb.Kind) {
	for ending, kinds := range map[string][]localdb.Kind{".mysql.sql": {localdb.MariaDB, localdb.MySQL}, ".sqlserver.sql": {localdb.SQLServer}} {
		if _, err := fs.Stat(examples.Folders, name+"/"+side+ending); err == nil {
			return name + "/" + side + ending, kinds
		}
	}
	return name + "/" + side + ".sql", []localdb.Kind{localdb.Postgres}
}

// SetUp fills the stage from an example's folder. Its home and databases must be empty.
func (s *Stage) SetUp(ctx context.Context, name string) error {
	folder, err := fs.Sub(examples.Folders, name)
	if err == nil {
		err = os.CopyFS(s.Home, folder)
	}
	if err != nil {
		return err
	}
	if replicat, _ := fs.ReadFile(folder, "dirprm/rep.prm"); strings.Contains(string(replicat), "NATS_URL") {
		if s.nats, err = localdb.Start(ctx, localdb.NATS); err != nil {
			return err
		}
	}
	for role, side := range map[string]Side{"source": s.Source, "target": s.Target} {
		path, _ := Schema(name, role)
		schema, err := examples.Folders.ReadFile(path)
		if err == nil {
			_, err = side.Server.SQL(ctx, side.Database, string(schema))
		}
		if err != nil {
			return fmt.Errorf("%s: %w", role, err)
		}
	}
	readme, err := fs.ReadFile(folder, "README.md")
	for _, block := range consoleBlock.FindAllStringSubmatch(string(readme), -1) {
		for line := range strings.Lines(block[1]) {
			if prompt.MatchString(line) {
				s.Steps = append(s.Steps, Step{Command: strings.TrimSpace(line)})
			} else if len(s.Steps) > 0 {
				s.Steps[len(s.Steps)-1].Output += line
			}
		}
	}
	return err
}

// Trailhook returns a command in the stage's home, with SOURCE_URL and TARGET_URL set.
func (s *Stage) Trailhook(ctx context.Context, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, s.Binary, args...)
	command.Dir = s.Home
	command.Env = append(os.Environ(), "TRAILHOOK_HOME="+s.Home, "SOURCE_URL="+s.Source.Server.URL(s.Source.Database), "TARGET_URL="+s.Target.Server.URL(s.Target.Database))
	if s.nats != nil {
		command.Env = append(command.Env, "NATS_URL="+s.nats.URL(""))
	}
	return command
}

// Close ends what SetUp has started.
func (s *Stage) Close() {
	if s.nats != nil {
		s.nats.Remove()
	}
}

// Play runs one command of a transcript and returns its output.
func (s *Stage) Play(ctx context.Context, command string) (string, error) {
	who, text, _ := strings.Cut(command, " ")
	if side, isSQL := (map[string]Side{"source>": s.Source, "target>": s.Target})[who]; isSQL {
		rows, err := side.Server.SQL(ctx, side.Database, text)
		if rows != "" {
			rows += "\n"
		}
		return rows, err
	}
	output, err := s.Trailhook(ctx, strings.Fields(text)[1:]...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%w\n%s", err, exit.Stderr)
	}
	return string(output), err
}
