package db

import (
	"context"
	"sync/atomic"
	"time"
)

// Observable is a connection that can be looked at from outside.
type Observable interface {
	// Observe asks the server, on a connection of its own, what this one is doing. It is safe for concurrent use.
	Observe(ctx context.Context) (Activity, error)
}

// Activity is what a server says of a connection.
type Activity struct {
	// Gone means that the server has no such connection.
	Gone bool
	// Waits means that the server is waiting for the client to send or to read.
	Waits bool
	// Obstacle is what its statement is waiting for, if the server says.
	Obstacle string
}

// Obstacle returns a function that says what is holding up a connection's statement, or nothing.
func Obstacle(conn Observable) func(context.Context) string {
	return func(ctx context.Context) string {
		activity, err := conn.Observe(ctx)
		switch {
		case err != nil:
			return ""
		case activity.Gone:
			return "the server has lost the connection"
		}
		return activity.Obstacle
	}
}

// Cost is what some ops have taken.
type Cost struct {
	// Nanoseconds is their share of the RoundTrips that they were in.
	Nanoseconds, RoundTrips atomic.Int64
	lastTrip                atomic.Int64
}

var trips atomic.Int64

// Time starts the clock of a round trip. The function that it returns gives each op its share.
func Time(ops []Op) (stop func()) {
	began := time.Now()
	return func() {
		share, trip := int64(time.Since(began))/int64(len(ops)), trips.Add(1)
		for i := range ops {
			if cost := ops[i].Cost; cost != nil {
				if cost.Nanoseconds.Add(share); cost.lastTrip.Swap(trip) != trip {
					cost.RoundTrips.Add(1)
				}
			}
		}
	}
}
