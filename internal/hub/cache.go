package hub

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// repoCache is one repository's part of the cache:
//
//	models--owner--name/blobs/HASH               contents; HASH.incomplete while they download
//	models--owner--name/snapshots/COMMIT/FILE    relative links to blobs
//	models--owner--name/refs/BRANCH              a commit
//	models--owner--name/trees/COMMIT.json        the commit's listing
//	.locks/models--owner--name/HASH.lock         held while a blob is written
type repoCache struct {
	dir, locks string
}

func newRepoCache(root, name string) repoCache {
	folder := "models--" + strings.ReplaceAll(name, "/", "--")
	return repoCache{dir: filepath.Join(root, folder), locks: filepath.Join(root, ".locks", folder)}
}

func (c repoCache) blob(hash string) string       { return filepath.Join(c.dir, "blobs", hash) }
func (c repoCache) lock(hash string) string       { return filepath.Join(c.locks, hash+".lock") }
func (c repoCache) snapshot(commit string) string { return filepath.Join(c.dir, "snapshots", commit) }
func (c repoCache) ref(revision string) string    { return filepath.Join(c.dir, "refs", revision) }
func (c repoCache) tree(commit string) string     { return filepath.Join(c.dir, "trees", commit+".json") }

// commit returns what the revision stood for when it was last fetched, or "".
func (c repoCache) commit(revision string) string {
	if commitHash.MatchString(revision) {
		return revision
	}
	data, _ := os.ReadFile(c.ref(revision))
	if commit := strings.TrimSpace(string(data)); commitHash.MatchString(commit) {
		return commit
	}
	return ""
}

// find returns the revision's snapshot if it is complete, and otherwise says what it lacks. It writes nothing.
func (c repoCache) find(revision string, skipWeights bool) (string, error) {
	commit := c.commit(revision)
	if commit == "" {
		return "", fmt.Errorf("the cache %s has no revision %s", c.dir, revision)
	}
	dir := c.snapshot(commit)
	files, listed := c.readListing(commit)
	if !listed {
		files = listFolder(dir)
	}
	needed := append(files.settings(), configFile)
	if !skipWeights {
		weights, err := files.weights(dir)
		if err != nil {
			return "", fmt.Errorf("the cached copy %s is incomplete (%w)", dir, err)
		}
		needed = append(needed, weights...)
	}
	for _, name := range needed {
		if file, ok := files[name]; !ok || !hasSize(filepath.Join(dir, name), file.Size) {
			return "", fmt.Errorf("the cached copy %s lacks %s", dir, name)
		}
	}
	return dir, nil
}

// listFolder stands in for the listing in caches that were written without one.
func listFolder(dir string) listing {
	files := listing{}
	children, _ := os.ReadDir(dir) // An unreadable snapshot counts as empty.
	for _, child := range children {
		if info, err := os.Stat(filepath.Join(dir, child.Name())); err == nil {
			files[child.Name()] = entry{Size: info.Size()}
		}
	}
	return files
}

func hasSize(path string, size int64) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Size() == size
}

const treeVersion = 1

type storedTree struct {
	Version int     `json:"format_version"`
	Files   listing `json:"files"`
}

func (c repoCache) readListing(commit string) (listing, bool) {
	var tree storedTree
	data, err := os.ReadFile(c.tree(commit))
	if err != nil || json.Unmarshal(data, &tree) != nil || tree.Version != treeVersion {
		return nil, false
	}
	return tree.Files, tree.Files.hasHashes()
}

// hasHashes is false for a gated repository that was listed without access: the hub then masks them.
func (l listing) hasHashes() bool {
	for _, file := range l {
		if !blobHash.MatchString(file.hash()) {
			return false
		}
	}
	return len(l) > 0
}

func (c repoCache) writeListing(commit string, files listing) error {
	data, err := json.MarshalIndent(storedTree{Version: treeVersion, Files: files}, "", " ")
	if err != nil {
		return err
	}
	return replace(c.tree(commit), func(temp string) error { return os.WriteFile(temp, data, 0o666) })
}

func (c repoCache) writeRef(revision, commit string) error {
	if c.commit(revision) == commit {
		return nil
	}
	return replace(c.ref(revision), func(temp string) error { return os.WriteFile(temp, []byte(commit), 0o666) })
}

// link makes a blob appear at a path of a snapshot. Where the file system has no symbolic links, the blob moves there.
func (c repoCache) link(path, hash string) error {
	target, err := filepath.Rel(filepath.Dir(path), c.blob(hash))
	if err != nil {
		return err
	}
	return replace(path, func(temp string) error {
		if os.Symlink(target, temp) == nil {
			return nil
		}
		return os.Rename(c.blob(hash), temp)
	})
}

// replace puts what create makes at path in one step, so that no reader sees half of it.
func replace(path string, create func(temp string) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	temp := path + "." + rand.Text() + ".tmp"
	err := create(temp)
	if err == nil {
		err = os.Rename(temp, path)
	}
	if err != nil {
		_ = os.Remove(temp)
	}
	return err
}
