package localdb

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
)

// Copy returns a server that is not running, with the data that this one has. This one must be stopped.
func (s *Server) Copy() (_ *Server, err error) {
	twin := &Server{Kind: s.Kind, Password: s.Password, settings: s.settings}
	if twin.Folder, err = os.MkdirTemp("", "trailhook-db-"); err != nil {
		return nil, err
	}
	twin.Port, err = FreePort()
	return twin, errors.Join(err, run(exec.Command("cp", "-Rp", s.Folder+"/.", twin.Folder)))
}

// Restore gives a stopped server the data of a Copy, which is then gone.
func (s *Server) Restore(backup *Server) error {
	defer backup.Remove()
	data := filepath.Join(s.Folder, "data")
	return errors.Join(os.RemoveAll(data), os.Rename(filepath.Join(backup.Folder, "data"), data))
}
