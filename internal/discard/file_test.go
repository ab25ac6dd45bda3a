package discard

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/trailhook/trailhook/trail/change"
)

func through(last change.Position) func(change.Position, uint32) bool {
	return func(position change.Position, _ uint32) bool { return position <= last }
}

func TestResumeCutsOnlyWhatWillBeMadeAgain(t *testing.T) {
	ctx, path := context.Background(), filepath.Join(t.TempDir(), "rep.dsc")
	first := &File{Path: path, Group: "rep"}
	err := errors.Join(first.Resume(ctx, "old", through(0)), first.Add(ctx, Entry{Position: 9}), first.Resume(ctx, "new", through(0)),
		first.Add(ctx, Entry{Position: 3}, Entry{Position: 2}), first.Add(ctx, Entry{}), first.write([]byte(`{"position":1,"cha`)), first.Close())
	second := &File{Path: path, Group: "rep", MaxBytes: 100}
	err = errors.Join(err, second.Resume(ctx, "new", through(2)))
	full := second.Full()
	if err := errors.Join(err, second.RollOver(), second.Close()); err != nil || !full {
		t.Fatal(err, full)
	}
	rolled, _ := filepath.Glob(path + ".2*")
	content, _ := os.ReadFile(rolled[0])
	if got := strings.Join(regexp.MustCompile(`\d+,"cha.{0,23}`).FindAllString(string(content), -1), " "); got != `9,"change":0,"trail":"old","g 2,"change":0,"trail":"new","g 0,"change":0,"trail":"new","g` {
		t.Fatalf("got %s", got)
	}
}

func TestResumeFindsATornLineThatAFailedCutHasLeft(t *testing.T) {
	f := &File{Path: filepath.Join(t.TempDir(), "g.dsc"), Group: "g"}
	defer f.Close()
	ctx, count := context.Background(), 0
	err := errors.Join(f.Add(ctx, Entry{Position: 1}), os.WriteFile(f.Path, []byte(`{"position":`+strings.Repeat("1", 999)), 0o600),
		f.Resume(ctx, "", func(change.Position, uint32) bool { return true }), f.Add(ctx, Entry{Position: 2}),
		Read(f.Path, "g", func(Entry) error { count++; return nil }))
	if err != nil || count != 1 {
		t.Fatalf("got %d entries and %v", count, err)
	}
}
