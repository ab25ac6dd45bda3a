package main

import (
	"fmt"
	"os"

	"github.com/trailhook/trailhook/internal/demo"
)

type demoCommand struct {
	Example string `arg:"" optional:"" help:"One of the examples; by default a lookup under live writes."`
}

func (c *demoCommand) Run(e *environment) error {
	binary, err := os.Executable()
	if err == nil {
		err = demo.Run(e.ctx, e.stdout, binary, c.Example)
	}
	if err == nil {
		fmt.Fprintln(e.stdout, "\nThe servers and files have been removed.")
	}
	return err
}
