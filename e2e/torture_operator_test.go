package e2e

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/trailhook/trailhook/internal/discard"
)

// victim is an agent of the build with the faulty disk.
type victim struct {
	*exec.Cmd
	orders io.Writer
	exited atomic.Bool
}

// logbook is what all of a scenario's agents have said, and what has been done to them.
type logbook struct {
	sync.Mutex
	lines []string
	// abends and injections are those that have not been dealt with.
	abends, injections []string
}

func (l *logbook) add(line string) {
	l.Lock()
	defer l.Unlock()
	if l.lines = append(l.lines, line); strings.Contains(line, "ERROR abended") || strings.HasPrefix(line, "panic") {
		l.abends = append(l.abends, line)
	} else if _, fault, found := strings.Cut(line, "INJECTED "); found {
		l.injections = append(l.injections, fault)
	}
}

func (l *logbook) take(list *[]string) (taken []string) {
	l.Lock()
	defer l.Unlock()
	taken, *list = *list, nil
	return taken
}

// since returns the lines after so many, and the number of all.
func (l *logbook) since(count int) (string, int) {
	l.Lock()
	defer l.Unlock()
	return strings.Join(l.lines[max(min(count, len(l.lines)), 0):], "\n"), len(l.lines)
}

func (s *ordeal) launch(home, order string, args ...string) *victim {
	v := &victim{Cmd: exec.Command(s.binary, args...)}
	v.Dir = home
	orders, err := v.StdinPipe()
	must(s.t, err)
	log, err := v.StderrPipe()
	must(s.t, err)
	must(s.t, v.Start())
	v.orders = orders
	fmt.Fprintln(orders, order)
	go func() {
		lines := bufio.NewScanner(log)
		for lines.Buffer(nil, 1<<24); lines.Scan(); {
			s.log.add(lines.Text())
		}
		_ = v.Wait()
		v.exited.Store(true)
	}()
	s.t.Cleanup(v.kill)
	return v
}

func (v *victim) kill() {
	for _ = v.Process.Kill(); !v.exited.Load(); {
		time.Sleep(time.Millisecond)
	}
}

func (s *ordeal) restart(order string) {
	if s.agent != nil {
		s.agent.kill()
	}
	s.agent = s.launch(s.home, order, "run", fmt.Sprint("--standby=", s.far != nil), "dirprm")
}

// remedy is what an operator does about an abend whose message matches.
type remedy struct {
	message *regexp.Regexp
	cure    func()
}

// tend is the operator. Any abend but those that a fault has made right is a failure.
func (s *ordeal) tend() {
	if row := s.torn.Load(); row != nil {
		s.t.Fatalf("a reader has seen part of a transaction: the sums are %s", *row)
	}
	for _, fault := range s.log.take(&s.log.injections) {
		s.tally.count("disk: " + fault)
		s.struck++
	}
	exited, abends := s.agent.exited.Load(), s.log.take(&s.log.abends)
	for _, abend := range abends {
		index := slices.IndexFunc(s.remedies, func(r remedy) bool { return r.message.MatchString(abend) })
		if index < 0 {
			s.t.Fatalf("no fault explains this: %s", abend)
		}
		s.tally.count("(abends cured)")
		if cure := s.remedies[index].cure; cure != nil {
			s.remedies = slices.Delete(s.remedies, index, index+1)
			cure()
			s.agent.kill()
			s.log.take(&s.log.abends)
			break
		}
	}
	if exited || abends != nil {
		s.restart("none")
	}
}

// await tends the agent until something holds, and reports whether that has come in time.
func (s *ordeal) await(patience time.Duration, holds func() bool) bool {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if s.tend(); holds() {
			return true
		}
	}
	return false
}

// awaitCatchUp is await for as long as the target keeps changing, since a busy machine can take long over a backlog.
func (s *ordeal) awaitCatchUp(holds func() bool) bool {
	for before := int64(-1); before != s.progress.Load(); {
		if before = s.progress.Load(); s.await(s.patience, holds) {
			return true
		}
	}
	return false
}

func (s *ordeal) insist(what string, holds func() bool) {
	if !s.await(s.patience, holds) {
		s.t.Fatalf("timed out waiting for %s; the workers' last error is %v\n%s", what, *s.workerError.Load(), s.statusText())
	}
}

func (s *ordeal) statusText() string {
	output, _ := s.attempt("status")
	return output
}

func (s *ordeal) awaitProgress() {
	before := s.progress.Load()
	s.insist("the target to change", func() bool { return s.progress.Load() > before })
}

// startOver follows the runbook. The calls and discards of the trail that is gone are put away.
func (s *ordeal) startOver() {
	s.era.Add(s.era.Load() % 2)
	s.agent.kill()
	s.toSource.Cut()
	s.toTarget.Cut()
	eventually(s.t, "remove", func() bool {
		_, code := s.attempt("remove", "dirprm/ext.prm", "dirprm/rep.prm")
		return code == 0
	})
	s.deleteTrail()
	s.target.fresh().sql("DELETE FROM calls")
	defer s.rest()()
	for _, w := range s.workers { // The target gets the columns that came while nothing was captured.
		for _, t := range w.tables {
			must(s.t, t.addColumns(s.target.conn))
		}
	}
	s.prepare()
	for _, home := range []string{s.home, s.otherHome()} {
		must(s.t, os.RemoveAll(filepath.Join(home, "dirrpt")))
	}
}

func (s *ordeal) deleteTrail() {
	if s.far != nil {
		eventually(s.t, "the stream to go", func() bool { return s.far.deleteTrail() == nil })
	}
	files, _ := filepath.Glob(filepath.Join(s.home, "dirdat/aa*"))
	for _, file := range files {
		must(s.t, os.RemoveAll(file))
	}
}

func (s *ordeal) otherHome() string { return filepath.Join(s.home, "other") }

// fresh drops a connection that a fault may have broken.
func (d *database) fresh() *database {
	if d.conn != nil {
		d.conn.Close()
		d.conn = nil
	}
	return d
}

// rest keeps the workers from writing, with all their columns on the source.
func (s *ordeal) rest() (resume func()) {
	if s.rests {
		return func() {}
	}
	s.resting.Lock()
	var err error
	for _, w := range s.workers {
		w.disconnect()
		err = errors.Join(err, w.connect(s))
	}
	if s.source.fresh(); err != nil {
		s.resting.Unlock()
		must(s.t, err)
	}
	s.rests = true
	return func() {
		s.rests = false
		s.resting.Unlock()
	}
}

// audit holds the target and the discards against the model.
func (s *ordeal) audit() {
	defer s.rest()()
	want, discards := s.expected()
	var difference string
	s.target.fresh()
	if !s.awaitCatchUp(func() bool {
		time.Sleep(50 * time.Millisecond)
		difference = s.compare(want, discards)
		return difference == "" || s.isSettled() && s.compare(want, discards) == difference
	}) || difference != "" {
		s.t.Fatalf("the target is not as the model says: %s\n%s", difference, s.statusText())
	}
	s.lanesWorked = s.lanesWorked || s.series() == laneSeeds && s.target.sql(busyLanes) != "0"
	s.tally.count("(audits)")
	s.era.Add(1 - s.era.Load()%2)
}

// isSettled reports whether the agent has said for some seconds that nothing is left to do.
func (s *ordeal) isSettled() bool {
	health, err := s.control("rep").Health(context.Background())
	if err != nil || !isCurrent(health) || health.BacklogPositions > 0 || health.Loads != nil || health.Trouble != "" {
		s.settled = time.Now()
	}
	return time.Since(s.settled) > 8*time.Second
}

func (s *ordeal) compare(want map[string][]string, discards []string) string {
	for query, lines := range want {
		rows, err := s.target.try(query)
		if err != nil {
			s.target.fresh()
			return fmt.Sprintf("%s: %v", query, err)
		} else if difference := differ(slices.DeleteFunc(strings.Split(rows, "\n"), func(line string) bool { return line == "" }), lines); difference != "" {
			return query + difference
		}
	}
	var recorded []string
	for _, home := range []string{s.home, s.otherHome()} {
		// What one copy has written without committing, the other may have too.
		before := len(recorded)
		if err := discard.Read(filepath.Join(home, "dirrpt/rep.dsc"), "rep", func(entry discard.Entry) error {
			if !slices.Contains(recorded[:before], entry.Key) {
				recorded = append(recorded, entry.Key)
			}
			return nil
		}); err != nil {
			return err.Error()
		}
	}
	if s.discardsRepeat {
		recorded = slices.Compact(slices.Sorted(slices.Values(recorded)))
	}
	if difference := differ(recorded, discards); difference != "" {
		return "the discard file" + difference
	}
	return ""
}

func differ(got, want []string) string {
	counts := map[string]int{}
	for _, line := range got {
		counts[line]++
	}
	for _, line := range want {
		counts[line]--
	}
	var differences []string
	for line, count := range counts {
		if count != 0 {
			differences = append(differences, fmt.Sprintf("\n  %+d × %.60s ... %s", count, line, line[max(len(line)-40, 0):]))
		}
	}
	slices.Sort(differences)
	return strings.Join(differences[:min(len(differences), 6)], "")
}
