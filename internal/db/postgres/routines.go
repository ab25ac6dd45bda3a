package postgres

import (
	"context"
	"strconv"

	"github.com/trailhook/trailhook/internal/db"
)

type routineRow struct {
	Schema, Name, Returns                  string
	Visible, System, Procedure, ReturnsSet bool
	Defaults                               int
	Types                                  []uint32
	Modes, Names                           []string
}

// Routines implements db.Calls.
func (c *Conn) Routines(ctx context.Context, name string) ([]*db.Routine, error) {
	rows, err := Query[routineRow](ctx, c, `SELECT nspname AS schema, proname AS name, pg_function_is_visible(p.oid) AS visible,
			p.oid < 16384 OR EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e') AS system,
			prokind = 'p' AS procedure, pg_get_function_result(p.oid) AS returns, proretset AS returnsset, pronargdefaults AS defaults,
			coalesce(proallargtypes, proargtypes::oid[])::int8[] AS types, proargmodes AS modes, proargnames AS names
		FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace
		WHERE prokind IN ('f', 'p') AND prorettype NOT IN ('trigger'::regtype, 'event_trigger'::regtype)
			AND CASE WHEN $1 = '' THEN p.oid >= 16384 ELSE lower(proname) = lower($1) END ORDER BY 1, 2, p.oid`, name)
	if err != nil {
		return nil, err
	}
	routines := make([]*db.Routine, len(rows))
	for i, row := range rows {
		if routines[i], err = c.routine(ctx, row); err != nil {
			return nil, err
		}
	}
	return routines, nil
}

func (c *Conn) routine(ctx context.Context, row routineRow) (*db.Routine, error) {
	routine := &db.Routine{
		Schema: row.Schema, Name: row.Name, Visible: row.Visible, System: row.System,
		Procedure: row.Procedure, Returns: row.Returns, ReturnsSet: row.ReturnsSet,
	}
	var inputs []int
	for i, oid := range row.Types {
		t, err := c.TypeOf(ctx, oid, -1)
		if err != nil {
			return nil, err
		}
		param := db.Param{In: true, Type: t.Type, Cast: t.Declared}
		if i < len(row.Modes) {
			mode := row.Modes[i]
			param.In, param.Out, param.Variadic = mode != "o" && mode != "t", mode != "i" && mode != "v", mode == "v"
		}
		if param.In {
			inputs = append(inputs, i)
		}
		if i < len(row.Names) {
			param.Name = row.Names[i]
		}
		if param.Unnamed = param.Name == ""; param.Unnamed && param.In {
			param.Name = "p" + strconv.Itoa(len(inputs))
		}
		routine.Params = append(routine.Params, param)
	}
	for _, i := range inputs[len(inputs)-row.Defaults:] {
		routine.Params[i].Optional = true
	}
	return routine, nil
}

// Invocation implements db.Calls. Arguments go by position up to the first that is left out, then by name.
func (c *Conn) Invocation(routine *db.Routine, supplied []bool) db.Template {
	text := "SELECT * FROM "
	if routine.Procedure {
		text = "CALL "
	}
	text += Quote(routine.Schema, routine.Name) + "("
	var sql db.Template
	separator, byName := "", false
	for i, param := range routine.Params {
		if !supplied[i] && (param.In || !routine.Procedure) {
			byName = byName || param.In
			continue
		}
		text, separator = text+separator, ", "
		if param.Variadic {
			text += "VARIADIC "
		}
		if byName {
			text += Quote(param.Name) + " => "
		}
		if supplied[i] {
			sql.Parts, sql.Params, text = append(sql.Parts, text), append(sql.Params, len(sql.Params)), ""
		} else {
			text += "NULL"
		}
		text += "::" + param.Cast
	}
	sql.Parts = append(sql.Parts, text+")")
	return sql
}
