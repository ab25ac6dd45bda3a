package main

import (
	"fmt"

	"github.com/trailhook/trailhook/internal/admin"
	"github.com/trailhook/trailhook/paramfile/ast"
)

type reloadCommand struct {
	groupArgument
	Table string `arg:"" optional:"" help:"A source table or pattern; by default all."`
}

func (c *reloadCommand) Run(e *environment) error {
	var pattern *ast.Pattern
	if c.Table != "" {
		patterns, err := parsePatterns([]string{c.Table})
		if err != nil {
			return err
		}
		pattern = &patterns[0]
	}
	file, err := e.LoadGroup(c.Group)
	if err != nil {
		return err
	}
	names, err := e.Reload(e.ctx, file, pattern)
	for i := 0; i < len(names) && err == nil; i++ {
		fmt.Fprintf(e.stdout, "%s will be copied again: now if the Extract is running, or else when it starts\n", admin.Printable(names[i].String()))
	}
	return err
}
