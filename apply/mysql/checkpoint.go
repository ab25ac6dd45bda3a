package mysql

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/trailhook/trailhook/apply"
	my "github.com/trailhook/trailhook/internal/db/mysql"
	"github.com/trailhook/trailhook/internal/diag"
)

func (t *Target) creation() string {
	return "CREATE TABLE IF NOT EXISTS " + t.Table + ` (
  group_name varchar(700) NOT NULL,
  lane integer NOT NULL DEFAULT 0,
  epoch bigint NOT NULL DEFAULT 1,
  trail varchar(64) NOT NULL DEFAULT '',
  position bigint NOT NULL DEFAULT 0,
  changes bigint NOT NULL DEFAULT 0,
  source_position mediumblob,
  updated_at timestamp(6) NOT NULL DEFAULT current_timestamp(6) ON UPDATE current_timestamp(6),
  PRIMARY KEY (group_name, lane)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE utf8mb4_bin`
}

// checkpointState returns the privileges that a start lacks.
func (t *Target) checkpointState(ctx context.Context) (exists bool, lacking []string, err error) {
	found, err := t.Text(ctx, "SELECT 1 FROM information_schema.TABLES WHERE TABLE_SCHEMA = "+my.Literal(t.checkpoints.Schema)+" AND TABLE_NAME = "+my.Literal(t.checkpoints.Table))
	if err != nil {
		return false, nil, err
	}
	needed := []string{"SELECT", "INSERT", "UPDATE"}
	if found == "" {
		needed = append(needed, "CREATE")
	}
	lacking, err = t.Lacks(ctx, t.checkpoints, needed...)
	return found != "", lacking, err
}

// lockName is shared by all databases of the server.
func (t *Target) lockName(claim string) string {
	return fmt.Sprintf("'trailhook %.20x'", sha256.Sum256([]byte(t.Table+claim)))
}

// Evict implements apply.Checkpoints.
func (t *Target) Evict(ctx context.Context, group string, lane int, silence time.Duration) (silent time.Duration, err error) {
	rows, err := t.Rows(ctx, "SELECT id, IF(command = 'Sleep', time, 0) FROM information_schema.processlist WHERE id <> CONNECTION_ID() AND id = IS_USED_LOCK("+t.lockName(apply.ClaimName(group, lane))+")")
	if rows == nil {
		return 0, err
	}
	row := rows[0]
	if silent, err = time.ParseDuration(row[1] + "s"); err == nil && silent >= silence {
		_ = t.Exec(ctx, "KILL CONNECTION "+row[0]) // It may be gone, or another user's.
	}
	return silent, err
}

func (t *Target) lock(ctx context.Context, group string, seconds int, remedy string) error {
	got, err := t.Text(ctx, fmt.Sprintf("SELECT GET_LOCK(%s, %d)", t.lockName(group), seconds))
	if err == nil && got != "1" {
		return fmt.Errorf("%w; %s", apply.ErrClaimed, remedy)
	}
	return err
}

// Claim implements apply.Checkpoints.
func (t *Target) Claim(ctx context.Context, group string, lane int) (apply.Checkpoint, error) {
	if err := t.lock(ctx, apply.ClaimName(group, lane), 4, "stop that copy first, or give this group another name"); err != nil {
		return apply.Checkpoint{}, err
	}
	exists, lacking, err := t.checkpointState(ctx)
	if err == nil && len(lacking) > 0 {
		err = diag.Errorf(diag.Pos{}, "the login lacks %s on the checkpoint table %s", strings.Join(lacking, ", "), t.checkpoints).Fix("have a DBA run what `trailhook prepare --print` shows")
	} else if err == nil && !exists {
		err = t.Exec(ctx, t.creation())
	}
	if err == nil {
		err = t.Exec(ctx, "INSERT INTO "+t.Table+" (group_name, lane) VALUES ("+my.Literal(group)+", "+strconv.Itoa(lane)+") ON DUPLICATE KEY UPDATE epoch = epoch + 1")
	}
	if err != nil {
		return apply.Checkpoint{}, err
	}
	return t.Peek(ctx, group, lane)
}

// read returns no rows where there is no checkpoint table.
func (t *Target) read(ctx context.Context, sql string) ([][]string, error) {
	if exists, _, err := t.checkpointState(ctx); err != nil || !exists {
		return nil, err
	}
	return t.Rows(ctx, sql)
}

func ofGroup(group string) string {
	return "SUBSTRING_INDEX(group_name, ' ', 1) = " + my.Literal(group)
}

// Preparation implements apply.Checkpoints.
func (t *Target) Preparation(ctx context.Context) (statements []string, err error) {
	exists, lacking, err := t.checkpointState(ctx)
	if !exists {
		statements = append(statements, t.creation())
	}
	if len(lacking) > 0 {
		statements = append(statements, "GRANT SELECT, INSERT, UPDATE, DELETE ON "+t.Table+" TO "+t.Account)
	}
	return statements, err
}

// Removal implements apply.Checkpoints.
func (t *Target) Removal(ctx context.Context, group string) ([]string, error) {
	if err := t.lock(ctx, group, 0, "stop it first"); err != nil {
		return nil, err
	}
	if exists, _, err := t.checkpointState(ctx); err != nil || !exists {
		return nil, err
	}
	return []string{"DELETE FROM " + t.Table + " WHERE " + ofGroup(group)}, nil
}
