package durable

import (
	"errors"
	"io"
	"os"
	"runtime"
)

// File is one that is open for writing.
type File interface {
	io.Writer
	io.WriterAt
	io.ReaderAt
	io.Seeker
	io.Closer
	Sync() error
	Truncate(size int64) error
}

// FileSystem makes every change that a promise rests on.
type FileSystem interface {
	// Open takes the flags of os.OpenFile.
	Open(path string, flag int) (File, error)
	Rename(from, to string) error
	Remove(path string) error
	// SyncFolder makes the creation, renaming or removal of its files durable.
	SyncFolder(folder string) error
}

// Disk is replaced only in the build that tests faults, before anything runs.
var Disk FileSystem = system{}

type system struct{}

func (system) Open(path string, flag int) (File, error) {
	file, err := os.OpenFile(path, flag, FileMode)
	if err != nil {
		return nil, err
	}
	return file, nil
}

func (system) Rename(from, to string) error { return os.Rename(from, to) }

func (system) Remove(path string) error { return os.Remove(path) }

func (system) SyncFolder(folder string) error {
	if runtime.GOOS == "windows" {
		return nil // It can't, and journals such changes itself.
	}
	handle, err := os.Open(folder)
	if err != nil {
		return err
	}
	return errors.Join(handle.Sync(), handle.Close())
}
