package db

import (
	"context"
	"slices"
	"strings"
	"unicode"

	"github.com/trailhook/trailhook/trail/change"
)

// Lexicon judges queries for a server that shows no parse tree. Every word is held against the catalog:
// one that names a table counts as reading it, and one that names a view as reading what the view's own words name.
type Lexicon struct {
	// Split returns a text's tokens without space and comments, and Unquote the name that one stands for.
	Split   func(sql string) []string
	Unquote func(token string) string
	// Harmless are the words before a parenthesis that depend on nothing but what is inside it, or on the clock.
	// Stateful are those that lock, write, or read the session or the server. Both are in lower case.
	Harmless, Stateful []string
	// Find returns what some names, in lower case, can mean.
	Find func(ctx context.Context, names []string) ([]Relation, error)
}

// Relation is a table if it has a Number for a TableSet, a view if it has a Body, and otherwise opaque.
type Relation struct {
	Name   change.Name
	Number int
	Body   string
}

// SharedWords are harmless in every engine.
const SharedWords = `select from where join on using and or not in exists any all some as by having union except intersect distinct case when then else between like over with
	decimal char binary datetime time count sum avg min max row_number rank dense_rank lag lead first_value last_value nullif coalesce isnull greatest least cast convert
	abs ceiling floor round sign power sqrt exp log log10 concat concat_ws lower upper trim ltrim rtrim left right substring replace reverse format ascii soundex
	year month day datediff json_value json_object json_array `

// Judge decides whether a query is pure, and what it reads.
func (l *Lexicon) Judge(ctx context.Context, call *Call, sql string) error {
	var reads TableSet
	seen := map[change.Name]bool{}
	for queue := []string{sql}; len(queue) > 0; queue = queue[1:] {
		var names []string
		if names, call.Reason = l.names(queue[0]); call.Reason != "" {
			return nil
		}
		found, err := l.Find(ctx, names)
		if err != nil {
			return err
		}
		for _, relation := range found {
			switch {
			case seen[relation.Name]:
			case relation.Body != "":
				queue = append(queue, relation.Body)
			case relation.Number != 0:
				reads.Add(relation.Number)
				call.Tables = append(call.Tables, relation.Name.String())
			default:
				call.Reason = "it names " + relation.Name.String() + ", which may read or change anything"
				return nil
			}
			seen[relation.Name] = true
		}
	}
	call.Pure, call.Reads = true, reads
	return nil
}

// names returns a query's words, or else what makes it opaque.
func (l *Lexicon) names(sql string) (names []string, reason string) {
	tokens := l.Split(sql)
	for i, token := range tokens {
		name, first := strings.ToLower(l.Unquote(token)), []rune(token)[0]
		isWord := unicode.IsLetter(first) || first == '_' || len(token) > 1 && !strings.ContainsRune("':", first)
		switch {
		case first != '\'' && slices.Contains(l.Stateful, name):
			return nil, "it locks rows, writes, or uses the state of the session or the server"
		case !isWord:
		case i+1 < len(tokens) && tokens[i+1] == "(" && (i > 0 && tokens[i-1] == "." || !slices.Contains(l.Harmless, strings.ToLower(token))):
			return nil, "it calls " + name + ", which may read or change anything"
		default:
			names = append(names, name)
		}
	}
	return append(names, ""), ""
}
