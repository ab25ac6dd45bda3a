package admin

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/trailhook/trailhook/apply"
	"github.com/trailhook/trailhook/capture"
	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/internal/secret"
	"github.com/trailhook/trailhook/paramfile/ast"
)

// Engine is one kind of database.
type Engine struct {
	// Schemes are its names in a URL and after DBTYPE.
	Schemes []string
	Port    int
	// PathOptions are those of a URL that name files.
	PathOptions []string
	Syntax      *db.Syntax
	Source      func(context.Context, db.Login) (capture.Source, error)
	Target      func(context.Context, db.Login) (apply.Target, error)
}

// unlock fills a login in from the credential store as it is now, so that a changed password needs no restart.
func (d *Deployment) unlock(login ast.Login) (_ ast.Login, err error) {
	if login.Key != "" {
		if login.Password, err = d.Secrets.DecryptPassword(login.Key, login.Password); err != nil {
			return login, err
		}
	}
	if login.Alias != "" {
		stored, err := d.Secrets.Login(login.Alias)
		if err != nil {
			return login, err
		}
		login.User, login.Password = cmp.Or(login.User, stored.User), cmp.Or(login.Password, stored.Password)
		if stored.Address != "" && !strings.ContainsAny(login.Address, "@/") { // The file has none, or only the name of a data source.
			login.Address = stored.Address
		}
	}
	if login.Address == "" && login.Base != nil {
		base, err := d.unlock(*login.Base)
		login.Address, login.Engine = base.Address, base.Engine
		return login, err
	} else if login.Address == "" && login.Alias != "" {
		return login, diag.Errorf(diag.Pos{}, "the login %s names no database", login.Alias).Fix("add SOURCEDB or TARGETDB, or store it with --url")
	}
	return login, nil
}

func (d *Deployment) engine(login ast.Login) (Engine, db.Login, error) {
	login, err := d.unlock(login)
	if err != nil {
		var problems diag.List
		problems.Add(login.Pos, err)
		return Engine{}, db.Login{}, problems[0].Rank(diag.Refusal)
	}
	ports, schemes := map[int]string{}, []string{}
	for _, engine := range d.Engines {
		ports[engine.Port], schemes = engine.Schemes[0], append(schemes, engine.Schemes[0]+"://")
	}
	resolved, err := db.ResolveLogin(login, ports)
	if err != nil {
		return Engine{}, resolved, err
	}
	for _, engine := range d.Engines {
		for _, scheme := range engine.Schemes {
			if scheme == resolved.Scheme() {
				return engine, resolved.WithPaths(engine.PathOptions, d.Home.Path), nil
			}
		}
	}
	return Engine{}, resolved, diag.Errorf(login.Pos, "the engine %.20q is not supported", resolved.Scheme()).Fix("use %s", strings.Join(schemes, " or ")).Rank(diag.Refusal)
}

func (d *Deployment) syntax(login ast.Login) *db.Syntax {
	engine, _, _ := d.engine(login)
	return cmp.Or(engine.Syntax, db.UsualSyntax)
}

func (d *Deployment) openSource(ctx context.Context, login ast.Login) (capture.Source, error) {
	engine, resolved, err := d.engine(login)
	if err != nil {
		return nil, err
	}
	return engine.Source(ctx, resolved)
}

func (d *Deployment) openTarget(ctx context.Context, login ast.Login) (apply.Target, error) {
	engine, resolved, err := d.engine(login)
	if err != nil {
		return nil, err
	}
	return engine.Target(ctx, resolved)
}

// Connect opens a login for anything but capture and apply.
func (d *Deployment) Connect(ctx context.Context, login ast.Login) (db.Conn, error) {
	return d.openSource(ctx, login)
}

// Describe shows an address and a user without any password.
func (d *Deployment) Describe(login ast.Login) (string, error) {
	_, resolved, err := d.engine(login)
	if err != nil {
		return "", err
	}
	return resolved.String(), nil
}

// storedKey returns a key's first version, so that rotating it changes no digest.
func (d *Deployment) storedKey(name string) (string, error) {
	versions, err := d.Secrets.Key(name)
	if errors.Is(err, secret.ErrUnknown) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	return string(versions[0]), nil
}
