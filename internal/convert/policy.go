package convert

import "errors"

// Policy is what a file allows to be done to a value that its target can't hold. The zero Policy allows nothing.
type Policy struct {
	// BadChars is REPLACEBADCHAR's option, or empty. Substitute is the text of SUBSTITUTE.
	BadChars, Substitute string
	// ZeroDates is NULL, a date, or empty.
	ZeroDates string
	Rounding  bool
}

// ErrNull is the answer of a Func whose policy has turned the value into NULL.
var ErrNull = errors.New("the value becomes NULL")

const mayRound = "widen the type, or allow the loss with ROUNDING"

// then runs two conversions in turn. Either may be nil.
func then(first, second Func) Func {
	if first == nil {
		return second
	} else if second == nil {
		return first
	}
	return func(data string) (string, error) {
		data, err := first(data)
		if err != nil {
			return "", err
		}
		return second(data)
	}
}
