package paramfile

import (
	"errors"
	"io"
	"strings"
	"sync"

	"github.com/alecthomas/participle/v2"
	"github.com/alecthomas/participle/v2/lexer"

	"github.com/trailhook/trailhook/internal/diag"
)

// The grammar of TABLE, MAP and SQLEXEC. Clauses with an inside of their own are spelt out;
// any other word is kept as it is, so that it can be read as an option or refused by name.

type ruleSyntax struct {
	Source  leaf         `parser:"@@ ','*"`
	Clauses []ruleClause `parser:"(@@ ','*)*"`
}

type ruleClause struct {
	Pos     lexer.Position
	ColMap  *assignmentsSyntax `parser:"  'COLMAP' @@"`
	Tokens  *assignmentsSyntax `parser:"| 'TOKENS' @@"`
	Filter  *filterSyntax      `parser:"| 'FILTER' @@"`
	Where   *exprSyntax        `parser:"| ('WHERE' | 'SUBSET') '(' @@ ')'"`
	Nested  []ruleClause       `parser:"| 'MAPEXCEPTION' '(' (@@ ','*)+ ')'"`
	SQLExec *hookSyntax        `parser:"| 'SQLEXEC' @@"`
	From    *hookSyntax        `parser:"| 'FROM' @@"`
	Other   *looseSyntax       `parser:"| @@"`
}

type filterSyntax struct {
	Before    []filterOption `parser:"'(' (@@ ','*)*"`
	Condition exprSyntax     `parser:"@@ ','*"`
	After     []filterOption `parser:"(@@ ','*)* ')'"`
}

type filterOption struct {
	Pos        lexer.Position
	Keyword    string   `parser:"  @('ON' | 'IGNORE')"`
	Operations []string `parser:"  @('INSERT' | 'UPDATE' | 'DELETE')+"`
	Raise      string   `parser:"| 'RAISEERROR' @Number"`
}

type jobSyntax struct {
	Hook    *hookSyntax   `parser:"@@?"`
	Options []looseSyntax `parser:"@@*"`
}

type hookSyntax struct {
	Pos     lexer.Position
	Options []hookOption `parser:"'(' @@* ')'"`
}

type hookOption struct {
	Pos    lexer.Position
	Params *assignmentsSyntax `parser:"  'PARAMS' @@"`
	Other  *looseSyntax       `parser:"| @@"`
}

// looseSyntax is one token or a parenthesised group of them.
type looseSyntax struct {
	Tokens []lexer.Token
	Leaf   *leaf         `parser:"  @@"`
	Group  []looseSyntax `parser:"| '(' @@* ')'"`
}

type leaf struct {
	Pos  lexer.Position
	Text string `parser:"@~('(' | ')')"`
}

type assignmentsSyntax struct {
	Entries []assignmentSyntax `parser:"'(' ','* (@@ ','*)* ')'"`
}

type assignmentSyntax struct {
	UseDefaults bool        `parser:"  @'USEDEFAULTS'"`
	Need        string      `parser:"| (@('OPTIONAL' | 'REQUIRED') (?! '='))?"`
	Name        *nameSyntax `parser:"  @@ '='"`
	Value       *exprSyntax `parser:"  @@"`
}

type nameSyntax struct {
	Pos  lexer.Position
	Text string `parser:"@(Quoted | Word ('-' (Word | Number))*)"`
}

// exprSyntax is flat. Precedence is applied when it is lowered.
type exprSyntax struct {
	First operandSyntax     `parser:"@@"`
	Rest  []operationSyntax `parser:"@@*"`
}

type operationSyntax struct {
	Pos      lexer.Position
	Operator string        `parser:"@Operator"`
	Operand  operandSyntax `parser:"@@"`
}

// operandSyntax has the commonest alternatives first, since each that is tried costs an allocation.
type operandSyntax struct {
	Pos      lexer.Position
	Path     []string       `parser:"  @Word ('.' @(Word | Quoted))*"`
	Literal  string         `parser:"| @Number | @String"`
	Function string         `parser:"| @Function"`
	Args     []exprSyntax   `parser:"  ('(' (@@ (',' @@)*)? ')')?"`
	Group    *exprSyntax    `parser:"| '(' @@ ')'"`
	Quoted   []string       `parser:"| @Quoted ('.' @(Word | Quoted))*"`
	Before   string         `parser:"| Prefix @(Word | Quoted)"`
	Sign     string         `parser:"| @('-' | '+')"`
	Signed   *operandSyntax `parser:"  @@"`
}

// vocabulary tells participle the kinds of token. The scanner does the lexing.
type vocabulary struct{}

func (vocabulary) Symbols() map[string]lexer.TokenType {
	return map[string]lexer.TokenType{
		"EOF": lexer.EOF, "Word": tokenWord, "Number": tokenNumber, "String": tokenString, "Quoted": tokenQuoted,
		"Function": tokenFunction, "Pattern": tokenPattern, "Punct": tokenPunct, "Operator": tokenOperator, "Prefix": tokenPrefix,
	}
}

func (vocabulary) Lex(string, io.Reader) (lexer.Lexer, error) { return nil, errors.ErrUnsupported }

// replay feeds a statement to participle. A position's Offset is the index of its token.
type replay struct {
	tokens []token
	next   int
}

func (r *replay) Next() (lexer.Token, error) {
	pos := lexer.Position{Offset: r.next}
	if r.next == len(r.tokens) {
		return lexer.EOFToken(pos), nil
	}
	r.next++
	return lexer.Token{Type: r.tokens[pos.Offset].kind, Value: r.tokens[pos.Offset].text, Pos: pos}, nil
}

// syntax lists the statements that have a grammar.
type syntax interface{ ruleSyntax | jobSyntax }

func build[S syntax]() *participle.Parser[S] {
	return participle.MustBuild[S](participle.Lexer(vocabulary{}), participle.CaseInsensitive("Word"), participle.UseLookahead(1))
}

var (
	ruleGrammar = sync.OnceValue(build[ruleSyntax])
	jobGrammar  = sync.OnceValue(build[jobSyntax])
)

func parseSyntax[S syntax](grammar *participle.Parser[S], s statement) (*S, error) {
	tokens, err := lexer.Upgrade(&replay{tokens: s.tokens})
	if err != nil {
		return nil, err
	}
	tree, err := grammar.ParseFromLexer(tokens)
	if failure, ok := errors.AsType[participle.Error](err); ok {
		return nil, unexpected(s, failure.Position().Offset)
	}
	return tree, err
}

// clauseForms shows how each clause with an inside of its own is written.
var clauseForms = map[string]string{
	"COLMAP":       "COLMAP (USEDEFAULTS, target_column = expression, ...)",
	"TOKENS":       "TOKENS (name = expression, ...)",
	"FILTER":       "FILTER ([ON operation,] [IGNORE operation,] [RAISEERROR number,] condition)",
	"WHERE":        "WHERE (condition)",
	"SUBSET":       "SUBSET (condition)",
	"MAPEXCEPTION": "MAPEXCEPTION (TARGET table, COLMAP (...))",
	"PARAMS":       "PARAMS (parameter = expression, ...)",
	"SQLEXEC":      "SQLEXEC (ID name, QUERY 'sql', PARAMS (parameter = expression, ...))",
	"FROM":         "FROM (QUERY 'sql') or FROM (SPNAME routine, PARAMS (...))",
}

// unexpected reports a token, with the form of the nearest clause before it.
func unexpected(s statement, index int) *diag.Problem {
	problem := diag.Errorf(s.end, "this %s is incomplete", s.keyword)
	if index < len(s.tokens) {
		problem = diag.Errorf(s.tokens[index].pos, "unexpected %.40s", s.tokens[index].text)
	}
	for i := min(index, len(s.tokens)-1); i >= 0 && problem.Remedy == ""; i-- {
		if form := clauseForms[strings.ToUpper(s.tokens[i].text)]; form != "" {
			problem.Remedy = "write " + form
		}
	}
	return problem
}
