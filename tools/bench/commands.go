package main

import (
	"cmp"
	"fmt"
	"strings"
)

// measureCommands times each command on a small database and on a large one.
func (b *bench) measureCommands() error {
	small, err := b.timeCommands(1, 1000)
	if err != nil {
		return err
	}
	large, err := b.timeCommands(int(1000*b.scale), int(1e6*b.scale))
	for i := range large {
		fmt.Printf("%-18s %-34s small %5.2f s  large %6.2f s\n", "commands", large[i].line, small[i].elapsed.Seconds(), large[i].elapsed.Seconds())
	}
	return err
}

type timedCommand struct {
	line string
	usage
}

// timeCommands has so many small tables beside one with so many rows. A function returns a tenth as many, and a hundredth as many are discarded.
func (b *bench) timeCommands(tables, rows int) (timed []timedCommand, err error) {
	const fill = "INSERT INTO events SELECT g, g, 1, now(), md5(g::text) FROM generate_series(%d, %d) g"
	p, err := b.newHome()
	if err != nil {
		return nil, err
	}
	defer p.remove()
	step := func(line string, more ...string) {
		if next := (timedCommand{line: line}); err == nil {
			next.usage, err = p.run(append(strings.Fields(line), more...)...)
			timed = append(timed, next)
		}
	}
	err = cmp.Or(b.script(b.source, "", "CREATE DATABASE work"), b.script(b.target, "", "CREATE DATABASE copy"),
		b.script(b.source, "work", inHundreds("CREATE TABLE t%s (id int PRIMARY KEY, v text UNIQUE)")(tables)...),
		b.script(b.source, "work", eventsSchema, fmt.Sprintf(fill, 1, rows), "ANALYZE",
			"CREATE FUNCTION first_events(n int) RETURNS SETOF events LANGUAGE sql AS 'SELECT * FROM events LIMIT n'"))
	step("init", "--source", b.source.URL("work"), "--target", b.target.URL("copy"))
	step("run --drain dirprm")
	for _, line := range []string{"check dirprm", "explain dirprm", "prepare dirprm", "status", "verify dirprm", "trail --verify dirprm/rep.prm", "trail dirprm/rep.prm", "trail --json dirprm/rep.prm"} {
		step(line)
	}
	step("call dirprm/ext.prm first_events", fmt.Sprint("n=", rows/10))
	err = cmp.Or(err, p.edit("rep.prm", "\nMAP ", "\nREPERROR (23514, DISCARD)\nMAP "),
		b.script(b.target, "copy", "ALTER TABLE events ADD CONSTRAINT positive CHECK (id > 0)"), b.script(b.source, "work", fmt.Sprintf(fill, -rows/100, -1)))
	step("run dirprm --drain")
	step("discards list rep")
	err = cmp.Or(err, b.script(b.target, "copy", "ALTER TABLE events DROP CONSTRAINT positive"))
	step("discards replay rep")
	err = cmp.Or(err, b.compare("copy", same("events")[0]))
	step("remove dirprm")
	return timed, cmp.Or(err, b.script(b.source, "", "DROP DATABASE work WITH (FORCE)"), b.script(b.target, "", "DROP DATABASE copy WITH (FORCE)"))
}
