package filters

import (
	"strconv"
	"strings"
	"time"

	"github.com/trailhook/trailhook/internal/convert"
	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/paramfile/ast"
	"github.com/trailhook/trailhook/trail/change"
)

// dateInput adds one value to a date.
type dateInput struct {
	value Expr
	read  func(*dateParts, string) bool
}

func dateFormatOf(arg *ast.Expr) (dateFormat, error) {
	written, err := spelled("@DATE", arg)
	if upper := strings.ToUpper(written); upper == "TTS" || upper == "PHAMIS" || upper == "STRATUS" {
		return nil, diag.Errorf(arg.Pos, "the @DATE format %s is not supported", upper).Fix("convert the value in a SQLEXEC").Rank(diag.Refusal)
	}
	return parseDateFormat(written), err
}

// dateInput needs no format for a date or time column. A number gets back the zeros that it has lost in front.
func (c *compiler) dateInput(formatArg, valueArg *ast.Expr) (dateInput, error) {
	format, err := dateFormatOf(formatArg)
	if err != nil {
		return dateInput{}, err
	}
	value, err := c.compile(valueArg)
	if err != nil {
		return dateInput{}, err
	}
	if value.Type.Temporal() {
		return dateInput{value, func(parts *dateParts, data string) bool {
			moment, ok := convert.ParseMoment(data)
			parts.set(moment.Time)
			return ok && moment.Infinite == 0
		}}, nil
	}
	width := 0
	if value.Type.Numeric() {
		width = format.width()
	}
	value, err = value.as(text)
	return dateInput{value, func(parts *dateParts, data string) bool {
		return parts.read(format, strings.Repeat("0", max(width-len(data), 0))+data)
	}}, err
}

func (c *compiler) date(args []*ast.Expr) (Expr, error) {
	output, err := dateFormatOf(args[0])
	inputs := make([]dateInput, len(args)/2)
	for i := 0; i < len(inputs) && err == nil; i++ {
		inputs[i], err = c.dateInput(args[2*i+1], args[2*i+2])
	}
	var parts dateParts
	build := func(result change.Type, write func(time.Time) string) Expr {
		return Expr{Type: result, Eval: func(env *Env) change.Value {
			parts = newDateParts()
			for _, input := range inputs {
				if value := input.value.Eval(env); value.State != change.Present {
					return worst(value, value)
				} else if !input.read(&parts, value.Data) {
					return invalid
				}
			}
			if t, sound := parts.time(); sound {
				return change.Of(write(t))
			}
			return invalid
		}}
	}
	expr := build(text, output.write)
	if len(output) == 1 && output[0].width == 0 {
		expr.Type = integer
	}
	grain := output.grain()
	expr.asTime = new(build(convert.Clock, func(t time.Time) string { return convert.Moment{Time: t.Truncate(grain)}.Format(change.Timestamp) }))
	return expr, err
}

// dateDiff counts the midnights, or the whole seconds, from one time to another.
func (c *compiler) dateDiff(args []*ast.Expr) (Expr, error) {
	unit := map[string]time.Duration{"DD": day, "SS": time.Second}[strings.ToUpper(args[0].Text)]
	if unit == 0 {
		return Expr{}, misused(args[0].Pos, "@DATEDIFF", "counts in DD or SS")
	}
	return c.strict(args[1:], integer, texts, func(in []string) change.Value {
		earlier, soundEarlier := convert.ParseMoment(in[0])
		later, soundLater := convert.ParseMoment(in[1])
		if !soundEarlier || !soundLater || earlier.Infinite != 0 || later.Infinite != 0 {
			return invalid
		}
		return change.Of(strconv.FormatInt((later.Time.Truncate(unit).Unix()-earlier.Time.Truncate(unit).Unix())/int64(unit.Seconds()), 10))
	})
}

func (c *compiler) dateNow([]*ast.Expr) (Expr, error) {
	c.uses.Varies = true
	return Expr{Type: convert.Clock, Eval: func(*Env) change.Value { return change.Of(time.Now().UTC().Format(time.DateTime)) }}, nil
}
