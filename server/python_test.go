//go:build python

package server_test

import (
	"os"
	"os/exec"
	"testing"
)

// The python on the PATH must have the packages openai and anthropic.
func TestPythonClientsCallTools(t *testing.T) {
	script := exec.CommandContext(t.Context(), "python", "../scripts/check_agent_clients.py", guardedTideSite(t).url)
	// The clients must not find a developer's keys or proxy.
	script.Env = []string{"HOME=" + t.TempDir(), "PATH=" + os.Getenv("PATH")}
	if output, err := script.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}
