package main

import "embed"

// Each script has the shell ask the binary itself, with the line so far in COMP_LINE.
//
//go:embed completions
var completions embed.FS

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (c *completionCommand) Run(e *environment) error {
	script, err := completions.ReadFile("completions/" + c.Shell)
	if err == nil {
		_, err = e.stdout.Write(script)
	}
	return err
}
