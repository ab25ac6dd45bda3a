package main

import (
	"cmp"
	"errors"
	"fmt"
	"os/exec"
	"strings"
)

// extreme is one dimension taken to its limit. schema and work are given its size.
type extreme struct {
	name string
	size int
	// capMiB is the memory that the process may have.
	capMiB       int
	schema, work func(size int) []string
	// check has a query on each line.
	check string
}

func fixed(statements ...string) func(int) []string { return func(int) []string { return statements } }

func sized(format string) func(int) []string {
	return func(size int) []string { return []string{fmt.Sprintf(format, size)} }
}

// inHundreds has a statement for each hundred of the tables, so that no transaction runs out of locks.
func inHundreds(format string) func(int) []string {
	return func(size int) (statements []string) {
		for first := 1; first <= size; first += 100 {
			statements = append(statements, fmt.Sprintf("DO $$ BEGIN FOR i IN %d..%d LOOP EXECUTE format('%s', i); END LOOP; END $$", first, min(first+99, size), format))
		}
		return statements
	}
}

var extremes = []extreme{
	{
		name: "transaction", size: 50_000_000, capMiB: 512, schema: fixed("CREATE TABLE t (id int PRIMARY KEY, n int)"),
		work: sized("INSERT INTO t SELECT g, g FROM generate_series(1, %d) g"), check: "SELECT count(*), sum(n) FROM t",
	},
	{
		name: "value", size: 200_000_000, capMiB: 3072, schema: fixed("CREATE TABLE t (id int PRIMARY KEY, v text)"),
		work: sized("INSERT INTO t VALUES (1, repeat(md5('v'), %d / 32))"), check: "SELECT length(v), md5(v) FROM t",
	},
	{
		name: "columns", size: 1600, capMiB: 512, check: "SELECT count(*), sum(hashtext(t::text)) FROM t",
		schema: func(size int) []string {
			return []string{fmt.Sprintf("DO $$ BEGIN EXECUTE (SELECT 'CREATE TABLE t (id int PRIMARY KEY' || string_agg(', c' || g || ' smallint DEFAULT ' || g, '') || ')' FROM generate_series(2, %d) g); END $$", size)}
		},
		work: fixed("INSERT INTO t (id) SELECT generate_series(1, 10000)", "UPDATE t SET c2 = 0 WHERE id % 2 = 0", "DELETE FROM t WHERE id % 5 = 0"),
	},
	{
		name: "tables", size: 10_000, capMiB: 1024, schema: inHundreds("CREATE TABLE t%s (id int PRIMARY KEY, v text)"), work: inHundreds("INSERT INTO t%s SELECT g, g FROM generate_series(1, 10) g"),
		check: numbered(10, "SELECT sum(hashtext(query_to_xml('SELECT * FROM ' || tablename || ' ORDER BY 1', false, true, '')::text)) FROM pg_tables WHERE tablename ~ ('^t[0-9]*' || %d %% 10 || '$')", "\n"),
	},
	{
		name: "backlog", size: 10_000_000_000, capMiB: 512, schema: fixed("CREATE TABLE t (id int PRIMARY KEY, v text)"),
		work:  sized("DO $$ BEGIN FOR i IN 1..%d / 2000000 LOOP INSERT INTO t SELECT i * 100 + g, repeat(md5(g::text), 625) FROM generate_series(0, 99) g; COMMIT; END LOOP; END $$"),
		check: "SELECT count(*), sum(octet_length(v)) FROM t",
	},
	{
		name: "hot-row", size: 1_000_000, capMiB: 512, schema: fixed("CREATE TABLE t (id int PRIMARY KEY, n int)", "INSERT INTO t VALUES (1, 0)"),
		work:  sized("DO $$ BEGIN SET synchronous_commit = off; FOR i IN 1..%d LOOP UPDATE t SET n = i WHERE id = 1; COMMIT; END LOOP; END $$"),
		check: "TABLE t",
	},
}

// measureExtreme drains Extract and then Replicat, so that the whole backlog is in the trail.
func (b *bench) measureExtreme(e extreme) error {
	line := fmt.Sprintf("%-18s cap %d MiB", "scale-"+e.name, e.capMiB)
	for _, share := range []float64{0.1, 1} {
		size := int(float64(e.size) * share * b.scale)
		used, err := b.runExtreme(e, size)
		if err != nil {
			return err
		}
		line += fmt.Sprintf("  | %d: %.1f s  CPU %.1f s  peak %.0f MiB", size, used.elapsed.Seconds(), used.cpu.Seconds(), used.peakMiB)
	}
	fmt.Println(line)
	return nil
}

func (b *bench) runExtreme(e extreme, size int) (total usage, err error) {
	err = cmp.Or(b.script(b.source, "", "CREATE DATABASE work"), b.script(b.source, "work", e.schema(size)...), b.script(b.target, "", "CREATE DATABASE large"), b.script(b.target, "large", e.schema(size)...))
	if err != nil {
		return total, err
	}
	p, err := b.newPipeline("large", "public.*", mirrorMaps, 0)
	if err != nil {
		return total, err
	}
	defer p.remove()
	if _, err := p.run("run", "--drain", "dirprm"); err != nil {
		return total, err
	} else if err := b.script(b.source, "work", e.work(size)...); err != nil {
		return total, err
	}
	for _, args := range []string{"extract --drain dirprm/e.prm", "replicat --drain dirprm/r.prm"} {
		capped := exec.CommandContext(b.ctx, "sh", append([]string{"-c", fmt.Sprintf(`ulimit -d %d && exec "$0" "$@"`, e.capMiB<<10), p.binary}, strings.Fields(args)...)...)
		capped.Dir = p.home
		used, err := measure(capped)
		if err != nil {
			return total, err
		}
		total = usage{total.elapsed + used.elapsed, total.cpu + used.cpu, max(total.peakMiB, used.peakMiB)}
	}
	_, err = p.run("remove", "dirprm")
	for check := range strings.Lines(e.check) {
		err = cmp.Or(err, b.agree([][2]string{{check, check}}, b.source, b.target, "large"))
	}
	return total, errors.Join(err, b.script(b.source, "", "DROP DATABASE work WITH (FORCE)"), b.script(b.target, "", "DROP DATABASE large WITH (FORCE)"))
}
