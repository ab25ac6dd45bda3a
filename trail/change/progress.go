package change

import "encoding/json"

// Step is a stage in the load of a table.
type Step string

// The steps. Planned and Loaded stand in transactions that have no rows.
const (
	Planned Step = "planned"
	// Copying comes before some of the table's rows, and holds once their transaction has committed.
	Copying Step = "copying"
	Loaded  Step = "loaded"
)

// Progress is what a Load record says.
type Progress struct {
	// Source is the table's name on the source.
	Source Name `json:"source"`
	Step   Step `json:"step"`
	// Again means that the rows replace those that the trail has brought so far.
	Again bool `json:"again,omitempty"`
	First bool `json:"first,omitempty"`
	Last  bool `json:"last,omitempty"`
	// Through holds the last row's values of the columns Key, if the table is copied in their order.
	Key     []string `json:"key,omitempty"`
	Through [][]byte `json:"through,omitempty"`
	// Rows have been copied, of about Estimate.
	Rows     int64 `json:"rows,omitempty"`
	Estimate int64 `json:"estimate,omitempty"`
	// Left counts the trail's other tables that are yet to be Loaded.
	Left int `json:"left,omitempty"`
}

// Record returns the Load record that says it.
func (p Progress) Record(txn *Txn, table *Table) Record {
	document, _ := json.Marshal(p) // It holds nothing that can fail.
	return Record{Kind: Load, Txn: txn, Table: table, Tokens: []Token{{Name: "load", Value: Of(string(document))}}}
}

// Progress reads a Load record.
func (r *Record) Progress() (p Progress) {
	if r.Kind == Load && len(r.Tokens) > 0 {
		_ = json.Unmarshal([]byte(r.Tokens[0].Value.Data), &p) // Its frame's checksum has held.
	}
	return p
}
