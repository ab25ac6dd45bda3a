package capture

import (
	"slices"

	"github.com/trailhook/trailhook/trail"
	"github.com/trailhook/trailhook/trail/change"
)

// Relay is a Source that passes on another trail, and with it that trail's loads.
type Relay interface {
	Loads() (*trail.Loads, error)
}

// relayLoad keeps a trail's note on its loads as its own Extract would, so that its readers can check their order.
func (s *sink) relayLoad(relay Relay, o *outlet, record *change.Record, name change.Name) error {
	progress := record.Progress()
	index := slices.IndexFunc(o.loads.Tables, func(load *trail.Load) bool { return load.Source == progress.Source })
	if o.has {
		return nil
	} else if index < 0 || o.loads.Tables[index].Ended != 0 && progress.Step != change.Loaded {
		if o.relayed == nil || o.relayedAt != record.Txn {
			var err error
			if o.relayed, err = relay.Loads(); err != nil {
				return err
			}
			o.relayedAt = record.Txn
		}
		next := new(trail.Load)
		if at := slices.IndexFunc(o.relayed.Tables, func(load *trail.Load) bool { return load.Source == progress.Source }); at >= 0 {
			next.After, next.Late = o.relayed.Tables[at].After, o.relayed.Tables[at].Late
		}
		if index < 0 {
			index, o.loads.Tables = len(o.loads.Tables), append(o.loads.Tables, nil)
		}
		o.loads.Tables[index], o.unnoted = next, true
	}
	load := o.loads.Tables[index]
	if load.Take(progress, o.writer.Position()+1); !slices.Contains(load.Names, name) {
		load.Names = append(load.Names, name)
	}
	o.loading = true
	return nil
}
