package hunch_test

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// layers orders the packages from the top. A package may import only from the layers below its own.
var layers = [][]string{
	{"cmd/hunch", "examples/generate", "examples/mount"},
	{"cmd/hunch/internal/foreign"},
	{"cmd/hunch/internal/cmdline"},
	{"cmd/hunch/internal/repl", "cmd/hunch/internal/site", "cmd/hunch/internal/tracing"},
	{"cmd/hunch/internal/bench", "cmd/hunch/internal/bench/kernels"},
	{"cmd/hunch/internal/bench/result"},
	{"cmd/hunch/internal/bench/load"},
	{"cmd/hunch/internal/bench/dataset"},
	{"server"},
	// The dialects, none of which knows another.
	{"server/internal/openai", "server/internal/responses", "server/internal/anthropic"},
	{"server/internal/job"},
	{"server/internal/structural"},
	{"server/internal/turn", "server/internal/wire", "internal/metrics"},
	{"engine"},
	{"engine/internal/memory"},
	{"engine/internal/schedule", "engine/internal/governor", "engine/internal/reply", "engine/internal/constraint"},
	{"proposer", "scorer"},
	{"sampler", "internal/ranks", "internal/chat", "internal/hub"},
	{"internal/grammar/masktime"},
	{"internal/grammar/notation"},
	{"internal/grammar/schema"},
	{"internal/grammar/regex"},
	{"internal/model", "internal/tokenizer", "internal/tokens", "internal/grammar"},
	{"kernels"},
	{"internal/checkpoint", "kernels/cpu", "kernels/cuda"},
	{"internal/device", "internal/textfile"},
}

// testSupport packages may import anything, and only tests and each other may import them.
var testSupport = []string{"internal/device/conformance", "internal/model/modeltest", "internal/grammar/grammartest"}

// onlyImportedBy narrows the layers: the step's parts and the back ends are reached through the engine.
var onlyImportedBy = map[string][]string{
	"proposer":     {"engine", "engine/internal/memory", "engine/internal/schedule", "engine/internal/governor"},
	"scorer":       {"engine"},
	"sampler":      {"engine", "proposer"},
	"kernels":      {"engine", "cmd/hunch/internal/bench/kernels"},
	"kernels/cpu":  {"kernels"},
	"kernels/cuda": {"kernels"},
}

// onlyImports narrows them from the other side.
var onlyImports = map[string][]string{
	"server": {
		"engine", "internal/metrics", "server/internal/responses", "server/internal/anthropic",
		"server/internal/openai", "server/internal/job", "server/internal/turn", "server/internal/wire",
	},
	"server/internal/openai": {
		"engine", "server/internal/job", "server/internal/structural", "server/internal/turn", "server/internal/wire",
	},
	"server/internal/responses": {"engine", "server/internal/job", "server/internal/turn", "server/internal/wire"},
	"server/internal/anthropic": {"engine", "server/internal/job", "server/internal/turn", "server/internal/wire"},
	"server/internal/job":       {"engine", "server/internal/turn", "server/internal/wire"},
	"server/internal/turn":      {"internal/grammar", "internal/grammar/schema", "internal/grammar/regex"},
	"server/internal/wire":      {},

	"engine/internal/schedule":   {"proposer", "internal/tokens", "internal/device"},
	"engine/internal/governor":   {"proposer"},
	"engine/internal/reply":      {"internal/tokenizer"},
	"engine/internal/constraint": {"internal/grammar"},

	"kernels/cpu":  {"internal/device"},
	"kernels/cuda": {"internal/device"},
}

func layerOf(pkg string) int {
	return slices.IndexFunc(layers, func(layer []string) bool { return slices.Contains(layer, pkg) })
}

func mayImport(from, to string) bool {
	if allowed, narrowed := onlyImportedBy[to]; narrowed && !slices.Contains(allowed, from) {
		return false
	}
	if allowed, narrowed := onlyImports[from]; narrowed && !slices.Contains(allowed, to) {
		return false
	}
	return layerOf(to) > layerOf(from)
}

func TestImportsRunOneWay(t *testing.T) {
	for _, tags := range []string{"", "cuda"} {
		t.Run("tags="+tags, func(t *testing.T) {
			imports := listImports(t, tags)
			if hasCUDA := slices.Contains(imports["kernels/cuda"], "C"); hasCUDA != (tags == "cuda") {
				t.Errorf("kernels/cuda uses cgo: %v", hasCUDA)
			}
			for from, paths := range imports {
				if slices.Contains(testSupport, from) {
					continue
				}
				if layerOf(from) < 0 {
					t.Errorf("%s is in no layer: give it one", from)
					continue
				}
				if slices.Contains(paths, "C") && (from != "kernels/cuda" || tags != "cuda") {
					t.Errorf("%s uses cgo, which belongs in kernels/cuda behind the cuda tag", from)
				}
				for _, path := range paths {
					if to, ours := strings.CutPrefix(path, "hunch/"); ours && !mayImport(from, to) {
						t.Errorf("%s must not import %s", from, to)
					}
				}
			}
		})
	}
}

// listImports maps each package that has more than tests to what that part imports.
func listImports(t *testing.T, tags string) map[string][]string {
	t.Helper()
	// -e: the compiled kernels that the cuda tag embeds need not be there.
	list := exec.Command("go", "list", "-e", "-tags", tags, "-f",
		`{{if or .GoFiles .CgoFiles}}{{.ImportPath}} {{.Dir}}|{{join .Imports " "}}{{end}}`, "./...")
	list.Env, list.Stderr = append(os.Environ(), "CGO_ENABLED=1"), os.Stderr
	out, err := list.Output()
	if err != nil {
		t.Fatalf("go list: %v", err)
	}
	imports := map[string][]string{}
	for line := range strings.Lines(string(out)) {
		head, paths, _ := strings.Cut(line, "|")
		pkg, dir, _ := strings.Cut(head, " ")
		imports[strings.TrimPrefix(pkg, "hunch/")] = strings.Fields(paths)
		// go test caches a result until a file that the test itself looked at changes.
		if _, err := os.ReadDir(dir); err != nil {
			t.Fatal(err)
		}
	}
	return imports
}
