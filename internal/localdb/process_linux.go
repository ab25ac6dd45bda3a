package localdb

import "syscall"

// processAttributes ends the server with its parent, and keeps a terminal's Ctrl-C from reaching it first.
func processAttributes(owner *syscall.Credential, end syscall.Signal) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Credential: owner, Setpgid: true, Pdeathsig: end}
}
