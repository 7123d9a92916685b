package modeltest

import (
	"cmp"
	"embed"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"testing"
)

// EagleLayers is the depth of the tiny "llama" that the heads' references were computed for.
const EagleLayers = 8

//go:embed heads/*.json
var heads embed.FS

// WriteEagle puts a tiny random EAGLE-3 head for the tiny "llama" in a temporary folder and returns that. The names are
// those in the folder heads. A reduced vocabulary lacks every fourth id. scripts/drafter_reference.py has the same
// tensors. Of the options, Seed, Shape, Config and Edit apply.
func WriteEagle(t testing.TB, name string, opts Options) string {
	t.Helper()
	var config map[string]any
	var f struct {
		shape
		Layer        *shape `json:"transformer_layer_config"`
		Drafted      int    `json:"draft_vocab_size"`
		TargetHidden int    `json:"target_hidden_size"`
		Taps         []int  `json:"eagle_aux_hidden_state_layer_ids"`
		NormsTaps    bool   `json:"fc_norm"`
	}
	text, err := heads.ReadFile("heads/" + name + ".json")
	if err = cmp.Or(err, json.Unmarshal(text, &config)); err != nil {
		t.Fatal(err)
	}
	maps.Copy(config, opts.Shape)
	if err := json.Unmarshal(encode(t, config), &f); err != nil {
		t.Fatal(err)
	}
	g := generator{shape: *cmp.Or(f.Layer, &f.shape), seed: opts.Seed, made: map[string]Tensor{}}
	g.Type = "F16"

	layer, taps := "midlayer.", cmp.Or(len(f.Taps), 3)
	if f.Layer != nil {
		layer = "layers.0."
	}
	if f.Layer != nil || f.TargetHidden != 0 {
		g.uniform("embed_tokens.weight", 0, g.Vocabulary, g.Hidden)
	}
	for i := 0; f.NormsTaps && i < taps; i++ {
		g.norm(fmt.Sprintf("fc_norm.%d.weight", i), g.Hidden)
	}
	g.linear("fc", taps*cmp.Or(f.TargetHidden, g.Hidden), g.Hidden, 0)
	g.eagleLayer(layer)
	g.norm("norm.weight", g.Hidden)
	g.linear("lm_head", g.Hidden, f.Drafted, 1)
	if f.Drafted < g.Vocabulary {
		offsets, drafted := []byte(nil), make([]byte, g.Vocabulary)
		for i := range f.Drafted {
			offsets, drafted[i+i/3] = binary.LittleEndian.AppendUint64(offsets, uint64(i/3)), 1
		}
		g.made["d2t"] = Tensor{Type: "I64", Shape: []int{f.Drafted}, Data: offsets}
		g.made["t2d"] = Tensor{Type: "BOOL", Shape: []int{g.Vocabulary}, Data: drafted}
	}
	return writeFolder(t, config, g.made, opts)
}

func (g generator) eagleLayer(prefix string) {
	attention, mlp := prefix+"self_attn.", prefix+"mlp."
	queries, keys := g.QueryHeads*g.HeadSize, g.KVHeads*g.HeadSize
	for _, norm := range []string{"input_layernorm", "hidden_norm", "post_attention_layernorm"} {
		g.norm(prefix+norm+".weight", g.Hidden)
	}
	if g.Family == "qwen3" {
		g.norm(attention+"q_norm.weight", g.HeadSize)
		g.norm(attention+"k_norm.weight", g.HeadSize)
	}
	g.linear(attention+"q_proj", 2*g.Hidden, queries, 1)
	g.linear(attention+"k_proj", 2*g.Hidden, keys, 1)
	g.linear(attention+"v_proj", 2*g.Hidden, keys, 1)
	g.linear(attention+"o_proj", queries, g.Hidden, 1)
	g.linear(mlp+"gate_proj", g.Hidden, g.Intermediate, 1)
	g.linear(mlp+"up_proj", g.Hidden, g.Intermediate, 1)
	g.linear(mlp+"down_proj", g.Intermediate, g.Hidden, 1)
}
