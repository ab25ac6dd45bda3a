package admin

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"strings"

	"github.com/trailhook/trailhook/capture"
	"github.com/trailhook/trailhook/capture/pump"
	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/internal/secret"
	"github.com/trailhook/trailhook/paramfile/ast"
	"github.com/trailhook/trailhook/trail"
	"github.com/trailhook/trailhook/trail/change"
	"github.com/trailhook/trailhook/trail/file"
)

// written returns the paths of the trails that a group writes.
func (d *Deployment) written(f *ast.File) (paths []string) {
	for _, named := range f.Trails {
		if store, err := d.store(named); err == nil && writesTrail(f) {
			paths = append(paths, store.String())
		}
	}
	return paths
}

func writesTrail(f *ast.File) bool { return f.Kind == ast.Extract && len(f.Rules) > 0 }

func (d *Deployment) store(named ast.Trail) (trail.Store, error) {
	if named.Remote != nil {
		store, err := d.remoteStore(named)
		return trail.Compressed{Store: d.encrypted(store, named.Encryption)}, err
	}
	store := file.New(d.Home.Path(named.Path))
	if named.Megabytes > 0 {
		store.SegmentSize = int64(named.Megabytes) << 20
	}
	return d.encrypted(store, named.Encryption), nil
}

// stores returns a group's trails. A Replicat that names none has the only local one.
func (d *Deployment) stores(f *ast.File) (stores []trail.Store, err error) {
	for _, named := range f.Trails {
		store, err := d.store(named)
		if stores = append(stores, store); err != nil {
			return nil, err
		}
	}
	if stores != nil || len(f.Rules) == 0 {
		return stores, nil
	}
	only, err := d.onlyTrail(f, "EXTTRAIL")
	return []trail.Store{only}, err
}

// input returns the trail that a Replicat or a pump reads, or nil.
func (d *Deployment) input(f *ast.File, stores []trail.Store) (trail.Store, error) {
	switch {
	case len(f.Rules) == 0 || f.Kind == ast.Extract && !f.Pump:
		return nil, nil
	case !f.Pump:
		return stores[0], nil
	case f.Input == "":
		return d.onlyTrail(f, "EXTTRAILSOURCE")
	case slices.Contains(d.written(f), d.Home.Path(f.Input)):
		return nil, diag.Errorf(f.Pos, "the pump would read the trail that it writes")
	}
	return d.store(ast.Trail{Path: f.Input})
}

// onlyTrail looks in the files and the home, past what the group itself writes.
func (d *Deployment) onlyTrail(f *ast.File, keyword string) (trail.Store, error) {
	paths, err := file.Find(d.Home.Path("dirdat"))
	if err != nil {
		return nil, err
	}
	for _, other := range d.Files {
		paths = append(paths, d.written(other)...)
	}
	paths = slices.DeleteFunc(paths, func(path string) bool { return strings.Contains(path, "://") || slices.Contains(d.written(f), path) })
	if paths = slices.Compact(slices.Sorted(slices.Values(paths))); len(paths) != 1 {
		return nil, diag.Errorf(f.Pos, "the file has no %s, and the home has %d trails", keyword, len(paths)).Fix("add a line such as %s dirdat/aa", keyword)
	}
	return d.encrypted(file.New(paths[0]), ast.Encryption{}), nil
}

// sourceOf opens an Extract's database, or a pump's input. A pump is given the input's tables, or else reads them.
func (d *Deployment) sourceOf(ctx context.Context, f *ast.File, last context.Context, tables func(input trail.Store) []*change.Table) (capture.Source, error) {
	if !f.Pump {
		return d.openSource(ctx, f.Login)
	}
	input, err := d.input(f, nil)
	if err != nil {
		return nil, err
	}
	source := &pump.Source{Input: input, Last: last}
	if tables != nil && tables(input) != nil {
		source.Know(tables(input))
	} else if err := source.ReadTables(); err != nil {
		return nil, err
	}
	return source, nil
}

// encrypted lets a store be read with any key of the home, and written as a file says.
func (d *Deployment) encrypted(store trail.Store, encryption ast.Encryption) trail.Store {
	return &trail.Encrypted{Store: store, Secrets: d.Secrets.AllKeys, Bits: encryption.Bits, Secret: func() ([]byte, error) {
		key, made, err := d.Secrets.NewestKey(context.Background(), cmp.Or(encryption.Key, secret.TrailKey))
		if identity, _ := secret.IdentityPath(); made {
			slog.Warn("a key has been made for ENCRYPTTRAIL; the trail can't be read without both of these files, so back them up", "store", d.Secrets.Path, "identity", identity)
		}
		return key, err
	}}
}

// checkTrails reports malformed URLs, and the keys and logins that the credential store lacks.
func (d *Deployment) checkTrails(f *ast.File) (problems diag.List) {
	for _, named := range f.Trails {
		if _, err := d.store(named); err != nil && problems.Err() == nil && strings.Contains(named.Remote.URLs, "://") {
			problems.Add(named.Pos, err)
		}
		if key := named.Encryption.Key; key != "" && key != secret.TrailKey {
			_, err := d.Secrets.Key(key)
			problems.Add(named.Pos, err)
		}
	}
	for _, problem := range problems {
		problem.Severity = diag.Refusal
	}
	return problems
}
