package cpu

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"hunch/internal/device"
	"hunch/internal/model"
)

// The text ends inside its third span, and inside a tile.
const textTokens = 2*spanTokens + 21

type invarianceCase struct {
	name   string
	cache  device.DType
	change func(*model.Config)
}

// Between them the cases reach every kernel. The down matrix is deeper than one chunk, and no multiple of it.
var invarianceCases = []invarianceCase{
	{"bf16", device.F16, func(c *model.Config) { c.Type = device.BF16 }},
	{"int4", device.FP8, func(c *model.Config) { c.Int4, c.QKVBias = &model.Int4{Group: 32}, true }},
	{"f32", device.FP8, func(c *model.Config) {
		c.Type, c.HeadSize, c.HeadNorm, c.QueryHeads, c.KVHeads = device.F32, 128, true, 1, 1
	}},
}

func (c invarianceCase) rig(t *testing.T, d *backend, blockTokens int) *rig {
	config := model.Config{
		Layers: 2, Hidden: 64, Intermediate: chunkDepth + 32, QueryHeads: 5, KVHeads: 1, HeadSize: 64, Vocabulary: 75,
		Context: 2048, NormEpsilon: 1e-5, Rope: model.Rope{Theta: 1e4}, Type: device.F16,
	}
	c.change(&config)
	return newRig(t, d, config, rigOptions{
		cache: c.cache, blockTokens: blockTokens, rows: textTokens, logitRows: textTokens, tokens: 4 * textTokens,
	})
}

// textLogits returns the logits of every row of the text. cut gives the rows of each pass, and those of a neighbour
// that precedes them in the batch.
func (r *rig) textLogits(cut func() (own, neighbour int)) []byte {
	text := device.Sequence{Blocks: r.takeBlocks(textTokens)}
	other := device.Sequence{Slot: textTokens, Blocks: r.takeBlocks(textTokens)}
	rowBytes := 4 * r.Config().Vocabulary
	logits := make([]byte, textTokens*rowBytes)
	for ; text.Start < textTokens; text.Start, other.Start = text.Start+text.Count, other.Start+other.Count {
		own, neighbour := cut()
		text.Slot, text.Count, other.Count = text.Start, min(own, textTokens-text.Start), neighbour
		if other.Start+other.Count > textTokens {
			other.Start = 0
		}
		batch := []device.Sequence{other, text}
		if neighbour == 0 {
			batch = batch[1:]
		}
		r.step(batch, neighbour, text.Count)
		succeed(r, r.device.Read(logits[text.Start*rowBytes:][:text.Count*rowBytes], r.logits, 0))
	}
	return logits
}

func whole() (own, neighbour int) { return textTokens, 0 }

func wantSameBits(t *testing.T, name string, got, want []byte) {
	t.Helper()
	if bytes.Equal(got, want) {
		return
	}
	g, w, i := view[float32](got), view[float32](want), 0
	for math.Float32bits(g[i]) == math.Float32bits(w[i]) {
		i++
	}
	t.Errorf("%s: position %d has %g, but %g in a single pass", name, i*textTokens/len(w), g[i], w[i])
}

func TestRowsDoNotDependOnBatchesOrThreads(t *testing.T) {
	forEachKernels(t, func(t *testing.T, k *kernels) {
		for _, c := range invarianceCases {
			t.Run(c.name, func(t *testing.T) {
				want := c.rig(t, openBackend(t, k, 1), 16).textLogits(whole)
				if values := view[float32](want); !(slices.Max(values)-slices.Min(values) > 1) {
					t.Fatal("the logits are flat or NaN, so equal ones would prove nothing")
				}
				random := rand.New(rand.NewPCG(1, 2))
				upTo := func(own, neighbour int) func() (int, int) {
					return func() (int, int) { return 1 + random.IntN(own), random.IntN(neighbour + 1) }
				}
				variants := []struct {
					name                 string
					threads, blockTokens int
					cut                  func() (int, int)
				}{
					{"a few rows beside others", 3, 48, upTo(8, 2)},
					{"one row at a time", 2, 32, upTo(1, 0)},
					{"chunks beside others", 2, 16, upTo(2*blockRows, 40)},
					{"one pass on many threads", 19, 272, whole},
				}
				if testing.Short() {
					variants = variants[:1]
				}
				for _, v := range variants {
					d := openBackend(t, k, v.threads)
					d.pool.minCost = 0 // so small a model would stay on one thread
					r := c.rig(t, d, v.blockTokens)
					if v.threads == 3 {
						d.scratch.spans = d.scratch.spans[:2] // as if a long context took several rounds
						d.scratch.totals = d.scratch.totals[:2]
					}
					wantSameBits(t, v.name, r.textLogits(v.cut), want)
				}
			})
		}
	})
}

func TestAssemblyKernelsAgreeToTheBit(t *testing.T) {
	for _, c := range invarianceCases {
		want := c.rig(t, openBackend(t, fastestKernels(), 1), 16).textLogits(whole)
		for _, k := range usableKernels() {
			if k != &portable {
				got := c.rig(t, openBackend(t, k, 0), 16).textLogits(func() (int, int) { return 50, 0 })
				wantSameBits(t, c.name+" on "+k.name, got, want)
			}
		}
	}
}

func TestTokensAndRanksDoNotDependOnThreads(t *testing.T) {
	const rows, top = 64, 3
	results := func(threads int) []byte {
		d := openBackend(t, fastestKernels(), threads)
		d.pool.minCost = 0
		r := invarianceCases[0].rig(t, d, 16)
		r.step([]device.Sequence{{Count: rows + 1, Blocks: r.takeBlocks(rows + 1)}}, 0, rows+1)
		logits := device.Logits{Buffer: r.logits, Width: r.Config().Vocabulary, Drawable: r.Config().Vocabulary}
		sample := device.Sample{Logits: logits, DraftLogits: logits, Tokens: r.tokens}
		out := make([]byte, rows*(1+top)*device.RankedBytes)
		rank := device.Rank{Logits: logits, Tokens: r.tokens, Out: must(d.Alloc(int64(len(out))))(t)}
		for i := range int32(rows) {
			filter := device.Filter{Temperature: 1, TopK: i, TopP: 0.9}
			if draw := (device.Draw{Row: i, Slot: i, Filter: filter, Noise: device.Noise(i)}); i%2 == 0 {
				sample.Draws = append(sample.Draws, draw)
			} else {
				sample.Checks = append(sample.Checks, device.Check{Draw: draw, DraftRow: rows, DraftSlot: rows + i})
			}
			rank.Rows = append(rank.Rows, device.RankRow{Row: i, Slot: i, Top: top})
		}
		d.Sample(sample)
		d.Rank(rank)
		succeed(t, d.Read(out, rank.Out, 0))
		if slices.Contains(view[int32](out), device.Invalid) {
			t.Fatal("some row has no token")
		}
		return out
	}
	if !bytes.Equal(results(1), results(5)) {
		t.Error("one thread and five gave different tokens or ranks")
	}
}

func TestAWindowDoesNotDependOnBatchesOrThreads(t *testing.T) {
	const size, width, blocks = 80, 3 * 80, (textTokens + 15) / 16
	attend := func(k *kernels, window, threads, chunk int) []byte {
		d, random := openBackend(t, k, threads), rand.New(rand.NewPCG(1, 2))
		d.pool.minCost = 0
		succeed(t, d.Reserve(device.Limits{Rows: chunk, Blocks: blocks, QueryWidth: width}))
		cache := device.Cache{BlockTokens: 16, BlockBytes: 16 * 2 * size, CacheShape: device.CacheShape{
			Layers: 1, QueryHeads: width / size, KVHeads: 1, HeadSize: size, Window: window,
			Keys: device.FP8, Values: device.FP8,
		}}
		cache.Arena = must(d.Alloc(blocks * cache.BlockBytes))(t)
		for i := range cache.Arena.Bytes() {
			cache.Arena.(*buffer).data[i] = byte(random.Uint32()) &^ 0x40 // below 2
		}
		s, all := device.Sequence{}, make([]byte, 4*textTokens*width)
		for block := range int32(blocks) {
			s.Blocks = append(s.Blocks, block)
		}
		queries, out := must(d.Alloc(int64(4*chunk*width)))(t), must(d.Alloc(int64(4*chunk*width)))(t)
		for ; s.Start < textTokens; s.Start += chunk {
			s.Count = min(chunk, textTokens-s.Start)
			for i := range s.Count * width {
				view[float32](queries.(*buffer).data)[i] = float32(random.NormFloat64())
			}
			d.SetBatch(device.Batch{Rows: s.Count, Cache: cache, Sequences: []device.Sequence{s}})
			d.Attend(device.Attend{Rows: s.Count, Queries: queries, Cache: cache, Out: out})
			succeed(t, d.Read(all[4*s.Start*width:][:4*s.Count*width], out, 0))
		}
		if isNaN(slices.Max(view[float32](all))) {
			t.Fatal("the result has a NaN")
		}
		return all
	}
	forEachKernels(t, func(t *testing.T, k *kernels) {
		for _, window := range []int{3, 37, spanTokens + 5} {
			want := attend(k, window, 1, textTokens)
			for _, chunk := range []int{1, 7} {
				wantSameBits(t, fmt.Sprintf("window %d, %d rows", window, chunk), attend(k, window, 3, chunk), want)
			}
		}
	})
}
