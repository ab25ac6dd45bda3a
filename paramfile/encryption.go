package paramfile

import (
	"strconv"
	"strings"

	"github.com/trailhook/trailhook/internal/diag"
	"github.com/trailhook/trailhook/paramfile/ast"
)

// These read the parameters that encrypt trails and passwords.

var ciphers = []string{"AES128", "AES192", "AES256"}

func (p *parser) encryptTrail(w *words) {
	if p.encryption, p.unusedEncryption = (ast.Encryption{}), nil; !isOn(w.owner) {
		return
	}
	p.only(ast.Extract, w.owner, w.last)
	p.encryption.Bits, p.unusedEncryption = 256, new(w.last)
	for w.more() {
		if option := w.choose(append(ciphers[:3:3], "KEYNAME")...); option == "KEYNAME" {
			p.encryption.Key = w.text("the name of a key")
		} else {
			p.encryption.Bits, _ = strconv.Atoi(strings.TrimPrefix(option, "AES"))
		}
	}
}

// settleEncryption lets an ENCRYPTTRAIL that no trail follows apply to those before it, rather than to none.
func (p *parser) settleEncryption() {
	for i := range p.file.Trails {
		if named := &p.file.Trails[i]; p.unusedEncryption != nil && named.Encryption.Bits == 0 {
			named.Encryption = p.encryption
			p.problems.Report(diag.Errorf(*p.unusedEncryption, "no trail follows ENCRYPTTRAIL, so it applies to %s above", named.Path).Rank(diag.Note))
		}
	}
}

// encryptPassword reads what follows ENCRYPT PASSWORD, and repeats none of it.
func (p *parser) encryptPassword(job *ast.Job, text string) {
	job.Text, job.Encrypt = "", &ast.Login{}
	p.problems.Add(job.Pos, parseLogin(job.Pos, "PASSWORD "+text, p.file.Env, job.Encrypt))
}
