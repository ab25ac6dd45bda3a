package main

type explainCommand struct {
	Paths []string `arg:"" name:"path" help:"Parameter files, or folders. A Replicat needs its Extract's file too until that has started."`
	jsonFlag
}

func (c *explainCommand) Run(e *environment) error {
	if err := e.load(c.Paths...); err != nil {
		return err
	}
	explanations, problems := e.Explain(e.ctx)
	if c.JSON {
		if err := printJSON(e.stdout, explanations); err != nil {
			return err
		}
	} else {
		for _, explanation := range explanations {
			explanation.Print(e.stdout)
		}
	}
	return report(e.stderr, problems)
}
