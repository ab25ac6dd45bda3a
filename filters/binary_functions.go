package filters

import (
	"crypto/hmac"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"strings"

	"github.com/trailhook/trailhook/internal/convert"
	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/paramfile/ast"
	"github.com/trailhook/trailhook/trail/change"
)

// asBinary yields bytes as they are, and of any other value the UTF-8 of its text.
func (c *compiler) asBinary(args []*ast.Expr) (Expr, error) {
	expr, err := c.compile(args[0])
	if err == nil && expr.Type.Class != change.Bytes {
		expr, err = expr.as(text)
	}
	return Expr{Type: convert.Binary, Constant: expr.Constant, Eval: expr.Eval}, err
}

func (c *compiler) ofBytes(args []*ast.Expr, result change.Type, apply func([]byte) change.Value) (Expr, error) {
	operand, err := c.asBinary(args)
	var scratch []byte
	return binary(result, operand, constant(text, yes), func(data, _ string) change.Value {
		scratch = append(scratch[:0], data...)
		return apply(scratch)
	}), err
}

func (c *compiler) binToHex(args []*ast.Expr) (Expr, error) {
	return c.ofBytes(args, text, func(data []byte) change.Value { return change.Of(strings.ToUpper(hex.EncodeToString(data))) })
}

func (c *compiler) hexToBin(args []*ast.Expr) (Expr, error) {
	return c.ofBytes(args, convert.Binary, func(data []byte) change.Value {
		decoded, err := hex.AppendDecode(nil, data)
		if err != nil {
			return invalid
		}
		return change.Of(string(decoded))
	})
}

// numBin reads up to 8 bytes as a big-endian number with no sign.
func (c *compiler) numBin(args []*ast.Expr) (Expr, error) {
	return c.ofBytes(args, convert.Number, func(data []byte) change.Value {
		number, err := strconv.ParseUint(hex.EncodeToString(data), 16, 64)
		if err != nil || len(data) > 8 {
			return invalid
		}
		return change.Of(strconv.FormatUint(number, 10))
	})
}

func (c *compiler) sha1(args []*ast.Expr) (Expr, error) {
	return c.ofBytes(args, convert.Binary, func(data []byte) change.Value {
		sum := sha1.Sum(data)
		return change.Of(string(sum[:]))
	})
}

func (c *compiler) sha256(args []*ast.Expr) (Expr, error) {
	return c.ofBytes(args, text, func(data []byte) change.Value {
		sum := sha256.Sum256(data)
		return change.Of(hex.EncodeToString(sum[:]))
	})
}

func (c *compiler) hmac(args []*ast.Expr) (Expr, error) {
	variable, err := spelled("@HMAC", args[1])
	if err != nil {
		return Expr{}, err
	}
	key, _ := c.Env.Lookup(variable)
	if key == "" && c.StoredKey != nil {
		key, err = c.StoredKey(variable)
	}
	if key == "" {
		// What stands there may be the key itself, so the message does not repeat it.
		pos := args[1].Pos
		pos.Text = ""
		if err != nil {
			return Expr{}, diag.At(pos, err)
		}
		return Expr{}, diag.Errorf(pos, "this @HMAC's key is neither in the environment nor in the credential store").Fix("export the variable, or run `trailhook credential add --key NAME`")
	}
	hash := hmac.New(sha256.New, []byte(key))
	return c.ofBytes(args, text, func(data []byte) change.Value {
		hash.Reset()
		hash.Write(data)
		return change.Of(hex.EncodeToString(hash.Sum(data[:0])))
	})
}

// longestFill limits the texts that a function makes from a length alone.
const longestFill = 1 << 20

// width returns the length that is given, or else that of the target column.
func (c *compiler) width(function string, given []*ast.Expr) (int, error) {
	width, pos := c.Width, diag.Pos{}
	if len(given) > 0 {
		width, pos = count(given[0].Text), given[0].Pos
	}
	if width < 1 || width > longestFill {
		return 0, misused(pos, function, "needs a length from 1 to "+strconv.Itoa(longestFill)+", or a target column that has one")
	}
	return width, nil
}

func filled(function, with string) func(*compiler, []*ast.Expr) (Expr, error) {
	return func(c *compiler, args []*ast.Expr) (Expr, error) {
		width, err := c.width(function, args)
		if c.Width > 0 {
			width = min(width, c.Width)
		}
		return constant(convert.Binary, change.Of(strings.Repeat(with, width))), err
	}
}
