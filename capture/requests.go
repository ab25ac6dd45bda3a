package capture

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/trailhook/trailhook/internal/durable"
	"github.com/trailhook/trailhook/internal/group"
	"github.com/trailhook/trailhook/trail/change"
)

// Mailbox is the folder in which requests wait for an Extract, running or not.
type Mailbox string

// MailboxOf returns a group's.
func MailboxOf(home group.Home, name string) Mailbox {
	return Mailbox(home.Path("dirdat/" + name + ".requests"))
}

const reloadPrefix, fencePrefix = "reload-", "fence-"

// Reload asks for a source table to be loaded. New means that the trail has had none of its rows.
type Reload struct {
	Table change.Name
	New   bool
}

// RequestLoads leaves a request that lasts until the loads are planned.
func (m Mailbox) RequestLoads(loads []Reload) error {
	document, err := json.Marshal(loads)
	if err != nil {
		return err
	}
	return durable.Replace(filepath.Join(string(m), reloadPrefix+rand.Text()), document)
}

// Loads returns those that have been asked for, and their files.
func (m Mailbox) Loads() (loads []Reload, paths []string, err error) {
	if paths, err = m.list(reloadPrefix); err != nil {
		return nil, nil, err
	}
	for _, path := range paths {
		var more []Reload
		if document, err := os.ReadFile(path); err != nil {
			return nil, nil, err
		} else if err := json.Unmarshal(document, &more); err != nil {
			return nil, nil, fmt.Errorf("%s is damaged; delete it: %w", path, err)
		}
		loads = append(loads, more...)
	}
	return loads, paths, nil
}

// RequestFence asks the Extract to bring its trails past all that the source has committed by now. It deletes the file when they are.
func (m Mailbox) RequestFence() (path string, err error) {
	path = filepath.Join(string(m), fencePrefix+rand.Text())
	return path, durable.Replace(path, nil)
}

func (m Mailbox) list(prefix string) (paths []string, err error) {
	entries, err := os.ReadDir(string(m))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix) {
			paths = append(paths, filepath.Join(string(m), entry.Name()))
		}
	}
	return paths, err
}

// settle deletes requests for good: one that came back after a power loss would load its table twice.
func (m Mailbox) settle(paths []string) error {
	for _, path := range paths {
		if err := durable.Disk.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if paths == nil {
		return nil
	}
	return durable.Disk.SyncFolder(string(m))
}
