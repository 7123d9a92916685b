//go:build cuda

package cuda

// #include "attention_params.h"
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"gorgonia.org/cu"

	"hunch/internal/device"
)

// cacheView locates a layer in the layout of src/cache_layout.cuh.
func (d *gpu) cacheView(c device.Cache, layer int) C.CacheView {
	if layer < 0 || layer >= c.Layers || c.QueryHeads*c.HeadSize > d.limits.QueryWidth {
		d.fail(fmt.Errorf("layer %d of a cache %+v is outside it, or the limits %+v", layer, c.CacheShape, d.limits))
		return C.CacheView{}
	}
	layerBytes := c.TokenBytes() / int64(c.Layers) * int64(c.BlockTokens)
	return C.CacheView{
		layer:      address(d.span(c.Arena, c.Offset+int64(layer)*layerBytes, layerBytes)),
		blockBytes: C.int64_t(c.BlockBytes), blockTiles: i32(c.BlockTokens / device.TileTokens),
		queryHeads: i32(c.QueryHeads), kvHeads: i32(c.KVHeads),
	}
}

func cacheKernel(family string, c device.Cache) kernel {
	return kernel{family, fmt.Sprintf("%s_%d_%d_%d", family, c.HeadSize, c.Keys.Size(), c.Values.Size())}
}

func (d *gpu) ProjectQKV(op device.ProjectQKV) {
	m := d.weights(op.Weight, false, d.limits.Width)
	if d.fail(op.Cache.Check()) || !d.joins(passShape{op.Rows, op.Cache}) {
		return
	}
	c := op.Cache.Kind(op.Sliding)
	if m.shape.Out != (op.QueryHeads()+2*c.KVHeads)*c.HeadSize {
		d.fail(fmt.Errorf("a QKV matrix of %d outputs does not match the cache %+v", m.shape.Out, c.CacheShape))
	}
	params := &C.RotateParams{
		batch:       address(d.batchOf(op.Sliding)),
		cache:       d.cacheView(c, op.Layer),
		frequencies: address(d.array(op.Frequencies, device.F32, c.HeadSize/2)),
		bias:        d.optional(op.Bias, m.shape.Out),
		query:       d.headParams(op.QueryNorm, op.QueryScale, c.HeadSize),
		key:         d.headParams(op.KeyNorm, op.KeyScale, c.HeadSize),
		value:       d.headParams(op.ValueNorm, op.ValueScale, c.HeadSize),
	}
	if params.cache.queryHeads = i32(op.QueryHeads()); op.Queries != nil {
		params.queries = address(d.array(op.Queries, device.F16, op.Rows*c.QueryHeads*c.HeadSize))
	}
	if (op.QueryNorm.Weight == nil) != (op.KeyNorm.Weight == nil) {
		d.fail(errors.New("queries and keys must both have a norm, or neither"))
	}
	params.sums = d.project(op.In, op.Rows, m, 0).sums
	launch(d, cacheKernel("rotate", c), d.rowGrid(op.Rows, m.shape.Out/headSlices(c.CacheShape)), params)
}

func (d *gpu) headParams(n device.Norm, scale device.Scale, size int) C.HeadParams {
	if n.Bias != nil || n.Centred {
		d.fail(errors.New("the norm of a head has no bias and is not centred"))
	}
	return C.HeadParams{norm: d.optional(n.Weight, size), epsilon: C.float(n.Epsilon), scale: C.float(scale.Factor())}
}

func (d *gpu) Attend(op device.Attend) {
	if d.fail(op.Cache.Check()) || !d.joins(passShape{op.Rows, op.Cache}) {
		return
	}
	c := op.Cache.Kind(op.Sliding)
	view := d.cacheView(c, op.Layer)
	if d.err != nil {
		return
	}
	elements := op.Rows * c.QueryHeads * c.HeadSize
	group := c.QueryHeads / c.KVHeads
	params := &C.AttendParams{
		batch:    address(d.batchOf(op.Sliding)),
		cache:    view,
		queries:  address(d.array(op.Queries, device.F16, elements)),
		sinks:    d.optional(op.Sinks, c.QueryHeads),
		out:      address(d.array(op.Out, device.F16, elements)),
		partials: address(d.scratch.partials),
		window:   i32(min(cmp.Or(c.Window, math.MaxInt32), math.MaxInt32)), outScale: C.float(op.OutScale.Factor()),
		group: i32(group), groupInverse: C.uint32_t(ceilDiv(1<<31, group)),
	}
	if workers := d.prefillWorkers(c.CacheShape, op.Rows); workers > 0 {
		launch(d, cacheKernel("prefill", c), grid{
			x: c.KVHeads, y: workers, threads: C.PREFILL_THREADS, sharedBytes: c.HeadSize * C.PREFILL_SHARED_PER_DIM,
		}, params)
	}
	family := "attend"
	if d.invariant {
		family = "attend_invariant"
	}
	launch(d, cacheKernel(family, c), d.attendGrid(c.CacheShape), params)
	if keepsWhole(c.CacheShape) {
		return
	}

	// A query's slice has work for one block at most, and the card holds four on each multiprocessor.
	blocks := min(op.Rows*group*headSlices(c.CacheShape), ceilDiv(4*d.multiprocessors, c.KVHeads))
	launch(d, kernel{family, fmt.Sprintf("merge_%d", c.HeadSize)},
		grid{x: c.KVHeads, y: blocks, threads: C.ROW_THREADS}, params)
}

func (d *gpu) attendGrid(c device.CacheShape) grid {
	g := grid{
		x: c.KVHeads, y: d.attendWorkers(c), threads: C.ATTEND_THREADS, sharedBytes: c.HeadSize * C.ATTEND_SHARED_PER_DIM,
	}
	if headSlices(c) > 1 {
		g.threads, g.sharedBytes = slicedThreads, C.SLICED_RING_BYTES+C.SLICED_SCORE_BYTES
		if d.hopper {
			g.sharedBytes += C.SLICED_RING_BYTES
		}
	}
	return g
}

// batchOf is where the batch lies as one kind of layer sees it.
func (d *gpu) batchOf(sliding bool) cu.DevicePtr {
	if sliding {
		return d.scratch.batch + cu.DevicePtr(d.batchBytes(d.limits)/layerKinds)
	}
	return d.scratch.batch
}

func (d *gpu) uploadBatch(b device.Batch) {
	d.upload(d.batchOf(false), device.Bytes(d.plan.pack(b, false, d.hardware)))
	if b.Cache.Mixed() {
		d.upload(d.batchOf(true), device.Bytes(d.plan.pack(b, true, d.hardware)))
	}
}
