package result

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"
)

func TestAWriteKeepsALinkAndAMode(t *testing.T) {
	dir := t.TempDir()
	file, link := filepath.Join(dir, "file"), filepath.Join(dir, "link")
	err := errors.Join(os.WriteFile(file, []byte("old"), 0o600), os.Symlink("file", link))
	if err := errors.Join(err, WriteFile(link, []byte("new"))); err != nil {
		t.Fatal(err)
	}
	text, _ := os.ReadFile(file)
	if info, err := os.Stat(file); err != nil || string(text) != "new" || info.Mode() != 0o600 {
		t.Errorf("the file holds %q, and is %v with the error %v", text, info, err)
	}
}

func TestAWriteGoesIntoAPipe(t *testing.T) {
	from, to, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer from.Close()
	err = errors.Join(WriteFile(fmt.Sprint("/dev/fd/", to.Fd()), []byte("new")), to.Close())
	if text, _ := io.ReadAll(from); err != nil || string(text) != "new" {
		t.Errorf("the pipe gave %q, with the error %v", text, err)
	}
}
