package main

import (
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/trailhook/trailhook/internal/admin"
	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/internal/discard"
	"github.com/trailhook/trailhook/sqlexec"
	"github.com/trailhook/trailhook/trail/change"
)

type callCommand struct {
	File      string   `arg:"" help:"A parameter file, of which only the login is used."`
	Routine   string   `arg:"" name:"proc" help:"[schema.]name of a procedure or function."`
	Arguments []string `arg:"" optional:"" name:"name=value" help:"Its inputs. A name alone passes NULL."`
	Rollback  bool     `help:"Undo whatever it wrote."`
	jsonFlag
}

type callResult struct {
	Outputs    discard.Values `json:"outputs"`
	ResultSets []resultSet    `json:"resultSets"`
	Committed  bool           `json:"committed"`
}

type resultSet struct {
	Columns []string    `json:"columns"`
	Rows    [][]*string `json:"rows"`
}

func (c *callCommand) Run(e *environment) error {
	conn, routine, err := e.connectFor(c.File, c.Routine)
	if err != nil {
		return err
	}
	defer conn.Close()
	request := admin.CallRequest{Routine: routine, Arguments: c.Arguments, Rollback: c.Rollback}
	if c.JSON {
		result := callResult{Outputs: discard.Values{}, ResultSets: []resultSet{}, Committed: !c.Rollback}
		request.Outputs, request.Rows = result.setOutputs, result.addRows
		if err := admin.Call(e.ctx, conn, request); err != nil {
			return err
		}
		return printJSON(e.stdout, result)
	}
	text := callText{out: tabwriter.NewWriter(e.stdout, 0, 0, 2, ' ', 0)}
	request.Outputs, request.Rows = text.showOutputs, text.showRows
	if err := admin.Call(e.ctx, conn, request); err != nil {
		return err
	}
	fmt.Fprintln(text.out, map[bool]string{false: "committed", true: "rolled back"}[c.Rollback])
	return text.out.Flush()
}

func (r *callResult) setOutputs(outputs []sqlexec.Output, row change.Row) {
	for _, output := range outputs {
		r.Outputs.Set(output.Name, output.Type, row[output.Index])
	}
}

func (r *callResult) addRows(set int, fields []db.Field, rows []change.Row) error {
	for len(r.ResultSets) < set {
		r.ResultSets = append(r.ResultSets, resultSet{Columns: []string{}, Rows: [][]*string{}})
	}
	result := &r.ResultSets[set-1]
	result.Columns = db.FieldNames(fields)
	for _, row := range rows {
		values := make([]*string, len(row))
		for i, value := range row {
			if value.State == change.Present {
				values[i] = new(fields[i].Type.Display(value.Data))
			}
		}
		result.Rows = append(result.Rows, values)
	}
	return nil
}

type callText struct {
	out *tabwriter.Writer
	set int
}

func cell(t change.Type, value change.Value) string {
	if value.State != change.Present {
		return "NULL"
	}
	return admin.Printable(t.Display(value.Data))
}

func (t *callText) showOutputs(outputs []sqlexec.Output, row change.Row) {
	for _, output := range outputs {
		fmt.Fprintf(t.out, "%s = %s\n", admin.Printable(output.Name), cell(output.Type, row[output.Index]))
	}
}

func (t *callText) showRows(set int, fields []db.Field, rows []change.Row) error {
	cells := make([]string, len(fields))
	if set != t.set {
		t.set = set
		for i, field := range fields {
			cells[i] = admin.Printable(field.Name)
		}
		fmt.Fprintf(t.out, "result set %d:\n%s\n", set, strings.Join(cells, "\t"))
	}
	for _, row := range rows {
		for i, value := range row {
			cells[i] = cell(fields[i].Type, value)
		}
		fmt.Fprintln(t.out, strings.Join(cells, "\t"))
	}
	return t.out.Flush()
}
