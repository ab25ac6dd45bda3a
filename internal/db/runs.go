package db

import "github.com/trailhook/trailhook/trail/change"

// Runs passes a call's results to a request, a bounded run of rows at a time.
type Runs struct {
	Request ResultsRequest
	// Fields are those of the set at hand.
	Fields       []Field
	rows         []change.Row
	sets, number int
	size         int
}

// Begin starts a result set, or the call's outputs.
func (r *Runs) Begin(outputs bool, fields []Field) error {
	err := r.Flush()
	if r.number, r.Fields = 0, r.Request.Call.Outputs; !outputs && (r.Request.Streams || r.Request.Call.Open) {
		r.sets++
		r.number, r.Fields = r.sets, fields
	}
	return err
}

// Add takes a row of the set.
func (r *Runs) Add(row change.Row) error {
	const mostRows, mostBytes = 2000, 4 << 20
	for _, value := range row {
		r.size += len(value.Data)
	}
	if r.rows = append(r.rows, row); len(r.rows) < mostRows && r.size < mostBytes {
		return nil
	}
	return r.Flush()
}

// Flush passes on what has been added.
func (r *Runs) Flush() error {
	rows := r.rows
	if r.rows, r.size = nil, 0; r.Fields == nil {
		return nil
	}
	return r.Request.Rows(r.number, r.Fields, rows)
}
