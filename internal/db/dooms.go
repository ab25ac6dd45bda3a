package db

import (
	"crypto/sha256"
	"errors"
	"fmt"
)

// ErrDoomed means that a guarded op has taken its whole transaction with it. Another attempt will get past the op.
var ErrDoomed = errors.New("a failure has doomed the transaction")

// Doomable is a Session whose savepoints can't undo every failure.
type Doomable interface {
	// KeepDooms gives it a memory that outlives its connection.
	KeepDooms(dooms *Dooms)
}

// Dooms remembers the guarded ops that doomed a transaction, so that the next attempt at it lets them fail without running them.
// An op is known by its SQL, its arguments and how many like it came before.
type Dooms struct {
	causes map[Turn]error
	seen   map[[sha256.Size]byte]int
}

// Turn is one op of a transaction.
type Turn struct {
	op    [sha256.Size]byte
	count int
}

// Begin starts a transaction.
func (d *Dooms) Begin() { d.seen = map[[sha256.Size]byte]int{} }

// Committed forgets all, unless the transaction had no guarded op and so has not got past any.
func (d *Dooms) Committed() {
	if len(d.seen) > 0 {
		d.causes = nil
	}
}

// Next returns an op's turn, and its failure if that is known.
func (d *Dooms) Next(op *Op) (Turn, error) {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q%#v", op.Statement.SQL, op.Args))
	d.seen[sum]++
	turn := Turn{sum, d.seen[sum]}
	return turn, d.causes[turn]
}

// Add notes a failure.
func (d *Dooms) Add(turn Turn, cause error) {
	if d.causes == nil {
		d.causes = map[Turn]error{}
	}
	d.causes[turn] = cause
}
