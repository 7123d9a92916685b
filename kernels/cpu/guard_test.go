//go:build unix

package cpu

import (
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"hunch/internal/device"
)

// guarded returns zeroed memory that ends at a page which faults, as the assembly checks no bounds.
func guarded(t *testing.T, d *backend, bytes int) *buffer {
	end := roundUp(bytes, os.Getpagesize())
	memory := must(d.heap.newMapping(int64(end + os.Getpagesize())))(t)
	succeed(t, unix.Mprotect(memory[end:], unix.PROT_NONE))
	return &buffer{owner: d, data: memory[end-bytes : end : end]}
}

func TestAttentionStaysInsideItsBuffers(t *testing.T) {
	forEachKernels(t, func(t *testing.T, k *kernels) {
		d := openBackend(t, k, 1)
		succeed(t, d.Reserve(device.Limits{Rows: tileRows, Blocks: 3, QueryWidth: maxHeadSize, WideHead: maxHeadSize}))
		for _, shape := range []device.CacheShape{
			{HeadSize: 64, Keys: device.F16, Values: device.F16},
			{HeadSize: 128, Keys: device.F16, Values: device.FP8},
			{HeadSize: 80, Keys: device.FP8, Values: device.FP8},
			{HeadSize: 96, Keys: device.F16, Values: device.F16, Window: 7},
			{HeadSize: 256, Keys: device.FP8, Values: device.FP8},
			{HeadSize: 512, Keys: device.F16, Values: device.F16},
		} {
			shape.Layers, shape.QueryHeads, shape.KVHeads = 1, 1, 1
			cache := device.Cache{CacheShape: shape, BlockTokens: 16, BlockBytes: 16 * shape.TokenBytes()}
			cache.Arena = guarded(t, d, int(cache.BlockBytes))
			for rows := 1; rows <= tileRows; rows++ {
				queries, out := guarded(t, d, 4*rows*shape.HeadSize), guarded(t, d, 4*rows*shape.HeadSize)
				for start := range 3*cache.BlockTokens - rows + 1 {
					fill(out.data, 0xff)
					sequence := device.Sequence{Start: start, Count: rows, Blocks: make([]int32, 3)}
					d.SetBatch(device.Batch{Rows: rows, Cache: cache, Sequences: []device.Sequence{sequence}})
					d.Attend(device.Attend{Rows: rows, Queries: queries, Cache: cache, Out: out})
					succeed(t, d.Sync())
					if slices.Max(out.data) != 0 {
						t.Fatalf("%+v, %d rows from %d: values of 0 gave another result", shape, rows, start)
					}
				}
			}
		}
	})
}

func TestProductsStayInsideTheirBuffers(t *testing.T) {
	forEachKernels(t, func(t *testing.T, k *kernels) {
		d := openBackend(t, k, 1)
		const in = 96
		for _, shape := range []device.MatrixShape{
			{Type: device.F32}, {Type: device.F16}, {Type: device.BF16}, {Type: device.F16, Group: 32},
		} {
			shape.In, shape.Out = in, stripWidth
			strip, expanded := guarded(t, d, stripBytes(shape)).data, guarded(t, d, 4*in*stripWidth).data
			for rows := 1; rows <= tileRows+1; rows++ {
				x := view[float32](guarded(t, d, 4*rows*in).data)
				sums := view[float32](guarded(t, d, 4*rows*stripWidth).data)
				fill(x, 1)
				k.addStrip(sums, x, rows, &matrix{MatrixShape: shape}, strip, view[float32](expanded))
				if slices.Min(sums) != 0 || slices.Max(sums) != 0 {
					t.Errorf("%+v, %d rows: weights of 0 gave %v", shape, rows, sums)
				}
			}
		}
	})
}
