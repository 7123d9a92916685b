package model

import (
	"slices"

	"hunch/internal/device"
)

// Recurrent describes the layers that keep a state in place of keys and values: see [device.Recur]. The zero value has
// none.
type Recurrent struct {
	// Layers are ascending.
	Layers                               []int
	KeyHeads, ValueHeads, HeadSize, Taps int
	// interleaved is set if the stored outputs are in the order of key heads, as in Qwen3-Next.
	interleaved bool
}

func (r Recurrent) shape() device.StateShape {
	return device.StateShape{
		Layers: len(r.Layers), KeyHeads: r.KeyHeads, ValueHeads: r.ValueHeads, HeadSize: r.HeadSize, Taps: r.Taps,
	}
}

// place returns the number of recurrent layers before a layer, and whether it is one.
func (r Recurrent) place(layer int) (before int, recurrent bool) {
	return slices.BinarySearch(r.Layers, layer)
}

// delta is a recurrent layer on the device.
type delta struct {
	weight, gates            device.Matrix
	taps, logRates, rateBias device.Buffer
	norm                     device.Norm
}

// addDelta gives queries, keys and values parts of their own, so that ranks divide each by heads.
func (v *inventory) addDelta(c Config, l *layer, prefix string) {
	r, d := c.Recurrent, &l.delta
	keys, values := r.KeyHeads*r.HeadSize, r.ValueHeads*r.HeadSize
	cut := func(module string, rounds int, widths ...int) []matrixPart {
		return c.linear(prefix+module, c.Hidden, 0, byOutputs).cut(rounds, widths...)
	}
	weight := append(cut("in_proj_qkv", 1, keys, keys, values), cut("in_proj_z", 1, values)...)
	gates := append(cut("in_proj_b", 1, r.ValueHeads), cut("in_proj_a", 1, r.ValueHeads)...)
	if r.interleaved {
		weight = cut("in_proj_qkvz", r.KeyHeads, keys, keys, values, values)
		gates = cut("in_proj_ba", r.KeyHeads, r.ValueHeads, r.ValueHeads)
	}
	v.addMatrix(&d.weight, c.Quantize.Layers, weight...)
	v.addExact(c, &d.gates, gates...)

	taps, first := vectorParameter{into: &d.taps}, 0
	for _, channels := range []int{keys, keys, values} {
		taps.parts = append(taps.parts, vectorPart{
			tensor: prefix + "conv1d.weight", split: byOutputs, size: channels * r.Taps,
			within: []int{2*keys + values, 1, r.Taps}, first: first,
		})
		first += channels * r.Taps
	}
	v.vectors = append(v.vectors, taps)
	v.addVector(&d.logRates, vectorPart{tensor: prefix + "A_log", split: byOutputs, size: r.ValueHeads})
	v.addVector(&d.rateBias, vectorPart{tensor: prefix + "dt_bias", split: byOutputs, size: r.ValueHeads})
	v.addNorm(&d.norm, prefix+"norm", r.HeadSize, c.NormEpsilon)
	v.addMatrix(&l.output, c.Quantize.Layers, c.linear(prefix+"out_proj", values, c.Hidden, byInputs))
}

// recur takes the normed rows through layer i's state, up to the output projection.
func (m *Model) recur(rows, i int) {
	m.tap(rows, i)
	d := &m.layers[i].delta
	index, _ := m.config.Recurrent.place(i)
	m.dev.Recur(device.Recur{
		Rows: rows, In: m.normed, Weight: d.weight, Gates: d.gates, Taps: d.taps, LogRates: d.logRates,
		RateBias: d.rateBias, Norm: d.norm, Cache: m.cache, Layer: index, Out: m.attended,
	})
}
