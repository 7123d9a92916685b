package cpu

import (
	"math"

	"hunch/internal/device"
)

// from returns the lanes from one on.
func (p partial) from(lane, headSize int) partial {
	return partial{p.peaks[lane:], p.masses[lane:], p.values[lane*headSize:]}
}

func (a *attention) gatherQueries(t *threadScratch, b laneBlock) {
	for lane := range b.lanes {
		copy(t.queries[lane*a.cache.HeadSize:], a.of(a.queries, b, lane))
	}
}

// attendSpan fills to for the lanes that see one of the block's spans.
func (a *attention) attendSpan(t *threadScratch, to partial, b laneBlock, span int) {
	// The halves of tiles are listed in the order of use: keys, values, then the next span's keys or else the last.
	start, last := b.start+span*spanTokens, a.seen(b, b.lanes-1).to-1
	tiles := min(spanTiles, (last-start)/device.TileTokens+1)
	for i := range tiles {
		t.tiles[i] = a.cache.tile(b.sequence, b.head, start+i*device.TileTokens)
		t.tiles[tiles+i] = t.tiles[i] + a.cache.keyBytes()
	}
	for i := range tilesAhead + 1 {
		t.tiles[2*tiles+i] = a.cache.tile(b.sequence, b.head, min(start+(tiles+i)*device.TileTokens, last))
	}

	size := a.cache.HeadSize
	for lane, end := a.seeing(b, start); lane < end; lane += tileRows {
		var room [tileRows]interval
		seen, to := room[:min(tileRows, end-lane)], to.from(lane, size)
		for i := range seen {
			all := a.seen(b, lane+i)
			seen[i] = interval{max(all.from-start, 0), min(all.to-start, spanTokens)}
		}
		a.weighKeys(t.scores, to, t.queries[lane*size:], t.tiles[:tiles], seen)
		a.mixValues(to.values, t.scores, t.tiles[tiles:2*tiles], seen)
	}
}

// weighKeys sets the weights, peaks and masses of up to tileRows lanes, given what each sees within the span.
func (a *attention) weighKeys(weights []float32, to partial, queries []float32, keys []int, seen []interval) {
	k, c, lanes := a.device.kernels, &a.cache, len(seen)
	first, end := seen[0].from/device.TileTokens&^1, ceilDiv(seen[lanes-1].to, device.TileTokens) // kernels write pairs
	k.score[c.Keys](weights[first*device.TileTokens:], queries, c.arena, keys[first:end], lanes, c.HeadSize)
	for lane, s := range seen {
		scores, padded := weights[lane*spanTokens:], interval{s.from &^ (vectorSize - 1), roundUp(s.to, vectorSize)}
		fill(scores[padded.from:s.from], -infinity)
		fill(scores[s.to:padded.to], -infinity)
		to.peaks[lane] = k.peak(scores[s.from:s.to])
		to.masses[lane] = k.exp(scores[padded.from:padded.to], to.peaks[lane], a.scoreScale())
	}
}

// mixValues sets the same lanes' sums. A weight of 0 would not hide a NaN, so lanes go together only over what all of
// them see.
func (a *attention) mixValues(sums, weights []float32, values []int, seen []interval) {
	size, lanes := a.cache.HeadSize, len(seen)
	clear(sums[:lanes*size])
	apart := func(within interval) {
		for first, end := 0, 0; first < lanes; first = end {
			for end < lanes && seen[end] == seen[first] {
				end++
			}
			own := interval{max(seen[first].from, within.from), min(seen[first].to, within.to)}
			a.mix(sums[first*size:], weights[first*spanTokens:], values, end-first, own)
		}
	}
	shared := interval{seen[lanes-1].from, max(seen[lanes-1].from, seen[0].to)}
	apart(interval{0, shared.from})
	a.mix(sums, weights, values, lanes, shared)
	apart(interval{shared.to, spanTokens})
}

// mix adds the values of some of a span's tokens, if any, to the sums of some lanes.
func (a *attention) mix(sums, weights []float32, values []int, lanes int, tokens interval) {
	c := &a.cache
	for from := tokens.from; from < tokens.to; {
		// The kernel starts at the start of a tile, so the rest of one is a tile in a shifted arena.
		skipped, count := from%device.TileTokens, tokens.to-from
		if skipped > 0 {
			count = min(count, device.TileTokens-skipped)
		}
		arena, tiles := c.arena[skipped*c.HeadSize*c.Values.Size():], values[from/device.TileTokens:]
		a.device.kernels.mix[c.Values](sums, weights[from:], arena, tiles, lanes, c.HeadSize, count)
		from += count
	}
}

func (a *attention) scoreScale() float32 {
	return readScale(a.cache.Keys) / float32(math.Sqrt(float64(a.cache.HeadSize)))
}

// merge adds a span to total, which holds all earlier ones. A lane that ends there goes to the output.
func (a *attention) merge(total, span partial, b laneBlock, index int) {
	size, start := a.cache.HeadSize, b.start+index*spanTokens
	for lane, end := a.seeing(b, start); lane < end; lane++ {
		sums, values := total.values[lane*size:][:size], span.values[lane*size:][:size]
		seen := a.seen(b, lane)
		if seen.from >= start {
			total.peaks[lane], total.masses[lane] = span.peaks[lane], span.masses[lane]
			copy(sums, values)
		} else {
			peak, scale := max(total.peaks[lane], span.peaks[lane]), a.scoreScale()
			kept, added := exp32((total.peaks[lane]-peak)*scale), exp32((span.peaks[lane]-peak)*scale)
			total.peaks[lane], total.masses[lane] = peak, kept*total.masses[lane]+added*span.masses[lane]
			a.device.kernels.blend(sums, values, kept, added)
		}
		if seen.to <= start+spanTokens {
			mass := total.masses[lane]
			if a.sinks != nil { // If this overflows, the sink rightly leaves nothing.
				mass += exp32(a.sinks[a.queryHead(b, lane)] - total.peaks[lane]*a.scoreScale())
			}
			a.device.kernels.scale(a.of(a.out, b, lane), sums, a.outScale/mass)
		}
	}
}
