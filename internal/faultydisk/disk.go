//go:build torture

// Package faultydisk is a file system that fails, fills up or loses power when it is told to.
package faultydisk

import (
	"bufio"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/trailhook/trailhook/internal/durable"
)

// Disk passes everything on to a real file system, and remembers how to undo what has not been synced.
type Disk struct {
	backing durable.FileSystem
	mutex   sync.Mutex
	random  *rand.Rand
	// fault strikes the operation that brings countdown to zero, of those that match.
	fault     string
	matches   *regexp.Regexp
	countdown int
	fullUntil time.Time
	// writes and entries are in the order in which they were made.
	writes  []write
	entries []entry
}

// entry is a change of a folder.
type entry struct {
	folder string
	undo   func()
}

// New takes a line of orders before it returns, and the others as they come.
// Each is: powerloss, error, full or none; a seed; a count; a pattern for the operation's name.
func New(backing durable.FileSystem, orders io.Reader) *Disk {
	d, lines := &Disk{backing: backing, random: rand.New(rand.NewPCG(0, 0))}, bufio.NewScanner(orders)
	next := func() bool {
		if !lines.Scan() {
			return false
		}
		d.mutex.Lock()
		defer d.mutex.Unlock()
		var seed uint64
		var pattern string
		d.countdown = 0
		_, _ = fmt.Sscan(lines.Text(), &d.fault, &seed, &d.countdown, &pattern)
		d.random, d.matches = rand.New(rand.NewPCG(seed, 0)), regexp.MustCompile(pattern)
		return true
	}
	if next() {
		go func() {
			for more := true; more; more = next() {
				continue
			}
		}()
	}
	return d
}

// kindOf names a file by its job.
func kindOf(path string) string {
	for _, kind := range []string{"notes", "readers", "requests", "mark", "dsc", "schedule"} {
		if strings.Contains(path, "."+kind) {
			return kind
		}
	}
	if strings.Contains(filepath.Base(path), "0000") {
		return "segment"
	}
	return filepath.Base(path)
}

// meet comes before each operation, with the mutex held.
func (d *Disk) meet(operation, path string) error {
	name := operation + ":" + kindOf(path)
	if d.countdown > 0 && d.matches.MatchString(name) {
		if d.countdown--; d.countdown == 0 {
			fmt.Fprintf(os.Stderr, "INJECTED %s %s\n", d.fault, name)
			switch d.fault {
			case "powerloss":
				d.losePower()
			case "full":
				d.fullUntil = time.Now().Add(100 * time.Millisecond)
			}
			return &fs.PathError{Op: operation, Path: path, Err: map[bool]error{false: syscall.EIO, true: syscall.ENOSPC}[d.fault == "full"]}
		}
	}
	if (operation == "write" || operation == "create") && time.Now().Before(d.fullUntil) {
		return &fs.PathError{Op: operation, Path: path, Err: syscall.ENOSPC}
	}
	return nil
}

// losePower keeps some of the unsynced writes, whole or torn, and each folder's changes up to some point.
func (d *Disk) losePower() {
	keeps := d.random.IntN(3)
	for _, w := range slices.Backward(d.writes) {
		if d.random.IntN(3) >= keeps {
			w.undo(d.random)
		}
	}
	kept := map[string]bool{}
	for _, e := range slices.Backward(d.entries) {
		if kept[e.folder] = kept[e.folder] || d.random.IntN(4) < keeps; !kept[e.folder] {
			e.undo()
		}
	}
	_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	select {}
}

func (d *Disk) changed(path string, undo func()) {
	d.entries = append(d.entries, entry{filepath.Dir(path), undo})
}

// restorer returns what puts a file back as it is now.
func restorer(path string) func() {
	content, err := os.ReadFile(path)
	return func() {
		if _ = os.Remove(path); err == nil {
			_ = os.WriteFile(path, content, durable.FileMode)
		}
	}
}

// Rename implements durable.FileSystem.
func (d *Disk) Rename(from, to string) error {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if err := d.meet("rename", to); err != nil {
		return err
	}
	restore := restorer(to)
	err := d.backing.Rename(from, to)
	if err == nil {
		d.changed(to, func() {
			_ = os.Rename(to, from)
			restore()
		})
	}
	return err
}

// Remove implements durable.FileSystem.
func (d *Disk) Remove(path string) error {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if err := d.meet("remove", path); err != nil {
		return err
	}
	d.changed(path, restorer(path))
	return d.backing.Remove(path)
}

// SyncFolder implements durable.FileSystem.
func (d *Disk) SyncFolder(folder string) error {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if err := d.meet("syncfolder", folder); err != nil {
		return err
	}
	d.entries = slices.DeleteFunc(d.entries, func(e entry) bool { return e.folder == filepath.Clean(folder) })
	return nil
}
