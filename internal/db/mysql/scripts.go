package mysql

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/trail/change"
)

// pinnedNames are the settings that values, and the checks on them, depend on.
var (
	pinnedNames = []string{"time_zone", "character_set_client", "character_set_connection", "character_set_results", "autocommit", "sql_select_limit", "sql_mode"}
	pinnedSQL   = "SELECT @@" + strings.Join(pinnedNames, ", @@")
)

// Script implements db.Scripts. It runs as any client would, with foreign keys on.
func (c *Conn) Script(ctx context.Context, text string, timeout time.Duration) error {
	if err := c.Exec(ctx, "SET foreign_key_checks = 1"); err != nil {
		return err
	}
	c.session.role, c.known = db.AnyRole, catalogCache{}
	c.session.prepared.Purge()
	err := c.startTimer(timeout).end(c.Exec(ctx, text))
	if c.absorbKill(err); diag.IsTransient(err) {
		return err
	}
	now, tidyErr := c.Row(ctx, pinnedSQL)
	if tidyErr == nil && c.inTransaction() {
		err = cmp.Or[error](err, diag.Faultf("25001", "the SQL leaves a transaction open").Fix("end it with COMMIT in the same SQLEXEC"))
		tidyErr = c.Exec(ctx, "ROLLBACK")
	}
	for i, value := range now {
		if significant(value) != significant(c.pinned[i]) {
			return diag.Errorf(diag.Pos{}, "the SQL changes %s, which would alter the values that Trailhook reads and writes", pinnedNames[i]).
				Fix("leave it at %s", Literal(c.pinned[i]))
		}
	}
	return cmp.Or(tidyErr, err)
}

func significant(setting string) string {
	return strings.Join(slices.DeleteFunc(strings.Split(setting, ","), func(mode string) bool { return slices.Contains(keptModes, mode) }), ",")
}

var (
	userVariable = regexp.MustCompile(`(?:^|[^@\w'"` + "`" + `])(@[\w$.]+)`)
	settingName  = regexp.MustCompile(`(?i)(?:\bSET|,|@@|@@SESSION\.)\s*(?:SESSION\s+|LOCAL\s+)?(\w+)\s*:?=`)
)

// Settings implements db.Scripts. The server does not list what a session has set, so the names are looked for
// in the texts and, for user variables, in routines.
func (c *Conn) Settings(ctx context.Context, texts []string) ([]db.Setting, error) {
	text := strings.Join(texts, "\n")
	bodies, err := c.Rows(ctx, "SELECT ROUTINE_DEFINITION FROM information_schema.ROUTINES WHERE ROUTINE_SCHEMA = DATABASE() AND ROUTINE_DEFINITION LIKE '%@%'")
	names := map[string]bool{}
	for _, match := range settingName.FindAllStringSubmatch(text, -1) {
		names["@@SESSION."+strings.ToLower(match[1])] = true
	}
	for _, match := range userVariable.FindAllStringSubmatch(text+"\n"+strings.Join(slices.Concat(bodies...), "\n"), -1) {
		names[strings.ToLower(match[1])] = true
	}
	database, databaseErr := c.DefaultSchema(ctx)
	settings := []db.Setting{{Name: "USE", Value: Quote(database)}}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if value, err := c.variable(ctx, name); diag.IsTransient(err) {
			return nil, err
		} else if err == nil && value != "NULL" && name != "@@SESSION.foreign_key_checks" { // A column's name is no setting.
			settings = append(settings, db.Setting{Name: "SET " + name + " =", Value: value})
		}
	}
	return settings, cmp.Or(err, databaseErr)
}

// variable returns a variable's value as a literal.
func (c *Conn) variable(ctx context.Context, name string) (literal string, err error) {
	err = c.query(ctx, "SELECT "+name, func(set *resultSet, message []byte) error {
		if t := set.fields[0].fieldType(); message != nil {
			if t.Class == change.JSON {
				t.Class = change.Text
			}
			literal = string(AppendLiteral(nil, &t, c.textRow(set, message)[0]))
		}
		return nil
	})
	return literal, err
}

// Restore implements db.Scripts. A name that only looked like a setting's may be that of one which can't be set.
func (c *Conn) Restore(ctx context.Context, settings []db.Setting) error {
	for _, setting := range settings {
		if strings.HasPrefix(setting.Name, "SET @@") {
			if now, _ := c.variable(ctx, strings.Fields(setting.Name)[1]); now == setting.Value || slices.Contains(passing, strings.Fields(setting.Name)[1]) {
				continue
			}
		}
		if err := c.Exec(ctx, setting.Name+" "+setting.Value); err != nil {
			return err
		}
	}
	return nil
}

// passing are the variables whose values are the clock's or the connection's own.
var passing = []string{"@@SESSION.timestamp", "@@SESSION.identity", "@@SESSION.last_insert_id", "@@SESSION.error_count", "@@SESSION.warning_count"}
