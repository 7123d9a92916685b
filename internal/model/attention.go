package model

import (
	"cmp"
	"slices"

	"hunch/internal/device"
)

// Sliding is what differs in the layers that attend within a window, in a model that also has others.
type Sliding struct {
	// Layers are ascending.
	Layers                    []int
	KVHeads, HeadSize, Window int
	Rope                      Rope
	Scores                    device.Scale // as in Multipliers
}

// Mixed reports whether the model has two kinds of layer.
func (c Config) Mixed() bool { return len(c.Sliding.Layers) > 0 }

// kind returns the configuration as its sliding layers see it, or the others.
func (c Config) kind(sliding bool) Config {
	if s := c.Sliding; sliding {
		c.KVHeads, c.HeadSize, c.Window, c.Rope = s.KVHeads, s.HeadSize, s.Window, s.Rope
		c.Multipliers.Scores, c.KeysAsValues = s.Scores, false
	}
	c.Sliding = Sliding{}
	return c
}

// withDistinctKinds makes a plain model of one whose layers turn out to be alike.
func (c Config) withDistinctKinds() Config {
	if sliding := len(c.Sliding.Layers); sliding == 0 || sliding == c.Layers {
		return c.kind(sliding > 0)
	}
	return c
}

// place returns the kind of a layer that attends, and its number among those of that kind.
func (c Config) place(layer int) (sliding bool, index int) {
	before, sliding := slices.BinarySearch(c.Sliding.Layers, layer)
	if sliding {
		return true, before
	}
	recurrent, _ := c.Recurrent.place(layer)
	return false, layer - before - recurrent
}

// ofLayer is the kind of one layer.
func (c Config) ofLayer(layer int) Config {
	sliding, _ := c.place(layer)
	return c.kind(sliding)
}

// layerKind is what the attention of all layers of a kind shares.
type layerKind struct {
	frequencies       device.Buffer
	valueNorm         device.Norm
	amplitude, scores float32
}

func (v *inventory) addKinds(c Config) {
	add := func(into *layerKind, c Config) {
		into.amplitude, into.scores = c.Rope.Amplitude.Factor(), c.Multipliers.Scores.Factor()
		frequencies := make([]float32, c.HeadSize/2)
		if copy(frequencies, c.Rope.Frequencies(cmp.Or(c.Rotated, c.HeadSize))); c.Rotated > 0 {
			into.amplitude = 1 // see addOrderedNorm
		}
		v.constants = append(v.constants, constant{&into.frequencies, frequencies})
		if c.ValueNorm {
			into.valueNorm.Epsilon = c.NormEpsilon
			v.constants = append(v.constants, constant{&into.valueNorm.Weight, slices.Repeat([]float32{1}, c.HeadSize)})
		}
	}
	if add(&v.weights.full, c); c.Mixed() {
		add(&v.weights.sliding, c.kind(true))
	}
}

// addAttention adds a layer's query, key and value projections, with the scales of its cache. c is that of its kind.
func (v *inventory) addAttention(c Config, l *layer, prefix string) {
	ofKeys := func(module string) matrixPart {
		part := c.linear(prefix+module, c.Hidden, c.KVHeads*c.HeadSize, byOutputs)
		part.keyHeads = c.KVHeads
		return part
	}
	keys, values := ofKeys("k_proj"), ofKeys("v_proj")
	if c.KeysAsValues {
		values = keys // The copy is 0.4% of Gemma 4 31B, and spares every back end a kernel.
	}
	v.addMatrix(&l.qkv, c.Quantize.Layers,
		c.linear(prefix+"q_proj", c.Hidden, c.QueryHeads*c.HeadSize, byOutputs), keys, values)
	if c.QKVBias {
		v.addBias(&l.qkvBias)
	}
	if c.Sinks {
		v.addVector(&l.sinks, vectorPart{tensor: prefix + "sinks", split: byOutputs, size: c.QueryHeads})
	}
	v.scales = append(v.scales,
		scaleParameter{&l.keyScale, prefix + "k", c.KVHeads}, scaleParameter{&l.valueScale, prefix + "v", c.KVHeads},
		scaleParameter{new(device.Scale), prefix + "q", c.QueryHeads}) // unused: queries are never rounded to FP8
}

// attend takes the normed rows through layer i's attention, up to the output projection.
func (m *Model) attend(rows, i int) {
	m.tap(rows, i)
	l := &m.layers[i]
	m.store(rows, i, m.normed, l.qkv, m.queries)
	sliding, index := m.config.place(i)
	m.dev.Attend(device.Attend{
		Rows: rows, Queries: m.queries, Cache: m.cache, Layer: index, Sliding: sliding, Sinks: l.sinks,
		OutScale: device.Scale(cacheScale(m.cache.Values, l.valueScale)), Out: m.attended,
	})
}

// store puts rows in the cache of layer i. With queries it makes those too, and weight has them.
func (m *Model) store(rows, i int, in device.Buffer, weight device.Matrix, queries device.Buffer) {
	l, kind := &m.layers[i], &m.full
	sliding, index := m.config.place(i)
	if sliding {
		kind = &m.sliding
	}
	keyScale, valueScale := cacheScale(m.cache.Keys, l.keyScale), cacheScale(m.cache.Values, l.valueScale)
	m.dev.ProjectQKV(device.ProjectQKV{
		Rows: rows, In: in, Weight: weight, Bias: l.qkvBias,
		QueryNorm: l.queryNorm, KeyNorm: l.keyNorm, ValueNorm: kind.valueNorm, Frequencies: kind.frequencies,
		QueryScale: device.Scale(kind.amplitude * keyScale * kind.scores),
		KeyScale:   device.Scale(kind.amplitude / keyScale), ValueScale: device.Scale(1 / valueScale),
		Cache: m.cache, Layer: index, Sliding: sliding, Queries: queries,
	})
}

// cacheScale is 1 unless the cache is FP8, and holds x / scale. The queries make up for the keys' scale, and the result
// for the values'.
func cacheScale(cache device.DType, scale device.Scale) float32 {
	if cache != device.FP8 {
		return 1
	}
	return scale.Factor()
}
