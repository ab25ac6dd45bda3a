package e2e

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/trailhook/trailhook/internal/admin/control"
	"github.com/trailhook/trailhook/internal/localdb"
)

var (
	tortureSeed   = flag.Uint64("torture.seed", 1, "the first scenario's seed; each further one has the next")
	tortureRuns   = flag.Int("torture.scenarios", 2, "how many scenarios to run; their seeds take the engine pairs in turn")
	tortureFaults = flag.Int("torture.faults", 40, "the passing faults of a scenario")
	tortureGrave  = flag.Int("torture.grave", 1, "its grave faults")
	tortureBugs   = flag.Bool("torture.bugs", false, "plant bugs, and see each caught")
	tortureRace   = flag.Bool("torture.race", false, "build the agent with the race detector")
)

// ordeal is one scenario: a drawn schema, workload and pair of files, on servers of its own.
type ordeal struct {
	*pipe
	trial
	random             *rand.Rand
	toSource, toTarget *localdb.Proxy
	far                *farSite
	primary            atomic.Pointer[localdb.Server]
	workers            []*worker
	// resting is held to keep the workers from writing.
	resting     sync.RWMutex
	rests       bool
	workerError atomic.Pointer[error]

	// era is odd while no load is under way. progress counts the changes that the reader has seen.
	era, progress atomic.Int64
	seen, torn    atomic.Pointer[string]

	agent    *victim
	log      logbook
	remedies []remedy
	struck   int
	settled  time.Time
	// discardsRepeat means that a restored target has been given old transactions again.
	discardsRepeat bool
	lanesWorked    bool
}

// trial is what a scenario is run with.
type trial struct {
	seed           uint64
	binary         string
	passing, grave int
	patience       time.Duration
	tally          *tally
}

type tally struct {
	sync.Mutex
	counts map[string]int
}

func (t *tally) count(name string) {
	t.Lock()
	defer t.Unlock()
	t.counts[name]++
}

func (t *tally) String() string {
	text, faults := "", 0
	for _, name := range slices.Sorted(maps.Keys(t.counts)) {
		if text += fmt.Sprintf("\n%6d %s", t.counts[name], name); name[0] != '(' {
			faults += t.counts[name]
		}
	}
	return fmt.Sprintf("%d faults%s", faults, text)
}

// seedSeries is what a seed's thousands choose.
type seedSeries uint64

const (
	plainSeeds seedSeries = iota
	sqlServerSeeds
	remoteSeeds
	laneSeeds
)

func (r trial) series() seedSeries { return seedSeries(r.seed / 1000) }

// pair takes every pair of the series in turn.
func (r trial) pair() (source, target localdb.Kind) {
	var pairs [][2]localdb.Kind
	for i := range len(allKinds) * len(allKinds) {
		if pair := [2]localdb.Kind{allKinds[i%4], allKinds[(i+i/4)%4]}; slices.Contains(pair[:], localdb.SQLServer) == (r.series() == sqlServerSeeds) {
			pairs = append(pairs, pair)
		}
	}
	pair := pairs[(r.seed+uint64(len(pairs))-1)%uint64(len(pairs))]
	return pair[0], pair[1]
}

func (s *ordeal) control(group string) *control.Client {
	return control.NewClient(filepath.Join(s.home, "dirdat/control"), group)
}

// verdict is a tester that keeps its failure for whoever ran it.
type verdict struct {
	*testing.T
	failure string
}

func (v *verdict) Fatalf(format string, args ...any) {
	v.failure = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

// try returns what went wrong, or "".
func (r trial) try(t *testing.T) string {
	source, target := r.pair()
	server := func(kind localdb.Kind) *localdb.Server {
		return own(t, kind, map[localdb.Kind][]string{localdb.Postgres: {"deadlock_timeout=100ms", "shared_buffers=16MB"}, localdb.MySQL: {"innodb-redo-log-capacity=16M"}, localdb.MariaDB: {"innodb-log-file-size=16M"}}[kind]...)
	}
	from, to, v := server(source), server(target), &verdict{T: t}
	s := &ordeal{trial: r, random: rand.New(rand.NewPCG(r.seed, 0))}
	var playing sync.WaitGroup
	playing.Go(func() {
		s.pipe = pipeOn(v, from, to)
		s.play()
	})
	if playing.Wait(); v.failure == "" {
		return ""
	}
	_, lines := s.log.since(0)
	log, _ := s.log.since(lines - 40)
	return fmt.Sprintf("%s\nafter %d faults and:\n%s", v.failure, s.struck, log)
}

func (s *ordeal) play() {
	var err error
	for proxy, server := range map[**localdb.Proxy]*localdb.Server{&s.toSource: s.source.server, &s.toTarget: s.target.server} {
		*proxy, err = localdb.NewProxy(server, 0)
		must(s.t, err)
		s.t.Cleanup((*proxy).Close)
	}
	passingFaults, graveFaults := passing(), grave()
	switch s.series() {
	case remoteSeeds:
		s.openFarSite()
		passingFaults, graveFaults = append(passingFaults, passingRemotely()...), graveRemotely()
	case laneSeeds:
		passingFaults = append(passingFaults, fault{"kill -9, and another number of lanes", 1500, (*ordeal).changeLanes})
	}
	s.primary.Store(s.source.server)
	s.workerError.Store(&err)
	s.drawWorkers()
	s.createSchemas()
	s.drawFiles()
	ctx, cancel := context.WithCancel(background)
	var busy sync.WaitGroup
	defer func() {
		cancel()
		busy.Wait()
	}()
	s.prepare()
	for _, w := range s.workers {
		busy.Go(func() { w.run(ctx, s) })
	}
	busy.Go(func() { s.watch(ctx) })
	s.commitMore()
	s.expectAbend("(input/output error|no space left on device).*repair the disk", nil)
	s.restart("none")
	for round := range s.grave + 1 {
		if round > 0 {
			s.inject(graveFaults)
		}
		// The first of a round's faults may meet a load. An audit then lets the reader judge the rest.
		for _, share := range []int{1, 4} {
			s.harass(passingFaults, s.passing*share/5/(s.grave+1))
			s.audit()
		}
	}
	if s.series() == laneSeeds && !s.lanesWorked {
		s.t.Fatalf("no lane has applied anything")
	}
	log, _ := s.log.since(0)
	lacks(s.t, log, "DATA RACE", s.source.server.Password)
}

func (s *ordeal) harass(faults []fault, count int) {
	for goal := s.struck + count; s.struck < goal; {
		if s.inject(faults); s.random.IntN(4) == 0 {
			s.awaitProgress()
		} else {
			s.await(time.Duration(s.random.IntN(80))*time.Millisecond, func() bool { return false })
		}
	}
	fmt.Fprintln(s.agent.orders, "none")
	s.settled = time.Now()
}

// buildVictim builds the agent with the faulty disk, and with some files' texts replaced.
func buildVictim(t *testing.T, edits ...[3]string) string {
	folder, overlay := t.TempDir(), map[string]string{}
	for i, edit := range edits {
		path, _ := filepath.Abs("../" + edit[0])
		text, err := os.ReadFile(path)
		must(t, err)
		contains(t, string(text), edit[1])
		overlay[path] = filepath.Join(folder, fmt.Sprint(i, ".go"))
		must(t, os.WriteFile(overlay[path], []byte(strings.Replace(string(text), edit[1], edit[2], 1)), 0o600))
	}
	document, err := json.Marshal(map[string]map[string]string{"Replace": overlay})
	must(t, err)
	must(t, os.WriteFile(filepath.Join(folder, "overlay.json"), document, 0o600))
	build := exec.Command("go", "build", "-tags=torture", fmt.Sprint("-race=", *tortureRace), "-overlay", filepath.Join(folder, "overlay.json"), "-o", filepath.Join(folder, "victim"), "../cmd/trailhook")
	if *tortureRace {
		build.Env = append(os.Environ(), "CGO_ENABLED=1")
	}
	succeeds(t, build)
	return filepath.Join(folder, "victim")
}

func TestTorture(t *testing.T) {
	t.Parallel()
	each := trial{binary: buildVictim(t), passing: *tortureFaults, grave: *tortureGrave, patience: 90 * time.Second, tally: &tally{counts: map[string]int{}}}
	t.Cleanup(func() { t.Log(each.tally) })
	for i := range uint64(*tortureRuns) {
		r := each
		r.seed = *tortureSeed + i
		source, target := r.pair()
		t.Run(fmt.Sprint(r.seed, " ", source, " to ", target), func(t *testing.T) {
			t.Parallel()
			if failure := r.try(t); failure != "" {
				t.Fatalf("%s\nreplay it with: make torture SEED=%d SCENARIOS=1 FAULTS=%d GRAVE=%d", failure, r.seed, r.passing, r.grave)
			}
		})
	}
}

func TestTortureCatchesPlantedBugs(t *testing.T) {
	if !*tortureBugs {
		t.Skip("`make torture-bugs` runs it")
	}
	for name, edits := range map[string][][3]string{
		"the trail is confirmed without its fsync": {{"trail/file/appender.go", "if err := a.file.Sync(); err != nil {", "if err := error(nil); err != nil {"}},
		"the checkpoint is outside the transaction": {{"apply/sink.go", "next.ops = append(next.ops, advance)",
			"next.ops = append(next.ops, db.Op{Statement: s.control.Commit}, db.Op{Statement: s.control.Begin}, advance)"}},
		"discards are not synced before the commit": {{"apply/door.go", "if err := d.discards.Sync(); err != nil {", "if err := error(nil); err != nil {"}},
		"a commit may come inside a transaction":    {{"apply/window.go", "s.File.MaxOps > 0 && int(record.Ordinal)%s.File.MaxOps == 0", "record.Ordinal == 2"}},
		"a torn tail is not trimmed to a commit":    {{"trail/file/recover.go", "if !frame.Open {", "if true {"}, {"trail/writer.go", "frameSize = 256 << 10", "frameSize = 200"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := trial{seed: 1, binary: buildVictim(t, edits...), passing: 600, patience: 20 * time.Second, tally: &tally{counts: map[string]int{}}}
			failure := r.try(t)
			if failure == "" {
				t.Fatal("it was not caught")
			}
			cause, _, _ := strings.Cut(failure, "\n")
			t.Logf("caught within %s: %.200s", strings.SplitN(r.tally.String(), "\n", 2)[0], cause)
		})
	}
}
