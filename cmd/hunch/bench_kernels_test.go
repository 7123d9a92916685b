package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"hunch/internal/model/modeltest"
)

func benchKernels(t *testing.T, args ...string) (string, error) {
	t.Helper()
	return runBench(t.Context(), append([]string{"kernels", "--device", "cpu"}, args...)...)
}

func TestBenchKernelsPrintsAndSaves(t *testing.T) {
	path := filepath.Join(t.TempDir(), "kernels.json")
	out, err := benchKernels(t, modeltest.Write(t, "llama-awq32", modeltest.Options{}), "--only", "down",
		"--rows", "1-2,8-20/8", "--peak-bandwidth", "0.001", "--peak-tflops", "1", "--json", path)
	if err != nil || strings.Count(out, "\ndown ") != 4 || strings.Count(out, "%") != 4 {
		t.Fatalf("error %v, output:\n%s", err, out)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var saved struct {
		Format  int
		Results []struct {
			Operation string
			Rows      int
		}
	}
	const want = "{1 [{down 1} {down 2} {down 8} {down 16}]}"
	if err := json.Unmarshal(text, &saved); err != nil || fmt.Sprint(saved) != want {
		t.Errorf("saved %v (%v), want %s", saved, err, want)
	}
}

func TestBenchKernelsTimesFP8Arithmetic(t *testing.T) {
	for _, name := range []string{"llama-awq32", "llama-modelopt"} {
		path := filepath.Join(t.TempDir(), "kernels.json")
		_, err := benchKernels(t, modeltest.Write(t, name, modeltest.Options{}), "--activation-dtype", "fp8",
			"--only", "qkv", "--rows", "8", "--baseline=false", "--json", path)
		text, _ := os.ReadFile(path)
		for _, want := range []string{`"activation_dtype": "fp8_e4m3"`, `"fp8": true`} {
			if err != nil || !strings.Contains(string(text), want) {
				t.Errorf("%s: error %v, and %s lacks %s", name, err, text, want)
			}
		}
	}
}

func TestBenchKernelsRefusesBadFlags(t *testing.T) {
	dir := modeltest.Write(t, "llama", modeltest.Options{})
	for args, want := range map[string]string{
		"--rows 0":                            "--rows has",
		"--rows 8-1":                          "--rows has",
		"--rows 1-8/0":                        "--rows has",
		"--rows 6x":                           "--rows has",
		"--rows=":                             "must not be empty",
		"--query-rows -1":                     "--query-rows has",
		"--decode 100":                        "--decode has",
		"--decode 1x4":                        "shorter than its 6 query rows",
		"--prefill 99999x99999":               "--prefill has",
		"--only norm":                         `no operation "norm"`,
		"--kv-cache-dtype int8":               "--kv-cache-dtype",
		"--activation-dtype int8":             "--activation-dtype",
		"--activation-dtype fp8":              "needs 4-bit or FP8 weights",
		"--portable-kernels":                  "is for a GPU",
		"--device tpu":                        `--device "tpu"`,
		"--peak-bandwidth 3":                  "peak-tflops",
		"--peak-bandwidth=-3 --peak-tflops=1": "must be positive",
	} {
		_, err := benchKernels(t, append(strings.Fields(args), dir)...)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error %v, want one with %q", args, err, want)
		}
	}
}
