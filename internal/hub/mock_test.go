package hub

import (
	"crypto/sha1"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

const (
	repo       = "owner/tiny"
	repoFolder = "models--owner--tiny"
	first      = "1111111111111111111111111111111111111111"
	second     = "2222222222222222222222222222222222222222"
	// pageSize is small so that every listing has several pages.
	pageSize = 3
)

type contents = map[string]string

var weights = strings.Repeat("0123456789", 10_000)

func checkpoint() contents {
	return contents{
		configFile: "hello\n", "tokenizer.json": "{}", "tokenizer_config.json": "{ }", weightsFile: weights,
		"README.md": "unwanted", "pytorch_model.bin": "unwanted too", "onnx/model.onnx": "and this",
	}
}

// mockHub speaks the hub's protocol on loopback. As on the real one, large files redirect to a storage host.
type mockHub struct {
	*httptest.Server
	storage *httptest.Server
	home    string // HF_HOME

	mu       sync.Mutex
	commits  map[string]contents
	branches map[string]string
	// onHub and onStorage may answer a request in place of the mock, and then return true.
	onHub, onStorage func(http.ResponseWriter, *http.Request) bool
	requests         []*http.Request
}

func TestMain(m *testing.M) {
	firstRetryDelay = time.Millisecond
	os.Exit(m.Run())
}

// newMockHub also points the environment at it, and at an empty cache.
func newMockHub(t *testing.T) *mockHub {
	t.Helper()
	h := &mockHub{
		home: t.TempDir(), commits: map[string]contents{first: checkpoint()},
		branches: map[string]string{"main": first},
	}
	routes := http.NewServeMux()
	routes.HandleFunc("/api/models/"+repo+"/revision/{revision}", h.revision)
	routes.HandleFunc("/api/models/"+repo+"/tree/{commit}", h.tree)
	routes.HandleFunc("/"+repo+"/resolve/{commit}/{name...}", h.resolve)
	routes.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { refuse(w, 401, "RepoNotFound") })
	h.Server = h.listen(t, &h.onHub, routes)

	storage := http.NewServeMux()
	storage.HandleFunc("/{commit}/{name...}", h.content)
	h.storage = h.listen(t, &h.onStorage, storage)

	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if strings.HasPrefix(name, "HF_") || strings.HasPrefix(name, "HUGGING") || name == "TRANSFORMERS_OFFLINE" {
			t.Setenv(name, "")
		}
	}
	t.Setenv("HF_HOME", h.home)
	t.Setenv("HF_ENDPOINT", h.URL)
	return h
}

func (h *mockHub) listen(
	t *testing.T, override *func(http.ResponseWriter, *http.Request) bool, routes http.Handler,
) *httptest.Server {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h.mu.Lock()
		h.requests = append(h.requests, r.Clone(r.Context()))
		handle := *override
		h.mu.Unlock()
		if handle == nil || !handle(w, r) {
			h.change(func() { routes.ServeHTTP(w, r) })
		}
	}))
	t.Cleanup(server.Close)
	return server
}

func (h *mockHub) change(edit func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	edit()
}

func refuse(w http.ResponseWriter, status int, code string) {
	w.Header().Set("X-Error-Code", code)
	w.WriteHeader(status)
}

func (h *mockHub) revision(w http.ResponseWriter, r *http.Request) {
	commit := r.PathValue("revision")
	if tip, ok := h.branches[commit]; ok {
		commit = tip
	}
	if h.commits[commit] == nil {
		refuse(w, http.StatusNotFound, "RevisionNotFound")
		return
	}
	fmt.Fprintf(w, `{"id":%q,"sha":%q}`, repo, commit)
}

func isLarge(name string) bool { return strings.HasSuffix(name, ".safetensors") }

func sha256Of(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

func (h *mockHub) tree(w http.ResponseWriter, r *http.Request) {
	files := h.commits[r.PathValue("commit")]
	entries := []map[string]any{{"type": "directory", "path": "onnx", "oid": first}}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		size := len(files[name])
		oid := sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", size, files[name]))
		entry := map[string]any{"type": "file", "path": name, "size": size, "oid": fmt.Sprintf("%x", oid)}
		if isLarge(name) {
			entry["oid"], entry["lfs"] = second, map[string]any{"oid": sha256Of(files[name]), "size": size}
		}
		entries = append(entries, entry)
	}
	start, _ := strconv.Atoi(r.URL.Query().Get("cursor"))
	end := min(start+pageSize, len(entries))
	if end < len(entries) {
		w.Header().Set("Link", fmt.Sprintf(`<%s%s?cursor=%d>; rel="next"`, h.URL, r.URL.Path, end))
	}
	_ = json.NewEncoder(w).Encode(entries[start:end])
}

func (h *mockHub) resolve(w http.ResponseWriter, r *http.Request) {
	if name := r.PathValue("name"); isLarge(name) {
		http.Redirect(w, r, h.storage.URL+"/"+r.PathValue("commit")+"/"+name+"?signature=secret", http.StatusFound)
		return
	}
	h.content(w, r)
}

func (h *mockHub) content(w http.ResponseWriter, r *http.Request) {
	content := h.commits[r.PathValue("commit")][r.PathValue("name")]
	http.ServeContent(w, r, "", time.Time{}, strings.NewReader(content))
}

// taken returns the requests since it was last called.
func (h *mockHub) taken() (requests []*http.Request) {
	h.change(func() { requests, h.requests = h.requests, nil })
	return requests
}

// ranges returns the Range header of each request that storage got since taken was last called.
func (h *mockHub) ranges() (ranges []string) {
	for _, r := range h.taken() {
		if r.Host == h.storage.Listener.Addr().String() {
			ranges = append(ranges, r.Header.Get("Range"))
		}
	}
	return ranges
}

// cached is a path in the repository's part of the cache.
func (h *mockHub) cached(parts ...string) string {
	return filepath.Join(h.home, "hub", repoFolder, filepath.Join(parts...))
}
