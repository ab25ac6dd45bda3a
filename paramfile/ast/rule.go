package ast

import (
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/trailhook/trailhook/internal/diag"
)

// Ident is a name as it was written.
type Ident struct {
	Pos    diag.Pos
	Text   string
	Quoted bool
}

// Wild reports whether the name is a pattern. In quotes, * and ? are plain characters.
func (i Ident) Wild() bool { return !i.Quoted && strings.ContainsAny(i.Text, "*?") }

func (i Ident) String() string {
	if i.Quoted {
		return `"` + strings.ReplaceAll(i.Text, `"`, `""`) + `"`
	}
	return i.Text
}

// Pattern names tables or a routine. The parts that are left out are empty.
type Pattern struct {
	Pos                    diag.Pos
	Database, Schema, Name Ident
}

// Wild reports whether any part is a pattern.
func (p Pattern) Wild() bool { return p.Schema.Wild() || p.Name.Wild() }

func (p Pattern) String() string {
	if p.Schema.Text == "" {
		return p.Name.String()
	}
	return strings.TrimPrefix(p.Database.String()+"."+p.Schema.String()+"."+p.Name.String(), ".")
}

// Rule is a TABLE or a MAP.
type Rule struct {
	Pos diag.Pos
	// Keyword is TABLE or MAP.
	Keyword string
	Source  Pattern
	Target  *Pattern
	KeyCols []Ident
	ColMap  *Assignments
	Tokens  []Assignment
	Filters []Filter
	Hooks   []*Hook
	// From makes a result set the source.
	From *From
	// Cols and Fetch are COLS or COLSEXCEPT, and FETCHCOLS or FETCHCOLSEXCEPT.
	Cols, Fetch *ColumnChoice
	Events      Events
	// Exceptions is the MAP for rows that REPERROR sends there.
	Exceptions     *Rule
	ExceptionsOnly bool
	Existing       ExistingRows
	// LoadAfter is nil if there is no such clause. It can be empty.
	LoadAfter []Pattern
	Threads   Threads
	// Coordinated keeps its changes out of the lanes.
	Coordinated bool
	Toggles
}

// Threads is a THREAD or a THREADRANGE. First is zero if there is none.
type Threads struct {
	First, Last int
	Columns     []Ident
}

// ExistingRows says what a load does to a target that has rows. Empty refuses it.
type ExistingRows string

// The options of EXISTINGROWS.
const (
	KeepRows    ExistingRows = "KEEP"
	ReplaceRows ExistingRows = "REPLACE"
)

// Toggles are the positional settings in force at a rule. Some can also be its own clauses.
type Toggles struct {
	// Trail is the index of the EXTTRAIL before it.
	Trail int
	// Variables are the root's clauses that precede it.
	Variables []*Hook
	Truncates Choice
	Errors    ErrorRules
	// Ignored operations are passed over, and AsInserts and AsUpdates are applied as such.
	Ignored, AsInserts, AsUpdates Operations
	// InsertsAll is INSERTALLRECORDS.
	InsertsAll bool
	// Befores is GETUPDATEBEFORES, and WholeRows the operations that must log their old rows.
	Befores   bool
	WholeRows Operations
	// Collisions is HANDLECOLLISIONS, and InsertsMissing is INSERTMISSINGUPDATES.
	Collisions, InsertsMissing bool
	ColMatch                   ColMatch
	// ZeroDates is NULL, a date, or empty for an error.
	ZeroDates string
	Rounding  bool
}

// ColMatch is what COLMATCH adds to the matching of columns by name.
type ColMatch struct {
	// Names holds pairs of a target's and a source's column.
	Names              [][2]Ident
	Prefixes, Suffixes []string
}

// ColumnChoice is some columns, or all but some.
type ColumnChoice struct {
	Pos    diag.Pos
	Names  []Ident
	Except bool
}

// Events is an EVENTACTIONS clause.
type Events struct {
	Pos diag.Pos
	// Log is INFO, WARNING or empty.
	Log                                          string
	Stop, Abort, Discard, Ignore, IgnoreWholeTxn bool
}

// Any reports whether there is such a clause.
func (e *Events) Any() bool { return e.Pos.Line != 0 }

func (r *Rule) String() string { return r.Keyword + " " + r.Source.String() }

// Expressions yields every expression of the rule, without its parts.
func (r *Rule) Expressions() iter.Seq[*Expr] {
	var all []*Expr
	add := func(assignments []Assignment) {
		for _, assignment := range assignments {
			all = append(all, assignment.Value)
		}
	}
	for _, hook := range r.Hooks {
		add(hook.Params.Entries)
	}
	for _, filter := range r.Filters {
		all = append(all, filter.Condition)
	}
	if r.ColMap != nil {
		add(r.ColMap.Entries)
	}
	add(r.Tokens)
	return slices.Values(all)
}

// Assignments is the inside of a COLMAP or PARAMS.
type Assignments struct {
	UseDefaults bool
	Entries     []Assignment
}

// Assignment is name = expression.
type Assignment struct {
	Name  Ident
	Value *Expr
	// Required is REQUIRED or OPTIONAL on a hook's parameter.
	Required Choice
}

// Filter is a FILTER, WHERE or SUBSET clause.
type Filter struct {
	Pos       diag.Pos
	Keyword   string
	Condition *Expr
	// On is the operations that are tested. The others pass.
	On Operations
	// Raise is the code of RAISEERROR, or empty.
	Raise string
}

// Operations is a set of INSERT, UPDATE and DELETE.
type Operations uint8

// The operations.
const (
	OnInsert Operations = 1 << iota
	OnUpdate
	OnDelete
	OnAll = OnInsert | OnUpdate | OnDelete
)

// Scope is a hook's EXEC option.
type Scope string

// The scopes.
const (
	PerMap         Scope = "MAP"
	PerSourceRow   Scope = "SOURCEROW"
	PerTransaction Scope = "TRANSACTION"
	Once           Scope = "ONCE"
)

// ErrorPolicy is a hook's ERROR option.
type ErrorPolicy string

// The policies.
const (
	Ignore ErrorPolicy = "IGNORE"
	Report ErrorPolicy = "REPORT"
	Raise  ErrorPolicy = "RAISE"
	Final  ErrorPolicy = "FINAL"
	Fatal  ErrorPolicy = "FATAL"
)

// CarriesOn reports whether the row goes on after a failed call.
func (p ErrorPolicy) CarriesOn() bool { return p == Ignore || p == Report }

// Trace is a hook's TRACE option, or empty.
type Trace string

// What is traced.
const (
	TraceAll    Trace = "ALL"
	TraceErrors Trace = "ERROR"
)

// Hook is a SQLEXEC clause. It has a Query or a Routine.
type Hook struct {
	Pos     diag.Pos
	ID      Ident
	Query   string
	Routine *Pattern
	Params  Assignments
	// Required is ALLPARAMS.
	Required     Choice
	BeforeFilter bool
	Scope        Scope
	OnError      ErrorPolicy
	// On is zero if the clause does not say.
	On   Operations
	DBOp bool
	// Independent says that its calls need not keep their order with other rows' changes and calls.
	Independent bool
	// AnyReturn means that a procedure's return code is no failure, whatever it is.
	AnyReturn           bool
	MaxOutput, MaxBytes int
	Trace               Trace
	Timeout, Cache      time.Duration
}

// From is the source of a TABLE that reads a result set.
type From struct {
	Call *Hook
	// ResultSet counts from 1.
	ResultSet int
	Schedule  Schedule
	Replace   bool
}

// ErrorAction is what REPERROR does.
type ErrorAction string

// The actions.
const (
	Abend       ErrorAction = "ABEND"
	Discard     ErrorAction = "DISCARD"
	IgnoreError ErrorAction = "IGNORE"
	Exception   ErrorAction = "EXCEPTION"
	RetryOp     ErrorAction = "RETRYOP"
	TransAbort  ErrorAction = "TRANSABORT"
	// TransDiscard, TransException and TransIgnore act on the whole source transaction.
	TransDiscard   ErrorAction = "TRANSDISCARD"
	TransException ErrorAction = "TRANSEXCEPTION"
	TransIgnore    ErrorAction = "IGNORE TRANSACTION"
)

// SkipsRow reports whether the transaction goes on without the row.
func (a ErrorAction) SkipsRow() bool { return a == Discard || a == IgnoreError || a == Exception }

// DefaultCode stands for every error that has no rule of its own, and SecondDefault for one
// that is sent to an exceptions map where there is none.
const (
	DefaultCode   = "DEFAULT"
	SecondDefault = "DEFAULT2"
)

// ErrorRule is a REPERROR's action and its options.
type ErrorRule struct {
	Action  ErrorAction
	Retries int
	// Delay is zero if it is left to RETRYDELAY.
	Delay time.Duration
}

// ErrorRules gives the rule for each error code, in upper case.
type ErrorRules map[string]ErrorRule
