package model

import (
	"cmp"
	"fmt"

	"hunch/internal/device"
)

// opt is the architecture of OPT.
//
//	table + positions ─┬─ norm ─ attention ─ + ─┬─ norm ─ ReLU(up) ─ down ─ + ─ … ─ norm ─ head
//	                   └─────────────────────┘  └───────────────────────────┘
//
// Norms are LayerNorms, every product has a bias, and nothing rotates. opt-350m alone norms each sum in place of each
// block's input, and has a table and a head that are narrower than its layers.
type opt struct{}

func (opt) pass(m *Model, rows int) {
	m.dev.Embed(device.Embed{
		Rows: rows, Tokens: m.tokens, Table: m.table, Positions: m.positions,
		Residual: m.residual, Norm: m.norms[0], Out: m.normed,
	})
	for i, l := range m.layers {
		m.attend(rows, i)
		m.dev.ProjectResidual(device.ProjectResidual{
			Rows: rows, In: m.attended, Weight: l.output, Bias: l.outputBias, Partial: m.config.split(),
			Residual: m.residual, Norm: l.mlpNorm, NormsResidual: m.config.NormsAfter, Out: m.normed,
		})

		m.dev.ProjectRectified(device.ProjectRectified{
			Rows: rows, In: m.normed, Weight: l.up, Bias: l.upBias, Out: m.inner,
		})
		m.dev.ProjectResidual(device.ProjectResidual{
			Rows: rows, In: m.inner, Weight: l.down, Bias: l.downBias, Partial: m.config.split(),
			Residual: m.residual, Norm: m.norms[i+1], NormsResidual: m.config.NormsAfter, Out: m.normed,
		})
	}
}

func (opt) inventory(c Config) inventory {
	const decoder = "model.decoder."
	v := newInventory(c.Layers)
	w := v.weights
	addNorm := func(into *device.Norm, module string) {
		into.Centred = true
		v.addBiasedNorm(into, module, c.Hidden, c.NormEpsilon)
	}
	addLinear := func(weight *device.Matrix, bias *device.Buffer, module string, in, out int, s split) {
		v.addMatrix(weight, c.Quantize.Layers, c.linear(module, in, out, s))
		v.addBias(bias)
	}

	var in, out *projection
	if c.TableWidth != 0 {
		in = &projection{module: decoder + "project_in", width: c.TableWidth, hidden: c.Hidden, widens: true}
		out = &projection{module: decoder + "project_out", width: c.TableWidth, hidden: c.Hidden}
	}
	v.addVocabulary(c, decoder+"embed_tokens", in, out)
	v.addVector(&w.positions,
		vectorPart{tensor: decoder + "embed_positions.weight", size: c.Hidden, rows: c.Context, skippedRows: 2})

	for i := range w.layers {
		l, prefix := &w.layers[i], fmt.Sprintf(decoder+"layers.%d.", i)
		attentionNorm, mlpNorm := &w.norms[i], &l.mlpNorm
		if c.NormsAfter {
			attentionNorm, mlpNorm = &l.mlpNorm, &w.norms[i+1]
		}
		addNorm(attentionNorm, prefix+"self_attn_layer_norm")
		v.addAttention(c, l, prefix+"self_attn.")
		addLinear(&l.output, &l.outputBias, prefix+"self_attn.out_proj", c.Hidden, c.Hidden, byInputs)

		addNorm(mlpNorm, prefix+"final_layer_norm")
		addLinear(&l.up, &l.upBias, prefix+"fc1", c.Hidden, c.Intermediate, byOutputs)
		addLinear(&l.down, &l.downBias, prefix+"fc2", c.Intermediate, c.Hidden, byInputs)
	}
	if !c.NormsAfter {
		addNorm(&w.norms[c.Layers], decoder+"final_layer_norm")
	}
	return v
}

type optFile struct {
	sizeFields
	Intermediate int  `json:"ffn_dim"`
	TableWidth   int  `json:"word_embed_proj_dim"`
	NormsBefore  bool `json:"do_layer_norm_before"`
	Tied         bool `json:"tie_word_embeddings"`

	Activation  string `json:"activation_function"`
	Biases      bool   `json:"enable_bias"`
	NormWeights bool   `json:"layer_norm_elementwise_affine"`
	NoLastNorm  bool   `json:"_remove_final_layer_norm"`
}

func readOPT(text []byte) (c Config, err error) {
	f := optFile{NormsBefore: true, Tied: true, Activation: "relu", Biases: true, NormWeights: true}
	f.Context = 2048
	if err := decode(text, &f); err != nil {
		return c, err
	}
	f.TableWidth = cmp.Or(f.TableWidth, f.Hidden)
	if err := cmp.Or(f.check(), f.checkFeatures(), checkWidth("ffn_dim", f.Intermediate),
		checkCount("word_embed_proj_dim", f.TableWidth, mostWidth)); err != nil {
		return c, err
	}
	c = Config{
		Layers: f.Layers, Hidden: f.Hidden, Intermediate: f.Intermediate, Vocabulary: f.Vocabulary, Context: f.Context,
		QueryHeads: f.QueryHeads, KVHeads: f.QueryHeads, HeadSize: f.Hidden / f.QueryHeads,
		NormEpsilon: 1e-5, QKVBias: true, Tied: f.Tied, NormsAfter: !f.NormsBefore,
	}
	if f.TableWidth != f.Hidden {
		c.TableWidth = f.TableWidth
	}
	return c, nil
}

func (f optFile) checkFeatures() error {
	switch {
	case f.QueryHeads > 0 && f.Hidden%f.QueryHeads != 0:
		return fmt.Errorf("num_attention_heads is %d: it must divide hidden_size", f.QueryHeads)
	case f.Activation != "relu":
		return unsupported(fmt.Sprintf("activation_function %q", f.Activation))
	case !f.Biases:
		return unsupported("enable_bias false")
	case !f.NormWeights:
		return unsupported("layer_norm_elementwise_affine false")
	case f.NoLastNorm && f.NormsBefore:
		return unsupported("_remove_final_layer_norm")
	}
	return nil
}
