package cpu

import (
	"fmt"
	"math"
	"testing"
	"time"

	"hunch/internal/device"
	"hunch/internal/model"
)

// smolLM2 has the shape of SmolLM2-360M. Its weights, 724 MB in 16 bits, fit in no processor's cache.
func smolLM2(weights device.DType, awq *model.Int4) model.Config {
	return model.Config{
		Layers: 32, Hidden: 960, Intermediate: 2560, QueryHeads: 15, KVHeads: 5, HeadSize: 64, Vocabulary: 49152,
		Context: 8192, NormEpsilon: 1e-5, Rope: model.Rope{Theta: 1e5}, Tied: true, Type: weights, Int4: awq,
	}
}

// measure also reports the fastest run, which a busy machine disturbs the least.
func measure(b *testing.B, run func()) (best time.Duration) {
	best = math.MaxInt64
	for b.Loop() {
		start := time.Now()
		run()
		best = min(best, time.Since(start))
	}
	b.ReportMetric(best.Seconds()*1e3, "best-ms")
	return best
}

// BenchmarkStep times a pass and its head for one sequence, on random weights. -cpu sets the threads.
func BenchmarkStep(b *testing.B) {
	const context, prompt = 128, 512
	for _, weights := range []struct {
		name   string
		config model.Config
	}{
		{"bf16", smolLM2(device.BF16, nil)},
		{"f16", smolLM2(device.F16, nil)},
		{"int4", smolLM2(device.F16, &model.Int4{Group: 64})},
	} {
		for _, c := range []struct{ start, rows, logitRows int }{
			{context, 1, 1}, {context, 2, 2}, {context, 3, 3}, {context, 6, 6}, {context, 16, 16}, {0, prompt, 1},
		} {
			b.Run(fmt.Sprintf("%s/rows=%d", weights.name, c.rows), func(b *testing.B) {
				r := newRig(b, openBackend(b, fastestKernels(), 0), weights.config, rigOptions{
					cache: device.F16, blockTokens: 32, rows: prompt, logitRows: c.logitRows, tokens: prompt,
				})
				blocks := r.takeBlocks(prompt)
				r.step([]device.Sequence{{Count: context, Blocks: blocks}}, 0, 1)
				step := []device.Sequence{{Start: c.start, Count: c.rows, Slot: c.start, Blocks: blocks}}
				best := measure(b, func() { r.step(step, c.rows-c.logitRows, c.logitRows) })
				b.ReportMetric(float64(c.rows)/best.Seconds(), "best-rows/s")
			})
		}
	}
}

// BenchmarkAttend times attention over a long context for all layers, so that the cache comes from memory.
func BenchmarkAttend(b *testing.B) {
	const context, blockTokens = 8192, 32
	for _, t := range []device.DType{device.F16, device.FP8} {
		for _, rows := range []int{1, 6, 256} {
			b.Run(fmt.Sprintf("%v/rows=%d", t, rows), func(b *testing.B) {
				d := openBackend(b, fastestKernels(), 0)
				cache := device.Cache{CacheShape: smolLM2(device.F16, nil).CacheShape(t), BlockTokens: blockTokens}
				cache.BlockBytes = device.BlockBytesFor(blockTokens * cache.TokenBytes())
				width, blocks := cache.QueryHeads*cache.HeadSize, make([]int32, context/blockTokens)
				for i := range blocks {
					blocks[i] = int32(i * 7 % len(blocks))
				}
				succeed(b, d.Reserve(device.Limits{Rows: rows, Blocks: len(blocks), QueryWidth: width}))
				filled := func(bytes int) device.Buffer {
					own := must(d.Alloc(int64(bytes)))(b)
					fill(own.(*buffer).data, 0x30) // a modest number in every type
					return own
				}
				cache.Arena = filled(len(blocks) * int(cache.BlockBytes))
				queries, out := filled(4*rows*width), filled(4*rows*width)
				op := device.Attend{Rows: rows, Cache: cache, Queries: queries, Out: out}
				sequence := device.Sequence{Start: context - rows, Count: rows, Blocks: blocks}
				d.SetBatch(device.Batch{Rows: rows, Cache: cache, Sequences: []device.Sequence{sequence}})
				best := measure(b, func() {
					for op.Layer = range cache.Layers {
						d.Attend(op)
					}
				})
				succeed(b, d.Sync())
				b.ReportMetric(float64(cache.Arena.Bytes())/best.Seconds()/1e9, "best-GB/s")
			})
		}
	}
}

// BenchmarkSample times one draw from a vocabulary of Llama 3's size.
func BenchmarkSample(b *testing.B) {
	const vocabulary = 128256
	row := make([]float32, vocabulary)
	for id := range row {
		row[id] = 2 * float32(device.Noise(1).Gumbel(int32(id)))
	}
	for _, c := range []struct {
		name   string
		filter device.Filter
	}{
		{"greedy", device.Filter{TopP: 1}},
		{"temperature", device.Filter{Temperature: 0.8, TopP: 1}},
		{"top-p", device.Filter{Temperature: 0.8, TopP: 0.9}},
		{"top-k", device.Filter{Temperature: 0.8, TopK: 40, TopP: 0.9}},
	} {
		b.Run(c.name, func(b *testing.B) {
			d := openBackend(b, fastestKernels(), 1)
			succeed(b, d.Reserve(device.Limits{LogitRows: 1, Vocabulary: vocabulary}))
			logits := must(d.Alloc(4 * vocabulary))(b)
			op := device.Sample{
				Logits: device.Logits{Buffer: logits, Width: vocabulary, Drawable: vocabulary},
				Tokens: must(d.Alloc(4))(b), Draws: []device.Draw{{Filter: c.filter}},
			}
			d.Write(logits, 0, device.Bytes(row))
			measure(b, func() { d.Sample(op) })
			succeed(b, d.Sync())
		})
	}
}
