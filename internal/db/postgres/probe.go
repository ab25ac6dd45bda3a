package postgres

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/trailhook/trailhook/internal/db"
)

// activeWords write, lock, run SQL that can't be seen, or use the session.
var activeWords = strings.Fields(`insert update delete merge truncate copy create alter drop grant revoke lock share execute do set reset notify listen
	refresh cluster reindex analyze comment current_setting`)

// Probe implements db.Prober. It holds every word of the SQL, and of each routine that it may call, against the catalog.
func (c *Conn) Probe(ctx context.Context, sql string) (reads db.TableSet, harmless bool, err error) {
	seen := map[string]bool{}
	for queue := []string{sql}; len(queue) > 0; queue = queue[1:] {
		var words, called []string
		tokens := slices.DeleteFunc(db.UsualSyntax.Lex(queue[0]), db.Blank)
		for i, token := range tokens {
			word := strings.ToLower(strings.Trim(token, `"`))
			if slices.Contains(activeWords, word) {
				return reads, false, nil
			} else if words = append(words, word); i+1 < len(tokens) && tokens[i+1] == "(" {
				called = append(called, word)
			}
		}
		found, err := c.lookUpWords(ctx, words, called)
		if err != nil {
			return reads, false, err
		}
		for _, meaning := range found {
			if reads.Merge(c.tableSet(meaning.Ancestors)); meaning.Opaque {
				return reads, false, nil
			} else if meaning.Body != "" && !seen[meaning.Body] {
				seen[meaning.Body], queue = true, append(queue, meaning.Body)
			}
		}
	}
	return reads, true, nil
}

// meaning is a table, a routine with a Body, or something that can't be looked into.
type meaning struct {
	Opaque    bool
	Body      string
	Ancestors []uint32
}

func (c *Conn) lookUpWords(ctx context.Context, words, called []string) ([]meaning, error) {
	lists, err := json.Marshal([][]string{append(words, ""), append(called, "")})
	if err != nil {
		return nil, err
	}
	return Query[meaning](ctx, c, `SELECT relkind NOT IN ('r', 'p') OR relrowsecurity OR relpersistence = 't' AS opaque, '' AS body, `+ancestorsSQL+` AS ancestors
			FROM pg_class t WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND t.oid >= 16384 AND $1::jsonb -> 0 ? lower(relname)
		UNION ALL SELECT CASE WHEN p.oid < 16384 THEN provolatile = 'v' AND proname !~ '^(pg_sleep|random|clock_timestamp|timeofday|gen_random_uuid)' OR proname ~ '_to_xml'
				ELSE lanname NOT IN ('sql', 'plpgsql') AND provolatile <> 'i' OR prokind = 'a' END,
			CASE WHEN p.oid >= 16384 AND lanname IN ('sql', 'plpgsql') THEN concat(prosrc, ' ', pg_get_function_sqlbody(p.oid), ' ', pg_get_expr(proargdefaults, 0)) ELSE '' END, NULL
			FROM pg_proc p JOIN pg_language l ON l.oid = prolang WHERE $1::jsonb -> 1 ? lower(proname)`, string(lists))
}
