package main

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/trailhook/trailhook/internal/admin"
	"github.com/trailhook/trailhook/internal/group"
	"github.com/trailhook/trailhook/internal/status"
)

type groupSelection struct {
	Groups []string `arg:"" optional:"" name:"group" help:"Groups, parameter files or folders; by default all of the home."`
}

type statusCommand struct {
	groupSelection
	Watch bool `help:"Show it again every second."`
	jsonFlag
}

func (c *statusCommand) Run(e *environment) error {
	for {
		reports, err := e.Reports(e.ctx, c.Groups, false)
		if c.Watch && e.ctx.Err() != nil {
			return nil //nolint:nilerr // That is how a watch ends.
		} else if err != nil {
			return err
		}
		groups := make([]status.Health, len(reports))
		for i, report := range reports {
			groups[i] = report.Health
		}
		if err := c.show(e.stdout, groups); err != nil {
			return err
		} else if c.Watch {
			group.Sleep(e.ctx, time.Second)
		} else if slices.ContainsFunc(groups, func(h status.Health) bool { return h.State == status.Abended }) {
			return errReported
		} else {
			return nil
		}
	}
}

func (c *statusCommand) show(out io.Writer, groups []status.Health) error {
	if c.JSON {
		return printJSON(out, groups)
	}
	var page bytes.Buffer
	if _, isTerminal := terminal(out); isTerminal && c.Watch {
		page.WriteString("\x1b[H\x1b[2J")
	}
	if printHealth(&page, groups); c.Watch {
		fmt.Fprintf(&page, "As of %s UTC.\n\n", time.Now().UTC().Format(time.TimeOnly))
	}
	_, err := page.WriteTo(out)
	return err
}

func printHealth(out io.Writer, groups []status.Health) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "GROUP\tKIND\tSTATE\tPOSITION\tLAG\tBACKLOG\tLOG HELD\tWAITING FOR")
	for _, h := range groups {
		position, held, lag := fmt.Sprint(h.Position), "-", h.Lag().String()
		if h.SourcePosition != "" {
			position += " (" + admin.Printable(h.SourcePosition) + ")"
		}
		if h.HeldBytes != nil {
			held = humanize.IBytes(uint64(*h.HeldBytes))
		}
		if h.Current.IsZero() {
			lag = "-"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\n", h.Group, h.Kind, h.State, position, lag, humanize.IBytes(uint64(h.BacklogBytes)), held, admin.Printable(cmp.Or(h.Waiting, "-")))
	}
	_ = table.Flush() // It writes to memory.
	fmt.Fprintln(out)
	for _, h := range groups {
		if h.Trouble != "" {
			fmt.Fprintf(out, "%s is %s\n", h.Group, admin.Printable(h.Trouble))
		}
		if h.LastError != nil && h.State != status.Abended && h.State != status.Retrying {
			fmt.Fprintf(out, "%s had its last error %s: %s\n", h.Group, humanize.Time(h.LastError.Time), admin.Printable(h.LastError.Message))
		}
		if h.Discards > 0 {
			fmt.Fprintf(out, "%s has discarded %d changes: see `trailhook discards list %[1]s`\n", h.Group, h.Discards)
		}
		for _, line := range admin.LoadLines(h.Group, h.Loads) {
			fmt.Fprintln(out, line)
		}
	}
	if !slices.ContainsFunc(groups, func(h status.Health) bool { return h.Trouble != "" }) {
		fmt.Fprintln(out, "Healthy.")
	}
}
