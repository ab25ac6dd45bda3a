package binform

import (
	"math"
	"strings"
)

// A numeric is a count of groups, the weight of the first, a sign and a scale, and then the groups of four digits. Each is 16 bits.
const (
	negative  = 0x4000
	mostScale = 0x3fff
)

// specials are the signs of what is not a finite number.
var specials = map[string]uint16{"NaN": 0xc000, "Infinity": 0xd000, "-Infinity": 0xf000}

func appendHeader(dst []byte, groups, weight int, sign uint16, scale int) []byte {
	return order.AppendUint64(dst, uint64(groups)<<48|uint64(uint16(weight))<<32|uint64(sign)<<16|uint64(scale))
}

func appendNumeric(dst []byte, data string) []byte {
	digits, minus := strings.CutPrefix(data, "-")
	whole, fraction, _ := strings.Cut(digits, ".")
	before, after, sign := (len(whole)+3)/4, (len(fraction)+3)/4, uint16(0)
	if before+after == 0 || before > math.MaxInt16+1 || len(fraction) > mostScale {
		return nil
	} else if minus {
		sign = negative
	}
	if filled := appendGroups(appendGroups(appendHeader(dst, before+after, before-1, sign, len(fraction)), whole, -len(whole)&3), fraction, 0); filled != nil {
		return filled
	}
	if specials[data] != 0 {
		return appendHeader(dst, 0, 0, specials[data], 0)
	}
	return nil
}

// appendGroups puts some zeros before the digits, and fills the last group with more. It passes on a nil.
func appendGroups(dst []byte, digits string, zeros int) []byte {
	for start := -zeros; start < len(digits) && dst != nil; start += 4 {
		var group uint16
		for i := max(start, 0); i < start+4; i++ {
			if group *= 10; i >= len(digits) {
				continue
			} else if digits[i]-'0' > 9 {
				return nil
			}
			group += uint16(digits[i] - '0')
		}
		dst = order.AppendUint16(dst, group)
	}
	return dst
}
