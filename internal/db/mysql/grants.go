package mysql

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/trailhook/trailhook/internal/db/mysql/ddl"
	"github.com/trailhook/trailhook/trail/change"
)

// grant is a line of SHOW GRANTS.
type grant struct {
	privileges []string
	// database is nil for all, and table is * for all.
	database *regexp.Regexp
	table    string
}

var wildcards = strings.NewReplacer(`\\_`, "_", `\\%`, "%", "_", ".", "%", ".*")

func parseGrant(line string) (found grant) {
	w := ddl.Split(line, ddl.Mode{})
	on := slices.Index(w.Rest, "ON")
	if !w.Accept("GRANT") || on < 0 {
		return found
	}
	object := &ddl.Words{Rest: w.Rest[on:]}
	w.Rest = w.Rest[:on-1]
	if object.Is("PROCEDURE", "FUNCTION", "PACKAGE") {
		return found
	}
	for _, privilege := range w.List() {
		name, _, _ := strings.Cut(strings.Join(privilege.Rest, " "), " (")
		found.privileges = append(found.privileges, name)
	}
	if database := object.Name(); database != "*" {
		found.database = regexp.MustCompile("^" + wildcards.Replace(regexp.QuoteMeta(database)) + "$")
	}
	object.Accept(".")
	found.table = object.Name()
	return found
}

// Lacks returns those of some privileges that the login does not have on a table, or on the server for the zero Name.
func (c *Conn) Lacks(ctx context.Context, name change.Name, privileges ...string) ([]string, error) {
	if c.known.grants == nil {
		lines, err := c.Rows(ctx, "SHOW GRANTS")
		if err != nil {
			return nil, err
		}
		for _, line := range lines {
			c.known.grants = append(c.known.grants, parseGrant(line[0]))
		}
	}
	return slices.DeleteFunc(slices.Clone(privileges), func(privilege string) bool {
		return slices.ContainsFunc(c.known.grants, func(g grant) bool {
			covers := g.database == nil || name.Schema != "" && g.database.MatchString(name.Schema) && (g.table == "*" || g.table == name.Table)
			return covers && (slices.Contains(g.privileges, privilege) || slices.Contains(g.privileges, "ALL PRIVILEGES"))
		})
	}), nil
}
