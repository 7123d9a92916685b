package modeltest

import (
	"cmp"
	"embed"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"
)

// TappedLayers is the depth of the tiny "llama" that the heads' references were computed for.
const TappedLayers = 8

//go:embed heads/*.json
var heads embed.FS

// headShape is the part of a head's config.json that decides the tensors.
type headShape struct {
	shape
	Layer        *shape `json:"transformer_layer_config"`
	Drafted      int    `json:"draft_vocab_size"`
	TargetHidden int    `json:"target_hidden_size"`
	NormsTaps    bool   `json:"fc_norm"`
	Rank         int    `json:"markov_rank"`
	// One of these lists the taps, or there are three.
	EagleTaps []int      `json:"eagle_aux_hidden_state_layer_ids"`
	FlashTaps []int      `json:"aux_hidden_state_layer_ids"`
	Followed  []int      `json:"target_layer_ids"`
	Nested    *headShape `json:"dflash_config"`
}

func (s *headShape) taps() int {
	return cmp.Or(len(s.EagleTaps), len(s.FlashTaps), len(cmp.Or(s.Nested, s).Followed), 3)
}

// WriteHead puts a tiny random head for the tiny "llama" in a temporary folder and returns that. The names are those in
// the folder heads: DFlash's, DSpark's, and the layouts of EAGLE-3. A reduced vocabulary lacks every fourth id.
// scripts/drafter_reference.py has the same tensors. Of the options, Seed, Shape, Config and Edit apply.
func WriteHead(t testing.TB, name string, opts Options) string {
	t.Helper()
	var config map[string]any
	var s headShape
	text, err := heads.ReadFile("heads/" + name + ".json")
	if err = cmp.Or(err, json.Unmarshal(text, &config)); err != nil {
		t.Fatal(err)
	}
	maps.Copy(config, opts.Shape)
	if err := json.Unmarshal(encode(t, config), &s); err != nil {
		t.Fatal(err)
	}
	g := generator{shape: *cmp.Or(s.Layer, &s.shape), seed: opts.Seed, made: map[string]Tensor{}}
	g.Type, s.Drafted = "F16", cmp.Or(s.Drafted, g.Vocabulary)
	g.linear("fc", s.taps()*cmp.Or(s.TargetHidden, g.Hidden), g.Hidden, 0)
	g.norm("norm.weight", g.Hidden)
	if strings.HasPrefix(name, "dflash") || strings.HasPrefix(name, "dspark") {
		g.flash(s)
	} else {
		g.eagle(s)
	}
	if s.Drafted < g.Vocabulary {
		offsets, drafted := []byte(nil), make([]byte, g.Vocabulary)
		for i := range s.Drafted {
			offsets, drafted[i+i/3] = binary.LittleEndian.AppendUint64(offsets, uint64(i/3)), 1
		}
		g.made["d2t"] = Tensor{Type: "I64", Shape: []int{s.Drafted}, Data: offsets}
		g.made["t2d"] = Tensor{Type: "BOOL", Shape: []int{g.Vocabulary}, Data: drafted}
	}
	return writeFolder(t, config, g.made, opts)
}

func (g generator) eagle(s headShape) {
	layer := "midlayer."
	if s.Layer != nil {
		layer = "layers.0."
	}
	if s.Layer != nil || s.TargetHidden != 0 {
		g.uniform("embed_tokens.weight", 0, g.Vocabulary, g.Hidden)
	}
	for i := 0; s.NormsTaps && i < s.taps(); i++ {
		g.norm(fmt.Sprintf("fc_norm.%d.weight", i), g.Hidden)
	}
	g.norm(layer+"hidden_norm.weight", g.Hidden)
	g.headLayer(layer, 2*g.Hidden)
	g.linear("lm_head", g.Hidden, s.Drafted, 1)
}

func (g generator) flash(s headShape) {
	g.Family = "qwen3" // whatever the layers are called
	g.norm("hidden_norm.weight", g.Hidden)
	for i := range g.Layers {
		g.headLayer(fmt.Sprintf("layers.%d.", i), g.Hidden)
	}
	if s.Layer == nil && s.Rank > 0 {
		g.uniform("embed_tokens.weight", 0, g.Vocabulary, g.Hidden)
	}
	if s.Layer != nil || s.Rank > 0 {
		g.linear("lm_head", g.Hidden, s.Drafted, 1)
	}
	if s.Rank > 0 {
		g.linear("markov_head.markov_w1", s.Rank, g.Vocabulary, 1)
		g.linear("markov_head.markov_w2", s.Rank, s.Drafted, 1)
		g.linear("confidence_head.proj", g.Hidden+s.Rank, 1, 1)
		g.norm("confidence_head.proj.bias", 1)
	}
}

func (g generator) headLayer(prefix string, inputs int) {
	attention, mlp := prefix+"self_attn.", prefix+"mlp."
	queries, keys := g.QueryHeads*g.HeadSize, g.KVHeads*g.HeadSize
	g.norm(prefix+"input_layernorm.weight", g.Hidden)
	if g.Family == "qwen3" {
		g.norm(attention+"q_norm.weight", g.HeadSize)
		g.norm(attention+"k_norm.weight", g.HeadSize)
	}
	g.linear(attention+"q_proj", inputs, queries, 1)
	g.linear(attention+"k_proj", inputs, keys, 1)
	g.linear(attention+"v_proj", inputs, keys, 1)
	g.linear(attention+"o_proj", queries, g.Hidden, 1)
	g.norm(prefix+"post_attention_layernorm.weight", g.Hidden)
	g.linear(mlp+"gate_proj", g.Hidden, g.Intermediate, 1)
	g.linear(mlp+"up_proj", g.Hidden, g.Intermediate, 1)
	g.linear(mlp+"down_proj", g.Intermediate, g.Hidden, 1)
}
