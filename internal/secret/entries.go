package secret

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/trailhook/trailhook/internal/diag"
)

// Login is what a USERIDALIAS stands for. Any part may be empty.
type Login struct {
	Address  string `json:"address,omitempty"`
	User     string `json:"user,omitempty"`
	Password string `json:"password,omitempty"`
}

// The keys that are made when first needed.
const (
	TrailKey    = "trail"
	PasswordKey = "default"
)

// ErrUnknown means that the store has no such entry.
var ErrUnknown = errors.New("is not in the credential store")

var entryName = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.$#@-]*$`)

// CheckName does not repeat a bad name, which may be a secret in the wrong place.
func CheckName(name string) error {
	if utf8.RuneCountInString(name) > 128 || !entryName.MatchString(name) {
		return errors.New("a credential's name has 1 to 128 letters, digits or the signs _ . $ # @ -")
	}
	return nil
}

// Login returns the login of an alias. Names have no case.
func (s *Store) Login(alias string) (Login, error) {
	c, err := s.read()
	if err != nil {
		return Login{}, err
	}
	login, found := c.Logins[strings.ToLower(alias)]
	if !found {
		return login, diag.Errorf(diag.Pos{}, "the login %s %w", alias, ErrUnknown).
			Fix("%s", diag.Suggest(alias, slices.Collect(maps.Keys(c.Logins)), "run `trailhook credential add "+alias+"`"))
	}
	return login, nil
}

// Key returns a key's versions, from the oldest on.
func (s *Store) Key(name string) ([][]byte, error) {
	c, err := s.read()
	if err != nil {
		return nil, err
	}
	versions := c.Keys[strings.ToLower(name)]
	if len(versions) == 0 {
		return nil, diag.Errorf(diag.Pos{}, "the key %s %w", name, ErrUnknown).Fix("run `trailhook credential add --key --generate %s`", name)
	}
	return versions, nil
}

// AllKeys returns every version of every key.
func (s *Store) AllKeys() ([][]byte, error) {
	c, err := s.read()
	if err != nil {
		return nil, err
	}
	return slices.Concat(slices.Collect(maps.Values(c.Keys))...), nil
}

// AddLogin stores a login, in place of an earlier one if replace is set.
func (s *Store) AddLogin(ctx context.Context, alias string, login Login, replace bool) error {
	return s.update(ctx, func(c *content) error {
		name := strings.ToLower(alias)
		if _, taken := c.Logins[name]; c.Keys[name] != nil {
			return diag.Errorf(diag.Pos{}, "%s is the name of a key", alias).Fix("choose another")
		} else if taken && !replace {
			return diag.Errorf(diag.Pos{}, "the store has a login %s", alias).Fix("add --replace to change it")
		}
		c.Logins[name] = login
		return nil
	})
}

// AddKey stores a new key or, with rotate, the next version of one. An empty secret stands for a random one.
func (s *Store) AddKey(ctx context.Context, name string, secret []byte, rotate bool) error {
	return s.update(ctx, func(c *content) error {
		name := strings.ToLower(name)
		switch _, isLogin := c.Logins[name]; {
		case isLogin:
			return diag.Errorf(diag.Pos{}, "%s is the name of a login", name).Fix("choose another")
		case c.Keys[name] != nil && !rotate:
			return diag.Errorf(diag.Pos{}, "the store has a key %s", name).Fix("add --rotate to give it a new version")
		case c.Keys[name] == nil && rotate:
			return diag.Errorf(diag.Pos{}, "the key %s %w", name, ErrUnknown).Fix("correct the name, or leave out --rotate")
		case len(secret) == 0:
			secret = make([]byte, 32)
			_, _ = rand.Read(secret) // It never fails.
		}
		c.Keys[name] = append(c.Keys[name], secret)
		return nil
	})
}

// NewestKey returns the version that encrypts. It makes TrailKey and PasswordKey if they are missing, and then says so.
func (s *Store) NewestKey(ctx context.Context, name string) (secret []byte, made bool, err error) {
	const shortest = 16
	versions, err := s.Key(name)
	if errors.Is(err, ErrUnknown) && (strings.EqualFold(name, TrailKey) || strings.EqualFold(name, PasswordKey)) {
		addErr := s.AddKey(ctx, name, nil, false) // Another process may be first.
		if versions, err = s.Key(name); err != nil {
			return nil, false, errors.Join(addErr, err)
		}
		made = addErr == nil
	}
	if err != nil {
		return nil, false, err
	} else if secret = versions[len(versions)-1]; len(secret) < shortest {
		return nil, false, diag.Errorf(diag.Pos{}, "the key %s has under %d bytes, too few to encrypt with", name, shortest).Fix("run `trailhook credential add --key --generate --rotate %s`", name)
	}
	return secret, made, nil
}

// Remove deletes a login, or with keysToo also a key and all its versions.
func (s *Store) Remove(ctx context.Context, name string, keysToo bool) error {
	return s.update(ctx, func(c *content) error {
		name := strings.ToLower(name)
		if _, isLogin := c.Logins[name]; !isLogin && c.Keys[name] == nil {
			return diag.Errorf(diag.Pos{}, "%s %w", name, ErrUnknown).Fix("`trailhook credential list` shows what is")
		} else if !isLogin && !keysToo {
			return diag.Errorf(diag.Pos{}, "%s is a key, and what it has encrypted can't be read without it", name).Fix("add --force if nothing needs it")
		}
		delete(c.Logins, name)
		delete(c.Keys, name)
		return nil
	})
}

// Entry is a login, or a key and the number of its versions.
type Entry struct {
	Name     string
	Login    *Login
	Versions int
}

// List returns the entries by name.
func (s *Store) List() (entries []Entry, err error) {
	c, err := s.read()
	if err != nil {
		return nil, err
	}
	for name, login := range c.Logins {
		entries = append(entries, Entry{Name: name, Login: &login})
	}
	for name, versions := range c.Keys {
		entries = append(entries, Entry{Name: name, Versions: len(versions)})
	}
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	return entries, nil
}
