package mysql

import (
	"context"

	"github.com/trailhook/trailhook/internal/db"
	"github.com/trailhook/trailhook/internal/db/mysql/ddl"
	"github.com/trailhook/trailhook/trail/change"
)

// Routines implements db.Calls.
func (c *Conn) Routines(ctx context.Context, name string) ([]*db.Routine, error) {
	routines, parameters := "ROUTINE_SCHEMA NOT IN "+systemSchemas, "SPECIFIC_SCHEMA NOT IN "+systemSchemas
	if name != "" {
		routines, parameters = "LOWER(ROUTINE_NAME) = LOWER("+Literal(name)+")", "LOWER(SPECIFIC_NAME) = LOWER("+Literal(name)+")"
	}
	rows, err := c.Rows(ctx, "SELECT ROUTINE_SCHEMA, ROUTINE_NAME, ROUTINE_TYPE, DTD_IDENTIFIER, ROUTINE_SCHEMA = DATABASE(), ROUTINE_SCHEMA IN "+systemSchemas+
		" FROM information_schema.ROUTINES WHERE ROUTINE_TYPE IN ('PROCEDURE', 'FUNCTION') AND "+routines+" ORDER BY 1, 2, 3")
	if err != nil {
		return nil, err
	}
	all, byName := make([]*db.Routine, len(rows)), map[[3]string]*db.Routine{}
	for i, row := range rows {
		all[i] = &db.Routine{Schema: row[0], Name: row[1], Procedure: row[2] == "PROCEDURE", Returns: row[3], Visible: row[4] == "1", System: row[5] == "1"}
		byName[[3]string(row)] = all[i]
	}
	rows, err = c.Rows(ctx, `SELECT SPECIFIC_SCHEMA, SPECIFIC_NAME, ROUTINE_TYPE, PARAMETER_NAME, PARAMETER_MODE, DTD_IDENTIFIER, CHARACTER_SET_NAME
		FROM information_schema.PARAMETERS WHERE ORDINAL_POSITION > 0 AND `+parameters+" ORDER BY ORDINAL_POSITION")
	for _, row := range rows {
		if routine := byName[[3]string(row)]; routine != nil {
			t := ddl.TypeOf(row[5], row[6])
			if t.Class == change.JSON {
				t.Precision = 0 // A hook's values are always bound.
			}
			routine.Params = append(routine.Params, db.Param{Name: row[3], In: row[4] != "OUT", Out: row[4] == "OUT" || row[4] == "INOUT", Type: t})
		}
	}
	return all, err
}

// Invocation implements db.Calls. Every input is supplied, since none can have a default.
func (c *Conn) Invocation(routine *db.Routine, _ []bool) db.Template {
	sql, text, end := db.Template{Routine: routine}, "SELECT ", " AS "+Quote(routine.Name)
	if routine.Procedure {
		text, end = "CALL ", ""
	}
	text += Quote(routine.Schema, routine.Name) + "("
	inputs := 0
	for _, param := range routine.Params {
		index := noArgument
		if param.In {
			index, inputs = inputs, inputs+1
		}
		sql.Parts, sql.Params, text = append(sql.Parts, text), append(sql.Params, index), ","
	}
	if len(routine.Params) > 0 {
		text = ""
	}
	sql.Parts = append(sql.Parts, text+")"+end)
	return sql
}
