// Package hub turns a model's name into a folder that holds its files.
//
// Downloads go into the cache of huggingface_hub, with its layout and its locks, so that either program finds what the
// other has fetched.
package hub

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/mitchellh/go-homedir"
)

// Errors that Resolve wraps.
var (
	ErrNotFound = errors.New("not found")
	ErrDenied   = errors.New("access denied")
	ErrOffline  = errors.New("offline")
	ErrCorrupt  = errors.New("corrupt download")
)

// Options adjusts Resolve. The zero value silently fetches all that serving needs from the main branch.
type Options struct {
	// Revision is a branch, a tag or a commit. Folders ignore it.
	Revision string
	// CacheDir replaces the cache folder that the environment names.
	CacheDir string
	// SkipWeights leaves the weights out, so that a model can be sized before they download.
	SkipWeights bool
	// WeightsFollow says that skipped weights will be asked for. If the cache has a whole older commit, the newer one's
	// weights are then fetched at once, so that if they cannot be, the caller reads all of the older.
	WeightsFollow bool
	// Progress receives bars if it is a terminal and plain lines otherwise.
	Progress io.Writer
}

var repoName = regexp.MustCompile(`^(\w([\w.-]*\w)?/)?\w([\w.-]*\w)?$`)

// Resolve returns the folder of a model that is given as a path or as a Hugging Face name. A folder that exists wins
// over a name. When the hub cannot serve a name, a complete copy in the cache does.
func Resolve(ctx context.Context, nameOrFolder string, opts Options) (dir string, err error) {
	if nameOrFolder == "" {
		return "", errors.New("no model given: name a folder or a Hugging Face repository")
	}
	dir, err = localFolder(nameOrFolder)
	if err != nil && isRepoName(nameOrFolder) {
		dir, err = resolveName(ctx, nameOrFolder, opts)
	}
	if err != nil {
		return "", fmt.Errorf("model %s: %w", nameOrFolder, err)
	}
	return dir, nil
}

// Commit is the revision that makes Resolve return the same folder again, wherever the branch has moved.
func Commit(dir string) string { return filepath.Base(dir) }

// isRepoName refuses "--" because the cache writes it in place of the slash.
func isRepoName(name string) bool {
	return repoName.MatchString(name) && !strings.Contains(name, "--") && !strings.Contains(name, "..") &&
		!isRegularFile(name)
}

func isRegularFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

func localFolder(path string) (string, error) {
	dir, err := homedir.Expand(path)
	if err != nil {
		return "", fmt.Errorf("%w: give the folder's full path", err)
	}
	info, err := os.Stat(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", fmt.Errorf("%w: there is no folder %s, and a Hugging Face name looks like owner/model",
			ErrNotFound, dir)
	case err != nil:
		return "", err
	case !info.IsDir() && filepath.Ext(dir) == ".gguf":
		return "", fmt.Errorf("%s is a GGUF file, which is not supported: use the model's safetensors checkpoint", dir)
	case !info.IsDir():
		return "", fmt.Errorf("%s is a file: give the folder that holds config.json", dir)
	}
	return dir, nil
}

func resolveName(ctx context.Context, name string, opts Options) (string, error) {
	if opts.Revision == "" {
		opts.Revision = "main"
	}
	if !isPlainPath(opts.Revision) {
		return "", fmt.Errorf("revision %q is not a branch, a tag or a commit", opts.Revision)
	}
	env, err := readSettings(opts.CacheDir)
	if err != nil {
		return "", err
	}
	cache := newRepoCache(env.cacheDir, name)
	if opts.WeightsFollow {
		_, incomplete := cache.find(opts.Revision, false)
		opts.SkipWeights = opts.SkipWeights && incomplete != nil
	}
	cached, incomplete := cache.find(opts.Revision, opts.SkipWeights)
	if incomplete == nil && (env.offline || commitHash.MatchString(opts.Revision)) {
		return cached, nil
	}
	if env.offline {
		return "", fmt.Errorf("%w, and %w: unset HF_HUB_OFFLINE to download it", ErrOffline, incomplete)
	}

	fetch := newFetcher(env, name, cache, opts.Progress, incomplete == nil)
	dir, err := fetch.snapshot(ctx, opts.Revision, opts.SkipWeights)
	fetch.progress.close()
	switch {
	case err == nil:
		return dir, nil
	case ctx.Err() != nil:
		return "", ctx.Err()
	case incomplete == nil:
		if opts.Progress != nil {
			fmt.Fprintf(opts.Progress, "Using the cached copy of %s, which could not be updated: %v\n", name, err)
		}
		return cached, nil
	case errors.Is(err, ErrOffline):
		return "", fmt.Errorf("%w, and %w: check the network and HF_ENDPOINT, or give a folder", err, incomplete)
	case errors.As(err, new(*fs.PathError)) || errors.As(err, new(*os.LinkError)):
		return "", fmt.Errorf("%w: set HF_HOME to a writable folder with room for the model", err)
	}
	return "", err
}

// isPlainPath reports whether a name from outside is safe to append to a folder of the cache.
func isPlainPath(name string) bool {
	return name != "." && filepath.IsLocal(name) && filepath.Clean(name) == name && !strings.ContainsRune(name, 0)
}
