package main

import (
	"cmp"
	"fmt"
	"time"

	"github.com/trailhook/trailhook/internal/localdb"
)

// goRemote gives a turn's pipeline a trail on a NATS server of its own, at a distance from both groups.
func (b *bench) goRemote(t *turn, roundTrip time.Duration) (err error) {
	p := t.pipeline
	if p.nats, err = localdb.Start(b.ctx, localdb.NATS); err != nil {
		return err
	}
	address := p.nats.URL("")
	if roundTrip > 0 {
		if p.proxy, err = localdb.NewProxy(p.nats, roundTrip); err != nil {
			return err
		}
		address = p.proxy.URL("")
	}
	lines := fmt.Sprintf("RMTHOST '%s'\nRMTTRAIL aa\n", address)
	return cmp.Or(p.edit("e.prm", "EXTTRAIL dirdat/aa\n", lines), p.edit("r.prm", "TARGETDB", lines+"TARGETDB"))
}

// remoteTrail has a longer backlog, since a start takes some dozens of round trips.
func remoteTrail(w workload) workload {
	w.name, w.transactions, w.consumers = "remote", 3*w.transactions, []consumer{batched, remote, farAway}
	return w
}

var slowHook = workload{
	name: "lanes", schema: ordersSchema, transaction: ordersTransaction, transactions: 2500, tables: "orders", checks: same("orders"), consumers: []consumer{batched, eightLanes},
	target: "CREATE PROCEDURE ponder(id bigint) LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.001); END'",
	maps:   "MAP public.orders, TARGET public.orders, SQLEXEC (SPNAME ponder, PARAMS (id = id));",
}
