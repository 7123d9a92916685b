package hub

import (
	"errors"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/mitchellh/go-homedir"
)

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %.200v\nwant %.200v", what, got, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func resolve(t *testing.T, opts Options) string {
	t.Helper()
	dir, err := Resolve(t.Context(), repo, opts)
	must(t, err)
	return dir
}

// expectFailure checks the kind of the error, unless kind is nil, and its words.
func expectFailure(t *testing.T, name string, opts Options, kind error, words ...string) (message string) {
	t.Helper()
	_, err := Resolve(t.Context(), name, opts)
	if err == nil || kind != nil && !errors.Is(err, kind) {
		t.Fatalf("%s: got the error %v, want %v", name, err, kind)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q is not in the error %q", word, err)
		}
	}
	return err.Error()
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return string(data)
}

func write(t *testing.T, path, content string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o777))
	must(t, os.WriteFile(path, []byte(content), 0o666))
}

func names(t *testing.T, dir string) (names []string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	must(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func setHome(t *testing.T, dir string) {
	t.Setenv("HOME", dir)
	homedir.Reset()
	t.Cleanup(homedir.Reset)
}

func TestCacheLayout(t *testing.T) {
	h := newMockHub(t)
	dir := resolve(t, Options{SkipWeights: true})
	expect(t, "folder", dir, h.cached("snapshots", first))
	expect(t, "files without weights", names(t, dir), []string{configFile, "tokenizer.json", "tokenizer_config.json"})

	expect(t, "folder", resolve(t, Options{}), dir)
	expect(t, "files", names(t, dir), []string{configFile, weightsFile, "tokenizer.json", "tokenizer_config.json"})
	expect(t, "weights", read(t, dir, weightsFile), weights)
	expect(t, "refs/main", read(t, h.cached("refs", "main")), first)
	// The hashes are those of `git hash-object` and `sha256sum`.
	for name, blob := range map[string]string{
		configFile:  "ce013625030ba8dba906f756967f9e9ca394464a",
		weightsFile: "aca9e593cc629cbaa94cd5a07dc029424aad93e5129e5d11f8dcd2f139c16cc0",
	} {
		target, err := os.Readlink(filepath.Join(dir, name))
		must(t, err)
		expect(t, "link of "+name, target, "../../blobs/"+blob)
	}
	expect(t, "blobs, none of them partial", len(names(t, h.cached("blobs"))), 4)

	h.taken()
	resolve(t, Options{})
	expect(t, "requests once it is cached", len(h.taken()), 1)
}

func TestCacheFolderPrecedence(t *testing.T) {
	newMockHub(t)
	root := t.TempDir()
	setHome(t, root)
	t.Setenv("HF_HOME", "")
	t.Setenv("XDG_CACHE_HOME", "")
	// Each setting wins over all those before it.
	for _, c := range []struct{ variable, value, want string }{
		{"HF_HOME", "", ".cache/huggingface/hub"},
		{"XDG_CACHE_HOME", root + "/xdg", "xdg/huggingface/hub"},
		{"HF_HOME", "~/home", "home/hub"},
		{"HUGGINGFACE_HUB_CACHE", root + "/older", "older"},
		{"HF_HUB_CACHE", "~/newer", "newer"},
	} {
		t.Setenv(c.variable, c.value)
		expect(t, c.variable, resolve(t, Options{}), filepath.Join(root, c.want, repoFolder, "snapshots", first))
	}
	expect(t, "CacheDir", resolve(t, Options{CacheDir: "~/own"}),
		filepath.Join(root, "own", repoFolder, "snapshots", first))
}

func TestFolders(t *testing.T) {
	h := newMockHub(t)
	root := t.TempDir()
	setHome(t, root)
	t.Chdir(root)
	write(t, filepath.Join(root, repo, configFile), "{}")

	expect(t, "a folder that is named like a repository", resolve(t, Options{}), repo)
	dir, err := Resolve(t.Context(), "~/"+repo, Options{})
	must(t, err)
	expect(t, "~", dir, filepath.Join(root, repo))

	expectFailure(t, "", Options{}, nil, "no model")
	expectFailure(t, repo+"/"+configFile, Options{}, nil, "is a file")
	must(t, os.WriteFile("q4.gguf", nil, 0o600))
	expectFailure(t, "q4.gguf", Options{}, nil, "is a GGUF file")
	for _, name := range []string{root + "/absent", "./absent", "a/b/c", "a--b/c", "~/absent"} {
		expectFailure(t, name, Options{}, ErrNotFound, "no folder")
	}
	expect(t, "requests", len(h.taken()), 0)
}

func TestRevisions(t *testing.T) {
	h := newMockHub(t)
	resolve(t, Options{})
	h.change(func() {
		h.commits[second] = checkpoint()
		h.commits[second][configFile] = "newer"
		h.branches["main"], h.branches["refs/pr/1"] = second, first
		h.requests = nil
	})
	expect(t, "main after it moved", read(t, resolve(t, Options{}), configFile), "newer")
	expect(t, "downloads of weights that did not change", len(h.ranges()), 0)
	expect(t, "a pull request", resolve(t, Options{Revision: "refs/pr/1"}), h.cached("snapshots", first))

	h.taken()
	expect(t, "a commit", resolve(t, Options{Revision: first}), h.cached("snapshots", first))
	expect(t, "requests for a cached commit", len(h.taken()), 0)

	expectFailure(t, repo, Options{Revision: "v9"}, ErrNotFound, "v9", "no such branch")
	expectFailure(t, repo, Options{Revision: "../main"}, nil, "not a branch")
}

func TestShards(t *testing.T) {
	h := newMockHub(t)
	publish := func(weightMap string) Options {
		h.change(func() {
			h.commits[first] = contents{
				configFile: "{}", indexFile: `{"weight_map":` + weightMap + `}`,
				"1.safetensors": "one", "2.safetensors": "two", "consolidated.safetensors": "unwanted",
			}
		})
		return Options{CacheDir: t.TempDir()}
	}
	dir := resolve(t, publish(`{"a":"1.safetensors","b":"2.safetensors","c":"1.safetensors"}`))
	expect(t, "files", names(t, dir), []string{"1.safetensors", "2.safetensors", configFile, indexFile})

	expectFailure(t, repo, publish(`{"a":"3.safetensors"}`), nil, "3.safetensors", "lacks")
	expectFailure(t, repo, publish(`{"a":"../1.safetensors"}`), nil, "outside the repository")
	expectFailure(t, repo, publish(`{}`), nil, "weight_map")
}

func TestRepositoriesOfOtherFormats(t *testing.T) {
	for missing, advice := range map[string]string{
		configFile: "transformers format", weightsFile: "safetensors format",
	} {
		h := newMockHub(t)
		h.change(func() {
			delete(h.commits[first], missing)
			delete(h.commits[first], torchFile)
		})
		expectFailure(t, repo, Options{}, nil, missing, advice)
		h.change(func() { h.commits[first]["q4.gguf"] = "GGUF" })
		expectFailure(t, repo, Options{CacheDir: t.TempDir()}, nil, "GGUF files such as q4.gguf", advice)
	}
}

func TestOlderFormatsAreFetchedOnlyWhereNewerOnesLack(t *testing.T) {
	const torchIndex = torchFile + indexSuffix
	older := contents{configFile: "{}", "vocab.json": "{ }", "merges.txt": "a b", "1.bin": "one"}
	older[torchIndex] = `{"weight_map":{"a":"1.bin"}}`
	for _, c := range []struct {
		more contents
		want []string
	}{
		{nil, []string{"1.bin", configFile, "merges.txt", torchIndex, "vocab.json"}},
		{contents{torchFile: "all"}, []string{configFile, "merges.txt", torchFile, "vocab.json"}},
		{
			contents{torchFile: "all", "additional_chat_templates/tool_use.jinja": "T"},
			[]string{"additional_chat_templates", configFile, "merges.txt", torchFile, "vocab.json"},
		},
		{checkpoint(), []string{configFile, weightsFile, "tokenizer.json", "tokenizer_config.json"}},
	} {
		h := newMockHub(t)
		h.change(func() {
			h.commits[first] = maps.Clone(older)
			maps.Copy(h.commits[first], c.more)
		})
		expect(t, "files", names(t, resolve(t, Options{})), c.want)
	}
}

func TestOffline(t *testing.T) {
	h := newMockHub(t)
	t.Setenv("HF_HUB_OFFLINE", "1")
	expectFailure(t, repo, Options{}, ErrOffline, "HF_HUB_OFFLINE")
	expect(t, "requests", len(h.taken()), 0)

	t.Setenv("HF_HUB_OFFLINE", "0")
	dir := resolve(t, Options{SkipWeights: true})
	h.taken()
	t.Setenv("HF_HUB_OFFLINE", "True")
	expect(t, "folder", resolve(t, Options{SkipWeights: true}), dir)
	expectFailure(t, repo, Options{}, ErrOffline, "lacks "+weightsFile)
	expect(t, "requests", len(h.taken()), 0)
}

// Older releases of huggingface_hub write no listing, and without symbolic links they write no blobs.
func TestCacheOfAnotherProgram(t *testing.T) {
	h := newMockHub(t)
	write(t, h.cached("refs", "main"), first)
	for name, content := range checkpoint() {
		write(t, h.cached("snapshots", first, name), content)
	}
	for _, offline := range []string{"1", "0"} {
		t.Setenv("HF_HUB_OFFLINE", offline)
		expect(t, "folder", resolve(t, Options{}), h.cached("snapshots", first))
		expect(t, "downloads", len(h.ranges()), 0)
	}
}

func TestCacheServesWhenTheHubDoesNot(t *testing.T) {
	for name, answer := range map[string]func(http.ResponseWriter, *http.Request){
		"503":    func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) },
		"broken": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"silent": func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
		"portal": func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>Sign in") },
	} {
		t.Run(name, func(t *testing.T) {
			h := newMockHub(t)
			dir := resolve(t, Options{})
			h.change(func() {
				h.onHub = func(w http.ResponseWriter, r *http.Request) bool { answer(w, r); return true }
			})
			if name == "silent" {
				t.Setenv("HF_HUB_ETAG_TIMEOUT", "0.05")
			}

			var log strings.Builder
			expect(t, "folder", resolve(t, Options{Progress: &log}), dir)
			expect(t, "it says so", strings.Contains(log.String(), "Using the cached copy"), true)
			expectFailure(t, repo, Options{CacheDir: t.TempDir()}, nil, "HF_ENDPOINT")
		})
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	h := newMockHub(t)
	write(t, filepath.Join(h.home, "hub"), "a file where the cache should be")
	expectFailure(t, repo, Options{}, nil, "set HF_HOME to a writable folder")

	t.Setenv("HF_ENDPOINT", strings.TrimPrefix(h.URL, "http://"))
	expectFailure(t, repo, Options{}, nil, "HF_ENDPOINT is")
}

func TestTokenGoesToTheHubAlone(t *testing.T) {
	h := newMockHub(t)
	// Each source wins over all those before it.
	for _, c := range []struct {
		give func()
		want string
	}{
		{func() {}, ""},
		{func() { write(t, filepath.Join(h.home, "token"), "saved\n") }, "Bearer saved"},
		{func() { t.Setenv("HUGGING_FACE_HUB_TOKEN", "older") }, "Bearer older"},
		{func() { t.Setenv("HF_TOKEN", " newer\r\n") }, "Bearer newer"},
	} {
		c.give()
		resolve(t, Options{CacheDir: t.TempDir()})
		sent := map[string]bool{}
		for _, r := range h.taken() {
			sent["http://"+r.Host+" "+r.Header.Get("Authorization")] = true
		}
		expect(t, "tokens by host", sent, map[string]bool{h.URL + " " + c.want: true, h.storage.URL + " ": true})
	}
}

func TestRefusalsSayWhatToDo(t *testing.T) {
	h := newMockHub(t)
	expectFailure(t, "owner/typo", Options{}, ErrNotFound, "owner/typo", "check the name", "set HF_TOKEN")

	refuseFiles := func(code string) {
		h.change(func() {
			h.onHub = func(w http.ResponseWriter, r *http.Request) bool {
				isFile := strings.Contains(r.URL.Path, "/resolve/")
				if isFile {
					refuse(w, http.StatusUnauthorized, code)
				}
				return isFile
			}
		})
	}
	refuseFiles("GatedRepo")
	expectFailure(t, repo, Options{}, ErrDenied, "gated", h.URL+"/"+repo, "set HF_TOKEN")

	refuseFiles("")
	t.Setenv("HF_TOKEN", "expired")
	message := expectFailure(t, repo, Options{}, ErrDenied, "check that your token")
	expect(t, "the token is in the error", strings.Contains(message, "expired"), false)
}
