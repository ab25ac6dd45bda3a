package main

import (
	"fmt"

	"github.com/trailhook/trailhook/internal/admin"
	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/paramfile"
	"github.com/trailhook/trailhook/paramfile/ast"
)

type procsCommand struct {
	File    string `arg:"" help:"A parameter file, of which only the login is used."`
	Pattern string `arg:"" default:"*" help:"[schema.]name, with * and ? as wildcards."`
	jsonFlag
}

// connectFor reads a name from the command line, and logs in as the file says.
func (e *environment) connectFor(file, name string) (db.Conn, ast.Pattern, error) {
	pattern, problem := paramfile.ParsePattern(diag.Pos{}, name)
	if problem != nil {
		return nil, pattern, usageError{problem}
	}
	conn, err := e.ConnectFile(e.ctx, file)
	return conn, pattern, err
}

func (c *procsCommand) Run(e *environment) error {
	conn, pattern, err := e.connectFor(c.File, c.Pattern)
	if err != nil {
		return err
	}
	defer conn.Close()
	routines, err := admin.Routines(e.ctx, conn, pattern)
	if err != nil {
		return err
	} else if c.JSON {
		return printJSON(e.stdout, routines)
	}
	for _, routine := range routines {
		fmt.Fprintf(e.stdout, "%-9s %s\n", routine.Kind, admin.Printable(routine.Signature))
	}
	return nil
}
