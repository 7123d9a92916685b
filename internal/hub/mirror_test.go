package hub

import (
	"net/http"
	"os"
	"path"
	"strings"
	"testing"
)

// knowOnlyBranches makes the mock a mirror that neither describes nor lists a commit, though it serves its files.
// beforeListing may move the branch.
func (h *mockHub) knowOnlyBranches(beforeListing func()) {
	h.change(func() {
		h.onHub = func(w http.ResponseWriter, r *http.Request) bool {
			switch revision := path.Base(r.URL.Path); {
			case commitHash.MatchString(revision):
				w.WriteHeader(http.StatusNotFound)
			case strings.Contains(r.URL.Path, "/tree/"):
				h.change(func() {
					beforeListing()
					r.SetPathValue("commit", h.branches[revision])
					h.tree(w, r)
				})
			default:
				return false
			}
			return true
		}
	})
}

func TestMirrorThatKnowsOnlyBranches(t *testing.T) {
	h := newMockHub(t)
	h.knowOnlyBranches(func() {})
	dir := resolve(t, Options{SkipWeights: true})
	expect(t, "folder", dir, h.cached("snapshots", first))
	expect(t, "weights, asked for by commit", read(t, resolve(t, Options{Revision: Commit(dir)}), weightsFile), weights)
}

func TestListingOfABranchThatMovedIsNotKept(t *testing.T) {
	h := newMockHub(t)
	h.change(func() {
		h.commits[second] = checkpoint()
		h.commits[second][configFile] = "newer"
	})
	h.knowOnlyBranches(func() { h.branches["main"] = second })
	expectFailure(t, repo, Options{}, ErrOffline, "main moved", "try again")
	if _, err := os.Stat(h.cached("trees", first+".json")); !os.IsNotExist(err) {
		t.Errorf("the newer commit's listing is stored as the older one's (%v)", err)
	}
	expect(t, "the next try", read(t, resolve(t, Options{}), configFile), "newer")
}

func TestMirrorThatCannotListACommitIsNamed(t *testing.T) {
	h := newMockHub(t)
	h.knowOnlyBranches(func() {})
	expectFailure(t, repo, Options{Revision: first}, ErrNotFound, "mirror", "name a branch")
}
