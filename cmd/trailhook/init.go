package main

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/trailhook/trailhook/internal/admin"
	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/paramfile"
	"github.com/trailhook/trailhook/paramfile/ast"
)

type initCommand struct {
	Source string   `required:"" help:"The database to copy and follow." placeholder:"URL"`
	Target string   `required:"" help:"The database to fill." placeholder:"URL"`
	Tables []string `arg:"" optional:"" name:"table" help:"Patterns such as sales.* or orders; by default every table."`
	Table  []string `help:"The same as an argument." placeholder:"PATTERN" sep:"none"`
	Name   string   `help:"Goes before the names of the groups and their files, for more than one pipeline."`
}

func parsePatterns(texts []string) (patterns []ast.Pattern, err error) {
	for _, text := range texts {
		pattern, problem := paramfile.ParsePattern(diag.Pos{}, text)
		if problem != nil {
			return nil, usageError{problem}
		}
		patterns = append(patterns, pattern)
	}
	return patterns, nil
}

func (c *initCommand) Run(e *environment) error {
	patterns, err := parsePatterns(append(c.Tables, c.Table...))
	if err != nil {
		return err
	} else if !regexp.MustCompile(`^\w{0,28}$`).MatchString(c.Name) {
		return usageError{fmt.Errorf("--name has at most 28 letters, digits or underscores")}
	}
	paths, err := e.Init(e.ctx, admin.InitOptions{Source: c.Source, Target: c.Target, Tables: patterns, Name: strings.ToLower(c.Name)})
	if err != nil {
		return err
	}
	fmt.Fprintf(e.stdout, "Wrote %s, which only you can read.\n", strings.Join(paths, " and "))
	if err := e.load(paths...); err != nil {
		return err
	}
	problems, preparable := e.Survey(e.ctx)
	_ = report(e.stdout, preparable) // The next step cures them.
	if err := report(e.stdout, problems); err != nil {
		fmt.Fprintln(e.stdout, "Next: see to the errors above, until `trailhook check dirprm` finds none.")
		return err
	} else if preparable != nil {
		fmt.Fprintln(e.stdout, "Next: trailhook prepare dirprm, and then trailhook run dirprm")
	} else {
		fmt.Fprintln(e.stdout, "Next: trailhook run dirprm")
	}
	return nil
}
