package modeltest

import (
	"fmt"
	"slices"
)

// qwen35 has an MTP layer too, which only FP8 quantisers pack.
func (g generator) qwen35() {
	if g.uniform("model.embed_tokens.weight", 0, g.Vocabulary, g.Hidden); !g.Tied {
		g.uniform("lm_head.weight", 0, g.Vocabulary, g.Hidden)
	}
	for i := range g.Layers {
		g.qwen35Layer("model.", i, (i+1)%g.Period != 0)
	}
	if !g.Packing.isFP8() {
		g.Packing.Dense = append(g.Packing.Dense, "mtp.")
	}
	g.qwen35Layer("mtp.", 0, false)
	g.uniform("mtp.fc.weight", exponentFor(2*g.Hidden), g.Hidden, 2*g.Hidden)
	for norm, offset := range map[string]float64{
		"model.norm": 2, "mtp.norm": 2, "mtp.pre_fc_norm_embedding": 1, "mtp.pre_fc_norm_hidden": 1,
	} {
		g.scaledNorm(norm+".weight", g.Hidden, 0, offset)
	}
}

func (g generator) qwen35Layer(body string, i int, recurrent bool) {
	prefix, fading := fmt.Sprintf("%slayers.%d.", body, i), -min(i, 2)
	norm := func(module string, size int) { g.scaledNorm(prefix+module+".weight", size, 0, 1) }
	norm("input_layernorm", g.Hidden)
	if recurrent {
		g.delta(prefix+"linear_attn.", fading)
	} else {
		attention, queries, keys := prefix+"self_attn.", g.QueryHeads*g.HeadSize, g.KVHeads*g.HeadSize
		g.linear(attention+"q_proj", g.Hidden, 2*queries, 1)
		g.linear(attention+"k_proj", g.Hidden, keys, 1)
		g.linear(attention+"v_proj", g.Hidden, keys, 0)
		g.linear(attention+"o_proj", queries, g.Hidden, 1+fading)
		norm("self_attn.q_norm", g.HeadSize)
		norm("self_attn.k_norm", g.HeadSize)
	}

	norm("post_attention_layernorm", g.Hidden)
	switch {
	case g.Experts == 0 || slices.Contains(g.DenseLayers, i):
		g.mlp(prefix+"mlp.", g.Intermediate, fading)
		return
	case g.Family == "qwen3_5_moe_text" && g.Packing.Method == "":
		g.router(prefix+"mlp.gate", g.Experts)
		g.stacked(prefix+"mlp.experts.gate_up_proj", g.Hidden, 2*g.ExpertWidth, 1)
		g.stacked(prefix+"mlp.experts.down_proj", g.ExpertWidth, g.Hidden, fading)
	default:
		g.experts(prefix, fading)
	}
	g.mlp(prefix+"mlp.shared_expert.", g.SharedWidth, fading)
	g.uniform(prefix+"mlp.shared_expert_gate.weight", exponentFor(g.Hidden), 1, g.Hidden)
}

func (g generator) delta(prefix string, fading int) {
	values := g.ValueHeads * g.StateHead
	channels := 2*g.KeyHeads*g.StateHead + values
	outputs := map[string]int{"qkv": channels, "z": values, "b": g.ValueHeads, "a": g.ValueHeads}
	if g.Family == "qwen3_next" {
		outputs = map[string]int{"qkvz": channels + values, "ba": 2 * g.ValueHeads}
	}
	for module, out := range outputs {
		g.linear(prefix+"in_proj_"+module, g.Hidden, out, 0)
	}
	g.uniform(prefix+"conv1d.weight", 0, channels, 1, g.Taps)
	g.uniform(prefix+"dt_bias", 0, g.ValueHeads)
	// Some heads remember thousands of tokens, and some a few.
	noise := g.stream(prefix + "A_log")
	g.floats(prefix+"A_log", []int{g.ValueHeads}, func(i int) float64 {
		return float64([]int{-9, -1, -5, -3}[i%4] + noise(i, 1))
	})
	g.norm(prefix+"norm.weight", g.StateHead)
	g.linear(prefix+"out_proj", values, g.Hidden, 1+fading)
}
