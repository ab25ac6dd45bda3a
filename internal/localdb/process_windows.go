package localdb

import "syscall"

// account is nobody in particular: servers run as the present user.
type account struct{}

func serverAccount() (*account, error) { return nil, nil }

func handOver(string) error { return nil }

func processAttributes(*account, syscall.Signal) *syscall.SysProcAttr { return nil }
