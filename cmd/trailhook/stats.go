package main

import (
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/trailhook/trailhook/internal/admin"
	"github.com/trailhook/trailhook/internal/status"
)

type statsCommand struct {
	groupSelection
	jsonFlag
}

type groupStats struct {
	Group string       `json:"group"`
	State status.State `json:"state"`
	status.Stats
}

func (c *statsCommand) Run(e *environment) error {
	reports, err := e.Reports(e.ctx, c.Groups, true)
	if err != nil {
		return err
	}
	groups := make([]groupStats, len(reports))
	for i, report := range reports {
		groups[i] = groupStats{report.Group, report.State, report.Stats}
	}
	if c.JSON {
		return printJSON(e.stdout, groups)
	}
	table := tabwriter.NewWriter(e.stdout, 0, 0, 2, ' ', 0)
	for _, g := range groups {
		g.print(table)
	}
	return table.Flush()
}

func (g groupStats) print(out io.Writer) {
	if len(g.Tables)+len(g.Hooks) == 0 {
		fmt.Fprintf(out, "%s (%s) has counted nothing since its last start.\n\n", g.Group, g.State)
		return
	}
	fmt.Fprintf(out, "%s (%s), since %s UTC\n", g.Group, g.State, g.Since.Format(time.DateTime))
	fmt.Fprintln(out, "TABLE\tINSERTS\tUPDATES\tDELETES\tUPSERTS\tTRUNCATES\tSKIPPED\tDISCARDED\tCOLLISIONS")
	for _, t := range g.Tables {
		fmt.Fprintf(out, "%s\t%d\t%d\t%d\t%d\t%d\t%d\t%d\t%d\n", admin.Printable(t.Table), t.Inserts, t.Updates, t.Deletes, t.Upserts, t.Truncates, t.Skipped(), t.Discarded, t.Collisions)
	}
	if len(g.Hooks) > 0 {
		fmt.Fprintln(out, "\nHOOK\tTABLE\tCALLS\tROUND TRIPS\tCACHE HITS\tNO ROW\tERRORS\tTIME")
	}
	for _, h := range g.Hooks {
		spent := time.Duration(h.Seconds * float64(time.Second)).Round(10 * time.Microsecond)
		fmt.Fprintf(out, "%s\t%s\t%d\t%d\t%d\t%d\t%d\t%s\n", admin.Printable(h.Hook), admin.Printable(h.Table), h.Calls, h.RoundTrips, h.CacheHits, h.NoRows, h.Errors, spent)
	}
	fmt.Fprintln(out)
}
