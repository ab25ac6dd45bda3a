package verify

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/trailhook/trailhook/trail/change"
)

const (
	// mostRows bounds the keys that are looked at one by one in a pass, and mostDifferences those that are kept.
	mostRows        = 400_000
	mostDifferences = 100_000
	mostNarrowed    = 2000
	// A difference counts when it has been seen twice with no change of its row under way.
	confirmations, mostRounds = 2, 6
)

// Stream is the running groups. Without one, a difference counts at once.
type Stream interface {
	// Settle waits until the target has all that the source has committed by now.
	Settle(ctx context.Context) error
	// Since shows what the source has committed between the last Settle and now.
	Since(ctx context.Context, visit func(*change.Record)) error
}

// The kinds of Difference.
const (
	Missing = "missing"
	Extra   = "extra"
	Changed = "different"
)

// Difference is a key whose rows are not the same on both sides.
type Difference struct {
	Key  string `json:"key"`
	Kind string `json:"kind"`
}

// Outcome is what a comparison has found.
type Outcome struct {
	// Rows counts those that the target should have.
	Rows        int64
	Differences []Difference
	// More means that there are too many differences to list. Busy counts the rows that never rested long enough to be judged.
	More bool
	Busy int

	found map[digest]*entry
}

// sum stands for some rows.
type sum struct {
	count int64
	hash  uint64
}

func (s *sum) add(hash uint64) { s.count, s.hash = s.count+1, s.hash+hash }

// entry is a key's rows on each side.
type entry struct {
	sums        [2]sum
	key, narrow string
	streak      int
}

func (t *Table) differs(sums [2]sum) bool {
	return sums[onSource] != sums[onTarget] && (!t.keeps() || sums[onSource].count > 0)
}

func (t *Table) readBoth(ctx context.Context, sides Sides, among []string, take func(side int, h *hasher, row change.Row)) error {
	readers, ctx := errgroup.WithContext(ctx)
	for side := range 2 {
		readers.Go(func() error {
			return t.read(ctx, sides, side, among, func(h *hasher, row change.Row) { take(side, h, row) })
		})
	}
	return readers.Wait()
}

// Compare is given about how many rows to expect.
func (t *Table) Compare(ctx context.Context, sides Sides, stream Stream, estimate int64) (*Outcome, error) {
	const rowsInRange = 16
	size := uint64(min(max(estimate/rowsInRange, 1<<12), 1<<20))
	ranges := [2][]sum{make([]sum, size), make([]sum, size)}
	err := t.readBoth(ctx, sides, nil, func(side int, h *hasher, row change.Row) { ranges[side][h.key(row)[0]%size].add(h.content(row)) })
	outcome := &Outcome{found: map[digest]*entry{}}
	var differing []uint64
	for number := range size {
		if outcome.Rows += ranges[onSource][number].count; t.differs([2]sum{ranges[onSource][number], ranges[onTarget][number]}) {
			differing = append(differing, number)
		}
	}
	for len(differing) > 0 && err == nil && !outcome.More {
		chosen := make([]bool, size)
		for rows := int64(0); len(differing) > 0 && rows < mostRows; differing = differing[1:] {
			chosen[differing[0]], rows = true, rows+max(ranges[onSource][differing[0]].count, ranges[onTarget][differing[0]].count)
		}
		err = t.confirm(ctx, sides, stream, outcome, func(key digest) bool { return chosen[key[0]%size] })
		outcome.More = len(outcome.found) > mostDifferences
	}
	for _, e := range outcome.found {
		kind := Changed
		if lacking := e.sums[onSource].count - e.sums[onTarget].count; lacking != 0 {
			kind = map[bool]string{true: Missing, false: Extra}[lacking > 0]
		}
		outcome.Differences = append(outcome.Differences, Difference{e.key, kind})
	}
	slices.SortFunc(outcome.Differences, func(a, b Difference) int {
		return cmp.Or(cmp.Compare(len(a.Key), len(b.Key)), cmp.Compare(a.Key, b.Key))
	})
	return outcome, err
}

// confirm adds the chosen keys that differ to an outcome.
func (t *Table) confirm(ctx context.Context, sides Sides, stream Stream, outcome *Outcome, chosen func(digest) bool) error {
	var suspects map[digest]*entry
	for round := 0; round == 0 || len(suspects) > 0 && round < mostRounds; round++ {
		if stream != nil {
			if err := stream.Settle(ctx); err != nil {
				return err
			}
		}
		seen, err := t.observe(ctx, sides, t.among(suspects), chosen)
		if err != nil || stream == nil {
			maps.Copy(outcome.found, seen)
			return err
		}
		for key, e := range seen {
			if e.streak = 1; suspects[key] != nil && suspects[key].sums == e.sums {
				e.streak += suspects[key].streak
			}
		}
		if err := t.excuse(ctx, stream, seen); err != nil {
			return err
		}
		maps.DeleteFunc(seen, func(key digest, e *entry) bool {
			if e.streak >= confirmations {
				outcome.found[key] = e
			}
			return e.streak >= confirmations
		})
		suspects, chosen = seen, func(key digest) bool { return seen[key] != nil }
	}
	outcome.Busy += len(suspects)
	return nil
}

// excuse begins the count anew for the keys that have been changed while they were read.
func (t *Table) excuse(ctx context.Context, stream Stream, seen map[digest]*entry) error {
	if len(seen) == 0 {
		return nil
	}
	h, every := &hasher{Table: t}, false
	err := stream.Since(ctx, func(record *change.Record) {
		keys, all := t.keysOf(h, record)
		every = every || all
		for _, key := range keys {
			if e := seen[key]; e != nil {
				e.streak = 0
			}
		}
	})
	for _, e := range seen {
		if every {
			e.streak = 0
		}
	}
	return err
}

// among returns the values of the narrow column that some keys have, or nil if the whole table must be read.
func (t *Table) among(entries map[digest]*entry) (values []string) {
	if t.narrow < 0 || len(entries) > mostNarrowed {
		return nil
	}
	for _, e := range entries {
		if e.narrow == "" {
			return nil
		}
		values = append(values, e.narrow)
	}
	return values
}

// observe returns the chosen keys that differ.
func (t *Table) observe(ctx context.Context, sides Sides, among []string, chosen func(digest) bool) (map[digest]*entry, error) {
	var mutex sync.Mutex
	seen := map[digest]*entry{}
	err := t.readBoth(ctx, sides, among, func(side int, h *hasher, row change.Row) {
		key := h.key(row)
		if !chosen(key) {
			return
		}
		mutex.Lock()
		defer mutex.Unlock()
		if seen[key] == nil {
			if seen[key] = (&entry{key: t.describe(row)}); t.narrow >= 0 {
				seen[key].narrow = strings.Clone(row[t.narrow].Data)
			}
		}
		seen[key].sums[side].add(h.content(row))
	})
	maps.DeleteFunc(seen, func(_ digest, e *entry) bool { return !t.differs(e.sums) })
	return seen, err
}

// describe shows no value of a table that has no key, since only keys may be shown.
func (t *Table) describe(row change.Row) string {
	if t.plan.Target.Whole {
		return "a row with no key"
	}
	return t.target.KeyText(row)
}
