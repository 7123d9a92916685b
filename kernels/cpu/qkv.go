package cpu

import (
	"math"
	"slices"

	"hunch/internal/device"
)

// qkv is a checked ProjectQKV.
type qkv struct {
	device             *backend
	cache              cacheLayer
	bias, queries      []float32
	queryNorm, keyNorm norm
}

func (d *backend) ProjectQKV(op device.ProjectQKV) {
	a := d.operation()
	m := a.projection(op.Weight, false)
	q := &qkv{device: d, cache: a.cache(op.Cache, op.Layer)}
	size, heads := op.Cache.HeadSize, op.Cache.QueryHeads+2*op.Cache.KVHeads
	a.require(m.Out == heads*size, "Weight has %d outputs, not %d heads of %d", m.Out, heads, size)
	in := a.floats("In", op.In, op.Rows, m.In)
	frequencies := a.floats("Frequencies", op.Frequencies, 1, size/2)
	q.queries = a.floats("Queries", op.Queries, op.Rows, op.Cache.QueryHeads*size)
	a.distinct("In and Queries", op.In, op.Queries)
	if op.Bias != nil {
		q.bias = a.floats("Bias", op.Bias, 1, m.Out)
	}
	if op.QueryNorm.Weight != nil || op.KeyNorm.Weight != nil {
		q.queryNorm = a.norm("QueryNorm.Weight", op.QueryNorm, size)
		q.keyNorm = a.norm("KeyNorm.Weight", op.KeyNorm, size)
	}

	d.submit(a, step{name: "ProjectQKV", rows: op.Rows, cache: &q.cache.Cache, run: func() error {
		d.prepareRotations(frequencies)
		d.project(in, len(d.batch.live), m, size, q.finish)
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

// finish takes the sums of one head to where they belong.
func (q *qkv) finish(t *threadScratch, p patch) {
	c, size := &q.cache, q.cache.HeadSize
	head, x := p.column/size, t.head[:size]
	for i := range p.rows {
		for strip := range size / stripWidth {
			copy(x[strip*stripWidth:], p.at(strip, i))
		}
		if q.bias != nil {
			q.device.kernels.blend(x, q.bias[p.column:], 1, 1)
		}
		switch row := p.row + i; {
		case head < c.QueryHeads:
			q.rotate(q.queries[row*c.QueryHeads*size+p.column:], x, q.queryNorm, row)
		case head < c.QueryHeads+c.KVHeads:
			q.rotate(x, x, q.keyNorm, row)
			c.storeKey(q.device.kernels, q.device.batch.live[row], head-c.QueryHeads, x)
		default:
			c.storeValue(q.device.kernels, q.device.batch.live[row], head-c.QueryHeads-c.KVHeads, x)
		}
	}
}

// rotate norms x in place if the model does, and turns it into out, which may be x.
func (q *qkv) rotate(out, x []float32, n norm, row int) {
	if n.weight != nil {
		q.device.kernels.normalise(x, x, n)
	}
	q.device.kernels.rotate(out, x, q.device.scratch.rotations[row*len(x):])
}
