package mysql

import (
	"context"
	"slices"
	"strings"

	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/internal/db/mysql/ddl"
	"github.com/trailhook/trailhook/trail/change"
)

var harmless = strings.Fields(db.SharedWords + `xor recursive lateral div mod is interval limit row index key regexp rlike
	group_concat bit_and bit_or bit_xor json_arrayagg json_objectagg if ifnull ceil truncate pow ln log2 crc32
	lcase ucase substr substring_index mid length char_length character_length octet_length lpad rpad repeat locate instr position field elt find_in_set
	ord hex unhex conv bin md5 sha sha1 sha2 to_base64 from_base64 strcmp regexp_like regexp_instr regexp_replace regexp_substr uuid_to_bin bin_to_uuid
	inet_aton inet_ntoa inet6_aton inet6_ntoa now curdate curtime current_date current_timestamp utc_date utc_timestamp date timestamp quarter week
	dayofweek dayofmonth dayofyear weekday hour minute second extract date_add date_sub adddate subdate timediff timestampadd timestampdiff date_format str_to_date
	last_day unix_timestamp from_unixtime convert_tz to_days json_extract json_unquote json_length json_contains json_keys json_type json_valid json_quote`)

var stateful = strings.Fields("@ into for lock procedure nextval currval information_schema performance_schema")

func (c *Conn) judge(ctx context.Context, call *db.Call, sql string) error {
	if call.Select = ddl.Split(sql, ddl.Mode{}).Is("SELECT", "WITH", "(", "TABLE") && len(call.Outputs) > 0; !call.Select {
		call.Reason = "it is not a plain query"
		return nil
	}
	lexicon := db.Lexicon{
		Split:    func(sql string) []string { return ddl.Split(sql, ddl.Mode{}).Rest },
		Unquote:  func(token string) string { return (&ddl.Words{Rest: []string{token}}).Name() },
		Harmless: harmless, Stateful: stateful, Find: c.relations,
	}
	return lexicon.Judge(ctx, call, sql)
}

// relations looks in the default database and those that are among the names. A stored function may have taken a built-in one's name.
func (c *Conn) relations(ctx context.Context, names []string) (found []db.Relation, err error) {
	for i, name := range names {
		names[i] = Literal(name)
	}
	list := "(" + strings.Join(names, ", ") + ")"
	in := func(schema, name string) string {
		return "(" + schema + " = DATABASE() OR LOWER(" + schema + ") IN " + list + ") AND LOWER(" + name + ") IN " + list
	}
	rows, err := c.Rows(ctx, "SELECT TABLE_SCHEMA, TABLE_NAME, TABLE_TYPE FROM information_schema.TABLES WHERE "+in("TABLE_SCHEMA", "TABLE_NAME")+" ORDER BY 1, 2")
	for _, row := range rows {
		next := db.Relation{Name: change.Name{Schema: row[0], Table: row[1]}}
		if row[2] == "BASE TABLE" {
			next.Number = c.tableNumber(next.Name)
		} else if row[2] == "VIEW" && err == nil {
			next.Body, err = c.Text(ctx, "SELECT VIEW_DEFINITION FROM information_schema.VIEWS WHERE TABLE_SCHEMA = "+Literal(row[0])+" AND TABLE_NAME = "+Literal(row[1]))
		}
		found = append(found, next)
	}
	if err != nil {
		return nil, err
	}
	rows, err = c.Rows(ctx, "SELECT ROUTINE_SCHEMA, ROUTINE_NAME FROM information_schema.ROUTINES WHERE ROUTINE_TYPE = 'FUNCTION' AND "+in("ROUTINE_SCHEMA", "ROUTINE_NAME"))
	for _, row := range rows {
		if slices.Contains(harmless, strings.ToLower(row[1])) {
			found = append(found, db.Relation{Name: change.Name{Schema: row[0], Table: row[1]}})
		}
	}
	return found, err
}
