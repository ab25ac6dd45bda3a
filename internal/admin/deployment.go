// Package admin stands above the loops: it runs groups, and checks, prepares and explains their files.
package admin

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/internal/group"
	"github.com/trailhook/trailhook/internal/mapping"
	"github.com/trailhook/trailhook/internal/secret"
	"github.com/trailhook/trailhook/internal/status"
	"github.com/trailhook/trailhook/paramfile"
	"github.com/trailhook/trailhook/paramfile/ast"
	"github.com/trailhook/trailhook/trail/jetstream"
)

// Deployment is the groups that one command works on.
type Deployment struct {
	Home    group.Home
	Engines []Engine
	Secrets *secret.Store
	// Screen is where the log goes, if that is a terminal.
	Screen *Screen
	Files  []*ast.File
	// managers are the files with no group, and unsound those that have errors.
	managers, unsound []*ast.File
	// broken holds each such file's errors by its path, and unreadable the paths that were given and yield no file.
	broken     map[string]error
	unreadable []string
	remotes    *remotes
}

// NewDeployment has no files yet.
func NewDeployment(home group.Home, engines []Engine) *Deployment {
	return (&Deployment{
		Home: home, Engines: engines, Secrets: &secret.Store{Path: home.Path("dircrd/credentials.age")}, remotes: &remotes{clients: map[jetstream.Options]*jetstream.Client{}},
	}).blank()
}

// blank returns one of the same home, with these files.
func (d *Deployment) blank(files ...*ast.File) *Deployment {
	return &Deployment{Home: d.Home, Engines: d.Engines, Secrets: d.Secrets, Screen: d.Screen, Files: files, broken: map[string]error{}, remotes: d.remotes}
}

// LoadToRun is Load with the home's manager file, which applies whichever groups are run.
func (d *Deployment) LoadToRun(paths ...string) diag.List {
	if manager := d.Home.Path("dirprm/mgr.prm"); isFile(manager) {
		if parsed, _ := paramfile.Read(string(d.Home), manager); parsed.Group == "" {
			paths = append(slices.Clip(paths), manager)
		}
	}
	return d.Load(paths...)
}

// Load reads parameter files, and the .prm files of folders. It keeps the groups that have no error.
// A file that another includes counts only as a part of that one.
func (d *Deployment) Load(paths ...string) diag.List {
	type read struct {
		file     *ast.File
		problems diag.List
		absolute string
	}
	var problems diag.List
	var files []read
	included := map[string]bool{}
	for _, path := range paths {
		found, err := parameterFiles(d.locate(path))
		if problems.Add(diag.Pos{File: path}, err); err != nil || !isFile(found[0]) {
			d.unreadable = append(d.unreadable, path)
		}
		for _, path := range found {
			if absolute, _ := filepath.Abs(path); !slices.ContainsFunc(files, func(other read) bool { return other.absolute == absolute }) {
				parsed, found := paramfile.Read(string(d.Home), path)
				files = append(files, read{parsed, found, absolute})
				for _, include := range parsed.Includes {
					included[include] = true
				}
			}
		}
	}
	for _, next := range files {
		if !included[next.absolute] {
			problems = append(problems, d.admit(next.file, next.problems)...)
		}
	}
	return problems.Distinct()
}

// locate takes a path from the home, or else as the shell would.
func (d *Deployment) locate(path string) string {
	if _, err := os.Stat(d.Home.Path(path)); err == nil {
		return d.Home.Path(path)
	}
	return path
}

func parameterFiles(path string) ([]string, error) {
	entries, err := os.ReadDir(path)
	if err != nil {
		return []string{path}, nil //nolint:nilerr // Reading it as a file says what is wrong.
	}
	var files []string
	for _, entry := range entries {
		if name := entry.Name(); strings.EqualFold(filepath.Ext(name), ".prm") && !entry.IsDir() && !strings.HasPrefix(name, ".") {
			files = append(files, filepath.Join(path, name))
		}
	}
	if files == nil {
		return nil, diag.Errorf(diag.Pos{}, "the folder has no .prm file")
	}
	return files, nil
}

func (d *Deployment) admit(parsed *ast.File, problems diag.List) diag.List {
	if parsed.Kind == ast.NoGroup {
		d.managers = append(d.managers, parsed)
		return problems
	}
	parsed.StoredKey = d.storedKey
	problems = slices.Concat(problems, mapping.Lint(parsed, d.syntax), d.checkTrails(parsed))
	if parsed.Login.Address != "" || parsed.Login.Alias != "" {
		_, _, err := d.engine(parsed.Login)
		problems.Add(parsed.Login.Pos, err)
	}
	for _, other := range d.Files {
		if other.Group == parsed.Group {
			problems.Report(diag.Errorf(parsed.Pos, "%s also has a group called %s", other.Pos.File, parsed.Group).Fix("rename one of them").Rank(diag.Refusal))
		} else if writesTrail(parsed) && slices.ContainsFunc(d.written(parsed), func(path string) bool { return slices.Contains(d.written(other), path) }) {
			problems.Report(diag.Errorf(parsed.TrailPos(), "%s writes the same trail", other.Pos.File).Fix("give each Extract a trail of its own").Rank(diag.Refusal))
		}
	}
	if problems.Sort(); problems.Err() == nil {
		d.Files = append(d.Files, parsed)
	} else {
		d.unsound, d.broken[parsed.Pos.File] = append(d.unsound, parsed), problems.Err()
	}
	return problems
}

// extractsFirst has the pumps next, and the Replicats last.
func (d *Deployment) extractsFirst() []*ast.File {
	stage := func(f *ast.File) string { return fmt.Sprint(f.Kind, f.Pump) }
	return slices.SortedStableFunc(slices.Values(d.Files), func(a, b *ast.File) int { return strings.Compare(stage(a), stage(b)) })
}

func (d *Deployment) newGroup(f *ast.File) *group.Group {
	return &group.Group{
		File: f, Home: d.Home, Log: slog.With("group", f.Group), Report: slog.New(slog.DiscardHandler), Status: status.NewGroup(), Secrets: d.Secrets, Connect: d.Connect,
	}
}

// LoadGroup reads the file of a group, given by its path or by its name among the files of dirprm.
func (d *Deployment) LoadGroup(group string) (*ast.File, error) {
	if info, err := os.Stat(d.locate(group)); err == nil && !info.IsDir() {
		if err := d.Load(group).Err(); err != nil {
			return nil, err
		} else if len(d.Files) == 1 {
			return d.Files[0], nil
		}
	}
	problems := d.Load("dirprm")
	var names []string
	for _, f := range d.Files {
		if names = append(names, f.Group); strings.EqualFold(f.Group, group) {
			return f, nil
		}
	}
	problems.Report(diag.Errorf(diag.Pos{}, "no sound file in dirprm has the group %s", group).Fix("%s", diag.Suggest(group, names, "give its name or its file")))
	return nil, problems.Err()
}
