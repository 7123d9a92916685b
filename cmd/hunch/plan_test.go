package main

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"hunch/internal/model/modeltest"
)

// runCommand returns what a command line that ends by itself prints.
func runCommand(t *testing.T, args ...string) (string, error) {
	t.Helper()
	var out bytes.Buffer
	root := newRootCommand()
	root.SetOut(&out)
	root.SetErr(io.Discard)
	root.SetArgs(rewriteArgs(root, args))
	err := root.ExecuteContext(t.Context())
	return out.String(), err
}

func expectOutput(t *testing.T, args []string, parts ...string) {
	t.Helper()
	out, err := runCommand(t, args...)
	if err != nil {
		out = "error: " + err.Error()
	}
	for _, part := range parts {
		if !strings.Contains(out, part) {
			t.Errorf("%q gives %q, want %q", args, out, part)
		}
	}
}

func TestDryRunNeedsNoWeights(t *testing.T) {
	const shape = "../../testdata/shapes/llama-3.2-3b-awq"
	draft := modeltest.WriteDraft(t, "llama", modeltest.Options{})
	expectOutput(t, []string{
		shape, "--dry-run", "--device=cpu", "--speculative-model", draft, "--max-model-len=1K", "--max-num-seqs=4",
		"--block-size=32", "--num-gpu-blocks-override=96",
	}, "Weights", "Draft weights", "0.33 GiB  3072 tokens in 96 blocks", "1024 tokens: 3, or 2 with the draft's")
	expectOutput(t, []string{shape, "--dry-run", "--gpu-memory", "40GiB"}, "40.00 GiB  an absent GPU", "2.21 GiB")

	for want, flags := range map[string]string{
		"add --dry-run":         "--gpu-memory 40GiB",
		"such as 40GiB":         "--dry-run --gpu-memory 40",
		"positive size":         "--dry-run --gpu-memory 0GiB",
		"--device is cpu":       "--dry-run --gpu-memory 40GiB --device cpu",
		"--num-gpu-blocks-over": "--dry-run --device cpu --num-gpu-blocks-override 16000000",
	} {
		expectOutput(t, append([]string{shape}, strings.Fields(flags)...), "error", want)
	}
}
