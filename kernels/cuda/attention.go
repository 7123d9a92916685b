//go:build cuda

package cuda

// #include "attention_params.h"
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"hunch/internal/device"
)

// cacheView locates a layer in the layout of src/cache_layout.cuh.
func (d *gpu) cacheView(c device.Cache, layer int) C.CacheView {
	if layer < 0 || layer >= c.Layers || c.QueryHeads*c.HeadSize > d.limits.QueryWidth {
		d.fail(fmt.Errorf("layer %d of a cache %+v is outside it, or the limits %+v", layer, c.CacheShape, d.limits))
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
	if d.lacks(op.Needs()) {
		return
	}
	m, c := d.weights(op.Weight, false, d.limits.Width), op.Cache
	if d.fail(c.Check()) || !d.joins(passShape{op.Rows, c}) {
		return
	}
	if m.shape.Out != (op.QueryHeads()+2*c.KVHeads)*c.HeadSize {
		d.fail(fmt.Errorf("a QKV matrix of %d outputs does not match the cache %+v", m.shape.Out, c.CacheShape))
	}
	params := &C.RotateParams{
		batch:       address(d.scratch.batch),
		cache:       d.cacheView(c, op.Layer),
		frequencies: address(d.array(op.Frequencies, device.F32, c.HeadSize/2)),
		bias:        d.optional(op.Bias, m.shape.Out),

		queryScale: C.float(op.QueryScale.Factor()), keyScale: C.float(op.KeyScale.Factor()),
		valueScale: C.float(op.ValueScale.Factor()),
	}
	if params.cache.queryHeads = i32(op.QueryHeads()); op.Queries != nil {
		params.queries = address(d.array(op.Queries, device.F16, op.Rows*c.QueryHeads*c.HeadSize))
	}
	if op.QueryNorm.Bias != nil || op.KeyNorm.Bias != nil || op.QueryNorm.Centred || op.KeyNorm.Centred {
		d.fail(errors.New("the norm of a head has no bias and is not centred"))
	}
	if op.QueryNorm.Weight != nil || op.KeyNorm.Weight != nil {
		params.queryNorm = address(d.array(op.QueryNorm.Weight, device.F32, c.HeadSize))
		params.keyNorm = address(d.array(op.KeyNorm.Weight, device.F32, c.HeadSize))
		params.queryEpsilon, params.keyEpsilon = C.float(op.QueryNorm.Epsilon), C.float(op.KeyNorm.Epsilon)
	}
	params.sums = d.project(op.In, op.Rows, m, 0).sums
	launch(d, cacheKernel("rotate", c), d.rowGrid(op.Rows, m.shape.Out), params)
}

func (d *gpu) Attend(op device.Attend) {
	if d.lacks(op.Needs()) {
		return
	}
	c := op.Cache
	if d.fail(c.Check()) || !d.joins(passShape{op.Rows, c}) {
		return
	}
	elements := op.Rows * c.QueryHeads * c.HeadSize
	group := c.QueryHeads / c.KVHeads
	params := &C.AttendParams{
		batch:    address(d.scratch.batch),
		cache:    d.cacheView(c, op.Layer),
		queries:  address(d.array(op.Queries, device.F16, elements)),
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
	launch(d, cacheKernel(family, c), grid{
		x: c.KVHeads, y: d.attendWorkers(c.CacheShape),
		threads: C.ATTEND_THREADS, sharedBytes: c.HeadSize * C.ATTEND_SHARED_PER_DIM,
	}, params)

	// A query has work for one block at most, and the card holds four on each multiprocessor.
	blocks := min(op.Rows*group, ceilDiv(4*d.multiprocessors, c.KVHeads))
	launch(d, kernel{family, fmt.Sprintf("merge_%d", c.HeadSize)},
		grid{x: c.KVHeads, y: blocks, threads: C.ROW_THREADS}, params)
}
