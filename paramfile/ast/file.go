// Package ast is the plain syntax tree of a parameter file.
package ast

import (
	"os"
	"time"

	"github.com/trailhook/trailhook/internal/diag"
)

// GroupKind is the keyword that names a group.
type GroupKind string

// The kinds of group.
const (
	Extract  GroupKind = "EXTRACT"
	Replicat GroupKind = "REPLICAT"
	// NoGroup is a manager file, GLOBALS or a macro library: there is nothing to run in it.
	NoGroup GroupKind = "NONE"
)

// Choice is a pair of opposite keywords, of which a file may use neither.
type Choice uint8

// The choices.
const (
	Unstated Choice = iota
	Yes
	No
)

// File is one group's parameters, with positional toggles resolved into its rules.
type File struct {
	// Pos is that of the EXTRACT or REPLICAT line.
	Pos  diag.Pos
	Kind GroupKind
	// Group is in lower case.
	Group string
	Login Login
	// Trails has at most one entry in a Replicat.
	Trails []Trail
	Rules  []*Rule
	Jobs   []*Job
	// Excludes take tables from wildcards, and unless SpareNamed is set from names too.
	Excludes   []Pattern
	SpareNamed bool
	// GroupOps is GROUPTRANSOPS and MaxOps is MAXTRANSOPS, or zero.
	GroupOps, MaxOps int
	// Delay is DEFERAPPLYINTERVAL, and RetryDelay is RETRYDELAY.
	Delay, RetryDelay time.Duration
	// AllowsTwins is ALLOWDUPTARGETMAP.
	AllowsTwins bool
	Env         Env
	// Includes are the paths of the files that it has read in.
	Includes []string
	// Plain is NOBATCHSQL.
	Plain            bool
	SuppressTriggers Choice
	Discard          DiscardFile
	// BadChars is REPLACEBADCHAR's option unless that is ABORT, and Substitute the text of SUBSTITUTE.
	BadChars, Substitute string
	// QuotedNames says whether "x" in an expression is a column. Unstated leaves it to the table.
	QuotedNames Choice
	// OneOff is SOURCEISTABLE, which implies InitialLoad.
	InitialLoad, OneOff, CreateTargets bool
	// DDL is DDL INCLUDE MAPPED, and the others are its DDLOPTIONS.
	DDL, DropColumns, DropTables bool
	// Pump means that an Extract reads a trail, which is Input unless that is left to the home.
	Pump  bool
	Input string
	// Lanes is APPLY_PARALLELISM, and SplitAt is SPLIT_TRANS_RECS.
	Lanes, SplitAt int
	Manager        Manager
	Reporting      Reporting
	// Digest changes with the file's text, and with that of the files that it reads in.
	Digest [32]byte `json:"-"`
	// StoredKey returns a key of the credential store. It is set by whoever has one.
	StoredKey func(name string) (string, error) `json:"-"`
}

// TrailPos returns where the first EXTTRAIL stands, or else the group's name.
func (f *File) TrailPos() diag.Pos {
	if len(f.Trails) == 0 {
		return f.Pos
	}
	return f.Trails[0].Pos
}

// Env holds a file's SETENV variables, which other groups of the process do not see.
type Env map[string]string

// Lookup falls back on the process's environment.
func (e Env) Lookup(name string) (string, bool) {
	if value, set := e[name]; set {
		return value, true
	}
	return os.LookupEnv(name)
}

// Login says which database to use and as whom.
type Login struct {
	Pos diag.Pos
	// Lines are those that it was read from.
	Lines []int
	// Address is a URL or db@host:port.
	Address        string
	User, Password string
	Engine         string
	// Alias is USERIDALIAS, after its DOMAIN and a dot. Key is the ENCRYPTKEY of Password.
	Alias, Key string
	// Base is the login whose address serves if this one has none.
	Base *Login
	Env  Env
}

// MostLanes limits a Replicat's lanes.
const MostLanes = 64

// Remote is an RMTHOST. Plain is NOTLS.
type Remote struct {
	Pos                                      diag.Pos
	URLs, Alias                              string
	Credentials, Authority, Certificate, Key string
	Plain                                    bool
}

// Trail is an EXTTRAIL, or with a Remote an RMTTRAIL, whose Megabytes limit all of it.
type Trail struct {
	Remote     *Remote
	Pos        diag.Pos
	Path       string
	Megabytes  int
	Encryption Encryption
}

// DiscardFile is where rows that were set aside go. Zero fields mean the defaults.
type DiscardFile struct {
	Path     string
	Purge    bool
	MaxBytes int64
}

// Schedule says when a job or a result set runs. The zero Schedule means at each start.
type Schedule struct {
	Every  time.Duration
	Cron   string
	OnExit bool
}

// Repeats reports whether the schedule has a timer.
func (s Schedule) Repeats() bool { return s.Every > 0 || s.Cron != "" }

// Job is a standalone SQLEXEC. Exactly one of Text, Assign, List and Encrypt is set.
type Job struct {
	Pos diag.Pos
	// Login is set where a DBLOGIN precedes the job.
	Login *Login
	Text  string
	// Assign is the clause form, whose outputs later statements can read.
	Assign *Hook
	List   *Pattern
	// Encrypt has the Password and the Key of an ENCRYPT PASSWORD.
	Encrypt  *Login
	Schedule Schedule
	Timeout  time.Duration
	OnError  ErrorPolicy
}
