//go:build unix

package localdb

import (
	"os"
	"os/user"
	"strconv"
	"syscall"
)

type account = syscall.Credential

// serverAccount returns who runs the server, or nil for the present user. PostgreSQL refuses to run as root.
func serverAccount() (*account, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, err
	}
	uid, _ := strconv.Atoi(nobody.Uid)
	gid, _ := strconv.Atoi(nobody.Gid)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, nil
}

func handOver(path string) error {
	owner, err := serverAccount()
	if owner == nil {
		return err
	}
	return os.Chown(path, int(owner.Uid), int(owner.Gid))
}
