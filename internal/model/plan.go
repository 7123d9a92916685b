package model

import (
	"slices"

	"hunch/internal/device"
)

// Bucket is the number of rows that a pass over the given live rows runs, on a device that replays graphs of up to
// graphRows. Buckets are 1, 2, 4, then multiples of 8 up to 128, then of 16: a padded row costs as much as a live
// one. Larger passes are direct calls and need no padding.
func Bucket(rows, graphRows int) int {
	step := 16
	switch {
	case rows <= 2 || rows >= graphRows:
		return rows
	case rows <= 4:
		step = 4
	case rows <= 128:
		step = 8
	}
	return min((rows+step-1)/step*step, graphRows)
}

// Buckets lists the most live rows of each graph that a model records.
func Buckets(info device.Info, maxRows int) (buckets []int) {
	for live := 1; live <= min(maxRows, info.GraphRows); live++ {
		live = min(Bucket(live, info.GraphRows), maxRows)
		buckets = append(buckets, live)
	}
	return buckets
}

// Footprint is what a model takes of a device, apart from its cache and its logits. Sizes are in bytes.
type Footprint struct {
	Limits               device.Limits
	Weights, Activations int64
	// GraphCalls counts the calls of all its graphs. A model that has any pads its passes to a [Bucket].
	GraphCalls int
}

// Footprint is for passes of up to maxRows live rows.
func (c Config) Footprint(dev device.Device, maxRows int) Footprint {
	info, callsPerLayer := dev.Info(), 5
	if c.split() {
		callsPerLayer += 4 // each of two sums is collected and then reduced
	}
	if _, gated := c.architecture().(qwen35); gated || c.Experts.Beside {
		callsPerLayer *= 2 // for a dense MLP beside the experts, and for gates or further norms
	}
	return Footprint{
		Limits: c.Limits(info, maxRows), Weights: c.WeightBytes(dev), Activations: c.ActivationBytes(info, maxRows),
		GraphCalls: len(Buckets(info, maxRows)) * (1 + callsPerLayer*c.Layers),
	}
}

// CacheShape is the model's attention over a cache of type F16 or FP8.
//
// Keys that have a bias stay in F16. Qwen2's biases are so much larger than what the input adds that e4m3, whose
// error is relative, would round the signal away under any scale.
func (c Config) CacheShape(cacheType device.DType) device.CacheShape {
	shape := device.CacheShape{
		Layers: c.Layers - len(c.Recurrent.Layers), QueryHeads: c.QueryHeads, KVHeads: c.KVHeads, HeadSize: c.HeadSize,
		Window: c.Window, Keys: cacheType, Values: cacheType, State: c.Recurrent.shape(),
	}
	if s := c.Sliding; c.Mixed() {
		shape.Layers -= len(s.Layers)
		shape.Sliding = device.SlidingShape{
			Layers: len(s.Layers), KVHeads: s.KVHeads, HeadSize: s.HeadSize, Window: s.Window,
		}
	}
	if c.QKVBias || c.WideKeys {
		shape.Keys = device.F16
	}
	return shape
}

// FP8KeysCostQuality reports whether the cache rounds the keys of a model like those that are known to lose over 1% of
// perplexity by it: the small ones, whose heads are 64 wide. docs/models.md has the figures.
func (c Config) FP8KeysCostQuality(cacheType device.DType) bool {
	return c.CacheShape(cacheType).Keys == device.FP8 && c.HeadSize <= 64
}

// Limits is what the model needs of a device for passes of up to maxRows live rows. Blocks and LogitRows depend on
// the caller's batches, and are left 0.
func (c Config) Limits(info device.Info, maxRows int) device.Limits {
	return c.limitsOf(c.inventory(), info, maxRows)
}

func (c Config) limitsOf(v inventory, info device.Info, maxRows int) device.Limits {
	limits := v.limits()
	limits.RecurrentWidth = c.Recurrent.shape().Width()
	limits.Rows, limits.QueryWidth = Bucket(maxRows, info.GraphRows), c.queryWidth()
	limits.ActiveExperts, limits.WideHead = c.Experts.Active, c.CacheShape(device.F16).WidestHead()
	return limits
}

func (c Config) queryWidth() int { return c.CacheShape(device.F16).QueryWidth() }

func (v inventory) limits() (l device.Limits) {
	for _, m := range v.matrices {
		shape := m.shape()
		if l.Width = max(l.Width, shape.In); m.parts[0].vocabulary {
			l.Vocabulary = max(l.Vocabulary, shape.Out)
		} else {
			l.Width = max(l.Width, shape.Out)
		}
		if m.stack != nil {
			l.Experts, l.ExpertWidth = max(l.Experts, m.stack.count), max(l.ExpertWidth, shape.In)
		}
		if shape.Reordered {
			l.ReorderedWidth = max(l.ReorderedWidth, shape.In)
		}
		if m.fp8Inputs { // even if it is expected to be dense, which only the checkpoint can settle
			l.FP8Width = max(l.FP8Width, shape.In)
		}
	}
	return l
}

// WeightBytes is the device memory that Load takes for parameters.
func (c Config) WeightBytes(dev device.Device) int64 { return c.inventory().bytes(dev) }

func (v inventory) bytes(dev device.Device) int64 {
	total := v.matrixBytes(dev)
	for _, vector := range v.vectors {
		total += vector.bytes()
	}
	for _, c := range v.constants {
		total += int64(len(c.values) * device.F32.Size())
	}
	return total
}

func (v inventory) matrixBytes(dev device.Device) int64 {
	var total int64
	for _, m := range v.matrices {
		total += m.bytes(dev)
	}
	return total
}

// ActivationBytes is the device memory that Load takes for the buffers of a pass of up to maxRows live rows.
func (c Config) ActivationBytes(info device.Info, maxRows int) int64 {
	var total int64
	for _, b := range new(activations).buffers(c, info, maxRows) {
		total += b.bytes
	}
	return total
}

// activations are the buffers that a pass works in.
type activations struct {
	residual          device.Buffer // F32 [rows, hidden]
	normed            device.Buffer // [rows, hidden]
	queries, attended device.Buffer // [rows, query heads, head size]; attended also has a recurrent layer's result
	inner             device.Buffer // [rows, intermediate]
	routes            device.Buffer // Choice [rows, active experts]
	beside            device.Buffer // F32 [rows, hidden]
}

type sizedBuffer struct {
	into  *device.Buffer
	bytes int64
}

func (a *activations) buffers(c Config, info device.Info, maxRows int) []sizedBuffer {
	rows := int64(Bucket(maxRows, info.GraphRows))
	size := func(width int, t device.DType) int64 { return rows * int64(width*t.Size()) }
	all := []sizedBuffer{
		{&a.residual, size(c.Hidden, device.F32)},
		{&a.normed, size(c.Hidden, info.Activation)},
		{&a.queries, size(c.queryWidth(), info.Activation)},
		{&a.attended, size(max(c.queryWidth(), c.Recurrent.ValueHeads*c.Recurrent.HeadSize), info.Activation)},
		{&a.inner, size(max(c.Intermediate, c.Experts.SharedWidth), info.Activation)},
		{&a.routes, rows * int64(c.Experts.Active*device.ChoiceBytes)},
	}
	if c.Experts.Beside {
		all = append(all, sizedBuffer{&a.beside, size(c.Hidden, device.F32)})
	}
	return slices.DeleteFunc(all, func(b sizedBuffer) bool { return b.bytes == 0 })
}
