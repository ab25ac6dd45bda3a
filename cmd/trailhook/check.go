package main

import (
	"fmt"
	"runtime/debug"
	"strings"

	"github.com/trailhook/trailhook/internal/diag"
)

type checkCommand struct {
	Paths   []string `arg:"" name:"path" help:"Parameter files, or folders of .prm files."`
	Offline bool     `help:"Judge the language alone, with no database."`
	jsonFlag
}

type finding struct {
	File     string        `json:"file"`
	Line     int           `json:"line"`
	Column   int           `json:"column"`
	Severity diag.Severity `json:"severity"`
	Message  string        `json:"message"`
	Remedy   string        `json:"remedy,omitempty"`
}

func (c *checkCommand) Run(e *environment) error {
	debug.SetGCPercent(400) // Parsing makes much garbage, and the process is short-lived.
	problems := e.Load(c.Paths...)
	if !c.Offline {
		problems = append(problems, e.Check(e.ctx)...)
	}
	findings := make([]finding, len(problems))
	for i, problem := range problems {
		if problem.Severity == diag.Refusal {
			if problem.Severity = diag.Error; c.Offline {
				problem.Severity = diag.Warning
			}
		}
		findings[i] = finding{problem.Pos.File, problem.Pos.Line, problem.Pos.Col, problem.Severity, problem.Cause.Error(), problem.Remedy}
	}
	if c.JSON {
		if err := printJSON(e.stdout, findings); err != nil || problems.Err() == nil {
			return err
		}
		return errReported
	}
	if err := report(e.stdout, problems); err != nil {
		return err
	}
	fmt.Fprintf(e.stdout, "no errors in %s\n", strings.Join(c.Paths, ", "))
	return nil
}
