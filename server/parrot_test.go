package server_test

import (
	"encoding/binary"
	"math"
	"slices"
	"strconv"
	"testing"

	"hunch/engine"
	"hunch/internal/model/modeltest"
)

// toolTemplate shows all that a request can say about tools.
const toolTemplate = "{% if tools %}{{ tools | tojson }}{% endif %}{% for m in messages %}|{{ m.role }} {{ m.name }}" +
	"{{ m.tool_call_id }} {{ m.reasoning_content }} {{ m.content }}{% for call in m.tool_calls %}" +
	"{{ call.function.name }}{{ call.function.arguments | tojson }}{% endfor %}{% endfor %}{{ '\\n' }}"

// specialPieces are special tokens in the vocabulary of a parrot that says them.
var specialPieces = []string{
	"<tool_call>",
	"<think>",
	"</think>",
	"<|python_tag|>",
	"<|eom|>",
	"[TOOL_CALLS]",
	"[ARGS]",
}

// parrot is a real checkpoint whose greedy answer to any prompt that ends in a newline is these pieces, a token each.
// Its layers add nothing, and its head maps each piece's embedding to the next piece.
func parrot(t *testing.T, pieces ...string) engine.Options {
	t.Helper()
	return forgetfulParrot(t, -1, pieces...)
}

// forgetfulParrot says token 0 in place of one piece, and goes on from there only if it is told that piece.
func forgetfulParrot(t *testing.T, forgotten int, pieces ...string) engine.Options {
	t.Helper()
	chain, added := []int{'\n'}, fields{}
	for i, piece := range pieces {
		chain = append(chain, modeltest.Vocabulary+i)
		added[strconv.Itoa(modeltest.Vocabulary+i)] = fields{
			"content": piece,
			"special": slices.Contains(specialPieces, piece),
		}
	}
	chain = append(chain, modeltest.EndID)

	edit := func(tensors map[string]modeltest.Tensor) {
		for _, tensor := range tensors {
			clear(tensor.Data)
		}
		hidden := tensors["model.norm.weight"].Shape[0]
		setOne := func(name string, row, column int) {
			binary.LittleEndian.PutUint32(tensors[name].Data[(row*hidden+column)*4:], math.Float32bits(1))
		}
		for i, next := range chain[1:] {
			setOne("model.embed_tokens.weight", chain[i], i)
			setOne("model.norm.weight", 0, i)
			if i != forgotten {
				setOne("lm_head.weight", next, i)
			}
		}
	}
	dir := modeltest.Write(t, "llama", modeltest.Options{
		Padding: len(pieces), Layers: 1, Context: longContext, Edit: edit,
	})
	modeltest.WriteJSON(t, dir, "tokenizer_config.json", fields{
		"eos_token": "<|end|>", "chat_template": toolTemplate, "added_tokens_decoder": added,
	})
	return engine.Options{Model: dir, MaxModelLen: 1024, MaxNumSeqs: 4}
}

// ownDraft makes the model its own draft, so that every drafted token is accepted.
func ownDraft(o engine.Options, tokens int) engine.Options {
	o.Speculation = engine.Speculation{Model: o.Model, Tokens: tokens, Policy: "fixed"}
	return o
}
