package paramfile

import (
	"strings"

	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/paramfile/ast"
)

// login reads a line that holds some or all of the group's login.
func (p *parser) login(w *words) {
	if w.owner == "SOURCEDB" || w.owner == "TARGETDB" {
		p.file.Login.Pos = w.last
	}
	p.file.Login.Lines = append(p.file.Login.Lines, w.last.Line, p.current.end.Line)
	if p.file.Login.Pos.File == "" {
		p.file.Login.Pos = w.last
	}
	w.tokens = append([]token{{kind: tokenWord, text: w.owner, pos: w.last}}, w.tokens...)
	readLogin(w, &p.file.Login)
}

// readLogin never repeats a word in a message: it could be part of a password.
func readLogin(w *words, login *ast.Login) {
	for w.more() {
		switch keyword := strings.ToUpper(w.pop().text); keyword {
		case "SOURCEDB", "TARGETDB":
			if w.accept("LIBFILE") {
				w.refuse("TARGETDB LIBFILE", "Trailhook writes to databases only")
			} else if !w.more() || !w.tokens[0].is("USERID") && !w.tokens[0].is("USERIDALIAS") {
				login.Address = w.text("a URL or database@host:port")
			}
		case "SESSIONCHARSET", "THREADS", "SYSDBA":
			w.refuse(keyword, "remove it")
		case "USERID":
			login.User = w.text("a user name")
		case "PASSWORD":
			login.Password = w.text("a password or ?VARIABLE")
		case "DBTYPE":
			login.Engine = strings.ToLower(w.text("an engine"))
		case "USERIDALIAS":
			if login.Alias = w.text("an alias"); w.accept("DOMAIN") {
				if domain := w.text("a domain"); !strings.EqualFold(domain, "OracleGoldenGate") {
					login.Alias = domain + "." + login.Alias
				}
			}
		case "ENCRYPTKEY":
			login.Key = w.text("the name of a key")
		case "AES128", "AES192", "AES256": // The value says how it was encrypted.
		case "BLOWFISH":
			w.refuse(keyword, "remove it, and make the value anew with `trailhook encrypt-password`")
		default:
			w.fail(diag.Errorf(w.last, "unexpected word in the login").
				Fix("write SOURCEDB or TARGETDB 'url', USERID name, PASSWORD password, with quotes around any part that holds a space or a comma"))
		}
	}
}

// ParseLogin reads the arguments of DBLOGIN.
func ParseLogin(pos diag.Pos, text string, env ast.Env) (ast.Login, error) {
	login := ast.Login{Pos: pos, Env: env}
	err := parseLogin(pos, text, env, &login)
	return login, err
}

func parseLogin(pos diag.Pos, text string, env ast.Env, login *ast.Login) error {
	var problems diag.List
	line := newSource(pos.File, "DBLOGIN "+strings.ReplaceAll(text, "\n", " "))
	input := &scanner{expansion: &expansion{text: line.text, spans: []span{{source: line}}}, problems: &problems}
	if s, _ := input.next(); !s.broken {
		readLogin(&words{tokens: s.tokens, problems: &problems, env: env, owner: "the login"}, login)
	}
	for _, problem := range problems {
		problem.Pos = pos
	}
	return problems.Err()
}
