// Package report writes a group's report file, which may hold row values.
package report

import (
	"log/slog"
	"path/filepath"

	"gopkg.in/natefinch/lumberjack.v2"

	"github.com/trailhook/trailhook/internal/durable"
)

// A report rolls over at a size, and so many old ones are kept.
const megabytes, kept = 50, 10

// File is a report. It is safe for concurrent use.
type File struct {
	*slog.Logger
	lines *lumberjack.Logger
}

// Open appends to a file, which it creates on first use.
func Open(path string) (*File, error) {
	lines := &lumberjack.Logger{Filename: path, MaxSize: megabytes, MaxBackups: kept}
	return &File{Logger: slog.New(slog.NewTextHandler(lines, nil)), lines: lines}, durable.MakeFolder(filepath.Dir(path))
}

// RollOver renames the file after the present time.
func (f *File) RollOver() error { return f.lines.Rotate() }

// Close releases the file.
func (f *File) Close() error { return f.lines.Close() }
