package admin

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/internal/durable"
	"github.com/trailhook/trailhook/internal/group"
	"github.com/trailhook/trailhook/internal/mapping"
	"github.com/trailhook/trailhook/paramfile/ast"
)

// InitOptions are the arguments of init.
type InitOptions struct {
	Source, Target string
	Tables         []ast.Pattern
	// Name goes before the names of the groups, their files and their trail.
	Name string
}

const extractText = `-- Reads the source's log into a trail.
EXTRACT %s
SOURCEDB %s
EXTTRAIL %s

-- Copy the existing rows first, and those of any table that comes to match.
INITIALLOAD
-- Copy a table again if a schema change rewrites its values.
DDL INCLUDE MAPPED

%s`

const replicatText = `-- Applies the trail to the target.
REPLICAT %s
TARGETDB %s
EXTTRAIL %s

-- Create the tables that the target lacks.
CREATETARGETS
-- Follow added, renamed and widened columns. To drop what the source drops, add: DDLOPTIONS DROPCOLUMNS, DROPTABLES
DDL INCLUDE MAPPED

-- A target that has rows needs EXISTINGROWS KEEP or EXISTINGROWS REPLACE before the semicolon.
%s`

// Init writes the files of a whole migration, which only their owner can read, and returns their paths.
func (d *Deployment) Init(ctx context.Context, options InitOptions) (paths []string, err error) {
	prefix, trailPath := "", "dirdat/aa"
	if options.Name != "" {
		prefix, trailPath = options.Name+"_", "dirdat/"+options.Name+"_"
	}
	paths = []string{d.Home.Path("dirprm/" + prefix + "ext.prm"), d.Home.Path("dirprm/" + prefix + "rep.prm")}
	for _, path := range append(slices.Clip(paths), d.Home.Path(trailPath+".mark")) {
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			return nil, diag.Errorf(diag.Pos{}, "%s exists, and init overwrites nothing", path).Fix("choose another --name or --home")
		}
	}
	tables, maps, err := d.initStatements(ctx, options)
	if err != nil {
		return nil, err
	}
	quoted := func(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
	if err := durable.Create(paths[0], fmt.Appendf(nil, extractText, prefix+"ext", quoted(options.Source), trailPath, tables)); err != nil {
		return nil, err
	}
	return paths, durable.Create(paths[1], fmt.Appendf(nil, replicatText, prefix+"rep", quoted(options.Target), trailPath, maps))
}

// initStatements sends the source's default schema to the target's, and each other to one of its own name.
func (d *Deployment) initStatements(ctx context.Context, options InitOptions) (tables, maps string, err error) {
	from, fromLogin, err := d.side(ctx, "--source", options.Source)
	if err != nil {
		return "", "", err
	}
	to, toLogin, err := d.side(ctx, "--target", options.Target)
	if err != nil {
		return "", "", err
	}
	if a, b := fromLogin.Secret(), toLogin.Secret(); a.Host == b.Host && from.Database == to.Database && from.DefaultSchema == to.DefaultSchema {
		return "", "", errors.New("--source and --target are the same database")
	}
	patterns := options.Tables
	if patterns == nil {
		all := ast.Pattern{Name: ast.Ident{Text: "*"}}
		if from.Database != "" { // Otherwise the other schemas are other databases.
			all.Schema.Text = "*"
		}
		patterns = []ast.Pattern{all}
	}
	var schemas []string
	for _, pattern := range patterns {
		matches := from.Match(pattern)
		if len(matches) == 0 && options.Tables == nil {
			return "", "", fmt.Errorf("%s has no table that the login can see", fromLogin)
		} else if len(matches) == 0 {
			return "", "", diag.Errorf(diag.Pos{}, "%s matches no table of %s", pattern, fromLogin).Fix("correct --table")
		}
		for _, match := range matches {
			if line := fmt.Sprintf("TABLE %s.%s;\n", identOf(match.Schema), pattern.Name); !strings.Contains(tables, line) {
				tables += line
			}
			if !slices.Contains(schemas, match.Schema) {
				target := map[bool]string{true: to.DefaultSchema, false: match.Schema}[match.Schema == from.DefaultSchema]
				schemas, maps = append(schemas, match.Schema), maps+fmt.Sprintf("MAP %s.*, TARGET %s.*;\n", identOf(match.Schema), identOf(target))
			}
		}
	}
	return tables, maps, nil
}

func (d *Deployment) side(ctx context.Context, flag, address string) (*mapping.Names, db.Login, error) {
	login := ast.Login{Pos: diag.Pos{File: flag}, Address: address}
	_, resolved, err := d.engine(login)
	if err != nil {
		return nil, resolved, err
	}
	conn, err := d.Connect(ctx, login)
	if err != nil {
		return nil, resolved, err
	}
	defer conn.Close()
	names, err := group.Names(ctx, conn)
	return names, resolved, err
}

var bareName = regexp.MustCompile(`^[a-z_][a-z0-9_]*$`)

func identOf(name string) ast.Ident {
	return ast.Ident{Text: name, Quoted: !bareName.MatchString(name)}
}
