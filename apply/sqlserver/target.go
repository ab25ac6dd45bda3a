// Package sqlserver is SQL Server as a target.
package sqlserver

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/trailhook/trailhook/apply"
	"github.com/trailhook/trailhook/apply/plan"
	"github.com/trailhook/trailhook/internal/db"
	ms "github.com/trailhook/trailhook/internal/db/sqlserver"
	"github.com/trailhook/trailhook/trail/change"
)

// Target implements apply.Target.
type Target struct {
	*ms.Conn
	apply.CheckpointRows
}

// Open connects to a target. It looks for checkpoints in every schema, since a group that lost sight of its own would apply the trail again.
func Open(ctx context.Context, login db.Login) (apply.Target, error) {
	conn, err := ms.Connect(ctx, login)
	if err != nil {
		return nil, err
	}
	schema, err := conn.Text(ctx, "SELECT COALESCE((SELECT TOP 1 SCHEMA_NAME(schema_id) FROM sys.tables WHERE name = @p1 ORDER BY create_date), SCHEMA_NAME())", db.CheckpointTable)
	if err != nil {
		conn.Close()
		return nil, err
	}
	t := &Target{Conn: conn}
	t.CheckpointRows = apply.CheckpointRows{
		Table: ms.Quote(schema, db.CheckpointTable), Now: "SYSUTCDATETIME()", Literal: ms.Literal, Placeholder: ms.Placeholder, OfGroup: ofGroup, Select: t.read,
	}
	return t, nil
}

// Abilities implements apply.Target. No session can switch off triggers or foreign keys for itself alone.
func (t *Target) Abilities(ctx context.Context) (apply.Abilities, error) {
	_, allowed, err := t.checkpointState(ctx)
	return apply.Abilities{Role: db.AsClient, KeepsTriggers: true, CanCheckpoint: allowed, LastKey: "@@IDENTITY"}, err
}

// Control implements apply.Target.
func (t *Target) Control() apply.Control {
	return apply.Control{
		Begin: &db.Statement{SQL: ms.Begin, Bare: true}, Commit: &db.Statement{SQL: ms.Commit, Bare: true}, Rollback: &db.Statement{SQL: ms.Rollback, Bare: true},
	}
}

// Truncate implements apply.Target. TRUNCATE TABLE refuses a table that a key refers to, so it deletes, children first.
func (t *Target) Truncate(tables []*db.Table, _ db.Role) db.Op {
	refersTo := func(child, parent *db.Table) bool {
		return slices.ContainsFunc(parent.Effects, func(in db.Effect) bool {
			return in.Incoming && slices.ContainsFunc(child.Effects, func(out db.Effect) bool { return !out.Incoming && out.Name == in.Name })
		})
	}
	var sql strings.Builder
	for tables = slices.Clone(tables); len(tables) > 0; {
		next := max(0, slices.IndexFunc(tables, func(parent *db.Table) bool {
			return !slices.ContainsFunc(tables, func(child *db.Table) bool { return refersTo(child, parent) })
		}))
		sql.WriteString("DELETE FROM " + ms.QuoteTable(tables[next].Name) + "\n")
		tables = slices.Delete(tables, next, next+1)
	}
	return db.Op{Statement: &db.Statement{SQL: sql.String()}}
}

// Unchanged implements apply.Target.
func (t *Target) Unchanged(tables []*db.Table) db.Op {
	ids, want := make([]string, len(tables)), map[string]bool{}
	for i, table := range tables {
		ids[i], want[table.Version] = strconv.Itoa(int(int32(table.ID))), true
	}
	slices.Sort(ids)
	return db.Op{Statement: &db.Statement{SQL: ms.VersionsSQL(strings.Join(ids, ", "))}, Result: &db.Result{Verify: func(rows []change.Row) error {
		if len(rows) != len(want) || slices.ContainsFunc(rows, func(row change.Row) bool { return !want[row[0].Data+" "+row[1].Data+" "+row[2].Data] }) {
			return errors.New("a definition differs")
		}
		return nil
	}}}
}

// Dialect implements apply.Target.
func (t *Target) Dialect() plan.Dialect {
	return plan.Dialect{
		Quote: ms.Quote, Parameter: func(index int, column *db.Column) string { return ms.Typed(ms.Placeholder(index), column.Type) },
		Joined: func(table *db.Table, assignments, others, condition string) string {
			from := " FROM " + strings.TrimSuffix(ms.QuoteTable(table.Name)+" c, "+others, ", ") + " WHERE " + condition
			if assignments == "" {
				return "DELETE c" + from
			}
			return "UPDATE c SET " + assignments + from
		},
	}
}
