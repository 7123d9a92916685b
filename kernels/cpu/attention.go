package cpu

import (
	"math"

	"hunch/internal/device"
)

// Attention works on lanes: a lane is one query head of one row. The lanes of a sequence that read one key head are
// numbered row by row, and share each read of the cache. Positions are cut into spans at multiples of spanTokens. Each
// span has a softmax of its own, and those are merged in order, so a lane's arithmetic follows from its position alone.
const (
	spanTokens = 256
	blockLanes = 8 * tileRows
)

// partial is, for each of some lanes, attention over a part of the positions.
type partial struct {
	peaks  []float32 // the largest score
	masses []float32 // the sum of exp(score − peak)
	values []float32 // [lanes, HeadSize]: the sum of exp(score − peak) × value
}

// laneBlock is a run of lanes.
type laneBlock struct {
	sequence     *device.Sequence
	row          int // the sequence's first in the batch
	head         int // of keys
	first, lanes int
}

// attention is a checked Attend.
type attention struct {
	device       *backend
	cache        cacheLayer
	group        int // query heads for each key head
	queries, out []float32
}

func (d *backend) Attend(op device.Attend) {
	a := d.operation()
	width := op.Cache.QueryHeads * op.Cache.HeadSize
	at := &attention{
		device:  d,
		cache:   a.cache(op.Cache, op.Layer),
		group:   op.Cache.QueryHeads / max(op.Cache.KVHeads, 1),
		queries: a.floats("Queries", op.Queries, op.Rows, width),
		out:     a.floats("Out", op.Out, op.Rows, width),
	}
	a.distinct("Queries and Out", op.Queries, op.Out)
	d.submit(a, step{name: "Attend", rows: op.Rows, cache: &at.cache.Cache, run: func() error {
		at.run()
		d.poisonPadding(at.out)
		return nil
	}})
}

func (a *attention) run() {
	d := a.device
	blocks, cost := d.batch.laneBlocks[:0], 0
	for head := range a.cache.KVHeads {
		row := 0
		for i := range d.batch.sequences {
			s := &d.batch.sequences[i]
			lanes := s.Count * a.group
			for first := 0; first < lanes; first += blockLanes {
				blocks = append(blocks, laneBlock{s, row, head, first, min(blockLanes, lanes-first)})
			}
			row += s.Count
			cost += 2 * lanes * (s.Start + s.Count) * a.cache.HeadSize
		}
	}
	d.batch.laneBlocks = blocks
	d.pool.run(len(blocks), cost, func(thread, i int) { a.attend(&d.scratch.threads[thread], blocks[i]) })
}

// length is the number of positions that one of the block's lanes sees.
func (a *attention) length(b laneBlock, lane int) int {
	return b.sequence.Start + (b.first+lane)/a.group + 1
}

// of returns a lane's part of the queries or of the output.
func (a *attention) of(heads []float32, b laneBlock, lane int) []float32 {
	row, head := b.row+(b.first+lane)/a.group, b.head*a.group+(b.first+lane)%a.group
	return heads[(row*a.cache.QueryHeads+head)*a.cache.HeadSize:][:a.cache.HeadSize]
}

func (a *attention) attend(t *threadScratch, b laneBlock) {
	size := a.cache.HeadSize
	for lane := range b.lanes {
		copy(t.queries[lane*size:], a.of(a.queries, b, lane))
	}
	for start, first := 0, 0; start < a.length(b, b.lanes-1); start += spanTokens {
		for i := range ceilDiv(min(spanTokens, a.length(b, b.lanes-1)-start), device.TileTokens) {
			t.tiles[i] = a.cache.tile(b.sequence.Blocks, b.head, start+i*device.TileTokens)
		}
		for a.length(b, first) <= start {
			first++
		}
		for lane := first; lane < b.lanes; lane += tileRows {
			var lengths [tileRows]int
			lanes := min(tileRows, b.lanes-lane)
			for i := range lanes {
				lengths[i] = min(spanTokens, a.length(b, lane+i)-start)
			}
			a.attendSpan(t, t.span, t.queries[lane*size:], lengths[:lanes])
			for i := range lanes {
				a.merge(t.total, lane+i, t.span, i, start == 0)
			}
		}
	}
	for lane := range b.lanes {
		scale, out := readScale(a.cache.Values)/t.total.masses[lane], a.of(a.out, b, lane)
		for i, v := range t.total.values[lane*size:][:size] {
			out[i] = v * scale
		}
	}
}

// attendSpan fills to for up to tileRows lanes, over the span in t.tiles. Their lengths within it do not decrease.
func (a *attention) attendSpan(t *threadScratch, to partial, queries []float32, lengths []int) {
	k, c, size, lanes := a.device.kernels, &a.cache, a.cache.HeadSize, len(lengths)
	longest := lengths[lanes-1]
	k.score[c.Keys](t.scores, queries, c.arena, t.tiles[:ceilDiv(longest, device.TileTokens)], lanes, size)
	for lane, length := range lengths {
		scores := t.scores[lane*spanTokens:][:roundUp(length, vectorSize)]
		fill(scores[length:], -infinity)
		to.peaks[lane] = k.peak(scores[:length])
		to.masses[lane] = k.exp(scores, to.peaks[lane], a.scoreScale())
	}

	// A weight of 0 would not hide a NaN, so lanes go together only as far as all of them see.
	clear(to.values[:lanes*size])
	mix, values, shared := k.mix[c.Values], c.arena[c.keyBytes():], 0
	if lengths[0] < longest && lengths[0] >= device.TileTokens {
		shared = lengths[0] &^ (device.TileTokens - 1)
		mix(to.values, t.scores, values, t.tiles[:], lanes, size, shared)
	}
	for first, end := 0, 0; first < lanes; first = end {
		for end < lanes && lengths[end] == lengths[first] {
			end++
		}
		if rest := lengths[first] - shared; rest > 0 {
			weights, tiles := t.scores[first*spanTokens+shared:], t.tiles[shared/device.TileTokens:]
			mix(to.values[first*size:], weights, values, tiles, end-first, size, rest)
		}
	}
}

func (a *attention) scoreScale() float32 {
	return readScale(a.cache.Keys) / float32(math.Sqrt(float64(a.cache.HeadSize)))
}

// merge adds lane j of span to lane i of total, which holds nothing yet if the span is the first.
func (a *attention) merge(total partial, i int, span partial, j int, first bool) {
	size := a.cache.HeadSize
	sums, values := total.values[i*size:][:size], span.values[j*size:][:size]
	if first {
		total.peaks[i], total.masses[i] = span.peaks[j], span.masses[j]
		copy(sums, values)
		return
	}
	peak := max(total.peaks[i], span.peaks[j])
	kept, added := exp32((total.peaks[i]-peak)*a.scoreScale()), exp32((span.peaks[j]-peak)*a.scoreScale())
	total.peaks[i], total.masses[i] = peak, kept*total.masses[i]+added*span.masses[j]
	a.device.kernels.blend(sums, values, kept, added)
}
