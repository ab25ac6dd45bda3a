package filters

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/cockroachdb/apd/v3"

	"github.com/trailhook/trailhook/internal/convert"
	"github.com/trailhook/trailhook/trail/change"
)

var (
	exact = apd.BaseContext
	// A quotient that does not end is carried to the 38 digits of an Oracle NUMBER.
	dividing   = apd.BaseContext.WithPrecision(38)
	remaining  = apd.BaseContext.WithPrecision(1000)
	operations = map[string]func(result, a, b *apd.Decimal) (apd.Condition, error){
		"+": exact.Add, "-": exact.Sub, "*": exact.Mul, "/": dividing.Quo, `\`: remaining.Rem,
	}
)

func arithmetic(operator string, left, right Expr) (Expr, error) {
	left, leftErr := left.as(convert.Number)
	right, rightErr := right.as(convert.Number)
	operate, sign := operations[operator], operator[0]
	return binary(convert.Number, left, right, func(a, b string) change.Value {
		if result, ok := smallArithmetic(sign, a, b); ok {
			return change.Of(strconv.FormatInt(result, 10))
		}
		var x, y, result apd.Decimal
		if !convert.ParseNumber(a, &x) || !convert.ParseNumber(b, &y) {
			return invalid
		}
		if _, err := operate(&result, &x, &y); err != nil {
			return invalid
		}
		if sign == '/' {
			result.Reduce(&result)
		}
		result.Negative = result.Negative && !result.IsZero()
		return change.Of(result.Text('f'))
	}), cmp.Or(leftErr, rightErr)
}

// smallInteger is strconv.ParseInt without the cost of an error, for canonical numbers of up to 18 digits.
func smallInteger(text string) (number int64, whole bool) {
	digits, negative := strings.CutPrefix(text, "-")
	for i := range len(digits) {
		if digits[i]-'0' > 9 {
			return 0, false
		}
		number = number*10 + int64(digits[i]-'0')
	}
	if negative {
		number = -number
	}
	return number, len(digits) <= 18
}

// smallArithmetic handles whole numbers that are too short to overflow.
func smallArithmetic(operator byte, a, b string) (int64, bool) {
	x, wholeA := smallInteger(a)
	y, wholeB := smallInteger(b)
	switch {
	case !wholeA || !wholeB || len(a)+len(b) > 18:
	case operator == '+':
		return x + y, true
	case operator == '-':
		return x - y, true
	case operator == '*':
		return x * y, true
	case operator == '\\' && y != 0:
		return x % y, true
	}
	return 0, false
}
