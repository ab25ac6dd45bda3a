package admin

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"

	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/internal/status"
	"github.com/trailhook/trailhook/paramfile/ast"
)

// loadAnew reads the agent's paths again. A broken manager file leaves the old settings.
func (a *Agent) loadAnew() (*Deployment, diag.List) {
	fresh := a.blank()
	problems := fresh.LoadToRun(a.Paths...)
	for _, old := range a.managers {
		if fresh.broken[old.Pos.File] != nil {
			fresh.managers = append(fresh.managers, old)
		}
	}
	return fresh, problems
}

// reread is SIGHUP. It restarts the groups whose files have changed and are sound, starts new ones, and stops those that are gone.
func (a *Agent) reread() {
	if a.stop.Err() != nil {
		return
	}
	fresh, problems := a.loadAnew()
	changed := fresh.blank()
	for _, f := range fresh.Files {
		if m := a.named(f.Group); m == nil || m.setup.Load().file.Digest != f.Digest {
			changed.Files = append(changed.Files, f)
		}
	}
	problems = append(problems, a.vet(changed, fresh)...)
	for _, problem := range problems {
		if problem.Severity.Stops() {
			slog.Error("not taken in: " + problem.Error())
		}
	}
	warn(append(problems, fresh.idlePurges()...))
	for _, m := range a.all() {
		a.review(m, fresh, len(fresh.unreadable) > 0)
	}
	var starting []*member
	for _, f := range changed.extractsFirst() {
		if m, err := a.takeIn(fresh, f); err != nil {
			slog.Error("not taken in: "+err.Error(), "group", f.Group)
		} else if m.status.State() != status.Paused {
			starting = append(starting, m)
		}
	}
	for _, m := range starting {
		a.start(m, nil)
	}
	a.managers = fresh.managers
	slog.Info("the files have been read again", "started", len(starting))
}

// vet checks changed files against their databases, and moves those that fail among the broken ones.
func (a *Agent) vet(changed, fresh *Deployment) (problems diag.List) {
	if err := changed.preflight(a.stop); err != nil {
		problems.Add(diag.Pos{}, err)
		for _, f := range changed.Files {
			fresh.broken[f.Pos.File] = err
		}
	} else {
		all := changed.inspect(a.stop)
		defer all.close()
		for _, i := range all {
			found := slices.Concat(i.problems, i.preparable)
			if problems = append(problems, found...); found.Err() != nil {
				fresh.broken[i.file.Pos.File] = found.Err()
			}
		}
	}
	changed.Files = slices.DeleteFunc(changed.Files, func(f *ast.File) bool { return fresh.broken[f.Pos.File] != nil })
	return problems
}

func (a *Agent) named(name string) *member {
	if index := slices.IndexFunc(a.all(), func(m *member) bool { return m.name == name }); index >= 0 {
		return a.all()[index]
	}
	return nil
}

// review gives a member the manager files' new settings, and lets it go if its file surely has.
func (a *Agent) review(m *member, fresh *Deployment, unsure bool) {
	s := *m.setup.Load()
	s.policy = fresh.policy(s.file)
	m.use(&s)
	if err := fresh.broken[s.file.Pos.File]; err != nil {
		m.status.Note(fmt.Errorf("the changed file was not taken in: %w", err))
		m.log.Warn("going on with the file as it was")
	} else if !unsure && !slices.ContainsFunc(fresh.Files, func(f *ast.File) bool { return f.Group == m.name }) {
		m.halt()
		m.close()
		a.members.Store(new(slices.DeleteFunc(slices.Clone(a.all()), func(other *member) bool { return other == m })))
	}
}

func (a *Agent) takeIn(fresh *Deployment, f *ast.File) (*member, error) {
	m := a.named(f.Group)
	if m == nil {
		return a.enrol(fresh, f)
	} else if err := m.adopt(fresh, f); err != nil {
		return nil, err
	}
	m.halt()
	return m, nil
}

// refresh gives a stopped member its file as it is now, which is how an abend is often cured.
func (a *Agent) refresh(m *member) error {
	fresh, _ := a.loadAnew()
	for _, f := range fresh.Files {
		if f.Group == m.name {
			return m.adopt(fresh, f)
		}
	}
	path := m.setup.Load().file.Pos.File
	return cmp.Or(fresh.broken[path], fmt.Errorf("%s no longer has the group %s", path, m.name))
}
