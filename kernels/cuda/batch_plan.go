package cuda

import (
	"slices"
	"unsafe"

	"hunch/internal/device"
)

// These four are the structs of the same names in params.h.
type (
	batchHeader struct{ liveRows, rowOffset, workers, merges, mergeOffset int32 }
	batchRow    struct{ slot, position, block int32 }
	attendItem  struct{ row, start, table, firstQuery, queries, firstKey, endKey, partial, next int32 }
	mergeItem   struct{ row, head, query, firstPartial, partials int32 }
)

const (
	// itemOverhead is what starting and ending an item costs, in stages: about two trips to memory.
	itemOverhead = 2
	// minStages keeps a short context from being cut finer than merging its parts can repay.
	minStages = 2
	// narrowQueries is the most that one warp takes: the height of an mma.
	narrowQueries = 16
)

// batchPlan turns a batch into the one buffer that the kernels read. It keeps its slices from step to step.
type batchPlan struct {
	rows   []batchRow
	tables []int32
	whole  []attendItem // every tile of queries, against all its keys
	firsts []attendItem // each worker's first item
	later  []attendItem
	merges []mergeItem
	loads  []workerLoad
	words  []int32
}

type workerLoad struct {
	room int // in stages
	last int // its latest item in batchPlan.later, or -1
}

// attendBlocks is how many attention blocks the card holds at once: by registers 3 on Hopper and 2 before it, and by
// shared memory one for each 64 KB.
func (h hardware) attendBlocks() int {
	each := min(2, h.sharedBytes>>16)
	if h.hopper {
		each = 3
	}
	return each * h.multiprocessors
}

// attendWorkers is the number of blocks for each key head.
func (h hardware) attendWorkers(c device.CacheShape) int { return max(1, h.attendBlocks()/c.KVHeads) }

// batchBytes is room for the packed form of any batch within l.
func (h hardware) batchBytes(l device.Limits) int64 {
	const smallestHead = 64
	tiles := l.Rows * ceilDiv(l.QueryWidth/smallestHead, attendQueries)
	return 4 * int64(wordsOf[batchHeader](1)+wordsOf[attendItem](tiles+h.attendBlocks())+wordsOf[batchRow](l.Rows)+
		wordsOf[mergeItem](h.attendBlocks()*attendQueries)+l.Blocks)
}

// pack returns the batch's buffer, which is valid until the next call.
func (p *batchPlan) pack(b device.Batch, workers int) []int32 {
	p.list(b)
	p.divide(workers, int32(b.Cache.QueryHeads/b.Cache.KVHeads))

	header := batchHeader{liveRows: int32(len(p.rows)), workers: int32(len(p.firsts)), merges: int32(len(p.merges))}
	header.rowOffset = int32(wordsOf[batchHeader](1) + wordsOf[attendItem](len(p.firsts)+len(p.later)))
	header.mergeOffset = header.rowOffset + int32(wordsOf[batchRow](len(p.rows)))
	tableOffset := header.mergeOffset + int32(wordsOf[mergeItem](len(p.merges)))
	for _, items := range [][]attendItem{p.firsts, p.later} {
		for i := range items {
			items[i].table += tableOffset
			if items[i].next >= 0 {
				items[i].next += header.workers
			}
		}
	}
	p.words = appendWords(p.words[:0], header)
	p.words = appendWords(p.words, p.firsts...)
	p.words = appendWords(p.words, p.later...)
	p.words = appendWords(p.words, p.rows...)
	p.words = appendWords(p.words, p.merges...)
	p.words = append(p.words, p.tables...)
	return p.words
}

// list fills rows, tables and whole.
func (p *batchPlan) list(b device.Batch) {
	p.rows, p.tables, p.whole = p.rows[:0], p.tables[:0], p.whole[:0]
	group := b.Cache.QueryHeads / b.Cache.KVHeads
	for _, s := range b.Sequences {
		for first := 0; first < s.Count*group; first += attendQueries {
			queries := min(attendQueries, s.Count*group-first)
			p.whole = append(p.whole, attendItem{
				row: int32(len(p.rows)), start: int32(s.Start), table: int32(len(p.tables)),
				firstQuery: int32(first), queries: int32(queries),
				firstKey: int32(firstVisible(s.Start+first/group, b.Cache.Window) / attendKeys * attendKeys),
				endKey:   int32(s.Start + ceilDiv(first+queries, group)), partial: -1, next: -1,
			})
		}
		for i := range s.Count {
			p.rows = append(p.rows, batchRow{
				slot: int32(s.Slot + i), position: int32(s.Start + i),
				block: s.Blocks[(s.Start+i)/b.Cache.BlockTokens],
			})
		}
		p.tables = append(p.tables, s.Blocks[:b.Cache.BlocksFor(s.Start+s.Count)]...)
	}
}

func firstVisible(position, window int) int {
	if window == 0 {
		return 0
	}
	return max(0, position-window+1)
}

func (item attendItem) cost() int {
	return itemOverhead + ceilDiv(int(item.endKey-item.firstKey), attendKeys)
}

// divide gives the workers equal shares of whole. A cut item costs partial results and their merging, so items are
// first dealt out uncut, and only those left over are cut to fill the room that remains. A worker loses at most one
// overhead, to a cut or to room too small to use, so the workers always suffice.
func (p *batchPlan) divide(workers int, group int32) {
	p.firsts, p.later, p.merges, p.loads = p.firsts[:0], p.later[:0], p.merges[:0], p.loads[:0]
	total := 0
	for _, item := range p.whole {
		total += item.cost()
	}
	// A few decodes are bound by memory with two blocks in three, and then have fewer parts to merge.
	wide := func(item attendItem) bool { return item.queries > narrowQueries }
	if 2*len(p.whole) <= workers && !slices.ContainsFunc(p.whole, wide) {
		workers = ceilDiv(2*workers, 3)
	}
	share := itemOverhead + max(minStages, ceilDiv(total, workers))
	for range workers {
		p.loads = append(p.loads, workerLoad{room: share, last: -1})
	}

	leftover, worker := p.whole[:0], 0
	for _, item := range p.whole {
		if cost := item.cost(); cost > p.loads[worker].room && cost <= share && worker+1 < workers {
			worker++
		}
		if item.cost() <= p.loads[worker].room {
			p.assign(worker, item)
		} else {
			leftover = append(leftover, item)
		}
	}
	p.pour(leftover, group)
}

// pour fills one worker after another with the keys of items.
func (p *batchPlan) pour(items []attendItem, group int32) {
	worker, partials := 0, int32(0)
	for _, item := range items {
		firstPartial := partials
		for piece := item; piece.firstKey < item.endKey; piece.firstKey = piece.endKey {
			for p.loads[worker].room <= itemOverhead {
				worker++
			}
			piece.endKey = min(item.endKey, piece.firstKey+int32(p.loads[worker].room-itemOverhead)*attendKeys)
			if piece.firstKey > item.firstKey || piece.endKey < item.endKey {
				piece.partial = partials
				partials++
			}
			p.assign(worker, piece)
		}
		for q := int32(0); partials > firstPartial && q < item.queries; q++ {
			p.merges = append(p.merges, mergeItem{
				row: item.row + (item.firstQuery+q)/group, head: (item.firstQuery + q) % group, query: q,
				firstPartial: firstPartial, partials: partials - firstPartial,
			})
		}
	}
}

// assign appends an item to a worker's chain. Workers get their first items in order.
func (p *batchPlan) assign(worker int, item attendItem) {
	load := &p.loads[worker]
	load.room -= item.cost()
	switch {
	case worker == len(p.firsts):
		p.firsts = append(p.firsts, item)
		return
	case load.last < 0:
		p.firsts[worker].next = int32(len(p.later))
	default:
		p.later[load.last].next = int32(len(p.later))
	}
	load.last = len(p.later)
	p.later = append(p.later, item)
}

type record interface {
	batchHeader | batchRow | attendItem | mergeItem
}

func wordsOf[T record](count int) int {
	var one T
	return count * int(unsafe.Sizeof(one)) / 4
}

func appendWords[T record](words []int32, records ...T) []int32 {
	return append(words, unsafe.Slice((*int32)(unsafe.Pointer(unsafe.SliceData(records))), wordsOf[T](len(records)))...)
}
