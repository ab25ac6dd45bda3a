package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/paramfile"
)

type dbLoginCommand struct {
	Login []string `arg:"" help:"A parameter file, a URL, or the words of a login: SOURCEDB db@host:port USERID name PASSWORD ?VARIABLE."`
	jsonFlag
}

func (c *dbLoginCommand) Run(e *environment) error {
	conn, err := c.connect(e)
	if err != nil {
		return err
	}
	defer conn.Close()
	schema, err := conn.DefaultSchema(e.ctx)
	if err != nil {
		return err
	} else if c.JSON {
		return printJSON(e.stdout, map[string]string{"server": conn.String(), "defaultSchema": schema})
	}
	fmt.Fprintf(e.stdout, "logged in to %s, default schema %s\n", conn, schema)
	return nil
}

func (c *dbLoginCommand) connect(e *environment) (db.Conn, error) {
	words := c.Login
	if strings.Contains(words[0], "://") && !strings.Contains(words[0], " ") {
		words = slices.Concat([]string{"SOURCEDB", "'" + strings.ReplaceAll(words[0], "'", "''") + "'"}, words[1:])
	} else if len(words) == 1 && !strings.HasPrefix(strings.ToUpper(words[0]), "SOURCEDB ") && !strings.HasPrefix(strings.ToUpper(words[0]), "TARGETDB ") {
		return e.ConnectFile(e.ctx, words[0])
	}
	login, err := paramfile.ParseLogin(diag.Pos{}, strings.Join(words, " "), nil)
	if err != nil {
		return nil, usageError{err}
	}
	return e.Connect(e.ctx, login)
}
