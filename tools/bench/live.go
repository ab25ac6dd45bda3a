package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"
)

// setUp gives a pipeline its databases and its slot.
func (b *bench) setUp(schema, tables string) (*pipeline, error) {
	err := errors.Join(b.script(b.source, "postgres", "CREATE DATABASE work"), b.script(b.source, "work", schema, "VACUUM ANALYZE", "CHECKPOINT"),
		b.script(b.target, "postgres", "CREATE DATABASE live"), b.script(b.target, "live", schema, "VACUUM ANALYZE", "CHECKPOINT"))
	if err != nil {
		return nil, err
	}
	p, err := b.newPipeline("live", tables, mirrorMaps, 0)
	if err == nil {
		_, err = p.run("run", "--drain", "dirprm")
	}
	return p, err
}

const lagScript = `\set a random(1, 1000000)
\set b random(1, 10)
\set t random(1, 100)
\set d random(-5000, 5000)
BEGIN;
UPDATE accounts SET abalance = abalance + :d WHERE aid = :a;
UPDATE tellers SET tbalance = tbalance + :d WHERE tid = :t;
UPDATE branches SET bbalance = bbalance + :d WHERE bid = :b;
INSERT INTO history VALUES (:t, :b, :a, :d, clock_timestamp());
END;
`

// measureLag compares the clock just before each source commit with the target's commit timestamp.
func (b *bench) measureLag() error {
	b.target.Stop()
	if err := b.target.Resume(b.ctx, "track_commit_timestamp=on"); err != nil {
		return err
	}
	p, err := b.setUp(tpcbSchema, "branches, tellers, accounts, history")
	if err != nil {
		return err
	}
	defer p.remove()
	script := filepath.Join(p.home, "script")
	agent := p.command("run", "dirprm")
	load, err := b.source.Pgbench(b.ctx, "work", "-n", "-M", "prepared", "-c", "4", "-R", "1000", "-T", strconv.Itoa(int(30*b.scale)), "-f", script)
	if err := errors.Join(err, os.WriteFile(script, []byte(lagScript), 0o600), agent.Start()); err != nil {
		return err
	}
	time.Sleep(time.Second)
	loadErr := load.Run()
	time.Sleep(time.Second)
	if err := errors.Join(loadErr, agent.Process.Signal(syscall.SIGTERM), agent.Wait(), b.compare("live", same("history")[0])); err != nil {
		return err
	}
	figures, err := b.target.SQL(b.ctx, "live", `SELECT format('%s transactions  p50 %s ms  p99 %s ms  max %s ms', count(*),
			round(percentile_disc(0.5) WITHIN GROUP (ORDER BY ms), 1), round(percentile_disc(0.99) WITHIN GROUP (ORDER BY ms), 1), round(max(ms), 1))
		FROM (SELECT extract(epoch FROM pg_xact_commit_timestamp(xmin) - mtime::timestamptz) * 1000 AS ms FROM history) lags`)
	fmt.Printf("%-18s %s  CPU %.2f s\n", "lag", figures, (agent.ProcessState.UserTime() + agent.ProcessState.SystemTime()).Seconds())
	return err
}

// measureRestart kills the agent under 1,000 transactions a second, and times the next one from its start to its first commit.
func (b *bench) measureRestart() error {
	p, err := b.setUp(tpcbSchema, "branches, tellers, accounts, history")
	if err != nil {
		return err
	}
	defer p.remove()
	script := filepath.Join(p.home, "script")
	load, err := b.source.Pgbench(b.ctx, "work", "-n", "-M", "prepared", "-c", "4", "-R", "1000", "-T", "600", "-f", script)
	if err := cmp.Or(err, os.WriteFile(script, []byte(lagScript), 0o600), load.Start()); err != nil {
		return err
	}
	defer func() { _, _ = load.Process.Kill(), load.Wait() }()
	conn, err := b.target.Connect(b.ctx, "live")
	if err != nil {
		return err
	}
	defer conn.Close()
	var times []float64
	for range 20 {
		const applied = "SELECT sum(bbalance) FROM branches"
		before, err := conn.Rows(b.ctx, applied)
		agent, began := p.command("run", "dirprm"), time.Now()
		err = cmp.Or(err, agent.Start())
		for now := before; now == before && err == nil; time.Sleep(2 * time.Millisecond) {
			now, err = conn.Rows(b.ctx, applied)
		}
		if times = append(times, time.Since(began).Seconds()); err != nil {
			return err
		}
		time.Sleep(time.Second)
		_, _ = agent.Process.Kill(), agent.Wait()
		time.Sleep(20 * time.Millisecond) // A commit may be on its way.
	}
	fmt.Printf("%-18s %d kills  median %.2f s  slowest %.2f s\n", "restart", len(times), median(times), slices.Max(times))
	return nil
}

func (b *bench) measureMemory() error {
	p, err := b.setUp(eventsSchema, "events")
	if err != nil {
		return err
	}
	defer p.remove()
	rows := int(5_000_000 * b.scale)
	if err := b.script(b.source, "work", fmt.Sprintf("INSERT INTO events SELECT g, g, random() * 1000, clock_timestamp(), md5(g::text) FROM generate_series(1, %d) g", rows)); err != nil {
		return err
	}
	used, err := p.run("run", "--drain", "dirprm")
	if err := errors.Join(err, b.compare("live", same("events")[0])); err != nil {
		return err
	}
	fmt.Printf("%-18s one transaction of %d rows  %.2f s  CPU %.2f s  peak %.0f MiB\n", "memory", rows, used.elapsed.Seconds(), used.cpu.Seconds(), used.peakMiB)
	return nil
}
