package modeltest

import (
	"cmp"
	"fmt"
)

// gemma has a small table, which the model scales up, and a large last norm for logits like those of the others.
func (g generator) gemma() {
	g.uniform("model.embed_tokens.weight", -3, g.Vocabulary, g.Hidden)
	for i := range g.Layers {
		own := g
		if g.Family == "gemma4_text" && ((i+1)%6 == 0 || i == g.Layers-1) {
			own.HeadSize, own.KVHeads = g.FullHeadSize, cmp.Or(g.FullKVHeads, g.KVHeads)
		} else {
			own.KeysAsValues = false
		}
		own.gemmaLayer(i)
	}
	value := g.signed("model.norm.weight")
	g.floats("model.norm.weight", []int{g.Hidden}, func(i int) float64 { return 4*value(i) - g.normOffset() })
}

// normOffset is what the model adds to the weights of its norms.
func (g generator) normOffset() float64 { return map[string]float64{"gemma3_text": 1}[g.Family] }

func (g generator) gemmaLayer(i int) {
	prefix, fading := fmt.Sprintf("model.layers.%d.", i), -min(i, 2)
	attention, queries, keys := prefix+"self_attn.", g.QueryHeads*g.HeadSize, g.KVHeads*g.HeadSize
	norm := func(module string, size, exponent int) {
		g.scaledNorm(prefix+module+".weight", size, exponent, g.normOffset())
	}
	norm("input_layernorm", g.Hidden, 0)
	g.linear(attention+"q_proj", g.Hidden, queries, 1)
	if g.linear(attention+"k_proj", g.Hidden, keys, 1); !g.KeysAsValues {
		g.linear(attention+"v_proj", g.Hidden, keys, 0)
	}
	norm("self_attn.q_norm", g.HeadSize, 0)
	norm("self_attn.k_norm", g.HeadSize, 0)
	g.linear(attention+"o_proj", queries, g.Hidden, 1+fading)
	norm("post_attention_layernorm", g.Hidden, fading)
	norm("pre_feedforward_layernorm", g.Hidden, 0)
	g.mlp(prefix+"mlp.", g.Intermediate, fading)
	norm("post_feedforward_layernorm", g.Hidden, fading)
	if g.Family == "gemma4_text" {
		norm("self_attn.k_norm", g.HeadSize, -3) // nothing else scales the scores
		g.norm(prefix+"layer_scalar", 1)
	}
	if g.Experts == 0 {
		return
	}
	g.router(prefix+"router.proj", g.Experts)
	g.scaledNorm(prefix+"router.scale", g.Hidden, 3, 0)
	g.norm(prefix+"router.per_expert_scale", g.Experts)
	g.stacked(prefix+"experts.gate_up_proj", g.Hidden, 2*g.ExpertWidth, 1)
	g.stacked(prefix+"experts.down_proj", g.ExpertWidth, g.Hidden, fading)
	norm("pre_feedforward_layernorm_2", g.Hidden, 0)
	norm("post_feedforward_layernorm_1", g.Hidden, 0)
	norm("post_feedforward_layernorm_2", g.Hidden, 0)
}
