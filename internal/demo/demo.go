// Package demo plays an example on throwaway servers.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/trailhook/trailhook/examples"
	"github.com/trailhook/trailhook/internal/example"
	"github.com/trailhook/trailhook/internal/localdb"
)

// Run plays an example's transcript with a binary. With no name it runs enrich under live writes.
func Run(ctx context.Context, out io.Writer, binary, name string) (err error) {
	stage, play := &example.Stage{Binary: binary}, transcript
	if name == "" {
		name, play = "enrich", live
	} else if !slices.Contains(example.Names(), name) {
		return fmt.Errorf("there is no example %.40q; there are %s", name, strings.Join(example.Names(), ", "))
	}
	if stage.Home, err = os.MkdirTemp("", "trailhook-demo-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(stage.Home)) }()
	for role, side := range map[string]*example.Side{"source": &stage.Source, "target": &stage.Target} {
		_, kinds := example.Schema(name, role)
		fmt.Fprintf(out, "Setting up a throwaway %s database as the %s...\n", kinds[0], role)
		if side.Server, err = localdb.Start(ctx, kinds[0]); err != nil {
			return err
		}
		defer side.Server.Remove()
		side.Database = fmt.Sprint("trailhook_demo_", os.Getpid())
		if _, err := side.Server.SQL(ctx, "", "CREATE DATABASE "+side.Database); err != nil {
			return err
		}
		defer func() { _, _ = side.Server.SQL(context.WithoutCancel(ctx), "", "DROP DATABASE "+side.Database) }() // Its server may stay.
	}
	defer stage.Close()
	if err := stage.SetUp(ctx, name); err != nil {
		return err
	}
	files, _ := fs.Glob(examples.Folders, name+"/dirprm/*.prm")
	for _, file := range files {
		content, _ := examples.Folders.ReadFile(file)
		fmt.Fprintf(out, "\n--- %s\n%s", file, content)
	}
	fmt.Fprintln(out)
	return play(ctx, out, stage)
}

func transcript(ctx context.Context, out io.Writer, stage *example.Stage) error {
	for _, step := range stage.Steps {
		if err := show(ctx, out, stage, step.Command); err != nil {
			return err
		}
	}
	return nil
}

func show(ctx context.Context, out io.Writer, stage *example.Stage, command string) error {
	output, err := stage.Play(ctx, command)
	fmt.Fprintf(out, "%s\n%s", command, output)
	return err
}
