package server_test

import (
	"encoding/binary"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"hunch/engine"
	"hunch/internal/model/modeltest"
)

// reciter is a real checkpoint whose template makes one prompt of every chat, and whose greedy answer is a script.
// Each piece is a token, and a special one if it has a bar. Unlike a parrot it can say a token twice, since the next
// depends on the position alone. Where a grammar bars that token, it says the lowest id that is allowed.
func reciter(t *testing.T, prompt, script []string) engine.Options {
	t.Helper()
	const (
		end, context = "<|eos|>", 256
		// OPT's table of positions starts with two unused rows.
		firstPosition = 2
		// The head is tied to the embeddings. Ones this faint leave the choice to the position.
		faint = 1.0 / 256
	)
	pieces := slices.Concat(prompt, script, []string{end})
	ids, added := map[string]int{"<|start|>": modeltest.StartID, "<|end|>": modeltest.EndID}, fields{}
	for _, piece := range pieces {
		if len(piece) == 1 {
			ids[piece] = int(piece[0])
		} else if ids[piece] == 0 {
			ids[piece] = modeltest.Vocabulary + len(added)
			added[strconv.Itoa(ids[piece])] = fields{"content": piece, "special": strings.Contains(piece, "|")}
		}
	}
	columns := slices.Sorted(maps.Values(ids))
	edit := func(tensors map[string]modeltest.Tensor) {
		for name, tensor := range tensors {
			size := 4
			for _, length := range tensor.Shape {
				size *= length
			}
			tensors[name] = modeltest.Tensor{Type: "F32", Shape: tensor.Shape, Data: make([]byte, size)}
		}
		set := func(name string, row, id int, value float32) {
			tensor := tensors["model.decoder."+name+".weight"]
			at := row*tensor.Shape[len(tensor.Shape)-1] + slices.Index(columns, id)
			binary.LittleEndian.PutUint32(tensor.Data[at*4:], math.Float32bits(value))
		}
		for _, id := range ids {
			set("embed_tokens", id, id, faint)
			set("final_layer_norm", 0, id, 1)
		}
		for position := range context {
			set("embed_positions", firstPosition+position, ids[pieces[min(position+1, len(pieces)-1)]], 1)
		}
	}
	dir := modeltest.Write(t, "opt", modeltest.Options{
		Padding: len(added), Layers: 1, Context: context, Edit: edit, Config: fields{"eos_token_id": ids[end]},
	})
	modeltest.WriteJSON(t, dir, "tokenizer_config.json", fields{
		"eos_token": end, "chat_template": "{{ " + strconv.Quote(strings.Join(prompt, "")) + " }}",
		"added_tokens_decoder": added,
	})
	modeltest.WriteJSON(t, dir, "generation_config.json", fields{"temperature": 0})
	return engine.Options{Model: dir, MaxNumSeqs: 2}
}
