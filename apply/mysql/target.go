// Package mysql is MySQL and MariaDB as a target.
package mysql

import (
	"context"
	"errors"
	"strings"

	"github.com/trailhook/trailhook/apply"
	"github.com/trailhook/trailhook/apply/plan"
	"github.com/trailhook/trailhook/internal/db"
	my "github.com/trailhook/trailhook/internal/db/mysql"
	"github.com/trailhook/trailhook/trail/change"
)

// Target implements apply.Target.
type Target struct {
	*my.Conn
	apply.CheckpointRows
	checkpoints change.Name
}

// Open connects to a target.
func Open(ctx context.Context, login db.Login) (apply.Target, error) {
	conn, err := my.Connect(ctx, login)
	if err != nil {
		return nil, err
	}
	t := &Target{Conn: conn, checkpoints: change.Name{Schema: conn.Home(), Table: db.CheckpointTable}}
	t.CheckpointRows = apply.CheckpointRows{
		Table: my.QuoteTable(t.checkpoints), Now: "current_timestamp(6)", Literal: my.Literal, Placeholder: my.Placeholder, OfGroup: ofGroup, Select: t.read,
	}
	return t, nil
}

// Abilities implements apply.Target. Any login may switch foreign keys off, and none triggers.
func (t *Target) Abilities(ctx context.Context) (apply.Abilities, error) {
	_, lacking, err := t.checkpointState(ctx)
	return apply.Abilities{Role: db.AsClient, CanSwitch: true, KeepsTriggers: true, CanCheckpoint: len(lacking) == 0}, err
}

// Control implements apply.Target.
func (t *Target) Control() apply.Control {
	return apply.Control{
		Begin:    &db.Statement{SQL: t.Begin(), Bare: true},
		Commit:   &db.Statement{SQL: t.Commit(), Bare: true},
		Rollback: &db.Statement{SQL: t.Rollback(), Bare: true},
	}
}

// Truncate implements apply.Target. TRUNCATE itself would commit, and with foreign keys on a DELETE would cascade.
func (t *Target) Truncate(tables []*db.Table, _ db.Role) db.Op {
	statements := make([]string, len(tables))
	for i, table := range tables {
		statements[i] = "DELETE FROM " + my.QuoteTable(table.Name)
	}
	return db.Op{Statement: &db.Statement{SQL: strings.Join(statements, my.Then), Role: db.AsReplica, Replan: true}}
}

// Unchanged implements apply.Target.
func (t *Target) Unchanged(tables []*db.Table) db.Op {
	sql, same := my.VersionCheck(tables)
	return db.Op{Statement: &db.Statement{SQL: sql, Replan: true}, Result: &db.Result{Verify: func(rows []change.Row) error {
		if same(rows) {
			return nil
		}
		return errors.New("a definition differs")
	}}}
}

// Dialect implements apply.Target.
func (t *Target) Dialect() plan.Dialect {
	return plan.Dialect{
		Quote: my.Quote, Parameter: func(index int, _ *db.Column) string { return my.Placeholder(index) },
		Joined: func(table *db.Table, assignments, others, condition string) string {
			tables := strings.TrimSuffix(my.QuoteTable(table.Name)+" c, "+others, ", ")
			if assignments == "" {
				return "DELETE c FROM " + tables + " WHERE " + condition
			}
			// A cascade leaves ON UPDATE CURRENT_TIMESTAMP alone.
			for _, column := range table.Columns {
				if column.Type.Temporal() && !column.Generated && !strings.Contains(assignments, my.Quote(column.Name)+" = ") {
					assignments += ", " + my.Quote(column.Name) + " = " + my.Quote(column.Name)
				}
			}
			return "UPDATE " + tables + " SET " + assignments + " WHERE " + condition
		},
	}
}
