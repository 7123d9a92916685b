package cpu

import (
	"fmt"
	"math"
	"testing"
	"time"

	"golang.org/x/sys/unix"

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

// stopwatch keeps the fastest run, which a busy machine disturbs the least. Where no run goes undisturbed, processor
// time still holds for one thread.
type stopwatch struct{ wall, processor time.Duration }

func newStopwatch() *stopwatch { return &stopwatch{math.MaxInt64, math.MaxInt64} }

func (s *stopwatch) time(b *testing.B, run func()) {
	used := func() time.Duration {
		var now unix.Timespec
		succeed(b, unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &now))
		return time.Duration(now.Nano())
	}
	start, before := time.Now(), used()
	run()
	s.wall, s.processor = min(s.wall, time.Since(start)), min(s.processor, used()-before)
}

func (s *stopwatch) report(b *testing.B, prefix string) {
	b.ReportMetric(s.wall.Seconds()*1e3, prefix+"best-ms")
	b.ReportMetric(s.processor.Seconds()*1e3, prefix+"best-cpu-ms")
}

func measure(b *testing.B, run func()) (best time.Duration) {
	s := newStopwatch()
	for b.Loop() {
		s.time(b, run)
	}
	s.report(b, "")
	return s.wall
}

const stepContext, stepPrompt = 128, 512

// newStep returns a function that runs a pass and its head for one sequence, on random weights.
func newStep(b *testing.B, c model.Config) func(start, rows, logitRows int) {
	r := newRig(b, openBackend(b, fastestKernels(), 0), c, rigOptions{
		cache: device.F16, blockTokens: 32, rows: stepPrompt, logitRows: tileRows, tokens: stepPrompt,
	})
	blocks := r.takeBlocks(stepPrompt)
	step := func(start, rows, logitRows int) {
		r.step([]device.Sequence{{Start: start, Count: rows, Slot: start, Blocks: blocks}}, rows-logitRows, logitRows)
	}
	step(0, stepContext, 1)
	return step
}

var stepWeights = []struct {
	name   string
	config model.Config
}{
	{"bf16", smolLM2(device.BF16, nil)},
	{"int4", smolLM2(device.F16, &model.Int4{Group: 64})},
}

// BenchmarkDecode times steps of one row and of six. They take turns, so their ratios hold on a machine whose speed
// drifts. -cpu sets the threads.
func BenchmarkDecode(b *testing.B) {
	runs, watches := map[string]func(){}, map[string]*stopwatch{}
	for _, weights := range stepWeights {
		step := newStep(b, weights.config)
		for _, rows := range []int{1, 6} {
			name := fmt.Sprintf("%s-%d-", weights.name, rows)
			runs[name], watches[name] = func() { step(stepContext, rows, rows) }, newStopwatch()
		}
	}
	for b.Loop() {
		for name, run := range runs {
			watches[name].time(b, run)
		}
	}
	for name, s := range watches {
		s.report(b, name)
	}
}

func BenchmarkPrefill(b *testing.B) {
	for _, weights := range stepWeights {
		b.Run(weights.name, func(b *testing.B) {
			step := newStep(b, weights.config)
			b.ReportMetric(stepPrompt/measure(b, func() { step(0, stepPrompt, 1) }).Seconds(), "best-tokens/s")
		})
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
