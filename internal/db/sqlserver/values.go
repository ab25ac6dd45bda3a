package sqlserver

import (
	"database/sql"
	"database/sql/driver"
	"fmt"
	"strconv"
	"strings"
	"time"

	mssql "github.com/microsoft/go-mssqldb"

	"github.com/trailhook/trailhook/internal/convert"
	"github.com/trailhook/trailhook/trail/change"
)

// bound returns a value as the driver takes it. Decimals and times go as text, since the driver would round or clamp them.
func bound(t *change.Type, value change.Value) driver.Value {
	present := value.State == change.Present
	switch t.Class {
	case change.Int:
		number, _ := strconv.ParseInt(value.Data, 10, 64) // Conversion has checked it.
		return sql.NullInt64{Int64: number, Valid: present}
	case change.Float:
		number, _ := strconv.ParseFloat(value.Data, t.Bits)
		return sql.NullFloat64{Float64: number, Valid: present}
	case change.Bool:
		return sql.NullBool{Bool: value.Data == change.True, Valid: present}
	case change.Bytes:
		if !present {
			return []byte(nil)
		}
		return append([]byte{}, value.Data...)
	}
	return sql.NullString{String: serverText(t.Class, value.Data), Valid: present}
}

// serverText spells a time in the one way that no language setting changes.
func serverText(class change.Class, data string) string {
	if class == change.Instant && strings.HasSuffix(data, "+00") {
		data += ":00"
	}
	if class == change.Timestamp || class == change.Instant {
		return strings.Replace(data, " ", "T", 1)
	}
	return data
}

// Constant spells a value where SQL takes no parameter.
func Constant(t change.Type, data string) string {
	switch t.Class {
	case change.Bool:
		return map[string]string{change.False: "0", change.True: "1"}[data]
	case change.Bytes:
		return fmt.Sprintf("0x%x", data)
	}
	if _, err := strconv.ParseFloat(data, 64); err == nil && t.Numeric() {
		return data
	}
	return Literal(serverText(t.Class, data))
}

// parameters names the arguments p1, p2...
func parameters(types []change.Type, args change.Row) []any {
	all := make([]any, len(args))
	for i, arg := range args {
		all[i] = bound(&types[i], arg)
	}
	return all
}

// cell receives a column of a result in its canonical encoding.
type cell struct {
	// kind is the server's name for the column's type.
	kind  string
	value change.Value
}

// Scan implements sql.Scanner.
func (c *cell) Scan(from any) error {
	var data string
	switch from := from.(type) {
	case nil:
		c.value = change.Value{State: change.Null}
		return nil
	case string:
		data = from
	case int64:
		data = strconv.FormatInt(from, 10)
	case bool:
		data = map[bool]string{false: change.False, true: change.True}[from]
	case float64:
		data = string(convert.AppendFloat(nil, from, map[bool]int{false: 64, true: 32}[c.kind == "REAL"]))
	case time.Time:
		data = c.moment(from)
	case []byte:
		if data = string(from); c.kind == "UNIQUEIDENTIFIER" {
			var id mssql.UniqueIdentifier
			if err := id.Scan(from); err != nil {
				return err
			}
			data = strings.ToLower(id.String())
		}
	default:
		return fmt.Errorf("the driver has sent a %T", from)
	}
	c.value = change.Of(data)
	return nil
}

func (c *cell) moment(t time.Time) string {
	const clock = "15:04:05.9999999"
	switch c.kind {
	case "DATE":
		return t.Format(time.DateOnly)
	case "TIME":
		return t.Format(clock)
	case "DATETIMEOFFSET":
		return strings.Replace(t.Format("2006-01-02 "+clock+"-07:00"), "+00:00", "+00", 1)
	}
	return t.Format("2006-01-02 " + clock)
}

// fieldType describes a result's column by the name of its type, without the limits of text.
func fieldType(base string, precision, scale string) change.Type {
	t := TypeOf([]string{base, "-1", precision, scale, ""})
	switch {
	case t.Class == change.Text && !t.Padded:
		return convert.String
	case t.Class == change.Bytes:
		return convert.Binary
	case t.Class == change.Decimal:
		return convert.Number
	}
	return t
}
