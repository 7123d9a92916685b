package kernels

import (
	"fmt"
	"slices"

	"hunch/internal/device"
)

// A cache's layout is its back end's own, so it is filled by a narrow projection of this many rows at a time.
const fillRows, fillInputs = 2048, 128

type attentionCase struct {
	operation string
	Load
	queryRows int
}

func (c attentionCase) blocks() int { return c.Sequences * blocksFor(c.Tokens) }

func (b *bench) attentionCases() (cases []attentionCase) {
	for _, l := range b.options.Decodes {
		for _, queryRows := range b.options.QueryRows {
			cases = append(cases, attentionCase{Decode, l, queryRows})
		}
	}
	for _, l := range b.options.Prefills {
		cases = append(cases, attentionCase{Prefill, l, l.Tokens})
	}
	return slices.DeleteFunc(cases, func(c attentionCase) bool { return !b.options.wants(c.operation) })
}

func (b *bench) attention() {
	cases := b.attentionCases()
	if len(cases) == 0 {
		return
	}
	mostRows, mostBlocks := fillRows, 0
	for _, c := range cases {
		mostRows, mostBlocks = max(mostRows, b.padded(c.Sequences*c.queryRows)), max(mostBlocks, c.blocks())
	}
	cache, blocks := b.cache(mostBlocks), b.scattered(mostBlocks)
	width := cache.QueryHeads * cache.HeadSize
	queries, out := b.activations(mostRows, width), b.activations(mostRows, width)
	narrow := device.MatrixShape{In: fillInputs, Out: b.config.LayerShapes().QKV.Out, Type: device.F16}
	fill := device.ProjectQKV{
		In: b.activations(fillRows, fillInputs), Weight: b.matrix(narrow),
		Frequencies: b.upload(b.config.Rope.Frequencies(cache.HeadSize)), Cache: cache, Queries: out,
	}

	for _, c := range cases {
		tokens, before := int64(c.Sequences*c.Tokens), c.Tokens-c.queryRows
		r := Result{
			Operation: c.operation, Case: c.String(), Rows: c.Sequences * c.queryRows, Layers: 1,
			Bytes: tokens * cache.TokenBytes() / int64(cache.Layers),
			// Two products for each pair of a query and a key that it sees.
			FLOPs: 4 * int64(width) * int64(c.Sequences) * int64(c.queryRows*before+c.queryRows*(c.queryRows+1)/2),
		}
		layers := 1 // a prefill reads keys that were just written
		if c.operation == Decode {
			r.Case, layers = fmt.Sprintf("%v+%d", c.Load, c.queryRows), coldCopies(r.Bytes, cache.Layers)
		}
		b.fill(fill, layers, blocks[:c.blocks()])

		batch := device.Batch{Rows: b.padded(r.Rows), Cache: cache}
		for own := range slices.Chunk(blocks[:c.blocks()], blocksFor(c.Tokens)) {
			batch.Sequences = append(batch.Sequences, device.Sequence{Start: before, Count: c.queryRows, Blocks: own})
		}
		b.dev.SetBatch(batch)
		r.Seconds = b.timeGraph(func() {
			for layer := range layers {
				b.dev.Attend(device.Attend{Rows: batch.Rows, Queries: queries, Cache: cache, Layer: layer, Out: out})
			}
		}) / float64(layers)
		b.emit(r)
	}
}

// fill stores random keys and values in the first layers of the blocks.
func (b *bench) fill(op device.ProjectQKV, layers int, blocks []int32) {
	for chunk := range slices.Chunk(blocks, fillRows/blockTokens) {
		op.Rows = len(chunk) * blockTokens
		b.dev.SetBatch(device.Batch{
			Rows: op.Rows, Cache: op.Cache, Sequences: []device.Sequence{{Count: op.Rows, Blocks: chunk}},
		})
		for op.Layer = range layers {
			b.dev.ProjectQKV(op)
		}
	}
}
