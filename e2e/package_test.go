package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
)

func TestDebianPackageRunsTheDemo(t *testing.T) {
	t.Parallel()
	dpkg, dist, root := program(t, "dpkg-deb"), t.TempDir(), t.TempDir()
	build := exec.Command("../tools/dist")
	build.Env = append(os.Environ(), "DIST="+dist, "VERSION=v1.2.3", "PLATFORMS=linux/"+runtime.GOARCH)
	succeeds(t, build)
	succeeds(t, exec.Command(dpkg, "--extract", filepath.Join(dist, "trailhook_1.2.3_"+runtime.GOARCH+".deb"), root))
	run := func(name string, args ...string) string {
		command := exec.Command(name, args...)
		command.Dir = root
		return succeeds(t, command)
	}
	contains(t, run("usr/bin/trailhook", "--version"), "v1.2.3")
	contains(t, run("usr/bin/trailhook", "demo"), "Healthy.", "2000|")
	contains(t, run("cat", "lib/systemd/system/trailhook.service"), "ExecStart=/usr/bin/trailhook run")
	contains(t, run("env", "COMP_LINE=trailhook credential r", "usr/bin/trailhook"), "remove")
}
