package mysql

import (
	"bytes"
	"context"
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strings"

	driver "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/trailhook/trailhook/internal/convert"
	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/internal/db/mysql/ddl"
	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/trail/change"
)

// The set form of a lookup runs the query as a subquery of a JSON_TABLE of inputs. MariaDB has no LATERAL, and
// a subquery yields one value, so that value is the input's number and the outputs in hex, with commas between.

var (
	// unpackable are the words that could refer to the select list, which packing replaces.
	unpackable = []string{"DISTINCT", "DISTINCTROW", "UNION", "EXCEPT", "INTERSECT", "GROUP", "HAVING", "WINDOW", "OFFSET", "FETCH"}
	// elements gives a JSON_TABLE's type for the classes of input that can be passed.
	elements = map[change.Class]string{change.Int: "BIGINT", change.Text: "JSON"}
	packable = []change.Class{change.Int, change.Decimal, change.Text, change.Bytes, change.JSON, change.Date, change.Timestamp, change.Instant, change.Interval}
)

// addSetForm gives a pure query a set form, if it has a simple shape and the server would still use its indexes.
func (c *Conn) addSetForm(ctx context.Context, call *db.Call, sql db.Template, fields []field) error {
	columns := []string{"trailhook_number FOR ORDINALITY"}
	for i, input := range call.Inputs {
		if elements[input.Class] == "" || input.Unsigned {
			return nil
		}
		columns = append(columns, fmt.Sprintf("trailhook_%d %s PATH '$[%[1]d]'", i, elements[input.Class]))
	}
	query := packed(sql.Render(func(i int) string {
		if call.Inputs[i].Class == change.Text {
			return fmt.Sprintf("JSON_UNQUOTE(NULLIF(CONCAT(trailhook_%d), 'null'))", i) // Like a bound value, it takes on a column's collation.
		}
		return fmt.Sprintf("trailhook_%d", i)
	}), call.Outputs, fields)
	if query == "" || len(call.Inputs) == 0 {
		return nil
	}
	set := &db.Statement{
		SQL:    "SELECT (" + query + ") FROM JSON_TABLE(" + Placeholder(0) + ", '$[*]' COLUMNS (" + strings.Join(columns, ", ") + ")) trailhook_in",
		Inputs: []change.Type{convert.String}, Outputs: append([]db.Field{{Type: convert.Integer}}, call.Outputs...), Packed: true,
	}
	steps, err := c.Rows(ctx, "EXPLAIN /*!80000 FORMAT=TRADITIONAL */ "+strings.Replace(set.SQL, Placeholder(0), "'[[]]'", 1))
	if diag.IsTransient(err) {
		return err
	}
	scans := func(step []string) bool {
		return !slices.Contains(step, "trailhook_in") && (slices.Contains(step[3:5], "ALL") || slices.Contains(step[3:5], "index"))
	}
	if err == nil && !slices.ContainsFunc(steps, scans) {
		call.Set, call.Pack = set, func(inputs []change.Row) change.Row { return change.Row{change.Of(packInputs(call.Inputs, inputs))} }
	}
	return nil
}

// packed rewrites a query to yield one value, or returns "" if that could change its meaning.
func packed(query string, outputs []db.Field, fields []field) string {
	items, rest, ok := splitSelect(ddl.Syntax.Lex(query))
	if !ok || len(items) != len(outputs) {
		return ""
	}
	words := ddl.Split(rest, ddl.Mode{})
	parts := []string{"trailhook_number"}
	for i, item := range items {
		expression, aliased := withoutAlias(item, outputs[i].Name)
		mentioned := slices.ContainsFunc(words.Rest, func(word string) bool { return strings.EqualFold(strings.Trim(word, "`\""), outputs[i].Name) })
		if !slices.Contains(packable, outputs[i].Type.Class) || fields[i].kind == driver.MYSQL_TYPE_BIT || aliased && mentioned || strings.HasSuffix(expression, "*") {
			return ""
		} else if outputs[i].Type.Class != change.Bytes {
			expression = "CONVERT(" + expression + " USING utf8mb4)"
		}
		parts = append(parts, "IFNULL(HEX("+expression+"), 'n')")
	}
	if orderedByNumber.MatchString(strings.Join(words.Rest, " ")) {
		return ""
	}
	if !slices.ContainsFunc(words.Rest, func(word string) bool { return strings.EqualFold(word, "LIMIT") }) {
		rest += "\nLIMIT 1"
	} else if !endsWithOneRow.MatchString(rest) {
		return ""
	}
	return "SELECT CONCAT_WS(',', " + strings.Join(parts, ", ") + ") " + rest
}

var (
	orderedByNumber = regexp.MustCompile(`(?i) BY (.* , )?\d`)
	endsWithOneRow  = regexp.MustCompile(`(?i)\sLIMIT\s+1\s*$`)
)

// splitSelect returns the tokens of each item of a select list, and the text from FROM on.
func splitSelect(tokens []string) (items [][]string, rest string, ok bool) {
	start := slices.IndexFunc(tokens, func(token string) bool { return !db.Blank(token) })
	if !strings.EqualFold(tokens[start], "SELECT") {
		return nil, "", false
	}
	items = [][]string{nil}
	depth := 0
	for i := start + 1; i < len(tokens); i++ {
		token := tokens[i]
		depth += map[string]int{"(": 1, ")": -1}[token]
		switch {
		case depth == 0 && slices.Contains(unpackable, strings.ToUpper(token)) || strings.HasPrefix(token, "/*!") || strings.HasPrefix(token, "/*M!"):
			return nil, "", false
		case rest != "":
		case depth == 0 && strings.EqualFold(token, "FROM"):
			rest = strings.Join(tokens[i:], "")
		case depth == 0 && token == ",":
			items = append(items, nil)
		default:
			items[len(items)-1] = append(items[len(items)-1], token)
		}
	}
	return items, rest, true
}

func withoutAlias(item []string, name string) (expression string, aliased bool) {
	trim := func() {
		for len(item) > 0 && db.Blank(item[len(item)-1]) {
			item = item[:len(item)-1]
		}
	}
	trim()
	whole := item
	if (&ddl.Words{Rest: item[len(item)-1:]}).Name() == name {
		item = item[:len(item)-1]
		if trim(); len(item) > 0 && strings.EqualFold(item[len(item)-1], "AS") {
			return strings.Join(item[:len(item)-1], ""), true
		} else if len(item) > 0 && item[len(item)-1] != "." {
			return strings.Join(item, ""), true
		}
	}
	return strings.Join(whole, ""), false
}

func packInputs(types []change.Type, inputs []change.Row) string {
	out := []byte{'['}
	for _, input := range inputs {
		out = append(out, '[')
		for i, value := range input {
			switch {
			case value.State != change.Present:
				out = append(out, "null"...)
			case types[i].Class == change.Int:
				out = append(out, value.Data...)
			default:
				out = AppendJSONString(out, value.Data)
			}
			out = append(out, ',')
		}
		out = append(out[:len(out)-1], "],"...)
	}
	return db.Own(append(out[:len(out)-1], ']'))
}

// unpack adds the row that a packed value holds, unless its query has found none.
func (c *Conn) unpack(op *db.Op, message []byte) error {
	s, in := &c.session, Reader{Rest: message[1:]}
	if in.Uint(1) != 0 {
		return nil
	}
	outputs, rest := op.Statement.Outputs, in.Text()
	row := s.rows.Row(len(outputs))
	for i := range row {
		var part []byte
		var err error
		if part, rest, _ = bytes.Cut(rest, []byte{','}); i == 0 {
			row[i] = change.Of(s.rows.Keep(part))
		} else if string(part) == "n" {
			row[i].State = change.Null
		} else if s.scratch, err = hex.AppendDecode(s.scratch[:0], part); err != nil {
			return errMalformed
		} else {
			row[i] = change.Of(canonical(outputs[i].Type.Class, s.rows.Keep(s.scratch)))
		}
	}
	op.Result.Rows = append(op.Result.Rows, row)
	return nil
}

// canonical turns the server's text of a value into the canonical encoding.
func canonical(class change.Class, text string) string {
	switch class {
	case change.Int, change.Decimal:
		return withoutFill(text)
	case change.Timestamp, change.Instant, change.Interval:
		if strings.Contains(text, ".") {
			text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
		}
		if class == change.Instant {
			return text + "+00"
		}
	}
	return text
}
