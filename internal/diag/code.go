package diag

import (
	"errors"
	"fmt"
)

// The SQLSTATE codes that Trailhook's own checks use, so that one REPERROR covers them and the server's.
const (
	CodeNoRow       = "02000"
	CodeManyRows    = "21000"
	CodeTooLong     = "22001"
	CodeOutOfRange  = "22003"
	CodeBadTime     = "22008"
	CodeBadText     = "22021"
	CodeBadValue    = "22P02"
	CodeDuplicate   = "23505"
	CodeTimeout     = "57014"
	CodeUnavailable = "TH001"
	CodeHookLimit   = "TH002"
	CodeEvent       = "TH003"
	CodeSkipped     = "TH004"
	CodeReturned    = "TH005"
)

// Fault is what went wrong with one row or call. Its texts never hold a row's values.
type Fault struct {
	Code string
	// Number and State are the server's own error number and SQLSTATE, where it has such beside Code.
	Number int
	State  string
	// Column and Constraint are set where they are known.
	Column, Constraint string
	// Parameter is the statement's parameter that was refused, from 1, or zero.
	Parameter int
	// Row is the row of a bulk load that was refused, from 1, or zero.
	Row     int
	Message string
	Remedy  string
	// Missing means that the statement names an object that does not exist.
	Missing bool
}

// Faultf returns a Fault.
func Faultf(code, format string, args ...any) *Fault {
	return &Fault{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Fix sets the remedy and returns f.
func (f *Fault) Fix(format string, args ...any) *Fault {
	f.Remedy = fmt.Sprintf(format, args...)
	return f
}

func (f *Fault) Error() string {
	if f.Number != 0 {
		return fmt.Sprintf("%s (SQLSTATE %s, error %d)", f.Message, f.Code, f.Number)
	}
	return f.Message + " (SQLSTATE " + f.Code + ")"
}

// FaultOf returns the Fault in err, or an empty one.
func FaultOf(err error) *Fault {
	if fault, ok := errors.AsType[*Fault](err); ok {
		return fault
	}
	return &Fault{}
}

type missingError struct{ error }

func (e missingError) Unwrap() error { return e.error }

// Missing marks a problem as being about something that does not exist in the database, and returns it.
func (p *Problem) Missing() *Problem {
	p.Cause = missingError{p.Cause}
	return p
}

// IsMissing reports whether err was so marked, or is the server's word for the same.
func IsMissing(err error) bool {
	_, marked := errors.AsType[missingError](err)
	return marked || FaultOf(err).Missing
}

type transientError struct{ error }

func (e transientError) Unwrap() error { return e.error }

// Transient marks an error that trying again can cure, such as a lost connection or a deadlock.
func Transient(err error) error { return transientError{err} }

type awaitingError struct {
	error
	what string
}

func (e awaitingError) Unwrap() error { return e.error }

// Awaiting adds to a transient error what will cure it.
func Awaiting(what string, err error) error { return awaitingError{err, what} }

// Awaited returns what Awaiting was told, or "".
func Awaited(err error) string {
	awaiting, _ := errors.AsType[awaitingError](err)
	return awaiting.what
}

// IsTransient reports whether err was so marked.
func IsTransient(err error) bool {
	_, ok := errors.AsType[transientError](err)
	return ok
}
