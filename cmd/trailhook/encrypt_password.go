package main

import (
	"fmt"

	"github.com/trailhook/trailhook/internal/secret"
)

type encryptPasswordCommand struct {
	Key string `help:"The key in the credential store. The usual one is made when first needed." default:"${passwordKey}" aliases:"encryptkey"`
}

func (c *encryptPasswordCommand) Run(e *environment) error {
	if err := secret.CheckName(c.Key); err != nil {
		return usageError{err}
	}
	password, err := e.readSecret("Password")
	if err != nil {
		return err
	}
	word, err := e.Secrets.EncryptPassword(e.ctx, c.Key, password)
	if err == nil {
		fmt.Fprintf(e.stderr, "Write the value as: PASSWORD value, ENCRYPTKEY %s\n", c.Key)
		fmt.Fprintln(e.stdout, word)
	}
	return err
}
