package postgres

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/trailhook/trailhook/internal/diag"
)

var quotedValue = regexp.MustCompile(`(?s)".*"|0x[0-9a-f]{2}`)

// Classify turns a driver's error into a *diag.Fault, and marks those that a retry can cure.
func Classify(err error) error {
	if err == nil {
		return nil
	}
	failure, answered := errors.AsType[*pgconn.PgError](err)
	if !answered {
		return diag.Transient(fmt.Errorf("the connection was lost: %w", err))
	}
	fault := &diag.Fault{Code: failure.Code, Message: failure.Message, Column: failure.ColumnName, Constraint: failure.ConstraintName}
	if pgerrcode.IsDataException(failure.Code) {
		fault.Message = quotedValue.ReplaceAllString(fault.Message, "(a value)")
	}
	switch failure.Code {
	case pgerrcode.SerializationFailure, pgerrcode.DeadlockDetected, pgerrcode.TooManyConnections, pgerrcode.AdminShutdown,
		pgerrcode.CrashShutdown, pgerrcode.CannotConnectNow, pgerrcode.LockNotAvailable:
		// A routine can raise any code, and one that it raises would come back on every try.
		if failure.Routine != "exec_stmt_raise" {
			return diag.Transient(fault)
		}
	case pgerrcode.UndefinedTable, pgerrcode.UndefinedFunction, pgerrcode.UndefinedColumn, pgerrcode.UndefinedObject, pgerrcode.InvalidSchemaName:
		fault.Missing = true
	case pgerrcode.InvalidTransactionTermination:
		fault.Remedy = "a hook runs inside Trailhook's transaction: take COMMIT and ROLLBACK out of the routine"
	case pgerrcode.ReadOnlySQLTransaction:
		fault.Remedy = "an Extract's hook may write only with DBOP, and a standby never"
	case pgerrcode.InsufficientPrivilege:
		fault.Remedy = "grant the privilege to Trailhook's login"
	case pgerrcode.IndeterminateDatatype, pgerrcode.AmbiguousParameter:
		fault.Remedy = "give the placeholder a type, as in :name::text"
	}
	if strings.EqualFold(failure.SeverityUnlocalized, "FATAL") && (pgerrcode.IsConnectionException(failure.Code) || strings.HasPrefix(failure.Code, "25P")) {
		return diag.Transient(fault)
	}
	return fault
}
