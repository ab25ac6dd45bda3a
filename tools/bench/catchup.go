package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/trailhook/trailhook/internal/localdb"
)

// turn is one consumer's run in one round. It has its own slot and its own copy of the target.
type turn struct {
	consumer consumer
	name     string
	pipeline *pipeline
	usage
}

// measureCatchUp builds one backlog behind the slots of all turns, and then lets each drain it alone.
func (b *bench) measureCatchUp(w workload) error {
	err := errors.Join(
		b.script(b.source, "postgres", "CREATE DATABASE work"), b.script(b.source, "work", w.schema, "VACUUM ANALYZE", "CREATE PUBLICATION native FOR TABLE "+w.tables),
		b.script(b.target, "postgres", "CREATE DATABASE fresh"), b.script(b.target, "fresh", w.schema, "VACUUM (FREEZE, ANALYZE)"))
	if err != nil {
		return err
	}
	var turns []*turn
	for round := range b.rounds {
		for _, c := range w.consumers {
			if b.wants(c) {
				next := &turn{consumer: c, name: fmt.Sprintf("%s_%d", strings.ToLower(string(c)), round)}
				defer next.remove()
				if err := b.prepareTurn(w, next); err != nil {
					return err
				}
				turns = append(turns, next)
			}
		}
	}
	if err := b.script(b.source, "work", b.backlog(w)); err != nil {
		return err
	}
	end, err := b.source.SQL(b.ctx, "work", "SELECT pg_logical_emit_message(true, 'end', '')")
	if err := errors.Join(err, b.script(b.source, "work", "CHECKPOINT")); err != nil {
		return err
	}
	for _, t := range turns {
		if err := b.runTurn(w, t, end); err != nil {
			return fmt.Errorf("%s: %w", t.name, err)
		}
	}
	b.printTurns(w, turns)
	return nil
}

func (b *bench) backlog(w workload) string {
	return fmt.Sprintf(`DO $backlog$ BEGIN PERFORM setseed(0.5), set_config('synchronous_commit', 'off', false), set_config('enable_seqscan', 'off', false), set_config('jit', 'off', false);
		FOR i IN 1..%d LOOP %s; COMMIT; END LOOP; END $backlog$`, int(float64(w.transactions)*b.scale), w.transaction)
}

func (b *bench) wants(c consumer) bool {
	return b.only == "" || slices.Contains(strings.Split(b.only, ","), string(c))
}

func (t *turn) remove() {
	if t.pipeline != nil {
		t.pipeline.remove()
	}
}

func (b *bench) prepareTurn(w workload, t *turn) (err error) {
	if t.consumer == native {
		return b.script(b.source, "work", "SELECT pg_create_logical_replication_slot('"+t.name+"', 'pgoutput')")
	}
	maps := cmp.Or(map[consumer]string{plain: "NOBATCHSQL\n" + w.maps, eightLanes: "APPLY_PARALLELISM 8\n" + w.maps, mirror: mirrorMaps}[t.consumer], w.maps)
	if t.pipeline, err = b.newPipeline(t.name, w.tables, maps, w.roundTrip); err == nil && t.consumer == encrypted {
		err = t.pipeline.edit("e.prm", "EXTTRAIL", "ENCRYPTTRAIL\nEXTTRAIL")
	} else if err == nil && (t.consumer == remote || t.consumer == farAway) {
		err = b.goRemote(t, map[consumer]time.Duration{farAway: 50 * time.Millisecond}[t.consumer])
	}
	if err != nil {
		return err
	}
	_, err = t.pipeline.run("extract", "--drain", "dirprm/e.prm")
	return err
}

func (b *bench) runTurn(w workload, t *turn, end string) (err error) {
	if t.consumer == mirror {
		w.target, w.checks = "", same(w.tables)
	}
	if err := errors.Join(b.script(b.target, "postgres", "CREATE DATABASE "+t.name+" TEMPLATE fresh"), b.script(b.target, t.name, w.target, "CHECKPOINT")); err != nil {
		return err
	}
	switch t.consumer {
	case native:
		t.usage, err = b.subscribe(w, t.name, end)
	case watched:
		t.usage, err = t.pipeline.drainWatched()
	default:
		t.usage, err = t.pipeline.run("run", "--drain", "dirprm")
	}
	if err != nil {
		return err
	}
	for _, check := range w.checks {
		if err := b.compare(t.name, check); err != nil {
			return err
		}
	}
	return b.script(b.target, "postgres", "DROP DATABASE "+t.name+" WITH (FORCE)")
}

// agree runs each check in the database "work" of one server and in a database of another.
func (b *bench) agree(checks [][2]string, from, to *localdb.Server, database string) error {
	for _, check := range checks {
		want, sourceErr := from.SQL(b.ctx, "work", check[0])
		got, targetErr := to.SQL(b.ctx, database, check[1])
		if err := errors.Join(sourceErr, targetErr); err != nil {
			return err
		} else if got != want {
			return fmt.Errorf("%s: %s gives %s, and the source has %s", database, check[1], got, want)
		}
	}
	return nil
}

func (b *bench) compare(database string, check [2]string) error {
	const checksum = "SELECT count(*), sum(hashtextextended(r::text, 0)) FROM (%s) r"
	return b.agree([][2]string{{fmt.Sprintf(checksum, check[0]), fmt.Sprintf(checksum, check[1])}}, b.source, b.target, database)
}

// subscribe times a subscription from its worker's start, which leaves out the launcher's delay, to its last commit.
func (b *bench) subscribe(w workload, name, end string) (usage, error) {
	source := b.source.URL("work")
	if w.roundTrip > 0 {
		proxy, err := localdb.NewProxy(b.source, w.roundTrip)
		if err != nil {
			return usage{}, err
		}
		defer proxy.Close()
		source = proxy.URL("work")
	}
	err := b.script(b.target, name, w.trigger, fmt.Sprintf(`CREATE SUBSCRIPTION native CONNECTION '%s' PUBLICATION native
		WITH (create_slot = false, slot_name = %s, copy_data = false, binary = true, synchronous_commit = off)`, source, name))
	if err != nil {
		return usage{}, err
	}
	conn, err := b.target.Connect(b.ctx, name)
	if err != nil {
		return usage{}, err
	}
	defer conn.Close()
	for {
		// A worker reports a position only once it has applied all that came before.
		seconds, err := conn.Rows(b.ctx, `SELECT extract(epoch FROM clock_timestamp() - backend_start)
			FROM pg_stat_subscription JOIN pg_stat_activity USING (pid) WHERE received_lsn >= '`+end+`'`)
		if err != nil {
			return usage{}, err
		} else if seconds != "" {
			elapsed, err := time.ParseDuration(seconds + "s")
			return usage{elapsed: elapsed}, errors.Join(err, b.script(b.target, name, "DROP SUBSCRIPTION native"))
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func (b *bench) printTurns(w workload, turns []*turn) {
	of := func(c consumer, measure func(*turn) float64) (values []float64) {
		for _, t := range turns {
			if t.consumer == c {
				values = append(values, measure(t))
			}
		}
		return values
	}
	seconds := func(t *turn) float64 { return t.elapsed.Seconds() }
	ours := of(batched, seconds)
	for _, c := range w.consumers {
		times := of(c, seconds)
		if times == nil {
			continue
		}
		line := fmt.Sprintf("%-18s %-11s %6.2f s  %.2f", w.name, c, median(times), times)
		if !strings.HasPrefix(string(c), string(native)) {
			line += fmt.Sprintf("  CPU %.2f s  peak %.0f MiB", median(of(c, func(t *turn) float64 { return t.cpu.Seconds() })), slices.Max(of(c, func(t *turn) float64 { return t.peakMiB })))
		}
		if c != batched && ours != nil {
			for round := range times {
				times[round] /= ours[round]
			}
			line += fmt.Sprintf("  trailhook is %.2fx", median(times))
			if c == native {
				b.ratios = append(b.ratios, ratio{w.name, median(times)})
			}
		}
		fmt.Fprintln(os.Stdout, line)
	}
}
