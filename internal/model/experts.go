package model

import (
	"cmp"
	"fmt"
	"slices"

	"hunch/internal/device"
)

// Experts describes MLPs that are mixtures of experts. The zero value is a dense model.
//
//	norm ─┬─ router ─ the best few, by softmax ──┐
//	      └─ for each: SiLU(gate) × up ─ down ── × ─ Σ
type Experts struct {
	// A token takes Active of Count, each Width wide.
	Count, Active, Width int
	// Normalised makes the weights of those add up to 1.
	Normalised bool
	// denseLayers have a plain MLP.
	denseLayers []int
	names       expertNames
}

// expertNames are a family's modules, after the prefix of a layer.
type expertNames struct {
	router string
	// In these %d stands for the expert.
	gate, up, down string
	// These are set where one tensor holds all experts: [experts, gate then up, hidden] and [experts, hidden, width].
	allUp, allDown string
}

// mostExperts is far above any real model, and bounds the work of checking one.
const mostExperts = 1 << 10

// expertFields are the parts of config.json that all families spell alike, or in one of two ways.
type expertFields struct {
	Count      *int `json:"num_experts"`
	LocalCount *int `json:"num_local_experts"`
	Active     int  `json:"num_experts_per_tok"`
}

func (f expertFields) experts(defaultCount, width int, names expertNames) (Experts, error) {
	e := Experts{Count: *cmp.Or(f.Count, f.LocalCount, &defaultCount), Active: f.Active, Width: width}
	e.Normalised, e.names = true, names
	return e, cmp.Or(checkCount("num_experts or num_local_experts", e.Count, mostExperts),
		checkCount("num_experts_per_tok", e.Active, e.Count))
}

// in reports whether a layer has experts.
func (e Experts) in(layer int) bool { return e.Count > 0 && !slices.Contains(e.denseLayers, layer) }

// ActiveWidth is the most outputs of gates that a token passes through in one layer.
func (c Config) ActiveWidth() int { return max(c.Intermediate, c.Experts.Active*c.Experts.Width) }

// mixture is a layer's experts on the device.
type mixture struct {
	router   device.Matrix
	up, down device.Stack
}

func (v *inventory) addExperts(c Config, into *mixture, prefix string) {
	e, names := c.Experts, c.Experts.names
	// A wrong choice costs more than any other rounding, and a router is small.
	v.addMatrix(&into.router, false, c.linear(prefix+names.router, c.Hidden, e.Count, replicated).likelyDense(c))
	v.matrices[len(v.matrices)-1].exact = true

	part := func(pattern string, in, out int, s split) matrixPart {
		p := c.linear(prefix+fmt.Sprintf(pattern, 0), in, out, s)
		if p.pattern = prefix + pattern; names.allUp != "" {
			return p.likelyDense(c) // quantisers know only tensors of two axes
		}
		return p
	}
	add := func(into *device.Stack, all string, parts ...matrixPart) {
		s := &stack{into: into, count: e.Count}
		if all != "" {
			s.module = prefix + all
		}
		v.matrices = append(v.matrices,
			matrixParameter{stack: s, parts: parts, gated: len(parts) == 2, quantize: c.Quantize.Layers})
	}
	add(&into.up, names.allUp,
		part(names.gate, c.Hidden, e.Width, byOutputs), part(names.up, c.Hidden, e.Width, byOutputs))
	add(&into.down, names.allDown, part(names.down, e.Width, c.Hidden, byInputs))
}

// mix takes the normed rows through layer i's experts, and norms the stream for the next layer.
func (m *Model) mix(rows, i int) {
	e, l := m.config.Experts, m.layers[i].experts
	m.dev.Route(device.Route{
		Rows: rows, In: m.normed, Weight: l.router, Active: e.Active, Normalised: e.Normalised, Routes: m.routes,
	})
	m.dev.MixExperts(device.MixExperts{
		Rows: rows, In: m.normed, Routes: m.routes, Active: e.Active, Up: l.up, Down: l.down,
		Scale: m.config.Multipliers.Block, Partial: m.config.split(),
		Residual: m.residual, Norm: m.norms[i+1], Out: m.normed,
	})
}
