//go:build torture

package faultydisk

import (
	"io"
	"math/rand/v2"
	"os"
	"slices"

	"github.com/trailhook/trailhook/internal/durable"
)

type file struct {
	durable.File
	disk *Disk
	path string
	// twin is the same file, and stays open while it has unsynced writes.
	twin *os.File
	info os.FileInfo
}

// write is one that has not been synced. old is what it has replaced, and size the file's before it.
type write struct {
	*file
	offset, length, size int64
	old                  []byte
}

// undo can leave a beginning of what was appended, or zeros in its place.
func (w write) undo(random *rand.Rand) {
	info, _ := w.twin.Stat()
	switch end := w.offset + w.length; {
	case w.offset < w.size:
		_, _ = w.twin.WriteAt(w.old, w.offset)
	case info.Size() <= w.offset:
	case info.Size() > end && w.info.Mode().IsRegular() && kindOf(w.path) == "segment":
		_, _ = w.twin.WriteAt(make([]byte, w.length), w.offset)
	default:
		_ = w.twin.Truncate(w.offset + random.Int64N(w.length+1)*random.Int64N(2))
	}
}

// Open implements durable.FileSystem.
func (d *Disk) Open(path string, flag int) (durable.File, error) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if _, err := os.Stat(path); err != nil && flag&os.O_CREATE != 0 {
		if err := d.meet("create", path); err != nil {
			return nil, err
		}
		d.changed(path, func() { _ = os.Remove(path) })
	}
	inner, err := d.backing.Open(path, flag)
	if err != nil {
		return nil, err
	}
	f := &file{File: inner, disk: d, path: path}
	if f.twin, err = os.OpenFile(path, os.O_RDWR, 0); err == nil {
		f.info, err = f.twin.Stat()
	}
	return f, err
}

func (f *file) size() int64 {
	size, _ := f.twin.Seek(0, io.SeekEnd)
	return size
}

// Write appends, as every user of it does.
func (f *file) Write(data []byte) (int, error) { return f.WriteAt(data, f.size()) }

func (f *file) WriteAt(data []byte, offset int64) (int, error) {
	f.disk.mutex.Lock()
	defer f.disk.mutex.Unlock()
	failure := f.disk.meet("write", f.path)
	if failure != nil {
		data = data[:f.disk.random.IntN(len(data)+1)]
	}
	w := write{file: f, offset: offset, length: int64(len(data)), size: f.size()}
	w.old = make([]byte, max(min(w.length, w.size-offset), 0))
	_, _ = f.twin.ReadAt(w.old, offset)
	f.disk.writes = append(f.disk.writes, w)
	written, err := f.twin.WriteAt(data, offset)
	if failure != nil {
		return written, failure
	}
	return written, err
}

func (f *file) Truncate(size int64) error {
	f.disk.mutex.Lock()
	defer f.disk.mutex.Unlock()
	if err := f.disk.meet("truncate", f.path); err != nil {
		return err
	}
	if before := f.size(); before > size {
		w := write{file: f, offset: size, length: before - size, size: before, old: make([]byte, before-size)}
		_, _ = f.twin.ReadAt(w.old, size)
		f.disk.writes = append(f.disk.writes, w)
	}
	return f.File.Truncate(size)
}

// Sync leaves out the real one, since only this package's power fails.
func (f *file) Sync() error {
	f.disk.mutex.Lock()
	defer f.disk.mutex.Unlock()
	if err := f.disk.meet("sync", f.path); err != nil {
		return err
	}
	f.disk.writes = slices.DeleteFunc(f.disk.writes, func(w write) bool { return os.SameFile(w.info, f.info) })
	return nil
}
