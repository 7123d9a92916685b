package modeltest

import (
	"fmt"
	"testing"

	"hunch/internal/device"
)

// A tiny speculator has Stages, and fits the tiny "llama", whose states are SpeculatorInput wide.
const (
	Stages          = 3
	SpeculatorInput = 128
)

// WriteSpeculator puts a tiny random MLP speculator in a temporary folder and returns that. A tied one also norms its
// input, and stores what its stages share once. Of the options, Seed, Config and Edit apply.
func WriteSpeculator(t testing.TB, tied bool, opts Options) string {
	t.Helper()
	const inner = 96
	g := generator{shape: shape{Type: "F16"}, seed: opts.Seed, made: map[string]Tensor{}}
	for i, in := range [Stages]int{SpeculatorInput, inner, inner} {
		if !tied || i < 2 {
			g.uniform(stageTensor("proj", i, "weight"), -2, inner, in)
		}
		if !tied || i < 1 {
			g.uniform(stageTensor("emb", i, "weight"), -2, Vocabulary, inner)
			g.uniform(stageTensor("head", i, "weight"), -1, Vocabulary, inner)
			g.norm(stageTensor("ln", i, "weight"), inner)
			g.uniform(stageTensor("ln", i, "bias"), -2, inner)
		}
	}
	return writeSpeculator(t, g.made, inner, tied, opts)
}

// WriteEchoSpeculator writes a speculator for the tiny "llama" whose every stage gives the logits that the model took
// from the same state, scaled. Under greedy decoding it so drafts the latest token again, but only from the right
// state. It passes a state x on as GELU(x) and GELU(−x), whose difference is x.
func WriteEchoSpeculator(t testing.TB) string {
	t.Helper()
	const width, inner = SpeculatorInput, 2 * SpeculatorInput
	g := generator{shape: shape{Type: "F32"}, made: map[string]Tensor{}}
	sign := func(i int) float64 { return float64(1 - 2*(i/width)) }
	head := g.signed("lm_head.weight")
	for i, in := range []int{width, inner} {
		g.table(stageTensor("proj", i, "weight"), inner, in, func(out, in int) float64 {
			if out%width != in%width {
				return 0
			}
			return sign(out) * sign(in)
		})
	}
	g.table(stageTensor("emb", 0, "weight"), Vocabulary, inner, func(_, _ int) float64 { return 0 })
	g.table(stageTensor("head", 0, "weight"), Vocabulary, inner, func(id, in int) float64 {
		return sign(in) * head(id*width+in%width)
	})
	g.floats(stageTensor("ln", 0, "weight"), []int{inner}, func(int) float64 { return 1 })
	g.floats(stageTensor("ln", 0, "bias"), []int{inner}, func(int) float64 { return 0 })
	return writeSpeculator(t, g.made, inner, true, Options{})
}

func stageTensor(kind string, stage int, part string) string {
	return fmt.Sprintf("speculator.%s.%d.%s", kind, stage, part)
}

func writeSpeculator(t testing.TB, tensors map[string]Tensor, inner int, tied bool, opts Options) string {
	t.Helper()
	config := map[string]any{
		"model_type": "mlp_speculator", "architectures": []string{"MLPSpeculatorPreTrainedModel"}, "dtype": "float16",
		"emb_dim": SpeculatorInput, "inner_dim": inner, "vocab_size": Vocabulary, "n_predict": Stages,
		"tie_weights": tied, "scale_input": tied,
	}
	return writeFolder(t, config, tensors, opts)
}

// States returns rows of a speculator's input that scripts/speculator_reference.py also has, as activations.
func States(rows int, activation device.DType) []byte {
	g := generator{shape: shape{Type: "F16"}, made: map[string]Tensor{}}
	value := g.signed("states")
	if activation == device.F32 {
		g.Type = "F32"
	}
	g.floats("states", []int{rows, SpeculatorInput}, func(i int) float64 { return 2 * value(i) })
	return g.made["states"].Data
}
