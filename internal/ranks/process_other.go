//go:build !linux

package ranks

import (
	"os"
	"os/exec"
)

func prepare(cmd *exec.Cmd) (err error) {
	cmd.Path, err = os.Executable()
	return err
}
