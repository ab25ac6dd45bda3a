package capture

import (
	"context"
	"slices"

	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/internal/discard"
	"github.com/trailhook/trailhook/internal/group"
	"github.com/trailhook/trailhook/internal/mapping"
	"github.com/trailhook/trailhook/internal/status"
	"github.com/trailhook/trailhook/trail/change"
)

// sink writes the pipeline's rows to the trails. A transaction with no row left is only progress.
type sink struct {
	session  *group.Session
	source   Source
	obstacle func(context.Context) string
	outlets  []*outlet
	// met hears of a shape before the trails do.
	met func(context.Context, *change.Table, []*mapping.Plan) error
	// inside means that a transaction is being read. query is the latest that was made of a result set or a load.
	inside bool
	query  *change.Txn
	// unsynced means that there is something for readers, whose last commit time is committed.
	unsynced  bool
	committed int64
	// partial counts the open transaction's rows, and whole those of the ones written since the last sync.
	partial, whole status.Tally
	reports        []discard.Entry
	plans          map[*change.Table][]*mapping.Plan
	// copies are the shapes that only makes, and trailOf gives the trail of each.
	copies  map[restriction]*change.Table
	trailOf map[*change.Table]int
}

type restriction struct {
	table *change.Table
	trail int
}

// only returns a shape whose rows go to just one trail.
func (s *sink) only(table *change.Table, trail int) *change.Table {
	if len(s.outlets) == 1 {
		return table
	} else if s.copies == nil {
		s.copies, s.trailOf = map[restriction]*change.Table{}, map[*change.Table]int{}
	}
	key := restriction{table, trail}
	if s.copies[key] == nil {
		s.copies[key] = new(*table)
		s.trailOf[s.copies[key]] = trail
	}
	return s.copies[key]
}

func (s *sink) isForOtherTrail(plan *mapping.Plan) bool {
	trail, restricted := s.trailOf[plan.Source]
	return restricted && trail != plan.Rule.Trail
}

// earliest returns the source position that every trail has durably, leaving out those that are new.
func (s *sink) earliest() (earliest change.SourcePosition) {
	for _, o := range s.outlets {
		if position := o.secured.Source; earliest == "" || position != "" && s.source.Compare(position, earliest) < 0 {
			earliest = position
		}
	}
	return earliest
}

func (s *sink) Plans(ctx context.Context, table *change.Table) ([]*mapping.Plan, error) {
	plans, err := s.session.Router.Plans(ctx, table)
	if err == nil {
		err = s.met(ctx, table, plans)
	}
	if s.plans == nil {
		s.plans = map[*change.Table][]*mapping.Plan{}
	}
	if !slices.ContainsFunc(plans, func(plan *mapping.Plan) bool { return plan.Tier > 0 }) { // Otherwise one may need another's results.
		plans = slices.DeleteFunc(plans, s.isForOtherTrail)
	}
	s.plans[table] = plans
	return plans, err
}

func (s *sink) Mark(ctx context.Context, record *change.Record) error {
	switch record.Kind {
	case change.Begin:
		s.inside = true
		for _, o := range s.outlets {
			o.has = record.Txn != s.query && s.source.Covers(o.end, record.Txn)
		}
	case change.Define, change.Load:
		for _, plan := range s.plans[record.Table] {
			if s.isForOtherTrail(plan) {
				continue
			}
			if err := s.outlets[plan.Rule.Trail].write(change.Record{Kind: record.Kind, Txn: record.Txn, Table: plan.Output, Tokens: record.Tokens}); err != nil {
				return err
			}
			if relay, relays := s.source.(Relay); relays && record.Kind == change.Load {
				if err := s.relayLoad(relay, s.outlets[plan.Rule.Trail], record, plan.Output.Name); err != nil {
					return err
				}
			}
		}
	case change.Commit, change.Heartbeat:
		return s.close(ctx, record)
	}
	return nil
}

func (s *sink) close(ctx context.Context, record *change.Record) error {
	txn := record.Txn
	if err := s.writeReports(ctx, txn); err != nil {
		return err
	}
	s.inside = false
	s.whole.Take(&s.partial)
	for _, o := range s.outlets {
		if !o.begun {
			if txn != s.query {
				o.reach(s.source, txn)
			}
			continue
		}
		if txn == s.query {
			txn.End = o.end // A result set moves no trail along the log.
		}
		o.begun, o.end, o.idle, s.unsynced, s.committed = false, txn.End, nil, true, txn.Time
		if o.unnoted { // The note comes before the readers can.
			if err := o.loads.Save(o.store); err != nil {
				return err
			}
			o.unnoted = false
		}
		if err := o.writer.Write(record); err != nil {
			return err
		}
	}
	return nil
}

func (s *sink) Finish(ctx context.Context, task *mapping.Task) error {
	plan, txn := task.Plan, task.Record.Txn
	if err := s.writeReports(ctx, txn); err != nil || s.trailOf != nil && s.isForOtherTrail(plan) {
		return err
	}
	switch task.State {
	case mapping.Failed:
		return task.Failure.Err()
	case mapping.Dropped:
		s.partial.Add(plan.Counts, task.Outcome, 1)
		return nil
	}
	s.partial.Add(plan.Counts, status.Outcome(task.Kind), 1)
	return s.outlets[plan.Rule.Trail].write(change.Record{Kind: task.Kind, Txn: txn, Table: plan.Output, Before: task.Old, After: task.New, Tokens: task.Tokens})
}

// Queue runs the call at once: each of an Extract's writing calls is a transaction of its own.
func (s *sink) Queue(ctx context.Context, op db.Op) error {
	return s.Call(ctx, db.TableSet{}, []db.Op{op})
}

func (s *sink) Call(ctx context.Context, _ db.TableSet, ops []db.Op) error {
	s.session.Status.AwaitServer("a hook on the source", s.obstacle)
	defer s.session.Status.Await("")
	return s.source.Run(ctx, ops)
}

func (s *sink) Report(entry discard.Entry) { s.reports = append(s.reports, entry) }

// writeReports gives the transaction a position in the first trail even if it keeps no row,
// so that a restart knows which reports to make again.
func (s *sink) writeReports(ctx context.Context, txn *change.Txn) error {
	reports, first := s.reports, s.outlets[0]
	if s.reports = nil; len(reports) == 0 || first.has {
		return nil
	}
	for i := range reports {
		reports[i].Position = first.writer.Position() + 1
	}
	if err := s.session.Discards.Add(ctx, reports...); err != nil {
		return err
	}
	return first.begin(txn)
}

// writeHeartbeats records how far the source has been read, so that it can recycle its log.
func (s *sink) writeHeartbeats() error {
	for _, o := range s.outlets {
		if o.idle == nil || o.begun {
			continue
		}
		heartbeat := change.Record{Kind: change.Heartbeat, Txn: o.idle}
		o.idle, s.unsynced = nil, true
		if err := o.writer.Write(&heartbeat); err != nil {
			return err
		}
	}
	return nil
}
