package main

import (
	"encoding/json"
	"strings"
	"testing"

	"hunch/internal/model/modeltest"
)

func TestEval(t *testing.T) {
	model, text := modeltest.Write(t, "llama", modeltest.Options{}), writeFile(t, strings.Repeat("ABC XYZ.", 10))
	eval := func(flags ...string) []string {
		return append([]string{"eval", model, "--device", "cpu", "--text", text, "--max-model-len", "40"}, flags...)
	}
	expectOutput(t, eval("--max-tokens", "50"), "Perplexity", "over 48 tokens in windows of 40")
	// The second run keeps the first one's flags, and on the CPU chunks change nothing.
	expectOutput(t, eval("--kv-cache-dtype", "fp8", "--against", "--max_num_batched_tokens 16"),
		"(+0.00%)", "KL divergence    0.00000", "100.00%")

	shallower := modeltest.WriteDraft(t, "llama", modeltest.Options{})
	for _, against := range []string{
		"--kv-cache-dtype=fp8", "--model " + shallower, "--quantization fp8 --activation-dtype fp8",
	} {
		var got struct {
			Tokens  int
			Against struct {
				Divergence float64 `json:"kl_divergence"`
			}
		}
		out, err := run(t.Context(), "", eval("--json", "--against", against)...)
		if err != nil || json.Unmarshal([]byte(out), &got) != nil || got.Tokens != 78 || got.Against.Divergence < 1e-4 {
			t.Errorf("against %s: %q and the error %v", against, out, err)
		}
	}

	for want, flags := range map[string][]string{
		"--text is missing":          {"--text", ""},
		"no such file":               {"--text", text + ".gone"},
		"the text is not UTF-8":      {"--text", writeFile(t, "caf\xe9 noir")},
		"--max-tokens is -1":         {"--max-tokens", "-1"},
		"is not a list of flags":     {"--against", "fp8"},
		"needs 4-bit or FP8 weights": {"--against", "--activation-dtype fp8"},
		"--against: unknown flag":    {"--against", "--port 1"},
	} {
		expectOutput(t, eval(flags...), "error", want)
	}
}
