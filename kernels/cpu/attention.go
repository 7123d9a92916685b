package cpu

import "hunch/internal/device"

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
	blocks, cost, longest := d.batch.laneBlocks[:0], 0, 0
	for head := range a.cache.KVHeads {
		row := 0
		for i := range d.batch.sequences {
			s := &d.batch.sequences[i]
			lanes := s.Count * a.group
			for first := 0; first < lanes; first += blockLanes {
				blocks = append(blocks, laneBlock{s, row, head, first, min(blockLanes, lanes-first)})
			}
			row, longest = row+s.Count, max(longest, s.Start+s.Count)
			cost += 2 * lanes * (s.Start + s.Count) * a.cache.HeadSize
		}
	}
	d.batch.laneBlocks = blocks
	if d.pool.threads() > 1 && len(blocks) <= len(d.scratch.totals) && longest > spanTokens {
		a.shareSpans(blocks, ceilDiv(longest, spanTokens), cost)
		return
	}
	d.pool.run(len(blocks), cost, func(thread, i int) {
		t, b := &d.scratch.threads[thread], blocks[i]
		a.gatherQueries(t, b)
		for start := 0; start < a.longest(b); start += spanTokens {
			a.attendSpan(t, t.span, b, start)
			a.merge(t.total, t.span, b, start)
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
			if start := (first + task%count) * spanTokens; start < a.longest(b) {
				a.gatherQueries(t, b)
				a.attendSpan(t, d.scratch.spans[task], b, start)
			}
		})
		d.pool.run(len(blocks), cost/spans*count/spanTokens, func(_, i int) {
			for span := range min(count, ceilDiv(a.longest(blocks[i]), spanTokens)-first) {
				a.merge(d.scratch.totals[i], d.scratch.spans[i*count+span], blocks[i], (first+span)*spanTokens)
			}
		})
	}
}

// length is the number of positions that one of the block's lanes sees.
func (a *attention) length(b laneBlock, lane int) int {
	return b.sequence.Start + (b.first+lane)/a.group + 1
}

func (a *attention) longest(b laneBlock) int { return a.length(b, b.lanes-1) }

// firstSeeing is the first of the block's lanes that sees a position.
func (a *attention) firstSeeing(b laneBlock, position int) int {
	return max((position-b.sequence.Start)*a.group-b.first, 0)
}

// of returns a lane's part of the queries or of the output.
func (a *attention) of(heads []float32, b laneBlock, lane int) []float32 {
	row, head := b.row+(b.first+lane)/a.group, b.head*a.group+(b.first+lane)%a.group
	return heads[(row*a.cache.QueryHeads+head)*a.cache.HeadSize:][:a.cache.HeadSize]
}
