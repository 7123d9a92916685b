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
	// SharedWidth, if not 0, is that of one more, which every token takes.
	SharedWidth int
	// Normalised makes the weights of those add up to 1.
	Normalised bool
	// Biased gives the router and every product a bias. Beside keeps the dense MLP too, and has a gain for each expert.
	Biased, Beside bool
	// denseLayers have a plain MLP.
	denseLayers []int
	names       expertNames
}

// expertNames are a family's modules, after the prefix of a layer.
type expertNames struct {
	router string
	// In these %d stands for the expert.
	gate, up, down string
	// These name the tensors that hold all experts, if there are such: [experts, gate then up, hidden] and
	// [experts, hidden, width], unless they have a weave.
	allUp, allDown string
	woven          bool
	// eitherWay is set if files may lack those, and have each expert's modules.
	eitherWay bool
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
func (c Config) ActiveWidth() int {
	if c.Experts.Beside {
		return c.Intermediate + c.Experts.Active*c.Experts.Width
	}
	return max(c.Intermediate, c.Experts.Active*c.Experts.Width+c.Experts.SharedWidth)
}

// mixture is a layer's experts on the device.
type mixture struct {
	router, sharedGate                  device.Matrix
	up, down                            device.Stack
	routerBias, gains, upBias, downBias device.Buffer
	// These make the inputs of the router and of the experts, where those differ from the dense MLP's.
	routerNorm, norm device.Norm
}

func (v *inventory) addExperts(c Config, into *mixture, prefix string) {
	e, names := c.Experts, c.Experts.names
	// A wrong choice costs more than any other rounding, and a router is small.
	v.addExact(c, &into.router, c.linear(prefix+names.router, c.Hidden, e.Count, replicated))
	if e.Biased {
		v.addBias(&into.routerBias)
		v.addVector(&into.upBias,
			vectorPart{tensor: prefix + names.allUp + "_bias", split: byOutputs, rows: e.Count, size: 2 * e.Width})
		v.addVector(&into.downBias, vectorPart{tensor: prefix + names.allDown + "_bias", rows: e.Count, size: c.Hidden})
	}

	part := func(pattern string, in, out int, s split) matrixPart {
		p := c.linear(prefix+fmt.Sprintf(pattern, 0), in, out, s)
		if p.pattern = prefix + pattern; names.allUp != "" && !names.eitherWay {
			p = p.likelyDense(c) // quantisers know only tensors of two axes
		}
		if c.MXFP4 {
			p.Type, p.Group = device.FP4, device.FP4Group
		}
		return p
	}
	add := func(into *device.Stack, all string, parts ...matrixPart) {
		s := &stack{into: into, count: e.Count, eitherWay: names.eitherWay}
		if all != "" {
			s.tensor = prefix + all
		}
		for i := 0; names.woven && i < len(parts); i++ {
			parts[i].weave = weave{first: i, step: len(parts)}
		}
		v.matrices = append(v.matrices,
			matrixParameter{stack: s, parts: parts, gated: len(parts) == 2, quantize: c.Quantize.Layers})
	}
	add(&into.up, names.allUp,
		part(names.gate, c.Hidden, e.Width, byOutputs), part(names.up, c.Hidden, e.Width, byOutputs))
	add(&into.down, names.allDown, part(names.down, e.Width, c.Hidden, byInputs))
}

// addSharedExpert puts it in the place of the layer's dense MLP.
func (v *inventory) addSharedExpert(c Config, l *layer, module string) {
	c.Intermediate = c.Experts.SharedWidth
	v.addGatedMLP(c, l, module+".")
	v.addExact(c, &l.experts.sharedGate, c.linear(module+"_gate", c.Hidden, 1, replicated))
}

// route chooses layer i's experts for the normed rows.
func (m *Model) route(rows, i int) {
	e, l := m.config.Experts, &m.layers[i].experts
	m.dev.Route(device.Route{
		Rows: rows, In: m.normed, Weight: l.router, Bias: l.routerBias, Gains: l.gains,
		Active: e.Active, Normalised: e.Normalised, Routes: m.routes,
	})
}

// mix takes the normed rows through those, and norms the stream for the next layer.
func (m *Model) mix(rows, i int, sandwich device.Sandwich) {
	c, l := &m.config, &m.layers[i].experts
	m.dev.MixExperts(device.MixExperts{
		Rows: rows, In: m.normed, Routes: m.routes, Active: c.Experts.Active,
		Up: l.up, UpBias: l.upBias, Gate: c.Gate, Down: l.down, DownBias: l.downBias,
		Scale: c.Multipliers.Block, Sandwich: sandwich, Partial: c.split(),
		Residual: m.residual, Norm: m.norms[i+1], Out: m.normed,
	})
}
