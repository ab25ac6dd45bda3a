package load

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/trail/change"
)

const (
	// pieceBytes bounds the rows that travel together.
	pieceBytes = 1 << 20
	// A round can end only between queries, so each is sized to take about this much.
	queryBytes, queryTime = 32 << 20, 300 * time.Millisecond
	firstLimit            = 1000
)

// Piece is some rows of a job's table, and its progress once they are in the trail.
type Piece struct {
	Job      *Job
	Progress change.Progress
	Rows     []change.Row
	arena    change.Arena
}

var spent = sync.Pool{New: func() any { return new(Piece) }}

func newPiece(job *Job) *Piece {
	piece := spent.Get().(*Piece)
	piece.arena.Reset()
	piece.Job, piece.Rows = job, piece.Rows[:0]
	return piece
}

// Ends reports whether a transaction can end with it. A table with no Key is one transaction.
func (p *Piece) Ends() bool { return p.Job.Key != nil || p.Progress.Last }

// Round copies tables under one snapshot, as many at a time as it has readers.
type Round struct {
	Readers []Scanner
	// Jobs follow those that they wait for, and Tables has their shapes with designs.
	Jobs   []*Job
	Tables map[change.Name]*change.Table
	// Until is when it begins no further query, or the zero time.
	Until time.Time

	pieces chan *Piece
	// turn is held while a transaction's pieces are handed over. It guards broken, which means that one will not be finished.
	turn   sync.Mutex
	broken bool
}

// Run hands the pieces to write, one at a time, and those of a transaction one after another.
func (r *Round) Run(ctx context.Context, write func(*Piece) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r.pieces = make(chan *Piece, len(r.Readers))
	var readErr, err error
	go func() {
		defer close(r.pieces)
		readErr = r.read(ctx)
	}()
	for piece := range r.pieces {
		if err == nil {
			if err = write(piece); err != nil {
				cancel()
			}
		}
		spent.Put(piece)
	}
	if err != nil {
		return err
	}
	return readErr
}

// outcome says, once ended is closed, whether a job's last piece is on its way.
type outcome struct {
	ended chan struct{}
	whole bool
}

func (r *Round) read(ctx context.Context) error {
	type key struct {
		name  change.Name
		trail int
	}
	outcomes, queue := map[key]*outcome{}, make(chan *Job, len(r.Jobs))
	for _, job := range r.Jobs {
		outcomes[key{job.Source, job.Trail}] = &outcome{ended: make(chan struct{})}
		queue <- job
	}
	close(queue)
	readers, ctx := errgroup.WithContext(ctx)
	for _, reader := range r.Readers {
		readers.Go(func() (err error) {
			for job := range queue {
				own := outcomes[key{job.Source, job.Trail}]
				waits := slices.ContainsFunc(job.After, func(name change.Name) bool {
					other := outcomes[key{name, job.Trail}]
					if other != nil {
						<-other.ended
					}
					return other != nil && !other.whole
				})
				if !waits && err == nil && ctx.Err() == nil && (job == r.Jobs[0] || !r.over()) {
					own.whole, err = r.copy(ctx, reader, job)
				}
				if close(own.ended); err != nil {
					return r.abandon(queue, func(job *Job) { close(outcomes[key{job.Source, job.Trail}].ended) }, fmt.Errorf("%s can't be copied: %w", job.Source, err))
				}
			}
			return nil
		})
	}
	return readers.Wait()
}

// abandon ends the jobs that are left. A table that has been changed since the snapshot is tried under the next.
func (r *Round) abandon(queue <-chan *Job, end func(*Job), cause error) error {
	for job := range queue {
		end(job)
	}
	if diag.IsMissing(cause) {
		return diag.Transient(cause)
	}
	return cause
}

func (r *Round) over() bool { return !r.Until.IsZero() && time.Now().After(r.Until) }

// copier makes the pieces of one job.
type copier struct {
	*Round
	piece    *Piece
	bytes    int
	hasTurn  bool
	lastSent change.Row
	progress change.Progress
}

func (r *Round) copy(ctx context.Context, reader Scanner, job *Job) (whole bool, err error) {
	table := r.Tables[job.Source]
	c := &copier{Round: r, piece: newPiece(job), progress: job.Progress}
	c.progress.Step, c.progress.First, c.progress.Key, c.progress.Estimate = change.Copying, !job.Begun(), job.Key.Names(), table.Design.Rows
	for scan := (Scan{Table: table, Key: job.Key, After: job.Bound(), Limit: firstLimit}); ; {
		rows, bytes, began := 0, 0, time.Now()
		err := reader.Scan(ctx, scan, func(row change.Row) error {
			size := 24 * len(row)
			for i := range row {
				size += len(row[i].Data)
			}
			c.piece.Rows, rows, bytes = append(c.piece.Rows, c.piece.arena.Copy(row)), rows+1, bytes+size
			if c.bytes += size; c.bytes >= pieceBytes {
				return c.send(ctx)
			}
			return nil
		})
		if err != nil {
			return false, c.fail(err)
		}
		if c.progress.Last = job.Key == nil || rows < scan.Limit; c.progress.Last || r.over() {
			return c.progress.Last, c.send(ctx)
		}
		inTime := float64(rows) * queryTime.Seconds() / time.Since(began).Seconds()
		scan.After, scan.Limit = c.lastKey(), max(int(min(float64(queryBytes/(bytes/rows)), float64(4*rows), inTime)), 1)
	}
}

func (c *copier) lastKey() (key change.Row) {
	rows := c.piece.Rows
	if len(rows) == 0 {
		return c.lastSent
	}
	for _, column := range c.piece.Job.Key {
		key = append(key, rows[len(rows)-1][column.Index])
	}
	return key
}

func (c *copier) send(ctx context.Context) error {
	piece := c.piece
	if c.progress.Rows += int64(len(piece.Rows)); len(piece.Rows) > 0 {
		c.progress.Through, c.lastSent = nil, c.lastKey()
		for _, value := range c.lastSent {
			c.progress.Through = append(c.progress.Through, []byte(value.Data))
		}
	}
	piece.Progress, c.progress.First = c.progress, false
	c.piece, c.bytes = newPiece(piece.Job), 0
	if !c.hasTurn {
		c.turn.Lock()
	}
	c.hasTurn = !piece.Ends()
	if !c.broken {
		c.pieces <- piece
	}
	if !c.hasTurn {
		c.turn.Unlock()
	}
	return ctx.Err()
}

// fail keeps other pieces from following a transaction that will not be finished.
func (c *copier) fail(cause error) error {
	if c.hasTurn {
		c.broken = true
		c.turn.Unlock()
	}
	return cause
}
