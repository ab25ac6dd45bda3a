package filters

import (
	"maps"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/trailhook/trailhook/internal/convert"
	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/paramfile/ast"
	"github.com/trailhook/trailhook/trail/change"
)

// envKey compiles one key of @GETENV.
type envKey func(c *compiler) (Expr, error)

// julianEpoch is 1970-01-01 00:00 UTC as a Julian timestamp.
const julianEpoch = 210866760000000000

var envKeys = map[string]envKey{
	"GGHEADER COMMITTIMESTAMP": commitTime, "TRANSACTION TIMESTAMP": commitTime, "RECORD TIMESTAMP": commitTime,
	"GGHEADER OPTYPE":               aboutOperation(operationType),
	"GGHEADER BEFOREAFTERINDICATOR": imageName,
	"GGHEADER RECORDLENGTH":         ofRecord(integer, recordLength),
	"RECORD FILESEQNO":              position,
	"RECORD FILERBA":                ordinal, "RECORD CHANGE": ordinal,
	"TRANSACTION NAME": unknown, "TRANSACTION USERID": unknown, "TRANSACTION USERNAME": unknown, "RECORD ROWID": unknown,
	"GGENVIRONMENT GROUPDESCRIPTION": unknown, "GGENVIRONMENT DOMAINNAME": unknown,
	"DBENVIRONMENT DBNAME": databaseName, "GGFILEHEADER DBNAME": databaseName,
	"LASTERR DBERRNUM":   lastError(integer, errorNumber),
	"LASTERR SQLSTATE":   lastError(text, func(env *Env) string { return env.LastError.Code }),
	"LASTERR DBERRMSG":   lastError(text, func(env *Env) string { return env.LastError.Message }),
	"LASTERR OPTYPE":     lastError(text, func(env *Env) string { return operationType(env.Record) }),
	"LASTERR ERRTYPE":    lastError(text, func(env *Env) string { return map[bool]string{true: "DB", false: "MAP"}[env.LastError.FromDatabase] }),
	"GGHEADER TABLENAME": tableName, "GGHEADER OBJECTNAME": tableName,
	"GGHEADER LOGPOSITION": sequence, "GGHEADER LOGRBA": sequence, "TRANSACTION CSN": sequence, "RECORD RSN": sequence,
	"TRANSACTION XID": transactionID, "TRANSACTION TRANSACTIONID": transactionID,
	"RECORD POSITION":         position,
	"RECORD LOAD":             ofRecord(integer, func(r *change.Record) string { return map[bool]string{false: "0", true: "1"}[r.Txn.Load] }),
	"GGENVIRONMENT GROUPNAME": fixed(func(c *compiler) (string, error) { return strings.ToUpper(c.Group), nil }),
	"GGENVIRONMENT GROUPTYPE": fixed(func(c *compiler) (string, error) { return string(c.GroupKind), nil }),
	"GGENVIRONMENT HOSTNAME":  fixed(func(*compiler) (string, error) { return os.Hostname() }),
	"GGENVIRONMENT PROCESSID": fixed(func(c *compiler) (string, error) {
		c.uses.Varies = true
		return strconv.Itoa(os.Getpid()), nil
	}),
	"GGENVIRONMENT OSUSERNAME": fixed(func(*compiler) (string, error) {
		account, err := user.Current()
		if err != nil {
			return "", err
		}
		return account.Username, nil
	}),
	"LAG": lag(time.Second), "LAG SEC": lag(time.Second), "LAG MSEC": lag(time.Millisecond), "LAG MIN": lag(time.Minute),
	"JULIANTIMESTAMP": julianNow, "JULIANTIMESTAMP_PRECISE": julianNow,
}

func (c *compiler) getEnv(args []*ast.Expr) (Expr, error) {
	key, err := findEnvKey(args)
	if err != nil {
		return Expr{}, err
	}
	return key(c)
}

func findEnvKey(args []*ast.Expr) (envKey, error) {
	words := make([]string, len(args))
	for i, arg := range args {
		if arg.Kind != ast.String && arg.Kind != ast.Name {
			return nil, misused(arg.Pos, "@GETENV", "takes keys in quotes")
		}
		words[i] = strings.ToUpper(arg.Text)
	}
	if len(args) == 2 && words[0] == "OSVARIABLE" {
		return osVariable(args[1].Text), nil
	}
	name := strings.Join(words, " ")
	if key := envKeys[name]; key != nil {
		return key, nil
	}
	return nil, diag.Errorf(args[0].Pos, "the @GETENV key %.80s is not supported", name).
		Fix("%s", diag.Suggest(name, slices.Collect(maps.Keys(envKeys)), "see docs/expressions.md")).Rank(diag.Refusal)
}

func osVariable(name string) envKey {
	return func(c *compiler) (Expr, error) {
		if value, set := c.Env.Lookup(name); set {
			return constant(text, change.Of(value)), nil
		}
		return constant(text, null), nil
	}
}

func fixed(read func(*compiler) (string, error)) envKey {
	return func(c *compiler) (Expr, error) {
		value, err := read(c)
		return constant(text, change.Of(value)), err
	}
}

func ofRecord(t change.Type, read func(*change.Record) string) envKey {
	return func(c *compiler) (Expr, error) {
		c.uses.Varies = true
		return Expr{Type: t, Eval: func(env *Env) change.Value { return change.Of(read(env.Record)) }}, c.needsRow("this @GETENV")
	}
}

func aboutOperation(read func(*change.Record) string) envKey {
	return func(c *compiler) (Expr, error) {
		c.uses.Branches = true
		return ofRecord(text, read)(c)
	}
}

var (
	commitTime = ofRecord(convert.Clock, func(r *change.Record) string {
		return time.UnixMicro(r.Txn.Time).UTC().Format("2006-01-02 15:04:05.000000")
	})
	sequence      = ofRecord(convert.Number, func(r *change.Record) string { return strconv.FormatUint(r.Txn.Sequence, 10) })
	position      = ofRecord(integer, func(r *change.Record) string { return strconv.FormatUint(uint64(r.Txn.Position), 10) })
	ordinal       = ofRecord(integer, func(r *change.Record) string { return strconv.FormatUint(uint64(r.Ordinal), 10) })
	transactionID = ofRecord(convert.Number, func(r *change.Record) string { return strconv.FormatUint(r.Txn.ID, 10) })
)

func tableName(c *compiler) (Expr, error) {
	if err := c.needsRow("this @GETENV"); err != nil {
		return Expr{}, err
	}
	return constant(text, change.Of(c.Table.Name.String())), nil
}

func lag(unit time.Duration) envKey {
	return ofRecord(integer, func(r *change.Record) string {
		return strconv.FormatInt(int64(max(time.Since(time.UnixMicro(r.Txn.Time)), 0)/unit), 10)
	})
}

func julianNow(c *compiler) (Expr, error) {
	c.uses.Varies = true
	return Expr{Type: integer, Eval: func(*Env) change.Value {
		return change.Of(strconv.FormatInt(julianEpoch+time.Now().UnixMicro(), 10))
	}}, nil
}

// operationType uses GoldenGate's words, which SQL downstream matches exactly.
func operationType(record *change.Record) string {
	switch record.Kind {
	case change.Delete:
		return "DELETE"
	case change.Update:
		for i, old := range record.Before {
			if record.Table.Columns[i].Key && old.State != change.Missing && old != record.After[i] {
				return "PK UPDATE"
			}
		}
		return "SQL COMPUPDATE"
	}
	return "INSERT"
}

func imageName(c *compiler) (Expr, error) {
	c.uses.Varies, c.uses.Branches = true, true
	return Expr{Type: text, Eval: func(env *Env) change.Value {
		if env.Record.Kind == change.Delete || env.OldImage {
			return change.Of("BEFORE")
		}
		return change.Of("AFTER")
	}}, c.needsRow("this @GETENV")
}

func recordLength(record *change.Record) string {
	length := 0
	for _, value := range record.Image() {
		length += len(value.Data)
	}
	return strconv.Itoa(length)
}

// unknown is for what the source's log does not record.
func unknown(*compiler) (Expr, error) { return constant(text, null), nil }

func databaseName(c *compiler) (Expr, error) {
	if err := c.needsRow("this @GETENV"); err != nil {
		return Expr{}, err
	}
	return constant(text, change.Of(c.Table.Database)), nil
}

func lastError(t change.Type, read func(*Env) string) envKey {
	return func(c *compiler) (Expr, error) {
		c.uses.Varies = true
		return Expr{Type: t, Eval: func(env *Env) change.Value {
			if env.LastError == nil {
				return null
			}
			return change.Of(read(env))
		}}, nil
	}
}

// errorNumber is the server's own number, or else the SQLSTATE if that is all digits, or else that of its class.
func errorNumber(env *Env) string {
	code := env.LastError.Code
	if code == diag.CodeNoRow {
		return "100"
	} else if env.LastError.Number != 0 {
		return strconv.Itoa(env.LastError.Number)
	}
	number, err := strconv.Atoi(code)
	if err != nil {
		number, _ = strconv.Atoi(code[:min(2, len(code))] + "000")
	}
	return strconv.Itoa(number)
}
