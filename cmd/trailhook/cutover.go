package main

import (
	"fmt"
	"time"

	"github.com/trailhook/trailhook/internal/admin"
)

type cutoverCommand struct {
	Paths []string      `arg:"" name:"path" help:"The Extract's and the Replicat's files, or their folder."`
	Quiet time.Duration `default:"5s" help:"How long the source must have had no write."`
	waitFlag
	jsonFlag
}

func (c *cutoverCommand) Run(e *environment) error {
	if err := e.load(c.Paths...); err != nil {
		return err
	}
	outcome := struct {
		Ready  bool            `json:"ready"`
		Tables []admin.Verdict `json:"tables"`
	}{}
	out, unjudged := e.stdout, 0
	if c.JSON {
		out = e.stderr
	}
	err := e.Cutover(e.ctx, out, admin.CutoverOptions{Quiet: c.Quiet, Wait: c.Wait}, func(v admin.Verdict) {
		if outcome.Tables = append(outcome.Tables, v); v.State == admin.NotJudged {
			unjudged++
		}
		printVerdict(out, v)
	})
	if outcome.Ready = err == nil; outcome.Ready {
		fmt.Fprintf(out, "The target is ready%s. Point the application at it, stop the groups, and run `trailhook remove` on both files.\n",
			map[bool]string{true: fmt.Sprintf(", as far as can be told without the %d MAPs that were not judged", unjudged)}[unjudged > 0])
	}
	if c.JSON {
		_ = printJSON(e.stdout, outcome) // The exit status says the same.
	}
	return err
}
