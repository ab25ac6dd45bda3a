package capture

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/trailhook/trailhook/capture/load"
	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/trail/change"
)

const (
	loadReaders = 3
	// roundTables bounds the locks that a snapshot takes.
	roundTables = 64
	// A first load's rounds grow, since nothing much waits for them. A later one's stay short.
	firstRound, longestRound, laterRound = 250 * time.Millisecond, 30 * time.Second, time.Second
	firstPatience                        = 3 * time.Second
)

// loading is the part of a loop that copies tables.
type loading struct {
	jobs    []*load.Job
	sieve   load.Sieve
	readers []Source
	// nextRound is the earliest time for another try at a snapshot, and patience how long that may take.
	nextRound             time.Time
	patience, roundLength time.Duration
	rows                  change.Batch
}

// beginRound takes a snapshot, whose tables are copied when the log has been read up to it.
func (l *loop) beginRound(ctx context.Context) error {
	if slices.ContainsFunc(l.jobs, func(job *load.Job) bool { return l.tables[job.Source] == nil }) {
		return diag.Transient(errors.New("a table that was to be loaded has gone"))
	}
	jobs := l.nextJobs()
	for len(l.readers) < loadReaders {
		conn, err := l.session.Another(ctx)
		if err != nil {
			return err
		}
		l.readers = append(l.readers, conn.(Source)) // The group's logins are opened as sources.
	}
	l.patience = max(l.patience, firstPatience)
	snapshot := &Snapshot{Readers: l.readers, Patience: l.patience}
	for _, job := range jobs {
		snapshot.Tables = append(snapshot.Tables, job.Source)
	}
	err := l.log.Snapshot(ctx, snapshot)
	later, is := errors.AsType[LaterError](err)
	if l.obstacle = later.Why; is {
		if l.nextRound = time.Now().Add(later.Pause); later.Why != "" {
			l.patience *= 2
			l.Log.Warn("the load is waiting", "for", later.Why)
		}
		return l.thaw(ctx)
	}
	l.patience, l.arrive = 0, func(ctx context.Context) error {
		length := laterRound
		if l.roundLength = min(max(2*l.roundLength, firstRound), longestRound); !jobs[0].Late {
			length = l.roundLength
		}
		return l.copyTables(ctx, jobs[:len(snapshot.Tables)], snapshot.Readers, time.Now().Add(length))
	}
	return err
}

// nextJobs relies on their order: each comes after those that it waits for.
func (l *loop) nextJobs() []*load.Job { return slices.Clone(l.jobs[:min(len(l.jobs), roundTables)]) }

func (l *loop) thaw(ctx context.Context) (err error) {
	for _, reader := range l.readers {
		err = errors.Join(err, reader.Thaw(ctx))
	}
	return err
}

// copyOnce is SOURCEISTABLE. With no log to bring them together, all tables are read as of one moment.
func (l *loop) copyOnce(ctx context.Context) error {
	if len(l.jobs) == 0 {
		l.Log.Info("the tables are in the trail already")
		return nil
	}
	conn, err := l.session.Another(ctx)
	if err != nil {
		return err
	}
	l.readers = []Source{conn.(Source)}
	if err := l.readers[0].Freeze(ctx); err != nil {
		return err
	}
	return l.copyTables(ctx, slices.Clone(l.jobs), l.readers, time.Time{})
}

func (l *loop) copyTables(ctx context.Context, jobs []*load.Job, readers []Source, until time.Time) error {
	round := load.Round{Jobs: jobs, Tables: l.tables, Until: until}
	for _, job := range jobs {
		if l.tables[job.Source] == nil || !slices.Equal(l.keyOf(job.Load, job.Trail).Names(), job.Key.Names()) {
			return diag.Transient(errors.New(job.Source.String() + " has been changed during its load"))
		}
		job.Key = l.keyOf(job.Load, job.Trail)
	}
	for _, reader := range readers {
		round.Readers = append(round.Readers, reader)
	}
	if err := round.Run(ctx, func(piece *load.Piece) error { return l.writePiece(ctx, piece) }); err != nil {
		return err
	}
	l.fillSieve()
	err := errors.Join(l.thaw(ctx), l.secure())
	if len(l.jobs) == 0 {
		l.closeReaders()
		l.Log.Info("the tables have been copied into the trail")
	}
	return err
}

func (l *loop) closeReaders() {
	for _, reader := range l.readers {
		reader.Close()
	}
	l.readers = nil
}

func (l *loop) writePiece(ctx context.Context, piece *load.Piece) error {
	if l.stop.Err() != nil {
		return ErrDrained
	} else if err := l.watchRoom(); err != nil {
		return err
	}
	job, batch := piece.Job, &l.rows
	if batch.Reset(); !l.sink.inside {
		batch.Add(change.Record{Kind: change.Begin, Txn: l.ownTxn(true)}, 0)
	}
	txn, table := l.sink.query, l.sink.only(l.shapes[job.Source], job.Trail)
	batch.Add(piece.Progress.Record(txn, table), 0)
	for _, row := range piece.Rows {
		batch.Add(change.Record{Kind: change.Insert, Txn: txn, Table: table, After: row}, 0)
	}
	if piece.Ends() {
		batch.Add(change.Record{Kind: change.Commit, Txn: txn}, 0)
	}
	l.Status.Loading(job.Source, piece.Progress)
	outlet := l.sink.outlets[job.Trail]
	before, err := outlet.writer.Position(), l.pipeline.Process(ctx, batch.Records, &batch.Rows)
	if outlet.writer.Position() > before { // An event that stops the group comes after the commit.
		job.Progress = piece.Progress
	}
	if err != nil || !piece.Ends() {
		return err
	}
	if job.Last {
		if err := l.endJobs(ctx); err != nil {
			return err
		}
	}
	if time.Since(l.synced) < backlogSync {
		return nil
	}
	return l.keepUp()
}

// ownTxn begins a transaction that is not the source's, and so moves no trail along the log.
func (l *loop) ownTxn(loads bool) *change.Txn {
	l.sink.query = &change.Txn{Time: time.Now().UnixMicro(), Load: loads}
	return l.sink.query
}

// tell writes a step of some jobs as one transaction.
func (l *loop) tell(ctx context.Context, jobs []*load.Job, step change.Step) error {
	if len(jobs) == 0 {
		return nil
	}
	txn := l.ownTxn(true)
	records := []change.Record{{Kind: change.Begin, Txn: txn}}
	steps := make([]change.Progress, len(jobs))
	for i, job := range jobs {
		steps[i] = change.Progress{Source: job.Source, Step: step, Again: job.Again, Rows: job.Rows, Estimate: l.tables[job.Source].Design.Rows}
		for _, other := range l.jobs {
			if step == change.Loaded && other != job && other.Trail == job.Trail {
				steps[i].Left++
			}
		}
		records = append(records, steps[i].Record(txn, l.sink.only(l.shapes[job.Source], job.Trail)))
	}
	if err := l.pipeline.Process(ctx, append(records, change.Record{Kind: change.Commit, Txn: txn}), new(change.Arena)); err != nil {
		return err
	}
	for i, job := range jobs {
		job.Take(steps[i], l.sink.outlets[job.Trail].writer.Position())
	}
	return nil
}

// announce tells the trails of the loads that are new, and ends those whose last rows they have.
func (l *loop) announce(ctx context.Context) error {
	for _, job := range l.jobs {
		progress := job.Progress
		progress.Estimate = l.tables[job.Source].Design.Rows
		l.Status.Loading(job.Source, progress)
	}
	if err := l.tell(ctx, slices.DeleteFunc(slices.Clone(l.jobs), func(job *load.Job) bool { return job.Step != "" }), change.Planned); err != nil {
		return err
	}
	err := l.endJobs(ctx)
	l.fillSieve()
	return err
}

func (l *loop) endJobs(ctx context.Context) error {
	for {
		index := slices.IndexFunc(l.jobs, func(job *load.Job) bool { return job.Last })
		if index < 0 {
			return nil
		}
		job := l.jobs[index]
		if err := l.tell(ctx, []*load.Job{job}, change.Loaded); err != nil {
			return err
		}
		l.Status.Loading(job.Source, job.Progress)
		l.jobs = slices.Delete(l.jobs, index, index+1)
	}
}
