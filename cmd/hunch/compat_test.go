package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// release is the folder of what one release served and stored. compat/README.md has the rules.
type release string

func forEachRelease(t *testing.T, test func(*testing.T, release)) {
	t.Helper()
	folders, err := filepath.Glob("../../compat/*/testdata")
	if len(folders) == 0 {
		t.Fatalf("found no release: %v", err)
	}
	for _, folder := range folders {
		t.Run(filepath.Base(filepath.Dir(folder)), func(t *testing.T) { test(t, release(folder)) })
	}
}

func (r release) path(name string) string { return filepath.Join(string(r), name) }

// lines leaves out empty lines and comments.
func (r release) lines(t *testing.T, name string) []string {
	t.Helper()
	lines := slices.DeleteFunc(strings.Split(string(readFile(t, r.path(name))), "\n"), func(line string) bool {
		return line == "" || line[0] == '#'
	})
	if len(lines) == 0 {
		t.Fatalf("%s is empty", name)
	}
	return lines
}

// serve starts today's server on the release's configuration file and model cache.
func (r release) serve(t *testing.T) *process {
	t.Helper()
	p := newProcess(t, "--config", r.path("config.yaml"), "--download-dir", r.path("cache"))
	p.key = "second"
	p.await(t, "serving")
	return p
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	text, err := os.ReadFile(path)
	check(t, err)
	return text
}
