package kernels

import (
	"slices"

	"hunch/internal/device"
	"hunch/internal/model"
)

// product is one of a layer's products, with what the seam fuses to it: the rotation, the activation or the norm.
type product struct {
	name  string
	shape device.MatrixShape
	run   func(rows, layer int, weight device.Matrix)
	// weights and baseline are distinct matrices that take turns.
	weights, baseline []device.Matrix
}

func (b *bench) linear() {
	o := b.options
	if !o.wants(Linear, QKV, Output, GateUp, Down) {
		return
	}
	mostRows := b.padded(slices.Max(o.Rows))
	cache, blocks := b.cache(blocksFor(mostRows)), b.scattered(blocksFor(mostRows))
	products := slices.DeleteFunc(b.products(b.config.LayerShapes(), mostRows, cache), func(p *product) bool {
		return !o.wants(Linear, p.name)
	})
	for _, p := range products {
		p.weights = b.copies(p.name, p.shape)
		if o.Baseline && p.shape.Quantised() {
			p.baseline = b.copies(p.name, device.MatrixShape{In: p.shape.In, Out: p.shape.Out, Type: device.F16})
		}
	}

	atEachRowCount := func(name string, scale int, products ...*product) {
		for _, live := range o.Rows {
			b.dev.SetBatch(device.Batch{
				Rows: b.padded(live), Cache: cache, Sequences: []device.Sequence{{Count: live, Blocks: blocks}},
			})
			b.emit(b.timeProducts(name, live, scale, products))
		}
	}
	if o.wants(Linear) {
		atEachRowCount(Linear, b.config.Layers, products...)
	}
	for _, p := range products {
		if o.wants(p.name) {
			atEachRowCount(p.name, 1, p)
		}
	}
}

// products are wired as in a pass, each reading what the one before it wrote.
func (b *bench) products(shapes model.LayerShapes, mostRows int, cache device.Cache) []*product {
	c := b.config
	normed, attended := b.activations(mostRows, c.Hidden), b.activations(mostRows, shapes.Output.In)
	gated, residual := b.activations(mostRows, c.Intermediate), b.noise(mostRows*c.Hidden, device.F32)
	norm := b.norm(c.Hidden)
	qkv := device.ProjectQKV{
		In: normed, Frequencies: b.upload(c.Rope.Frequencies(c.HeadSize)), Cache: cache, Queries: attended,
	}
	if c.QKVBias {
		qkv.Bias = b.noise(shapes.QKV.Out, device.F32)
	}
	if c.HeadNorm {
		qkv.QueryNorm, qkv.KeyNorm = b.norm(c.HeadSize), b.norm(c.HeadSize)
	}
	addTo := func(in device.Buffer) func(int, int, device.Matrix) {
		return func(rows, _ int, w device.Matrix) {
			b.dev.ProjectResidual(device.ProjectResidual{
				Rows: rows, In: in, Weight: w, Norm: norm, Residual: residual, Out: normed,
			})
		}
	}
	return []*product{
		{name: QKV, shape: shapes.QKV, run: func(rows, layer int, w device.Matrix) {
			qkv.Rows, qkv.Layer, qkv.Weight = rows, layer%cache.Layers, w
			b.dev.ProjectQKV(qkv)
		}},
		{name: Output, shape: shapes.Output, run: addTo(attended)},
		{name: GateUp, shape: shapes.GateUp, run: func(rows, _ int, w device.Matrix) {
			b.dev.ProjectGated(device.ProjectGated{Rows: rows, In: normed, Weight: w, Out: gated})
		}},
		{name: Down, shape: shapes.Down, run: addTo(gated)},
	}
}

func (b *bench) copies(name string, shape device.MatrixShape) []device.Matrix {
	create := b.matrix
	if name == GateUp {
		create = b.gatedMatrix
	}

	copies := make([]device.Matrix, coldCopies(weightBytes(shape), b.config.Layers))
	for i := range copies {
		copies[i] = create(shape)
	}
	return copies
}

// timeProducts times the products in turn, and scales one layer's time to the given number of layers.
func (b *bench) timeProducts(name string, live, layers int, products []*product) Result {
	r := Result{Operation: name, Rows: live, Layers: layers}
	seconds := func(weightsOf func(*product) []device.Matrix) float64 {
		turns := 0
		for _, p := range products {
			if len(weightsOf(p)) == 0 {
				return 0
			}
			turns = max(turns, len(weightsOf(p)))
		}
		return float64(layers) / float64(turns) * b.timeGraph(func() {
			for layer := range turns {
				for _, p := range products {
					p.run(b.padded(live), layer, weightsOf(p)[layer%len(weightsOf(p))])
				}
			}
		})
	}
	r.Seconds = seconds(func(p *product) []device.Matrix { return p.weights })
	r.BaselineSeconds = seconds(func(p *product) []device.Matrix { return p.baseline })
	for _, p := range products {
		r.FP8 = r.FP8 || p.shape.FP8Inputs && b.padded(live) >= b.info.FP8Rows
		r.Bytes += int64(layers) * weightBytes(p.shape)
		r.FLOPs += int64(layers) * productFLOPs(p.shape, live)
	}
	return r
}
