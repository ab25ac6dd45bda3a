package main

import (
	"fmt"

	"github.com/trailhook/trailhook/internal/admin"
	"github.com/trailhook/trailhook/internal/group"
	"github.com/trailhook/trailhook/trail/change"
)

type listTablesCommand struct {
	File    string `arg:"" help:"A parameter file, of which only the login is used."`
	Pattern string `arg:"" default:"*.*" help:"[schema.]table, with * and ? as wildcards."`
	jsonFlag
}

func (c *listTablesCommand) Run(e *environment) error {
	conn, pattern, err := e.connectFor(c.File, c.Pattern)
	if err != nil {
		return err
	}
	defer conn.Close()
	names, err := group.ListTables(e.ctx, conn, pattern)
	if err != nil {
		return err
	} else if c.JSON {
		return printJSON(e.stdout, append([]change.Name{}, names...))
	}
	for _, name := range names {
		fmt.Fprintln(e.stdout, admin.Printable(name.String()))
	}
	return nil
}
