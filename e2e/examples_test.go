package e2e

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/trailhook/trailhook/internal/example"
	"github.com/trailhook/trailhook/internal/localdb"
)

func TestExamples(t *testing.T) {
	t.Parallel()
	for _, folder := range example.Names() {
		_, sources := example.Schema(folder, "source")
		_, targets := example.Schema(folder, "target")
		for i := range max(len(sources), len(targets)) {
			source, target := sources[i%len(sources)], targets[i%len(targets)]
			t.Run(fmt.Sprint(folder, " from ", source, " to ", target), func(t *testing.T) { play(t, folder, source, target) })
		}
	}
}

func play(t *testing.T, folder string, source, target localdb.Kind) {
	t.Parallel()
	side := func(kind localdb.Kind) example.Side {
		return example.Side{Server: serverOf(t, kind), Database: newDatabase(t, serverOf(t, kind)).name}
	}
	stage := &example.Stage{Binary: binary, Home: t.TempDir(), Source: side(source), Target: side(target)}
	defer stage.Close()
	err := stage.SetUp(background, folder)
	if errors.Is(err, localdb.ErrNotInstalled) && os.Getenv("TRAILHOOK_TEST_ALL") == "" {
		t.Skip(err)
	} else if must(t, err); len(stage.Steps) == 0 {
		t.Fatal("the README has no transcript")
	}
	for _, step := range stage.Steps {
		if output, err := stage.Play(background, step.Command); err != nil || output != step.Output {
			t.Fatalf("%s: %v\ngot:\n%s\nwant:\n%s", step.Command, err, output, step.Output)
		}
	}
}
