package ranks

import (
	"os/exec"
	"syscall"
)

// prepare runs the very program that is running, even if its file has been replaced. A follower exits by itself when
// its connections close; the signal also ends one that is stopped.
func prepare(cmd *exec.Cmd) error {
	cmd.Path, cmd.SysProcAttr = "/proc/self/exe", &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return nil
}
