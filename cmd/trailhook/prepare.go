package main

import "github.com/trailhook/trailhook/internal/admin"

type prepareCommand struct {
	Paths  []string `arg:"" name:"path" help:"Parameter files, or folders. Give an Extract's and its Replicats' together."`
	Print  bool     `help:"Show the SQL for a DBA, and change nothing." xor:"accept"`
	Accept []string `help:"Go on past a change of this table that the log did not show, now that the target matches." placeholder:"SCHEMA.TABLE" xor:"accept" sep:"none"`
}

func (c *prepareCommand) Run(e *environment) error {
	if err := e.load(c.Paths...); err != nil {
		return err
	}
	return report(e.stderr, e.Prepare(e.ctx, e.stdout, admin.PrepareOptions{Print: c.Print, Accepted: c.Accept}))
}
