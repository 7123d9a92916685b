package main

import (
	"bytes"
	"path/filepath"
	"testing"

	"hunch/cmd/hunch/internal/bench/result"
	"hunch/internal/model/modeltest"
)

var savedBenchmarks = []string{"serve", "offline", "sweep"}

func (r release) result(name string) string { return r.path("results/" + name + ".json") }

func TestReleasedResultsOpenWhole(t *testing.T) {
	forEachRelease(t, func(t *testing.T, r release) {
		for _, name := range savedBenchmarks {
			old, err := result.Read(r.result(name))
			check(t, err)
			again, err := old.Encode()
			check(t, err)
			expectValues(t, name, again, readFile(t, r.result(name)))
			report := filepath.Join(t.TempDir(), "report.html")
			expectOutput(t, []string{"bench", "show", r.result(name), "--report", report}, "is synthetic: 0.75")
		}
	})
}

func TestReleasedResultsRunAgainWithTheSameKeys(t *testing.T) {
	forEachRelease(t, func(t *testing.T, r release) {
		t.Setenv("HF_HUB_CACHE", r.path("cache"))
		p := r.serve(t)
		defer p.stop(t)
		for _, name := range savedBenchmarks {
			old, err := result.Read(r.result(name))
			check(t, err)
			args := []string{r.result(name)}
			if name == "serve" {
				args = append(args, "--base-url", p.url, "--api-key", p.key)
			}
			// The run may end in an error: some served prompts are too long, so that the result has failures.
			again := benchAndSave(t.Context(), t, "rerun", args...)
			// On a busy machine each of these short replies can come as one chunk, which leaves no gap to report.
			for tries := 1; tries < 5 && !bytes.Contains(readFile(t, again.path), []byte(`"itl"`)); tries++ {
				again = benchAndSave(t.Context(), t, "rerun", args...)
			}
			oldFailures, _ := old.Failures()
			failures, _ := again.Failures()
			expect(t, name+": requests", again.Setup["data.hash"], old.Setup["data.hash"])
			expect(t, name+": failures", failures, oldFailures)
			expectKeys(t, name, readFile(t, again.path), readFile(t, r.result(name)))
		}
	})
}

func TestReleasedKeysOfKernelsAndEval(t *testing.T) {
	dir, saved := modeltest.Write(t, "llama-awq32", modeltest.Options{}), filepath.Join(t.TempDir(), "kernels.json")
	_, err := benchKernels(t, dir, "--only=down,decode", "--rows=1", "--decode=1x16", "--query-rows=1",
		"--peak-bandwidth=0.1", "--peak-tflops=0.1", "--json", saved)
	check(t, err)
	quality, err := run(t.Context(), "", "eval", dir, "--device=cpu", "--text", writeFile(t, "ABC"), "--json",
		"--against=--kv-cache-dtype=fp8")
	check(t, err)
	forEachRelease(t, func(t *testing.T, r release) {
		expectKeys(t, "bench kernels", readFile(t, saved), readFile(t, r.result("kernels")))
		expectKeys(t, "eval", []byte(quality), readFile(t, r.result("eval")))
	})
}
