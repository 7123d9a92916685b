package cuda

import (
	"slices"
	"unsafe"

	"hunch/internal/device"
)

// These four are the structs of the same names in params.h.
type (
	batchHeader struct{ liveRows, rowOffset, workers, prefillWorkers, firstPrefillItem, merges, mergeOffset int32 }
	batchRow    struct{ slot, position, block int32 }
	attendItem  struct{ row, start, table, firstQuery, queries, firstKey, endKey, partial, next int32 }
	mergeItem   struct{ row, head, firstPartial, stride, partials int32 }
)

// batchPlan turns a batch into the one buffer that the kernels read. It keeps its slices from step to step.
type batchPlan struct {
	rows            []batchRow
	tables          []int32
	attend, prefill division
	cuts            cuts
	words           []int32
}

// attendBlocks is how many attention blocks the card holds at once: by registers 3 on Hopper and 2 before it, and by
// shared memory one for each 64 KB.
func (h hardware) attendBlocks() int {
	each := min(2, h.sharedBytes>>16)
	if h.hopper {
		each = 3
	}
	if h.invariant {
		each = min(each, invariantBlocksEach)
	}
	return each * h.multiprocessors
}

// attendWorkers is the number of blocks for each key head.
func (h hardware) attendWorkers(c device.CacheShape) int { return max(1, h.attendBlocks()/c.KVHeads) }

// prefillWorkers is the same for the prefill kernel. It is 0 for passes so short that they seldom have work for it, and
// would only pay for its launch.
func (h hardware) prefillWorkers(c device.CacheShape, rows int) int {
	if !h.hopper || h.orderRows(rows) <= graphRows {
		return 0
	}
	return max(1, h.multiprocessors/c.KVHeads)
}

// partialRows bounds the queries' partial results over all key heads. A block has at most two cut items: its first and
// last of what is poured. Segments have more, as far as this room goes.
func (h hardware) partialRows() int {
	return 2 * (h.attendBlocks()*attendQueries + h.multiprocessors*prefillQueries)
}

// batchBytes is room for the packed form of any batch within l.
func (h hardware) batchBytes(l device.Limits) int64 {
	const smallestHead = 64
	items := l.Rows*ceilDiv(l.QueryWidth/smallestHead, attendQueries) + h.attendBlocks() + h.multiprocessors
	return 4 * int64(wordsOf[batchHeader](1)+wordsOf[attendItem](items)+wordsOf[batchRow](l.Rows)+
		wordsOf[mergeItem](h.partialRows()/2)+l.Blocks)
}

// pack returns the batch's buffer, which is valid until the next call.
func (p *batchPlan) pack(b device.Batch, h hardware) []int32 {
	workers, prefillWorkers := h.attendWorkers(b.Cache.CacheShape), h.prefillWorkers(b.Cache.CacheShape, b.Rows)
	p.list(b, prefillWorkers > 0)
	// A few decodes are bound by memory with two blocks in three, and then have fewer parts to merge.
	const narrowQueries = 16 // the height of an mma
	wide := func(item attendItem) bool { return item.queries > narrowQueries }
	if !h.invariant && 2*len(p.attend.whole) <= workers && !slices.ContainsFunc(p.attend.whole, wide) {
		workers = ceilDiv(2*workers, 3)
	}
	p.cuts = cuts{
		group: int32(b.Cache.QueryHeads / b.Cache.KVHeads), bySegment: h.invariant,
		room: int32(h.partialRows() / b.Cache.KVHeads), merges: p.cuts.merges[:0],
	}
	p.attend.divide(workers, &p.cuts)
	p.prefill.divide(prefillWorkers, &p.cuts)

	header := batchHeader{
		liveRows: int32(len(p.rows)), merges: int32(len(p.cuts.merges)), workers: int32(len(p.attend.firsts)),
		prefillWorkers: int32(len(p.prefill.firsts)), firstPrefillItem: int32(p.attend.items()),
	}
	header.rowOffset = int32(wordsOf[batchHeader](1) + wordsOf[attendItem](p.attend.items()+p.prefill.items()))
	header.mergeOffset = header.rowOffset + int32(wordsOf[batchRow](len(p.rows)))
	tableOffset := header.mergeOffset + int32(wordsOf[mergeItem](len(p.cuts.merges)))

	p.words = appendWords(p.words[:0], header)
	p.words = p.attend.appendItems(p.words, 0, tableOffset)
	p.words = p.prefill.appendItems(p.words, header.firstPrefillItem, tableOffset)
	p.words = appendWords(p.words, p.rows...)
	p.words = appendWords(p.words, p.cuts.merges...)
	p.words = append(p.words, p.tables...)
	return p.words
}

// list fills rows, tables and the divisions' whole items.
func (p *batchPlan) list(b device.Batch, prefills bool) {
	p.rows, p.tables, p.attend.whole, p.prefill.whole = p.rows[:0], p.tables[:0], p.attend.whole[:0], p.prefill.whole[:0]
	group := b.Cache.QueryHeads / b.Cache.KVHeads
	for _, s := range b.Sequences {
		kernel, blockQueries := &p.attend, attendQueries
		if prefills && s.Count*group >= prefillQueries {
			kernel, blockQueries = &p.prefill, prefillQueries
		}
		for first := 0; first < s.Count*group; first += blockQueries {
			queries := min(blockQueries, s.Count*group-first)
			kernel.whole = append(kernel.whole, attendItem{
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
