package hub

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"
)

// newDatasetHub serves its repository as a data set, and as nothing else.
func newDatasetHub(t *testing.T, files contents) *mockHub {
	t.Helper()
	h := newMockHub(t)
	h.change(func() {
		h.commits[first] = files
		h.onHub = func(w http.ResponseWriter, r *http.Request) bool {
			// The mock links to a listing's next page by the path that it was given.
			if !strings.Contains(r.URL.Path, "/datasets/") && !r.URL.Query().Has("cursor") {
				refuse(w, http.StatusNotFound, "RepoNotFound")
				return true
			}
			r.URL.Path = strings.NewReplacer("/api/datasets/", "/api/models/", "/datasets/", "/").Replace(r.URL.Path)
			return false
		}
	})
	return h
}

func TestDatasetsByName(t *testing.T) {
	h := newDatasetHub(t, contents{"train.json": "[1]", "more/valid.jsonl": "2", "README.md": "unwanted"})
	for _, offline := range []string{"", "1"} {
		t.Setenv("HF_HUB_OFFLINE", offline)
		for name, want := range map[string]string{repo: "[1]", repo + ":more/valid.jsonl": "2"} {
			path, err := ResolveDataset(t.Context(), name, Options{})
			must(t, err)
			expect(t, name, read(t, path), want)
			expect(t, "in the cache", strings.HasPrefix(path, filepath.Join(h.home, "hub", "datasets--")), true)
		}
	}
}

func TestDatasetRefusals(t *testing.T) {
	newDatasetHub(t, contents{"a.json": "1", "b.jsonl": "2"})
	for name, want := range map[string]string{
		repo:                "after a colon: a.json, b.jsonl",
		repo + ":c.json":    "after a colon",
		repo + ":../a.json": "give a file",
		"data/typo.json":    "no such file",
		t.TempDir():         "is a folder",
	} {
		if _, err := ResolveDataset(t.Context(), name, Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error %v, want one with %q", name, err, want)
		}
	}
	t.Setenv("HF_HUB_OFFLINE", "1")
	if _, err := ResolveDataset(t.Context(), repo+":a.json", Options{}); err == nil ||
		!strings.Contains(err.Error(), "HF_HUB_OFFLINE") {
		t.Errorf("offline and not cached: error %v", err)
	}
}
