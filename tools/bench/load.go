package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/trailhook/trailhook/internal/localdb"
)

const (
	// dump is pg_dump into psql, and verifying is trailhook verify after a load.
	dump      consumer = "pg_dump"
	verifying consumer = "verify"
	indexes            = "CREATE INDEX ON events (account); CREATE INDEX ON events (happened)"
)

// measureLoad times each consumer from an empty target to one that has the rows and all three indexes.
func (b *bench) measureLoad() error {
	w := workload{name: "load", checks: same("events"), consumers: []consumer{batched, verifying, native, dump}}
	fill := fmt.Sprintf("INSERT INTO events SELECT g, floor(random() * 100000), random() * 1000, clock_timestamp(), md5(g::text) FROM generate_series(1, %d) g", int(5e6*b.scale))
	err := cmp.Or(b.script(b.source, "", "CREATE DATABASE work"),
		b.script(b.source, "work", eventsSchema, fill, indexes, "VACUUM (FREEZE, ANALYZE)", "CREATE PUBLICATION native FOR TABLE events", "CHECKPOINT"))
	var turns []*turn
	for round := 0; round < b.rounds && err == nil; round++ {
		for _, c := range []consumer{batched, native, dump} {
			if !b.wants(c) || err != nil {
				continue
			}
			next, check := &turn{consumer: c, name: fmt.Sprintf("%s_%d", c, round)}, &turn{consumer: verifying}
			err = b.script(b.target, "", "CREATE DATABASE "+next.name, "CHECKPOINT")
			switch turns = append(turns, next); {
			case err != nil:
			case c == batched:
				next.usage, check.usage, err = b.loadAndVerify(next.name)
				turns = append(turns, check)
			case c == native:
				next.elapsed, err = b.copyBySubscription(next.name)
			default:
				next.elapsed, err = b.copyByDump(next.name)
			}
			err = cmp.Or(err, b.compare(next.name, w.checks[0]), b.script(b.target, "", "DROP DATABASE "+next.name+" WITH (FORCE)"))
		}
	}
	if err == nil {
		b.printTurns(w, turns)
	}
	return err
}

func (b *bench) loadAndVerify(name string) (load, check usage, err error) {
	p, err := b.newHome()
	if err != nil {
		return load, check, err
	}
	defer p.remove()
	if _, err = p.run("init", "--source", b.source.URL("work"), "--target", b.target.URL(name)); err == nil {
		load, err = p.run("run", "--drain", "dirprm")
	}
	if err == nil {
		check, err = p.run("verify", "dirprm")
	}
	if err == nil {
		_, err = p.run("remove", "dirprm/ext.prm")
	}
	return load, check, err
}

// copyBySubscription starts from a table with its indexes, since a subscription makes neither.
func (b *bench) copyBySubscription(name string) (time.Duration, error) {
	err := b.script(b.target, name, eventsSchema, indexes)
	began := time.Now()
	err = cmp.Or(err, b.script(b.target, name, "CREATE SUBSCRIPTION native CONNECTION '"+b.source.URL("work")+"' PUBLICATION native WITH (binary = true, synchronous_commit = off)"))
	for state := ""; err == nil && (state == "" || state == "i" || state == "d"); time.Sleep(50 * time.Millisecond) {
		state, err = b.target.SQL(b.ctx, name, "SELECT srsubstate FROM pg_subscription_rel")
	}
	return time.Since(began), cmp.Or(err, b.script(b.target, name, "DROP SUBSCRIPTION native"))
}

func (b *bench) copyByDump(name string) (time.Duration, error) {
	pgDump, dumpErr := localdb.PostgresProgram("pg_dump")
	psql, err := localdb.PostgresProgram("psql")
	if err := cmp.Or(dumpErr, err); err != nil {
		return 0, err
	}
	from := exec.CommandContext(b.ctx, pgDump, "--table=events", b.source.URL("work"))
	to := exec.CommandContext(b.ctx, psql, "--quiet", "--no-psqlrc", "--set=ON_ERROR_STOP=1", b.target.URL(name))
	if to.Stdin, err = from.StdoutPipe(); err != nil {
		return 0, err
	}
	from.Stderr, to.Stderr = os.Stderr, os.Stderr
	began := time.Now()
	err = errors.Join(from.Start(), to.Run(), from.Wait())
	return time.Since(began), err
}

// measureManyTables loads and verifies 5,000 tables of 100 rows, each with a secondary index.
func (b *bench) measureManyTables() error {
	err := cmp.Or(b.script(b.source, "", "CREATE DATABASE work"), b.script(b.target, "", "CREATE DATABASE many"), b.script(b.source, "work", fmt.Sprintf(`DO $$ BEGIN FOR i IN 1..%d LOOP
		EXECUTE format('CREATE TABLE t%%s (id int PRIMARY KEY, n int, v varchar(40)); CREATE INDEX ON t%%1$s (n); INSERT INTO t%%1$s SELECT g, g, md5(g::text) FROM generate_series(1, 100) g', i);
		COMMIT; END LOOP; END $$`, int(5000*b.scale)), "ANALYZE"))
	if err != nil {
		return err
	}
	load, check, err := b.loadAndVerify("many")
	if err == nil {
		b.printTurns(workload{name: "many-tables", consumers: []consumer{batched, verifying}}, []*turn{{consumer: batched, usage: load}, {consumer: verifying, usage: check}})
	}
	return err
}
