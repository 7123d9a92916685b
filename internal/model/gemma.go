package model

import (
	"fmt"
	"math"

	"hunch/internal/device"
)

// gemma is the architecture of Gemma 3 and 4. Every block lies between two norms.
//
//	table × √hidden ─┬─ norm ─ attention ─ norm ─ + ─┬─ norm ─ MLP ─ norm ─ + ─ × s ─ … ─ norm ─ head ─ cap
//	                 └────────────────────────────┘  └──────────────────────┘
//
// The MLP is GELU(gate) × up ─ down. Most layers attend within a window, and rotate by frequencies of their own. Where
// there are experts, they work beside the MLP:
//
//	─┬─ norm ─ MLP ───── norm ─ + ─ norm ─
//	 ├─ norm ─ experts ─ norm ──┘
//	 └─ norm ─ router ─┘
type gemma struct {
	// normOffset is added to the stored weights of every norm.
	normOffset float32
	// scalesStream is set if layers have a factor s.
	scalesStream bool
}

// gemmaHeadroom keeps Gemma within F16 activations. Its stream and its blocks' sums outgrow those, but are F32 on any
// back end. That leaves the gated product, which is stored this much smaller. A norm comes next, so with its epsilon
// smaller too, nothing else changes.
const gemmaHeadroom = 0x1p-6

// afterNorms close the blocks of a layer.
type afterNorms struct {
	attention, mlp device.Norm
	// These come before mlp, where there are experts.
	dense, experts device.Norm
	stream         device.Scale
}

func (gemma) pass(m *Model, rows int) {
	c := &m.config
	renorm := func(n device.Norm) {
		m.dev.Place(device.Place{
			Rows: rows, Residual: m.residual, Norm: n, Out: m.normed, Width: c.Hidden, OutWidth: c.Hidden,
		})
	}
	m.dev.Embed(device.Embed{
		Rows: rows, Tokens: m.tokens, Table: m.table, Scale: c.Multipliers.Embedding,
		Residual: m.residual, Norm: m.norms[0], Out: m.normed,
	})
	for i, l := range m.layers {
		m.attend(rows, i)
		m.dev.ProjectResidual(device.ProjectResidual{
			Rows: rows, In: m.attended, Weight: l.output, Partial: c.split(),
			Sandwich: device.Sandwich{Norm: l.after.attention}, Residual: m.residual, Norm: l.mlpNorm, Out: m.normed,
		})

		m.dev.ProjectGated(device.ProjectGated{Rows: rows, In: m.normed, Weight: l.up, Gate: c.Gate, Out: m.inner})
		if !c.Experts.Beside {
			m.dev.ProjectResidual(device.ProjectResidual{
				Rows: rows, In: m.inner, Weight: l.down, Partial: c.split(),
				Sandwich: device.Sandwich{Norm: l.after.mlp, Stream: l.after.stream},
				Residual: m.residual, Norm: m.norms[i+1], Out: m.normed,
			})
			continue
		}
		m.dev.Project(device.Project{
			Rows: rows, In: m.inner, Weight: l.down, Partial: c.split(), Norm: l.after.dense, Out: m.beside,
		})
		renorm(l.experts.routerNorm)
		m.route(rows, i)
		renorm(l.experts.norm)
		m.mix(rows, i,
			device.Sandwich{Norm: l.after.experts, Beside: m.beside, Joint: l.after.mlp, Stream: l.after.stream})
	}
}

func (g gemma) inventory(c Config) inventory {
	v := newInventory(c.Layers)
	w, shrunk := v.weights, c.Gate.Scale.Factor()
	// The norm's input is so many times what the checkpoint was made for.
	addNorm := func(into *device.Norm, module string, size int, times float32) {
		into.Epsilon = c.NormEpsilon * times * times
		v.addVector(&into.Weight, vectorPart{tensor: module + ".weight", size: size, offset: g.normOffset})
	}
	v.addVocabulary(c, "model.embed_tokens", nil, nil)
	for i := range w.layers {
		l, own, prefix := &w.layers[i], c.ofLayer(i), fmt.Sprintf("model.layers.%d.", i)
		attention := prefix + "self_attn."

		addNorm(&w.norms[i], prefix+"input_layernorm", c.Hidden, 1)
		v.addAttention(own, l, attention)
		addNorm(&l.queryNorm, attention+"q_norm", own.HeadSize, 1)
		addNorm(&l.keyNorm, attention+"k_norm", own.HeadSize, 1)
		v.addMatrix(&l.output, c.Quantize.Layers,
			c.linear(attention+"o_proj", c.QueryHeads*own.HeadSize, c.Hidden, byInputs))
		addNorm(&l.after.attention, prefix+"post_attention_layernorm", c.Hidden, 1)

		addNorm(&l.mlpNorm, prefix+"pre_feedforward_layernorm", c.Hidden, 1)
		v.addGatedMLP(c, l, prefix+"mlp.")
		if g.scalesStream {
			v.factors = append(v.factors, factorParameter{&l.after.stream, prefix + "layer_scalar"})
		}
		if !c.Experts.Beside {
			addNorm(&l.after.mlp, prefix+"post_feedforward_layernorm", c.Hidden, shrunk)
			continue
		}
		addNorm(&l.after.dense, prefix+"post_feedforward_layernorm_1", c.Hidden, shrunk)
		l.experts.routerNorm.Epsilon = c.NormEpsilon
		v.addVector(&l.experts.routerNorm.Weight, vectorPart{
			tensor: prefix + "router.scale", size: c.Hidden, factor: device.Scale(1 / math.Sqrt(float64(c.Hidden))),
		})
		v.addVector(&l.experts.gains, vectorPart{tensor: prefix + "router.per_expert_scale", size: c.Experts.Count})
		addNorm(&l.experts.norm, prefix+"pre_feedforward_layernorm_2", c.Hidden, 1)
		v.addExperts(c, &l.experts, prefix)
		addNorm(&l.after.experts, prefix+"post_feedforward_layernorm_2", c.Hidden, shrunk)
		addNorm(&l.after.mlp, prefix+"post_feedforward_layernorm", c.Hidden, 1)
	}
	addNorm(&w.norms[c.Layers], "model.norm", c.Hidden, 1)
	return v
}
