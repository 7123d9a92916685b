package hub

import (
	"os"
	"strings"
	"testing"
)

func TestAFullDiskIsNamedWithItsRemedy(t *testing.T) {
	const path = "/dev/full" // every write to it fails as on a full disk
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	_, err = file.WriteString(weights)
	message := explainFullDisk(err).Error()
	for _, part := range []string{path, "no space", "make room", "HF_HOME"} {
		expect(t, message+" has "+part, strings.Contains(message, part), true)
	}
	expect(t, "another error", explainFullDisk(os.ErrPermission), os.ErrPermission)
}
