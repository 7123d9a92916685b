package model

import (
	"fmt"

	"hunch/internal/device"
)

// qwen35 is the architecture of Qwen3.5, Qwen3.6 and Qwen3-Next. Most layers are [Recurrent], and the others attend.
//
//	table ─┬─ norm ─ delta rule, or attention × σ(gate) ─ + ─┬─ norm ─ MLP ─ + ─ … ─ norm ─ head
//	       └──────────────────────────────────────────────┘  └───────────────┘
//
// Attention norms each query and key head, and rotates only its first part. The MLP may be a mixture of [Experts],
// beside a shared one that is multiplied by σ(gate). The stored weights of a norm are 1 less than its own.
type qwen35 struct{}

func (q qwen35) pass(m *Model, rows int) {
	m.dev.Embed(device.Embed{
		Rows: rows, Tokens: m.tokens, Table: m.table, Residual: m.residual, Norm: m.norms[0], Out: m.normed,
	})
	for i := range m.layers {
		q.layer(m, rows, i)
	}
}

func (qwen35) layer(m *Model, rows, i int) {
	c, l := &m.config, &m.layers[i]
	add := func(in device.Buffer, weight device.Matrix, next device.Norm) {
		m.dev.ProjectResidual(device.ProjectResidual{
			Rows: rows, In: in, Weight: weight, Partial: c.split(), Residual: m.residual, Norm: next, Out: m.normed,
		})
	}
	gate := func(values device.Buffer, width int, weight device.Matrix) {
		m.dev.Attenuate(device.Attenuate{Rows: rows, In: m.normed, Weight: weight, Values: values, Width: width})
	}

	if l.delta.weight != nil {
		m.recur(rows, i)
	} else {
		m.attend(rows, i)
		gate(m.attended, c.queryWidth(), l.attentionGate)
	}
	add(m.attended, l.output, l.mlpNorm)

	m.dev.ProjectGated(device.ProjectGated{Rows: rows, In: m.normed, Weight: l.up, Out: m.inner})
	if l.experts.router != nil {
		gate(m.inner, c.Experts.SharedWidth, l.experts.sharedGate)
		m.route(rows, i)
		m.mix(rows, i, device.Sandwich{})
	}
	add(m.inner, l.down, m.norms[i+1])
}

func (q qwen35) inventory(c Config) inventory {
	v := newInventory(c.Layers)
	v.addVocabulary(c, "model.embed_tokens", nil, nil)
	q.addLayers(&v, c, v.body)
	v.passesOver = forMTP
	return v
}

// addLayers adds all that lies between the table and the head.
func (q qwen35) addLayers(v *inventory, c Config, body string) {
	w := v.weights
	for i := range w.layers {
		l, prefix := &w.layers[i], fmt.Sprintf("%slayers.%d.", body, i)
		q.addNorm(v, c, &w.norms[i], prefix+"input_layernorm")
		if _, recurrent := c.Recurrent.place(i); recurrent {
			v.addDelta(c, l, prefix+"linear_attn.")
		} else {
			v.addGatedAttention(c, l, prefix+"self_attn.")
		}

		q.addNorm(v, c, &l.mlpNorm, prefix+"post_attention_layernorm")
		if c.Experts.in(i) {
			v.addExperts(c, &l.experts, prefix)
			v.addSharedExpert(c, l, prefix+"mlp.shared_expert")
		} else {
			v.addGatedMLP(c, l, prefix+"mlp.")
		}
	}
	q.addNorm(v, c, &w.norms[c.Layers], body+"norm")
}

func (qwen35) addNorm(v *inventory, c Config, into *device.Norm, module string) {
	into.Epsilon = c.NormEpsilon
	v.addVector(&into.Weight, vectorPart{tensor: module + ".weight", size: c.Hidden, offset: 1})
}
