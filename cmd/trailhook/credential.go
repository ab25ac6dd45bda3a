package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"text/tabwriter"

	"github.com/trailhook/trailhook/internal/admin"
	"github.com/trailhook/trailhook/internal/secret"
	"github.com/trailhook/trailhook/paramfile/ast"
)

type credentialCommand struct {
	Add    credentialAddCommand    `cmd:"" help:"Store a login for USERIDALIAS, or a key. The secret comes from a prompt or stdin."`
	List   credentialListCommand   `cmd:"" help:"List the logins and keys, without their secrets."`
	Remove credentialRemoveCommand `cmd:"" help:"Delete a login or a key."`
}

type credentialAddCommand struct {
	Name     string `arg:"" help:"The alias, as DOMAIN.alias if it has a domain, or the key's name."`
	User     string `help:"The login's user. The secret is then its password; with neither this nor --url, a whole URL." xor:"user"`
	URL      string `name:"url" help:"The login's database, without a password." xor:"url"`
	Replace  bool   `help:"Change a login that is there." xor:"replace"`
	Key      bool   `help:"Store a key, for @HMAC, ENCRYPTTRAIL or ENCRYPTKEY." xor:"user,url,replace"`
	Generate bool   `help:"Make the key at random."`
	Rotate   bool   `help:"Add the next version of a key. The earlier ones stay, for what they have encrypted."`
}

func (c *credentialAddCommand) Run(e *environment) (err error) {
	if err := secret.CheckName(c.Name); err != nil {
		return usageError{err}
	} else if !c.Key && (c.Generate || c.Rotate) {
		return usageError{errors.New("--generate and --rotate need --key")}
	}
	if c.Key {
		err = c.addKey(e)
	} else {
		err = c.addLogin(e)
	}
	if identity, _ := secret.IdentityPath(); err == nil {
		fmt.Fprintf(e.stdout, "Stored %s in %s, which only %s opens. Back up both.\n", c.Name, e.Secrets.Path, identity)
	}
	return err
}

func (c *credentialAddCommand) addKey(e *environment) (err error) {
	var key string
	if !c.Generate {
		if key, err = e.readSecret("Key"); err != nil {
			return err
		}
	}
	return e.Secrets.AddKey(e.ctx, c.Name, []byte(key), c.Rotate)
}

func (c *credentialAddCommand) addLogin(e *environment) (err error) {
	login := secret.Login{Address: c.URL, User: c.User}
	if parsed, err := url.Parse(c.URL); err == nil {
		if _, hasPassword := parsed.User.Password(); hasPassword {
			return usageError{errors.New("--url has a password, which other users can see in a command line; leave it out, and give it at the prompt")}
		}
	}
	if c.User != "" || c.URL != "" {
		login.Password, err = e.readSecret("Password")
	} else if login.Address, err = e.readSecret("URL, with its password"); err == nil && !strings.Contains(login.Address, "://") {
		return usageError{errors.New("that is not a URL; to store a password add --user NAME, and for a key --key")}
	} else {
		login.Address = strings.TrimSpace(login.Address)
	}
	if err == nil && login.Address != "" {
		_, err = e.Describe(ast.Login{Address: login.Address})
	}
	if err != nil {
		return err
	}
	return e.Secrets.AddLogin(e.ctx, c.Name, login, c.Replace)
}

type credentialListCommand struct{ jsonFlag }

type credential struct {
	Name     string `json:"name"`
	Kind     string `json:"kind"`
	User     string `json:"user,omitempty"`
	Database string `json:"database,omitempty"`
	Versions int    `json:"versions,omitempty"`
}

func (c *credentialListCommand) Run(e *environment) error {
	entries, err := e.Secrets.List()
	if err != nil {
		return err
	}
	listed := make([]credential, len(entries))
	for i, entry := range entries {
		if listed[i] = (credential{Name: entry.Name, Kind: "key", Versions: entry.Versions}); entry.Login != nil {
			listed[i].Kind, listed[i].User = "login", entry.Login.User
			listed[i].Database, _ = e.Describe(ast.Login{Address: entry.Login.Address}) // It may have none.
		}
	}
	if c.JSON {
		return printJSON(e.stdout, listed)
	}
	table := tabwriter.NewWriter(e.stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tKIND\tUSER\tDATABASE\tVERSIONS")
	for _, c := range listed {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%d\n", c.Name, c.Kind, admin.Printable(cmp.Or(c.User, "-")), admin.Printable(cmp.Or(c.Database, "-")), max(c.Versions, 1))
	}
	return table.Flush()
}

type credentialRemoveCommand struct {
	Name  string `arg:"" help:"The alias, or the key's name."`
	Force bool   `help:"Delete a key, although what it has encrypted can't be read afterwards."`
}

func (c *credentialRemoveCommand) Run(e *environment) error {
	err := e.Secrets.Remove(e.ctx, c.Name, c.Force)
	if err == nil {
		fmt.Fprintf(e.stdout, "Removed %s.\n", c.Name)
	}
	return err
}
