package convert

import (
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/cockroachdb/apd/v3"

	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/trail/change"
)

// ParseNumber reads a decimal number exactly. Spaces around it are allowed.
func ParseNumber(text string, into *apd.Decimal) bool {
	_, _, err := into.SetString(strings.Trim(text, " "))
	return err == nil
}

func (p Policy) toNumber(from, to change.Type) Func {
	if from.Class == change.Native && from.Bits > 0 {
		return then(fromBits, p.toNumber(Number, to))
	}
	if from.Class == change.Bool {
		return func(data string) (string, error) {
			return Literal(map[string]string{change.True: "1", change.False: "0"}[data], Integer, to)
		}
	}
	switch to.Class {
	case change.Int:
		if from.Class == change.Int && to.Most == "" && (from.Unsigned == to.Unsigned && from.Bits <= to.Bits || from.Unsigned && from.Bits < to.Bits) {
			return nil
		}
		return p.toInt(from, to)
	case change.Float:
		if to.Precision > 0 {
			return then(p.toDecimal(from, to), p.toFloat(to))
		}
		return p.toFloat(to)
	}
	if to.Precision == 0 && (from.Class == change.Int || from.Class == change.Decimal) {
		return nil
	}
	return p.toDecimal(from, to)
}

// AppendFloat appends the shortest text that reads back as the same float of 32 or 64 bits.
func AppendFloat(out []byte, number float64, bits int) []byte {
	if magnitude := math.Abs(number); magnitude >= 1e-4 && magnitude < 1e15 {
		return strconv.AppendFloat(out, number, 'f', -1, bits)
	}
	return strconv.AppendFloat(out, number, 'g', -1, bits)
}

func fromBits(data string) (string, error) {
	number, ok := new(big.Int).SetString(data, 2)
	if !ok {
		return "", malformed("a string of bits")
	}
	return number.String(), nil
}

// toBits pads to the length of a type that has a fixed one.
func toBits(to change.Type) Func {
	return func(data string) (string, error) {
		number, err := strconv.ParseUint(data, 10, 64)
		return fmt.Sprintf("%0*b", to.Length, number), err
	}
}

// round goes half away from zero, as the servers do.
func round(number *apd.Decimal, places int) {
	if number.Form == apd.Finite && int(-number.Exponent) > places {
		context := apd.BaseContext.WithPrecision(uint32(number.NumDigits()) + 1)
		context.Rounding = apd.RoundHalfUp
		_, _ = context.Quantize(number, number, int32(-places)) // The precision leaves room.
		number.Negative = number.Negative && !number.IsZero()
	}
}

func (p Policy) toInt(from, to change.Type) Func {
	least, _ := strconv.Atoi(to.Least)
	most, _ := strconv.Atoi(to.Most)
	return func(data string) (string, error) {
		if from.Class != change.Int && !plainInteger(data) {
			var number apd.Decimal
			if !ParseNumber(data, &number) || number.Form != apd.Finite {
				return "", malformed("a number")
			}
			if p.Rounding {
				round(&number, 0)
			}
			if number.Reduce(&number); number.Exponent < 0 {
				return "", misfit(diag.CodeOutOfRange, to, "a number with a fraction").Fix(mayRound)
			}
			number.Negative = number.Negative && !number.IsZero()
			data = number.Text('f')
		}
		var err error
		if to.Unsigned {
			_, err = strconv.ParseUint(data, 10, to.Bits)
		} else {
			_, err = strconv.ParseInt(data, 10, to.Bits)
		}
		if most != 0 && data != "0" {
			if number, _ := strconv.Atoi(data); number < least || number > most {
				err = strconv.ErrRange
			}
		}
		if err != nil {
			return "", misfit(diag.CodeOutOfRange, to, "a number of this size")
		}
		return data, nil
	}
}

// plainInteger reports whether text is a canonical whole number above zero already.
func plainInteger(text string) bool {
	for i := range len(text) {
		if text[i]-'0' > 9 {
			return false
		}
	}
	return text != "" && text[0] != '0'
}

func (p Policy) toDecimal(from, to change.Type) Func {
	rounds := p.Rounding && to.Precision > 0
	return func(data string) (string, error) {
		if from.Class != change.Int && from.Class != change.Decimal || rounds {
			var number apd.Decimal
			if !ParseNumber(data, &number) {
				return "", malformed("a number")
			}
			if rounds {
				round(&number, to.Scale)
			}
			data = number.Text('f')
		}
		switch {
		case to.Precision == 0 || data == "NaN" && !to.Finite:
			return data, nil
		case data == "NaN" || strings.HasSuffix(data, "Infinity"):
			return "", notFinite(to)
		case to.Unsigned && strings.HasPrefix(data, "-"):
			return "", misfit(diag.CodeOutOfRange, to, "a negative number")
		}
		whole, fraction, _ := strings.Cut(strings.TrimLeft(data, "-0"), ".")
		places, digits := len(strings.TrimRight(fraction, "0")), len(whole)
		if whole == "" {
			if places == 0 {
				return data, nil
			}
			digits = len(strings.TrimLeft(fraction, "0")) - len(fraction)
		} else if places == 0 {
			places = len(strings.TrimRight(whole, "0")) - len(whole)
		}
		if places > to.Scale {
			return "", misfit(diag.CodeOutOfRange, to, "a number with %d decimal places", max(places, 0)).Fix(mayRound)
		}
		if digits > to.Precision-to.Scale {
			return "", misfit(diag.CodeOutOfRange, to, "a number with %d digits before the point", max(digits, 0))
		}
		return data, nil
	}
}

func notFinite(to change.Type) error {
	return misfit(diag.CodeOutOfRange, to, "infinity or NaN").Fix("map such values to others with @IF, or set their rows aside with REPERROR")
}

// toFloat accepts a number if the float prints as the same number.
func (p Policy) toFloat(to change.Type) Func {
	return func(data string) (string, error) {
		var exact, stored apd.Decimal
		if !ParseNumber(data, &exact) {
			return "", malformed("a number")
		}
		switch {
		case exact.Form != apd.Finite && to.Finite:
			return "", notFinite(to)
		case exact.Form != apd.Finite:
			return exact.Text('f'), nil
		case to.Unsigned && exact.Sign() < 0:
			return "", misfit(diag.CodeOutOfRange, to, "a negative number")
		}
		float, _ := strconv.ParseFloat(exact.Text('e'), to.Bits)
		shortest := strconv.FormatFloat(float, 'g', -1, to.Bits)
		if math.IsInf(float, 0) {
			return "", misfit(diag.CodeOutOfRange, to, "a number of this size")
		} else if !p.Rounding && (!ParseNumber(shortest, &stored) || stored.Cmp(&exact) != 0) {
			return "", misfit(diag.CodeOutOfRange, to, "a number with %d significant digits", exact.NumDigits()).Fix(mayRound)
		}
		return shortest, nil
	}
}

func toBool(data string) (string, error) {
	switch strings.ToLower(strings.Trim(data, " ")) {
	case "t", "true", "y", "yes", "on", "1":
		return change.True, nil
	case "f", "false", "n", "no", "off", "0":
		return change.False, nil
	}
	return "", malformed("true or false")
}
