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
	attendItem  struct{ row, start, table, firstHeld, firstQuery, queries, firstKey, endKey, partial, next int32 }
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

// layerKinds each have a packed batch: sliding layers differ from the others in their heads, keys and blocks.
const layerKinds = 2

// batchBytes is room for the packed forms of any batch within l.
func (h hardware) batchBytes(l device.Limits) int64 {
	const smallestHead = 64
	items := l.Rows*ceilDiv(l.QueryWidth/smallestHead, attendQueries) + h.attendBlocks() + h.multiprocessors
	return layerKinds * 4 * int64(wordsOf[batchHeader](1)+wordsOf[attendItem](items)+wordsOf[batchRow](l.Rows)+
		wordsOf[mergeItem](h.partialRows()/2)+l.Blocks)
}

// pack returns the batch's buffer for one kind of layer, which is valid until the next call.
func (p *batchPlan) pack(b device.Batch, sliding bool, h hardware) []int32 {
	c := b.Cache.CacheShape.Kind(sliding)
	workers, prefillWorkers := h.attendWorkers(c), h.prefillWorkers(c, b.Rows)
	p.list(b, sliding, prefillWorkers > 0)
	// A few decodes are bound by memory with two blocks in three, and then have fewer parts to merge.
	wide := func(item attendItem) bool { return item.queries > teamQueries }
	fewDecodes := 2*len(p.attend.whole) <= workers && !slices.ContainsFunc(p.attend.whole, wide)
	if fewDecodes && !h.invariant && headSlices(c) == 1 {
		workers = ceilDiv(2*workers, 3)
	}
	p.cuts = cuts{
		group: int32(c.QueryHeads / c.KVHeads), bySegment: h.invariant, never: keepsWhole(c),
		room: int32(h.partialRows() / (c.KVHeads * headSlices(c))), merges: p.cuts.merges[:0],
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
func (p *batchPlan) list(b device.Batch, sliding, prefills bool) {
	p.rows, p.tables, p.attend.whole, p.prefill.whole = p.rows[:0], p.tables[:0], p.attend.whole[:0], p.prefill.whole[:0]
	c := b.Cache.Kind(sliding)
	group := c.QueryHeads / c.KVHeads
	for _, s := range b.Sequences {
		var table device.Table
		if sliding && b.Cache.Paging().Slides() {
			table = b.Cache.Seen(s)
		} else {
			table.Blocks = s.Blocks[:c.BlocksFor(s.Start+s.Count)]
		}
		kernel, most := &p.attend, blockQueries(c.CacheShape)
		if prefills && s.Count*group >= prefillQueries {
			kernel, most = &p.prefill, prefillQueries
		}
		for first := 0; first < s.Count*group; first += most {
			queries := min(most, s.Count*group-first)
			kernel.whole = append(kernel.whole, attendItem{
				row: int32(len(p.rows)), start: int32(s.Start),
				table: int32(len(p.tables) - table.Dropped), firstHeld: int32(table.Dropped * c.BlockTokens),
				firstQuery: int32(first), queries: int32(queries),
				firstKey: int32(firstVisible(s.Start+first/group, c.Window) / attendKeys * attendKeys),
				endKey:   int32(s.Start + ceilDiv(first+queries, group)), partial: -1, next: -1,
			})
		}
		for i := range s.Count {
			p.rows = append(p.rows, batchRow{
				slot: int32(s.Slot + i), position: int32(s.Start + i),
				block: table.Blocks[(s.Start+i)/c.BlockTokens-table.Dropped],
			})
		}
		p.tables = append(p.tables, table.Blocks...)
	}
}

func firstVisible(position, window int) int {
	if window == 0 {
		return 0
	}
	return max(0, position-window+1)
}

type record interface {
	batchHeader | batchRow | attendItem | mergeItem | recurHeader | stretch | chunk
}

func wordsOf[T record](count int) int {
	var one T
	return count * int(unsafe.Sizeof(one)) / 4
}

func appendWords[T record](words []int32, records ...T) []int32 {
	return append(words, unsafe.Slice((*int32)(unsafe.Pointer(unsafe.SliceData(records))), wordsOf[T](len(records)))...)
}
