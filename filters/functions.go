package filters

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/paramfile/ast"
)

// Past its least number, a function takes any number of arguments, or further pairs.
const (
	many  = math.MaxInt
	pairs = math.MaxInt - 1
)

type function struct {
	least, most int
	// form shows the arguments.
	form    string
	compile func(*compiler, []*ast.Expr) (Expr, error)
}

var functions map[string]function

// The table is filled here because its entries compile their arguments through it.
func init() {
	trim := func(cut func(string, string) string) func(*compiler, []*ast.Expr) (Expr, error) {
		return rewrites(func(data string) string { return cut(data, " ") })
	}
	functions = map[string]function{
		"@AFTER":       {1, 1, "column", (*compiler).after},
		"@BEFORE":      {1, 1, "column", (*compiler).before},
		"@BEFOREAFTER": {1, 1, "column", (*compiler).beforeAfter},
		"@BINARY":      {1, 1, "text", (*compiler).asBinary},
		"@BINTOHEX":    {1, 1, "bytes", (*compiler).binToHex},
		"@CALL":        {1, many, "routine, argument, ...", (*compiler).call},
		"@CASE":        {3, many, "value, test, result, ... [, default]", (*compiler).caseOf},
		"@COALESCE":    {2, many, "value, value, ...", (*compiler).coalesce},
		"@COLSTAT":     {1, 1, "NULL | MISSING | INVALID", (*compiler).colStat},
		"@COLTEST":     {2, 5, "value, PRESENT | NULL | MISSING | INVALID, ...", (*compiler).colTest},
		"@COMPUTE":     {1, 1, "expression", (*compiler).same},
		"@DATE":        {3, pairs, "'output format', 'input format', value, ...", (*compiler).date},
		"@DATEDIFF":    {3, 3, "'DD' | 'SS', earlier, later", (*compiler).dateDiff},
		"@DATENOW":     {0, 0, "", (*compiler).dateNow},
		"@DBFUNCTION":  {1, 1, "'sql expression'", (*compiler).dbFunction},
		"@EVAL":        {2, many, "condition, result, ... [, default]", (*compiler).eval},
		"@GETENV":      {1, 4, "'group', 'key'", (*compiler).getEnv},
		"@GETVAL":      {1, 1, "id.output", (*compiler).getVal},
		"@HEXTOBIN":    {1, 1, "text", (*compiler).hexToBin},
		"@HIGHVAL":     {0, 1, "[length]", filled("@HIGHVAL", "\xff")},
		"@HMAC":        {2, 2, "value, 'VARIABLE'", (*compiler).hmac},
		"@IF":          {3, 3, "condition, value, other value", (*compiler).eval},
		"@JSONVAL":     {2, 2, "document, '$.path[0]'", (*compiler).jsonVal},
		"@LOWVAL":      {0, 1, "[length]", filled("@LOWVAL", "\x00")},
		"@NUMBIN":      {1, 1, "bytes", (*compiler).numBin},
		"@NUMSTR":      {1, 1, "text", (*compiler).numStr},
		"@OGG_SHA1":    {1, 1, "value", (*compiler).sha1},
		"@RANGE":       {2, many, "bucket, buckets [, column, ...]", (*compiler).inRange},
		"@REGEX":       {2, 2, "text, 'pattern'", (*compiler).regex},
		"@REGEXSUB":    {3, 3, "text, 'pattern', replacement", (*compiler).regexSub},
		"@SHA256":      {1, 1, "value", (*compiler).sha256},
		"@STRCAT":      {1, many, "text, ...", (*compiler).strCat},
		"@STRCMP":      {2, 2, "text, text", (*compiler).strCmp},
		"@STREQ":       {2, 2, "text, text", (*compiler).strEq},
		"@STREXT":      {3, 3, "text, first, last", (*compiler).strExt},
		"@STRFIND":     {2, 3, "text, part [, from]", (*compiler).strFind},
		"@STRLEN":      {1, 1, "text", (*compiler).strLen},
		"@STRLOW":      {1, 1, "text", rewrites(strings.ToLower)},
		"@STRLTRIM":    {1, 1, "text", trim(strings.TrimLeft)},
		"@STRNCAT":     {2, pairs, "text, length, ...", (*compiler).strNCat},
		"@STRNCMP":     {3, 3, "text, text, length", (*compiler).strCmp},
		"@STRNUM":      {2, 3, "number, LEFT | LEFTSPACE | RIGHT | RIGHTZERO [, length]", (*compiler).strNum},
		"@STRRTRIM":    {1, 1, "text", trim(strings.TrimRight)},
		"@STRSUB":      {3, pairs, "text, find, replacement, ...", (*compiler).strSub},
		"@STRTRIM":     {1, 1, "text", trim(strings.Trim)},
		"@STRUP":       {1, 1, "text", rewrites(strings.ToUpper)},
		"@TOKEN":       {1, 1, "'name'", (*compiler).token},
		"@VALONEOF":    {2, many, "value, choice, ...", (*compiler).oneOf},
	}
}

// Check finds what is wrong with an expression whatever table it meets.
func Check(tree *ast.Expr) diag.List {
	var problems diag.List
	for node := range tree.Walk() {
		if node.Kind != ast.Function || presenceTests[node.Text] != nil {
			continue
		}
		err := checkCall(node)
		switch {
		case err != nil:
		case node.Text == "@GETENV":
			_, err = findEnvKey(node.Args)
		case node.Text == "@REGEX" || node.Text == "@REGEXSUB":
			_, err = compilePattern(node.Text, node.Args[1])
		}
		problems.Add(node.Pos, err)
	}
	return problems
}

func checkCall(tree *ast.Expr) error {
	known, ok := functions[tree.Text]
	if !ok {
		return diag.Errorf(tree.Pos, "unknown function %.40s", tree.Text).
			Fix("%s", diag.Suggest(tree.Text, slices.Collect(maps.Keys(functions)), "see docs/expressions.md"))
	}
	if count := len(tree.Args); count < known.least || count > known.most || known.most == pairs && (count-known.least)%2 != 0 {
		return misused(tree.Pos, tree.Text, fmt.Sprintf("does not take %d arguments", count))
	}
	return nil
}

func misused(pos diag.Pos, name, how string) error {
	return diag.Errorf(pos, "%s %s", name, how).Fix("write %s (%s)", name, functions[name].form)
}
