package main

import (
	"encoding/json"
	"fmt"
	"io"

	"github.com/trailhook/trailhook/internal/diag"
)

type jsonFlag struct {
	JSON bool `name:"json" help:"Print JSON."`
}

func printJSON[Document any](out io.Writer, document Document) error {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(document)
}

// report prints problems, and returns errReported if one is an error.
func report(out io.Writer, problems diag.List) error {
	for _, problem := range problems {
		fmt.Fprintln(out, problem.Render())
	}
	if problems.Err() != nil {
		return errReported
	}
	return nil
}

// load reads the files that a command works on.
func (e *environment) load(paths ...string) error { return report(e.stderr, e.Load(paths...)) }
