package engine

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"hunch/internal/device"
	"hunch/internal/model/modeltest"
)

// scripted writes a model whose greedy output is known without running it: in each chain, a token is followed by the
// next. Its layers add nothing, each token of a chain has a dimension of its own, and the head reads that dimension.
// Ids below 256 are bytes, so chains can be spelt as text.
func scripted(t testing.TB, opts modeltest.Options, chains ...[]int32) string {
	const hidden = 128
	opts.Layers = max(opts.Layers, 1)
	edit := opts.Edit
	opts.Edit = func(tensors map[string]modeltest.Tensor) {
		vocabulary := modeltest.Vocabulary + opts.Padding
		table, head := make([]float32, vocabulary*hidden), make([]float32, vocabulary*hidden)
		dimension := 0
		for _, chain := range chains {
			for i := 1; i < len(chain); i++ {
				table[int(chain[i-1])*hidden+dimension], head[int(chain[i])*hidden+dimension] = 1, 1
				dimension++
			}
		}
		copy(tensors["model.embed_tokens.weight"].Data, device.Bytes(table))
		copy(tensors["lm_head.weight"].Data, device.Bytes(head))
		copy(tensors["model.norm.weight"].Data, device.Bytes(slices.Repeat([]float32{1}, hidden)))
		for layer := range opts.Layers {
			clear(tensors[fmt.Sprintf("model.layers.%d.self_attn.o_proj.weight", layer)].Data)
			clear(tensors[fmt.Sprintf("model.layers.%d.mlp.down_proj.weight", layer)].Data)
		}
		if edit != nil {
			edit(tensors)
		}
	}
	return modeltest.Write(t, "llama", opts)
}

// spell gives a token for each byte, and the end token for "$".
func spell(text string) []int32 {
	tokens := make([]int32, len(text))
	for i, b := range []byte(text) {
		if tokens[i] = int32(b); b == '$' {
			tokens[i] = modeltest.EndID
		}
	}
	return tokens
}

// The scripted models repeat each of these for ever. No byte is in two of them.
const (
	phrase   = "12345"
	alphabet = "ABCDEFGHIJKLMNOP"
	sentence = "abcdefghijkl$"
	accented = "<é€😀>"
)

func cycle(text string) []int32 { return spell(text + text[:1]) }

func cycles(t testing.TB, opts modeltest.Options) string {
	return scripted(t, opts, cycle(phrase), cycle(alphabet), cycle(sentence), cycle(accented))
}

// recite asks for more of a cycle, which lookup then predicts fully.
func recite(text string, tokens int) Request {
	return Request{Prompt: spell(strings.Repeat(text, 8)), MaxTokens: tokens, Temperature: new(0.0)}
}

// recital is the first bytes of a cycle.
func recital(text string, bytes int) string { return strings.Repeat(text, bytes)[:bytes] }

func requireOutput(t testing.TB, got Delta, tokens, text string, finish FinishReason) {
	t.Helper()
	if !slices.Equal(got.Tokens, spell(tokens)) || got.Text != text || got.Finish != finish {
		t.Errorf("got %+v, want the tokens of %q, the text %q and the reason %q", got, tokens, text, finish)
	}
}
