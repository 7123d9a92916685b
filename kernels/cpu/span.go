package cpu

import (
	"math"
	"slices"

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

// attendSpan fills to for the lanes that see the span at start.
func (a *attention) attendSpan(t *threadScratch, to partial, b laneBlock, start int) {
	// The halves of tiles are listed in the order of use: keys, values, then the next span's keys or else the last.
	last := a.longest(b) - 1
	tiles := min(spanTiles, (last-start)/device.TileTokens+1)
	for i := range tiles {
		t.tiles[i] = a.cache.tile(b.sequence.Blocks, b.head, start+i*device.TileTokens)
		t.tiles[tiles+i] = t.tiles[i] + a.cache.keyBytes()
	}
	for i := range tilesAhead + 1 {
		t.tiles[2*tiles+i] = a.cache.tile(b.sequence.Blocks, b.head, min(start+(tiles+i)*device.TileTokens, last))
	}

	size := a.cache.HeadSize
	for lane := a.firstSeeing(b, start); lane < b.lanes; lane += tileRows {
		var room [tileRows]int
		lengths, to := room[:min(tileRows, b.lanes-lane)], to.from(lane, size)
		for i := range lengths {
			lengths[i] = min(spanTokens, a.length(b, lane+i)-start)
		}
		a.weighKeys(t.scores, to, t.queries[lane*size:], t.tiles[:tiles], lengths)
		a.mixValues(to.values, t.scores, t.tiles[tiles:2*tiles], lengths)
	}
}

// weighKeys sets the weights, peaks and masses of up to tileRows lanes. Their lengths within the span do not decrease.
func (a *attention) weighKeys(weights []float32, to partial, queries []float32, keys, lengths []int) {
	k, c, lanes := a.device.kernels, &a.cache, len(lengths)
	k.score[c.Keys](weights, queries, c.arena, keys[:ceilDiv(lengths[lanes-1], device.TileTokens)], lanes, c.HeadSize)
	for lane, length := range lengths {
		scores := weights[lane*spanTokens:][:roundUp(length, vectorSize)]
		fill(scores[length:], -infinity)
		to.peaks[lane] = k.peak(scores[:length])
		to.masses[lane] = k.exp(scores, to.peaks[lane], a.scoreScale())
	}
}

// mixValues sets the same lanes' sums. A weight of 0 would not hide a NaN, so lanes go together only as far as all of
// them see.
func (a *attention) mixValues(sums, weights []float32, values, lengths []int) {
	c, size, lanes := &a.cache, a.cache.HeadSize, len(lengths)
	clear(sums[:lanes*size])
	mix, shared := a.device.kernels.mix[c.Values], 0
	if lengths[0] < lengths[lanes-1] && lengths[0] >= device.TileTokens {
		shared = lengths[0] &^ (device.TileTokens - 1)
		mix(sums, weights, c.arena, values, lanes, size, shared)
	}
	for first, end := 0, 0; first < lanes; first = end {
		for end < lanes && lengths[end] == lengths[first] {
			end++
		}
		if rest := lengths[first] - shared; rest > 0 {
			tiles := values[shared/device.TileTokens:]
			mix(sums[first*size:], weights[first*spanTokens+shared:], c.arena, tiles, end-first, size, rest)
		}
	}
}

func (a *attention) scoreScale() float32 {
	return readScale(a.cache.Keys) / float32(math.Sqrt(float64(a.cache.HeadSize)))
}

// merge adds the span at start to total, which holds all earlier ones. A lane that ends there goes to the output.
func (a *attention) merge(total, span partial, b laneBlock, start int) {
	size := a.cache.HeadSize
	for lane := a.firstSeeing(b, start); lane < b.lanes; lane++ {
		sums, values := total.values[lane*size:][:size], span.values[lane*size:][:size]
		if start == 0 {
			total.peaks[lane], total.masses[lane] = span.peaks[lane], span.masses[lane]
			copy(sums, values)
		} else {
			peak, scale := max(total.peaks[lane], span.peaks[lane]), a.scoreScale()
			kept, added := exp32((total.peaks[lane]-peak)*scale), exp32((span.peaks[lane]-peak)*scale)
			total.peaks[lane], total.masses[lane] = peak, kept*total.masses[lane]+added*span.masses[lane]
			a.device.kernels.blend(sums, values, kept, added)
		}
		if a.length(b, lane) <= start+spanTokens {
			a.device.kernels.weigh(a.of(a.out, b, lane), sums, ones, readScale(a.cache.Values)/total.masses[lane])
		}
	}
}

var ones = slices.Repeat([]float32{1}, maxHeadSize)
