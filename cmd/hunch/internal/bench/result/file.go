package result

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/google/renameio/v2"
)

// WriteFile leaves a file as it was unless all of the new one can be written. A link keeps pointing at it.
func WriteFile(path string, data []byte) error {
	const mode = 0o666
	target, err := filepath.EvalSymlinks(path)
	if _, missing := os.Lstat(path); missing != nil {
		return renameio.WriteFile(path, data, mode, renameio.WithTempDir(filepath.Dir(path)))
	}
	if info, statErr := os.Stat(target); err == nil && statErr == nil && info.Mode().IsRegular() {
		err := renameio.WriteFile(target, data, mode, renameio.WithTempDir(filepath.Dir(target)))
		if !errors.Is(err, fs.ErrPermission) && !errors.Is(err, syscall.EBUSY) {
			return err
		}
	}
	// These cannot be replaced: a pipe, a device, a file that is mounted by itself or whose folder is closed.
	return os.WriteFile(path, data, mode)
}
