package cpu

import (
	"math"
	"slices"

	"hunch/internal/device"
)

// qkv is a checked ProjectQKV.
type qkv struct {
	device                           *backend
	cache                            cacheLayer
	heads                            int // of a patch, which is whole strips
	queryHeads                       int
	bias, queries                    []float32
	queryNorm, keyNorm, valueNorm    norm
	queryScale, keyScale, valueScale float32
}

func (d *backend) ProjectQKV(op device.ProjectQKV) {
	a := d.operation()
	m := a.projection(op.Weight, false)
	q := &qkv{device: d, cache: a.cache(op.Cache, op.Layer, op.Sliding), queryHeads: op.QueryHeads()}
	size, heads := q.cache.HeadSize, q.queryHeads+2*q.cache.KVHeads
	a.require(m.Out == heads*size, "Weight has %d outputs, not %d heads of %d", m.Out, heads, size)
	in := a.floats("In", op.In, op.Rows, m.In)
	frequencies := a.floats("Frequencies", op.Frequencies, 1, size/2)
	if op.Queries != nil {
		q.queries = a.floats("Queries", op.Queries, op.Rows, q.queryHeads*size)
	}
	a.distinct("In and Queries", op.In, op.Queries)
	q.bias = a.optional("Bias", op.Bias, m.Out)
	q.queryScale, q.keyScale, q.valueScale = op.QueryScale.Factor(), op.KeyScale.Factor(), op.ValueScale.Factor()
	if op.QueryNorm.Weight != nil || op.KeyNorm.Weight != nil {
		q.queryNorm = a.norm("QueryNorm", op.QueryNorm, size)
		q.keyNorm = a.norm("KeyNorm", op.KeyNorm, size)
	}
	for _, n := range [...]device.Norm{op.QueryNorm, op.KeyNorm} {
		a.require(n.Bias == nil && !n.Centred, "the norm of a head has no Bias and is not Centred")
	}
	q.valueNorm, q.heads = a.plainNorm("ValueNorm", op.ValueNorm, size), 1
	if size%stripWidth != 0 {
		q.heads = 2
	}

	d.submit(a, step{name: "ProjectQKV", rows: op.Rows, cache: &op.Cache, run: func() error {
		d.prepareRotations(frequencies)
		d.project(in, len(d.batch.live), m, q.heads*size, q.finish)
		d.poisonPadding(q.queries)
		return nil
	}})
}

// prepareRotations fills scratch.rotations, unless an earlier layer has.
func (d *backend) prepareRotations(frequencies []float32) {
	b, half := &d.batch, len(frequencies)
	if slices.Equal(frequencies, b.frequencies) {
		return
	}
	b.frequencies = append(b.frequencies[:0], frequencies...)
	const sincosCost = 200
	d.pool.run(len(b.live), len(b.live)*half*sincosCost, func(_, row int) {
		rotation := d.scratch.rotations[row*2*half:]
		for i, frequency := range frequencies {
			sin, cos := math.Sincos(float64(float32(b.live[row].position) * frequency))
			rotation[i], rotation[half+i] = float32(cos), float32(sin)
		}
	})
}

// finish takes the sums of whole heads to where they belong.
func (q *qkv) finish(t *threadScratch, p patch) {
	c, size := &q.cache, q.cache.HeadSize
	x, first := t.head[:size], p.column/size
	for head := range min(q.heads, q.queryHeads+2*c.KVHeads-first) {
		for row := range p.rows {
			for i := 0; i < size; {
				column := head*size + i
				i += copy(x[i:], p.at(column/stripWidth, row)[column%stripWidth:])
			}
			q.place(x, first+head, p.row+row)
		}
	}
}

// place uses up x.
func (q *qkv) place(x []float32, head, row int) {
	c, k, live := &q.cache, q.device.kernels, q.device.batch.live[row]
	k.addBias(x, q.bias, head*len(x))
	switch {
	case head < q.queryHeads:
		q.rotate(x, q.queryNorm, row)
		k.scale(q.queries[(row*q.queryHeads+head)*len(x):], x, q.queryScale)
	case head < q.queryHeads+c.KVHeads:
		q.rotate(x, q.keyNorm, row)
		k.scale(x, x, q.keyScale)
		c.storeKey(k, live, head-q.queryHeads, x)
	default:
		k.normalise(x, x, q.valueNorm)
		k.scale(x, x, q.valueScale)
		c.storeValue(k, live, head-q.queryHeads-c.KVHeads, x)
	}
}

// rotate first norms x, if the model does.
func (q *qkv) rotate(x []float32, n norm, row int) {
	q.device.kernels.normalise(x, x, n)
	q.device.kernels.rotate(x, q.device.scratch.rotations[row*len(x):])
}
