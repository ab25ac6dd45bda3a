// Command bench times Trailhook beside a native subscription. docs/performance.md gives the method.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/trailhook/trailhook/internal/localdb"
)

// bench is the two servers, and how to run the product.
type bench struct {
	ctx            context.Context
	source, target *localdb.Server
	binary         string
	rounds         int
	scale          float64
	// only keeps the consumers with these names, if any are given.
	only   string
	chart  string
	ratios []ratio
}

func main() {
	b := &bench{}
	flag.StringVar(&b.binary, "trailhook", "bin/trailhook", "the binary to measure")
	flag.IntVar(&b.rounds, "rounds", 3, "runs of each consumer")
	flag.Float64Var(&b.scale, "scale", 1, "multiplies every workload's number of transactions")
	flag.StringVar(&b.only, "consumers", "", "comma-separated consumers to run; all by default")
	flag.StringVar(&b.chart, "chart", "", "an SVG file for the ratios to a native subscription")
	flag.Parse()
	if err := b.run(flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

var settings = []string{"shared_buffers=2GB", "max_wal_size=16GB", "checkpoint_timeout=1h", "autovacuum=off", "max_replication_slots=32"}

func (b *bench) run(names []string) (err error) {
	var stop context.CancelFunc
	b.ctx, stop = signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	measures := map[string]func() error{"lag": b.measureLag, "memory": b.measureMemory, "check": b.measureCheck, "status": b.measureStatus, "idle": b.measureIdle, "restart": b.measureRestart, "commands": b.measureCommands}
	var all []string
	for _, w := range slices.Concat(workloads, shapes) {
		measures[w.name], all = func() error { return b.measureCatchUp(w) }, append(all, w.name)
	}
	measures["mysql"], measures["mysql-enrich"], measures["mysql-memory"] = b.measureMySQL, b.measureMySQLEnrich, b.measureMySQLMemory
	measures["load"], measures["many-tables"] = b.measureLoad, b.measureManyTables
	measures["sqlserver"], measures["sqlserver-enrich"] = b.measureSQLServer, b.measureSQLServerEnrich
	if all = append(all, "load", "many-tables", "lag", "memory", "check", "commands", "status", "idle", "restart", "mysql", "mysql-enrich", "mysql-memory", "sqlserver", "sqlserver-enrich"); len(names) == 0 {
		names = all
	}
	if at := slices.Index(names, "shapes"); at >= 0 {
		names = slices.Replace(names, at, at+1, all[len(workloads):len(workloads)+len(shapes)]...)
	}
	for _, e := range extremes { // These take long, and run only by name.
		measures["scale-"+e.name], all = func() error { return b.measureExtreme(e) }, append(all, "scale-"+e.name)
	}
	if unknown := slices.IndexFunc(names, func(name string) bool { return measures[name] == nil }); unknown >= 0 {
		return fmt.Errorf("there is no workload %s; there are %s", names[unknown], strings.Join(all, " "))
	}
	for _, name := range names {
		if err := b.onFreshServers(measures[name]); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	if b.chart == "" {
		return nil
	}
	return writeChart(b.chart, b.ratios)
}

func (b *bench) onFreshServers(measure func() error) (err error) {
	if b.source, err = localdb.Start(b.ctx, localdb.Postgres, settings...); err != nil {
		return err
	}
	defer b.source.Remove()
	if b.target, err = localdb.Start(b.ctx, localdb.Postgres, settings...); err != nil {
		return err
	}
	defer b.target.Remove()
	return measure()
}

// script runs each statement on its own, so that some can be those that no transaction may hold.
func (b *bench) script(server *localdb.Server, database string, statements ...string) error {
	for _, statement := range statements {
		if _, err := server.SQL(b.ctx, database, statement); err != nil {
			return fmt.Errorf("%.60s: %w", statement, err)
		}
	}
	return nil
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
