package model

import (
	"cmp"
	"fmt"
	"slices"

	"hunch/internal/device"
)

// llama is the architecture of Llama, Mistral, Qwen, Granite and gpt-oss.
//
//	table ─┬─ norm ─ attention ─ + ─┬─ norm ─ SiLU(gate) × up ─ down ─ + ─ … ─ norm ─ head
//	       └─────────────────────┘  └──────────────────────────────────┘
//
// Attention rotates queries and keys by their positions. Mistral limits it to a window, Qwen2 gives its projections
// biases, and Qwen3 norms each query and key head. Any MLP may be a mixture of [Experts].
type llama struct{}

// pass is the transformer. Each operation that adds to the residual stream also norms it for the next block.
func (llama) pass(m *Model, rows int) {
	times := m.config.Multipliers
	m.dev.Embed(device.Embed{
		Rows: rows, Tokens: m.tokens, Table: m.table, Scale: times.Embedding,
		Residual: m.residual, Norm: m.norms[0], Out: m.normed,
	})
	for i, l := range m.layers {
		m.attend(rows, i)
		m.dev.ProjectResidual(device.ProjectResidual{
			Rows: rows, In: m.attended, Weight: l.output, Bias: l.outputBias, Scale: times.Block,
			Partial: m.config.split(), Residual: m.residual, Norm: l.mlpNorm, Out: m.normed,
		})

		if l.experts.router != nil {
			m.route(rows, i)
			m.mix(rows, i, device.Sandwich{})
			continue
		}
		m.dev.ProjectGated(device.ProjectGated{Rows: rows, In: m.normed, Weight: l.up, Out: m.inner})
		m.dev.ProjectResidual(device.ProjectResidual{
			Rows: rows, In: m.inner, Weight: l.down, Scale: times.Block, Partial: m.config.split(),
			Residual: m.residual, Norm: m.norms[i+1], Out: m.normed,
		})
	}
}

func (llama) inventory(c Config) inventory {
	v := newInventory(c.Layers)
	w, quantize := v.weights, c.Quantize.Layers
	v.addVocabulary(c, "model.embed_tokens", nil, nil)
	for i := range w.layers {
		l, prefix := &w.layers[i], fmt.Sprintf("model.layers.%d.", i)
		attention := prefix + "self_attn."

		v.addNorm(&w.norms[i], prefix+"input_layernorm", c.Hidden, c.NormEpsilon)
		v.addAttention(c.ofLayer(i), l, attention)
		if c.HeadNorm {
			v.addNorm(&l.queryNorm, attention+"q_norm", c.HeadSize, c.NormEpsilon)
			v.addNorm(&l.keyNorm, attention+"k_norm", c.HeadSize, c.NormEpsilon)
		}
		v.addMatrix(&l.output, quantize, c.linear(attention+"o_proj", c.QueryHeads*c.HeadSize, c.Hidden, byInputs))
		if c.OutputBias {
			v.addBias(&l.outputBias)
		}

		v.addNorm(&l.mlpNorm, prefix+"post_attention_layernorm", c.Hidden, c.NormEpsilon)
		if c.Experts.in(i) {
			v.addExperts(c, &l.experts, prefix)
		} else {
			v.addGatedMLP(c, l, prefix+"mlp.")
		}
	}
	v.addNorm(&w.norms[c.Layers], "model.norm", c.Hidden, c.NormEpsilon)
	return v
}

// llamaVariant is what a model_type implies, including transformers' defaults for fields that a file leaves out.
type llamaVariant struct {
	qkvBias, headNorm bool
	context           int
	kvHeads           int     // 0: as many as query heads
	headSize          int     // 0: hidden size / heads
	window            int     // 0: sliding_window does not apply
	theta             float64 // 0: 10,000
	epsilon           float32 // 0: 10⁻⁶
	intermediate      int     // 0: it must be given
	rotated           float64 // partial_rotary_factor; 0: that must be 1
	hybrid            bool    // the caller reads layer_types
}

type llamaFile struct {
	sizeFields
	ropeFields
	Intermediate int     `json:"intermediate_size"`
	KVHeads      *int    `json:"num_key_value_heads"`
	HeadSize     int     `json:"head_dim"`
	Window       *int    `json:"sliding_window"`
	NormEpsilon  float32 `json:"rms_norm_eps"`
	Tied         bool    `json:"tie_word_embeddings"`

	Activation    string   `json:"hidden_act"`
	AttentionBias bool     `json:"attention_bias"`
	MLPBias       bool     `json:"mlp_bias"`
	SomeWindows   bool     `json:"use_sliding_window"`
	LayerTypes    []string `json:"layer_types"`
}

func (v llamaVariant) read(text []byte) (c Config, err error) {
	// For the two pointers, null means none and not the default.
	f := llamaFile{KVHeads: new(v.kvHeads), Window: new(v.window), Intermediate: v.intermediate, Activation: "silu"}
	f.Context, f.NormEpsilon = v.context, cmp.Or(v.epsilon, 1e-6)
	if err := decode(text, &f); err != nil {
		return c, err
	}
	if err := cmp.Or(f.checkFeatures(v), f.check()); err != nil {
		return c, err
	}
	c = Config{
		Layers: f.Layers, Hidden: f.Hidden, Intermediate: f.Intermediate, Vocabulary: f.Vocabulary,
		QueryHeads: f.QueryHeads, KVHeads: cmp.Or(*cmp.Or(f.KVHeads, new(0)), f.QueryHeads),
		HeadSize:    cmp.Or(f.HeadSize, v.headSize, f.Hidden/f.QueryHeads),
		NormEpsilon: f.NormEpsilon, QKVBias: v.qkvBias, HeadNorm: v.headNorm, Tied: f.Tied,
	}
	if v.rotated != 0 {
		if c.Rotated, err = f.takeRotated(v.rotated, c.HeadSize); err != nil {
			return c, err
		}
	}
	c.Rope, err = f.rope(f.Context, cmp.Or(v.theta, 10000))
	c.Context = c.Rope.context(f.Context)
	// Where layer_types is given, it says that no layer has a window.
	if v.window != 0 && len(f.LayerTypes) == 0 && f.Window != nil && *f.Window < c.Context {
		c.Window, err = *f.Window, cmp.Or(err, checkCount("sliding_window", *f.Window, mostPositions))
	}
	return c, cmp.Or(err, checkWidth("intermediate_size", f.Intermediate))
}

func (f llamaFile) checkFeatures(v llamaVariant) error {
	switch {
	case f.NormEpsilon < 0:
		return fmt.Errorf("rms_norm_eps is %g: it must not be negative", f.NormEpsilon)
	case f.Activation != "silu" && f.Activation != "swish":
		return unsupported(fmt.Sprintf("hidden_act %q", f.Activation))
	case f.AttentionBias && !v.qkvBias: // it would put a bias on the output projection too
		return unsupported("attention_bias")
	case f.MLPBias:
		return unsupported("mlp_bias")
	case f.SomeWindows:
		return unsupported("use_sliding_window")
	case !v.hybrid && slices.ContainsFunc(f.LayerTypes, func(kind string) bool { return kind != "full_attention" }):
		return unsupported("layer_types other than full_attention")
	}
	return nil
}
