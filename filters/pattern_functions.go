package filters

import (
	"encoding/json"
	"regexp"
	"strconv"
	"strings"

	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/paramfile/ast"
	"github.com/trailhook/trailhook/trail/change"
)

func compilePattern(function string, arg *ast.Expr) (*regexp.Regexp, error) {
	source, err := spelled(function, arg)
	if err != nil {
		return nil, err
	}
	pattern, err := regexp.Compile(source)
	return pattern, diag.At(arg.Pos, err)
}

func (c *compiler) regex(args []*ast.Expr) (Expr, error) {
	pattern, err := compilePattern("@REGEX", args[1])
	if err != nil {
		return Expr{}, err
	}
	return c.strict(args[:1], integer, texts, func(in []string) change.Value { return truth(pattern.MatchString(in[0])) })
}

func (c *compiler) regexSub(args []*ast.Expr) (Expr, error) {
	pattern, err := compilePattern("@REGEXSUB", args[1])
	if err != nil {
		return Expr{}, err
	}
	return c.strict([]*ast.Expr{args[0], args[2]}, text, texts, func(in []string) change.Value { return change.Of(pattern.ReplaceAllString(in[0], in[1])) })
}

var pathStep = regexp.MustCompile(`^(?:\.([^.\["]+)|\."([^"]*)"|\[(\d{1,9})\])`)

// jsonStep is an element's place or, with a negative index, a member's name.
type jsonStep struct {
	name  string
	index int
}

// jsonVal yields a string's content, and anything else as it is written in the document.
func (c *compiler) jsonVal(args []*ast.Expr) (Expr, error) {
	path, err := spelled("@JSONVAL", args[1])
	if err != nil {
		return Expr{}, err
	}
	rest, rooted := strings.CutPrefix(path, "$")
	if !rooted {
		rest = "." + rest
	}
	var steps []jsonStep
	for rest != "" {
		match := pathStep.FindStringSubmatch(rest)
		if match == nil {
			return Expr{}, misused(args[1].Pos, "@JSONVAL", "can't follow this path")
		}
		step := jsonStep{name: match[1] + match[2], index: -1}
		if match[3] != "" {
			step.index, _ = strconv.Atoi(match[3])
		}
		steps, rest = append(steps, step), rest[len(match[0]):]
	}
	return c.strict(args[:1], text, texts, func(in []string) change.Value { return follow([]byte(in[0]), steps) })
}

func follow(document json.RawMessage, steps []jsonStep) change.Value {
	if !json.Valid(document) {
		return invalid
	}
	for _, step := range steps {
		var members map[string]json.RawMessage
		var elements []json.RawMessage
		switch {
		case step.index < 0 && json.Unmarshal(document, &members) == nil && members[step.name] != nil:
			document = members[step.name]
		case step.index >= 0 && json.Unmarshal(document, &elements) == nil && step.index < len(elements):
			document = elements[step.index]
		default:
			return null
		}
	}
	var content *string
	switch err := json.Unmarshal(document, &content); {
	case err != nil:
		return change.Of(strings.TrimSpace(string(document)))
	case content == nil:
		return null
	}
	return change.Of(*content)
}
