package postgres

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/internal/diag"
)

// Script implements db.Scripts. It runs as any client would, with triggers on.
func (c *Conn) Script(ctx context.Context, text string, timeout time.Duration) error {
	stop := context.AfterFunc(ctx, c.interrupt)
	defer stop()
	if err := c.Run(ctx, []db.Op{{Statement: &db.Statement{Role: db.AsClient, Timeout: timeout}}}); err != nil {
		return err
	}
	err := c.Exec(ctx, text)
	if diag.IsTransient(err) {
		return err
	}
	if c.inTransaction() {
		if err == nil {
			err = diag.Faultf("25001", "the SQL leaves a transaction open").Fix("end it with COMMIT in the same SQLEXEC")
		}
		if undoErr := c.Exec(ctx, "ROLLBACK"); undoErr != nil {
			return undoErr
		}
	}
	if tidyErr := c.tidy(ctx, timeout); tidyErr != nil {
		return tidyErr
	}
	return err
}

// tidy takes stock after a script, which may have set or dropped anything in the session.
func (c *Conn) tidy(ctx context.Context, timeout time.Duration) error {
	if timeout != 0 {
		if err := c.Exec(ctx, c.session.setTimeout(0)); err != nil {
			return err
		}
	}
	c.session.prepared.Purge()
	names, err := c.Text(ctx, "SELECT string_agg(name, ' ') FROM pg_prepared_statements")
	if c.catalogQueries = strings.Fields(names); err != nil {
		return err
	}
	settings, err := Query[db.Setting](ctx, c, "SELECT name, current_setting(name) AS value FROM unnest(string_to_array($1, ' ')) name", strings.Join(slices.Collect(maps.Keys(encodingSettings)), " "))
	if err != nil {
		return err
	}
	for _, setting := range settings {
		if name, value, needed := setting.Name, setting.Value, encodingSettings[setting.Name]; value != needed && (name != "DateStyle" || !strings.HasPrefix(value, "ISO")) {
			return diag.Errorf(diag.Pos{}, "the SQL changes %s, which would alter the values that Trailhook reads and writes", name).
				Fix("leave it at %s", Literal(needed))
		}
	}
	return c.readSessionState(ctx)
}

// Settings implements db.Scripts. The server does not list custom settings, so their names are
// looked for in the texts and in routines that set something.
func (c *Conn) Settings(ctx context.Context, texts []string) ([]db.Setting, error) {
	return Query[db.Setting](ctx, c, `SELECT name, current_setting(name, true) AS value FROM (
			SELECT name, 1 AS turn FROM pg_settings WHERE source = 'session' AND name NOT IN ('session_replication_role', 'synchronous_commit')
				AND name NOT LIKE 'transaction\_%'
			UNION SELECT lower(found[1]), 1 FROM (SELECT $1::text UNION ALL SELECT prosrc FROM pg_proc WHERE oid >= 16384 AND prosrc ~* 'set_config|\mset\s') texts(body),
				regexp_matches(body, '(?:set_config\s*\(\s*''|\mset\s+(?:session\s+)?)(\w+(?:\.\w+)+)', 'gi') found
			UNION SELECT 'role', 2 WHERE current_setting('role') <> 'none') names
		WHERE current_setting(name, true) IS NOT NULL ORDER BY turn, name`, strings.Join(texts, "\n"))
}

// Restore implements db.Scripts.
func (c *Conn) Restore(ctx context.Context, settings []db.Setting) error {
	for _, setting := range settings {
		if _, err := c.Text(ctx, "SELECT set_config($1, $2, false)", setting.Name, setting.Value); err != nil {
			return err
		}
	}
	return c.readSessionState(ctx)
}
