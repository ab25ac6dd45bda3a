package e2e

import (
	"flag"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/trailhook/trailhook/internal/localdb"
)

var soakTime = flag.Duration("soak", 0, "how long the soak test runs")

// TestSoakLeaksNothing keeps one process busy with rows, schema changes, reconnections and operators. The target counts its own prepared statements, through a hook.
func TestSoakLeaksNothing(t *testing.T) {
	if *soakTime == 0 {
		t.Skip("`make soak` runs it")
	}
	commandLimit = 2 * *soakTime
	p := pipeOn(t, sourceServer, targetServer, "CREATE TABLE t (id int PRIMARY KEY, n int)", "INSERT INTO t SELECT generate_series(1, 500), 0")
	proxy, err := localdb.NewProxy(sourceServer, 0)
	must(t, err)
	t.Cleanup(proxy.Close)
	p.source.url = proxy.URL(p.source.name)
	p.target.sql("CREATE TABLE gauge (n int); INSERT INTO gauge VALUES (0)")
	p.extract("DDL INCLUDE MAPPED\n" + everyTable)
	p.replicat("DDL INCLUDE MAPPED\nDDLOPTIONS DROPCOLUMNS\n" +
		"MAP t, TARGET t, SQLEXEC (ID count, QUERY 'UPDATE gauge SET n = (SELECT count(*) FROM pg_prepared_statements)', NOPARAMS, EXEC TRANSACTION);")
	p.run("check", "dirprm")
	a, samples := p.follow(), map[string][]float64{}
	for began, round := time.Now(), 0; time.Since(began) < *soakTime; round++ {
		for range 10 {
			p.source.sql(fmt.Sprintf("UPDATE t SET n = n + 1 WHERE id %% 10 = %d", round%10))
			time.Sleep(100 * time.Millisecond)
		}
		switch round % 20 {
		case 1:
			p.source.sql(fmt.Sprint("ALTER TABLE t ADD extra", round, " int"))
		case 9:
			p.source.sql(fmt.Sprint("ALTER TABLE t DROP extra", round-8))
		case 12:
			proxy.Cut()
		case 14:
			p.run("pause", "ext")
			p.run("resume", "ext")
		case 16:
			must(t, a.process.Process.Signal(syscall.SIGHUP))
		}
		p.run("status")
		for _, match := range regexp.MustCompile(`(?m)^(go_goroutines|process_open_fds|go_memstats_heap_alloc_bytes) (\S+)`).FindAllStringSubmatch(a.metrics(), -1) {
			value, _ := strconv.ParseFloat(match[2], 64)
			samples[match[1]] = append(samples[match[1]], value)
		}
		prepared, _ := strconv.ParseFloat(p.target.sql("TABLE gauge"), 64)
		samples["prepared statements"] = append(samples["prepared statements"], prepared)
	}
	for name, values := range samples {
		quarter := len(values) / 4
		early, late := slices.Min(values[quarter:2*quarter]), slices.Min(values[3*quarter:])
		if t.Logf("%s: at least %.0f in the second quarter, and %.0f in the last", name, early, late); late > early*1.25+2 {
			t.Errorf("%s have leaked", name)
		}
	}
	p.target.await("SELECT sum(n) FROM t", p.source.sql("SELECT sum(n) FROM t"))
	a.stop()
}
