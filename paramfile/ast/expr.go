package ast

import (
	"iter"

	"github.com/trailhook/trailhook/internal/diag"
)

// ExprKind says what an Expr is.
type ExprKind uint8

// The kinds of expression.
const (
	// Name is a column, a keyword argument, or with a Qualifier a hook's output.
	Name ExprKind = iota
	Number
	String
	// Function has its name in Text, in upper case and with the @.
	Function
	// Operator has one or two Args.
	Operator
)

// Expr is a node of an expression.
type Expr struct {
	Pos       diag.Pos
	Kind      ExprKind
	Text      string
	Qualifier Ident
	// Quoted marks a Name in double quotes, which may turn out to be a literal.
	Quoted bool
	Args   []*Expr
}

// Ident returns a Name's last part.
func (e *Expr) Ident() Ident { return Ident{Pos: e.Pos, Text: e.Text, Quoted: e.Quoted} }

// Operands returns the Args that are expressions themselves, without names, keys and formats.
func (e *Expr) Operands() []*Expr {
	if e.Kind != Function || len(e.Args) == 0 {
		return e.Args
	}
	switch e.Text {
	case "@AFTER", "@BEFORE", "@BEFOREAFTER", "@COLSTAT", "@DBFUNCTION", "@GETENV", "@TOKEN":
		return nil
	case "@COLTEST", "@HMAC", "@JSONVAL", "@REGEX":
		return e.Args[:1]
	case "@CALL", "@DATEDIFF":
		return e.Args[1:]
	}
	var operands []*Expr
	for i, arg := range e.Args {
		if format := e.Text == "@DATE" && (i == 0 || i%2 == 1) || i == 1 && (e.Text == "@REGEXSUB" || e.Text == "@STRNUM"); !format {
			operands = append(operands, arg)
		}
	}
	return operands
}

// Walk yields e and everything in it, parents first.
func (e *Expr) Walk() iter.Seq[*Expr] {
	return func(yield func(*Expr) bool) { e.walk(yield) }
}

func (e *Expr) walk(yield func(*Expr) bool) bool {
	if !yield(e) {
		return false
	}
	for _, arg := range e.Args {
		if !arg.walk(yield) {
			return false
		}
	}
	return true
}
