package main

import (
	"strings"
	"testing"

	"hunch/internal/model/modeltest"
)

func TestDryRunNeedsNoWeights(t *testing.T) {
	const shape = "../../testdata/shapes/llama-3.2-3b-awq"
	draft := modeltest.WriteDraft(t, "llama", modeltest.Options{})
	expectOutput(t, []string{
		shape, "--dry-run", "--device=cpu", "--speculative-model", draft, "--max-model-len=1K", "--max-num-seqs=4",
		"--block-size=32", "--num-gpu-blocks-override=96",
	}, "Weights", "Draft weights", "0.33 GiB  3072 tokens in 96 blocks", "1024 tokens: 3, or 2 with the draft's")
	expectOutput(t, []string{shape, "--dry-run", "--gpu-memory", "40GiB"}, "40.00 GiB  an absent GPU", "2.21 GiB")
	// A block has 32 tokens of 18 layers, in 1,152 + 4 KiB. Each kind would need 1,024, and the window needs 5.
	sliding := modeltest.Write(t, "gpt-oss", modeltest.Options{Layers: 1, Context: 32768, Config: map[string]any{
		"num_hidden_layers": 36, "num_attention_heads": 8, "num_key_value_heads": 8, "sliding_window": 128,
	}})
	expectOutput(t, []string{sliding, "--dry-run", "--device=cpu", "--max-model-len=32K"},
		"Each takes 1.13 GiB, and would take 2.26 GiB if sliding layers kept all tokens")
	// A state has 48 × (48 × 128 × 128 + 3 × 10,240) singles, and a token 16 × 2,048 halves.
	hybrid := modeltest.Write(t, "qwen3_5", modeltest.Options{Context: 8192, Config: map[string]any{
		"num_hidden_layers": 64, "full_attention_interval": 4, "num_key_value_heads": 4, "head_dim": 256,
		"linear_num_key_heads": 16, "linear_num_value_heads": 48,
		"linear_key_head_dim": 128, "linear_value_head_dim": 128,
	}})
	expectOutput(t, []string{hybrid, "--dry-run", "--device=cpu"},
		"Each takes 0.65 GiB, of which its recurrent state is 0.15 GiB")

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
