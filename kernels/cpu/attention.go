package cpu

import (
	"cmp"
	"math"

	"hunch/internal/device"
)

// Attention works on lanes: a lane is one query head of one row. The lanes of a sequence that read one key head are
// numbered row by row, and share each read of the cache. Positions are cut into spans at multiples of spanTokens. Each
// span has a softmax of its own, and those are merged in order, so a lane's arithmetic follows from its position alone.
const (
	spanTokens = 256
	spanTiles  = spanTokens / device.TileTokens
	blockLanes = 8 * tileRows
	// tilesAhead is how far ahead of their reads the kernels fetch the cache.
	tilesAhead = 2

	// Up to threadBlocks lane blocks for each thread, threads share the spans of a block, threadSpans each at a time.
	threadBlocks = 4
	threadSpans  = 8 * threadBlocks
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
	// The lanes see some of so many spans, from the position start on.
	start, spans int
}

// attention is a checked Attend.
type attention struct {
	device       *backend
	cache        cacheLayer
	group        int // query heads for each key head
	window       int // positions that a lane sees at most
	outScale     float32
	sinks        []float32
	queries, out []float32
}

func (d *backend) Attend(op device.Attend) {
	a := d.operation()
	cache := a.cache(op.Cache, op.Layer, op.Sliding)
	width := cache.QueryHeads * cache.HeadSize
	at := &attention{
		device:   d,
		cache:    cache,
		group:    cache.QueryHeads / max(cache.KVHeads, 1),
		window:   min(cmp.Or(cache.Window, math.MaxInt), math.MaxInt32),
		outScale: op.OutScale.Factor() * readScale(op.Cache.Values),
		sinks:    a.optional("Sinks", op.Sinks, cache.QueryHeads),
		queries:  a.floats("Queries", op.Queries, op.Rows, width),
		out:      a.floats("Out", op.Out, op.Rows, width),
	}
	a.distinct("Queries and Out", op.Queries, op.Out)
	d.submit(a, step{name: "Attend", rows: op.Rows, cache: &op.Cache, run: func() error {
		at.run()
		d.poisonPadding(at.out)
		return nil
	}})
}

func (a *attention) run() {
	d := a.device
	blocks, cost, spans := d.batch.laneBlocks[:0], 0, 0
	for head := range a.cache.KVHeads {
		row := 0
		for i := range d.batch.sequences {
			s := &d.batch.sequences[i]
			lanes := s.Count * a.group
			for first := 0; first < lanes; first += blockLanes {
				b := laneBlock{sequence: s, row: row, head: head, first: first, lanes: min(blockLanes, lanes-first)}
				b.start = a.seen(b, 0).from &^ (spanTokens - 1)
				b.spans = ceilDiv(a.seen(b, b.lanes-1).to-b.start, spanTokens)
				blocks, spans = append(blocks, b), max(spans, b.spans)
			}
			row += s.Count
			cost += 2 * lanes * min(s.Start+s.Count, a.window) * a.cache.HeadSize
		}
	}
	d.batch.laneBlocks = blocks
	if d.pool.threads() > 1 && len(blocks) <= len(d.scratch.totals) && spans > 1 {
		a.shareSpans(blocks, spans, cost)
		return
	}
	d.pool.run(len(blocks), cost, func(thread, i int) {
		t, b := &d.scratch.threads[thread], blocks[i]
		a.gatherQueries(t, b)
		for span := range b.spans {
			a.attendSpan(t, t.span, b, span)
			a.merge(t.total, t.span, b, span)
		}
	})
}

// shareSpans makes each span of each block a task, so that one long sequence keeps more cores busy than it has heads.
func (a *attention) shareSpans(blocks []laneBlock, spans, cost int) {
	d := a.device
	for first, most := 0, len(d.scratch.spans)/len(blocks); first < spans; first += most {
		count := min(most, spans-first)
		d.pool.run(len(blocks)*count, cost/spans*count, func(thread, task int) {
			t, b := &d.scratch.threads[thread], blocks[task/count]
			if span := first + task%count; span < b.spans {
				a.gatherQueries(t, b)
				a.attendSpan(t, d.scratch.spans[task], b, span)
			}
		})
		d.pool.run(len(blocks), cost/spans*count/spanTokens, func(_, i int) {
			for span := range min(count, blocks[i].spans-first) {
				a.merge(d.scratch.totals[i], d.scratch.spans[i*count+span], blocks[i], first+span)
			}
		})
	}
}

// interval is the positions from one up to, but not including, another.
type interval struct{ from, to int }

// seen is what one of the block's lanes sees. Neither end falls from lane to lane.
func (a *attention) seen(b laneBlock, lane int) interval {
	length := b.sequence.Start + (b.first+lane)/a.group + 1
	return interval{max(length-a.window, 0), length}
}

// seeing returns the block's lanes that see some of the span at start.
func (a *attention) seeing(b laneBlock, start int) (first, end int) {
	laneAt := func(position int) int { return (position-b.sequence.Start)*a.group - b.first }
	return max(laneAt(start), 0), min(laneAt(start+spanTokens-1+a.window), b.lanes)
}

func (a *attention) queryHead(b laneBlock, lane int) int {
	return b.head*a.group + (b.first+lane)%a.group
}

// of returns a lane's part of the queries or of the output.
func (a *attention) of(heads []float32, b laneBlock, lane int) []float32 {
	row, head := b.row+(b.first+lane)/a.group, a.queryHead(b, lane)
	return heads[(row*a.cache.QueryHeads+head)*a.cache.HeadSize:][:a.cache.HeadSize]
}
