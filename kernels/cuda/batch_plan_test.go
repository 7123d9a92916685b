package cuda

import (
	"cmp"
	"slices"
	"testing"
	"unsafe"

	"pgregory.net/rapid"

	"hunch/internal/device"
)

func recordsAt[T record](words []int32, offset, count int32) []T {
	if count == 0 {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&words[offset])), count)
}

func drawBatch(t *rapid.T) device.Batch {
	kvHeads := rapid.SampledFrom([]int{1, 3, 8, 32}).Draw(t, "key heads")
	b := device.Batch{Cache: device.Cache{
		CacheShape:  device.CacheShape{KVHeads: kvHeads, QueryHeads: kvHeads * rapid.IntRange(1, 16).Draw(t, "group")},
		BlockTokens: 16 * rapid.IntRange(1, 5).Draw(t, "tiles"),
	}}
	b.Cache.Window = rapid.SampledFrom([]int{0, 0, 1, 100, 4096}).Draw(t, "window")
	b.Cache.HeadSize = rapid.SampledFrom([]int{64, 128, 256, 512}).Draw(t, "head size")
	block := int32(0)
	for range rapid.IntRange(1, 120).Draw(t, "sequences") {
		s := device.Sequence{
			Start: rapid.IntRange(0, 9000).Draw(t, "start"),
			Count: rapid.SampledFrom([]int{1, 1, 1, 2, 6, 9, 130}).Draw(t, "count"),
		}
		for range b.Cache.BlocksFor(s.Start + s.Count) {
			s.Blocks, block = append(s.Blocks, block), block+1
		}
		b.Sequences = append(b.Sequences, s)
	}
	b.Rows = b.LiveRows()
	return b
}

type query struct{ row, head int32 }

// walk follows the workers' chains as the kernel does, and returns the items that each query is in.
func walk(words []int32, group int32) map[query][]attendItem {
	header := recordsAt[batchHeader](words, 0, 1)[0]
	first := int32(wordsOf[batchHeader](1))
	items := recordsAt[attendItem](words, first, (header.rowOffset-first)/int32(wordsOf[attendItem](1)))
	seen := map[query][]attendItem{}
	for worker := range header.workers + header.prefillWorkers {
		if worker >= header.workers {
			worker += header.firstPrefillItem - header.workers
		}
		for i := worker; i >= 0; i = items[i].next {
			for q := items[i].firstQuery; q < items[i].firstQuery+items[i].queries; q++ {
				key := query{items[i].row + q/group, q % group}
				seen[key] = append(seen[key], items[i])
			}
		}
	}
	return seen
}

func TestEveryQueryMeetsEachOfItsKeysOnce(t *testing.T) {
	var plan batchPlan
	rapid.Check(t, func(t *rapid.T) {
		card, b := drawCard(t), drawBatch(t)
		workers, group := card.attendWorkers(b.Cache.CacheShape), int32(b.Cache.QueryHeads/b.Cache.KVHeads)
		words := plan.pack(b, false, card)
		header := recordsAt[batchHeader](words, 0, 1)[0]
		limits := device.Limits{Rows: b.Rows, QueryWidth: b.Cache.QueryWidth()}
		for _, s := range b.Sequences {
			limits.Blocks += len(s.Blocks)
		}
		if int(header.workers) > workers || int64(layerKinds*4*len(words)) > card.batchBytes(limits) {
			t.Fatalf("%+v in %d words exceeds %d workers or %d bytes", header, len(words), workers, card.batchBytes(limits))
		}

		if int(header.prefillWorkers) > card.prefillWorkers(b.Cache.CacheShape, b.Rows) ||
			4*int64(plan.cuts.partials)*int64(b.Cache.KVHeads*(b.Cache.HeadSize+partialExtra)) > card.partialBytes() {
			t.Fatalf("%+v with %d partial results exceeds the card", header, plan.cuts.partials)
		}

		if keepsWhole(b.Cache.CacheShape) && header.merges > 0 {
			t.Fatalf("%d queries await a merge that is never launched", header.merges)
		}

		merges := map[query]mergeItem{}
		for _, m := range recordsAt[mergeItem](words, header.mergeOffset, header.merges) {
			merges[query{m.row, m.head}] = m
		}
		seen, row := walk(words, group), int32(0)
		for _, s := range b.Sequences {
			for position := s.Start; position < s.Start+s.Count; position, row = position+1, row+1 {
				for head := range group {
					q := query{row, head}
					checkPieces(t, seen[q], merges[q], group, position, b.Cache.Window, card.invariant)
				}
				if table := seen[query{row, 0}][0].table; !slices.Equal(words[table:][:len(s.Blocks)], s.Blocks) {
					t.Fatalf("row %d has another sequence's blocks", row)
				}
			}
		}
	})
}

func checkPieces(t *rapid.T, pieces []attendItem, merge mergeItem, group int32, position, window int, bySegment bool) {
	slices.SortFunc(pieces, func(a, b attendItem) int { return cmp.Compare(a.firstKey, b.firstKey) })
	next := pieces[0].firstKey
	if next != 0 && (window == 0 || int(next) > position-window+1) {
		t.Fatalf("position %d with a window of %d begins at key %d", position, window, next)
	}
	partials := int32(0)
	for i, piece := range pieces {
		partial := int32(-1)
		if len(pieces) > 1 {
			within := (merge.row-piece.row)*group + merge.head - piece.firstQuery
			partial = merge.firstPartial + partials*merge.stride - within
		}
		if piece.firstKey != next || next%attendKeys != 0 || piece.partial != partial {
			t.Fatalf("position %d has the pieces %+v and the merge %+v", position, pieces, merge)
		}
		if bySegment && i > 0 && !beginsSegment(next) {
			t.Fatalf("position %d has the pieces %+v, which cut a segment", position, pieces)
		}
		for partials++; bySegment && next+attendKeys < piece.endKey; {
			if next += attendKeys; beginsSegment(next) {
				partials++
			}
		}
		next = piece.endKey
	}
	if len(pieces) == 1 {
		partials = 0
	}
	if int(next) <= position || merge.partials != partials {
		t.Fatalf("position %d has the pieces %+v and the merge %+v", position, pieces, merge)
	}
}

// beginsSegment holds for the contexts that are drawn here.
func beginsSegment(key int32) bool {
	return key < 4096 && key%128 == 0 || key < 8192 && key%256 == 0 || key%512 == 0
}

func TestEqualSequencesAreMostlyLeftUncut(t *testing.T) {
	b := device.Batch{Cache: device.Cache{
		CacheShape: device.CacheShape{KVHeads: 8, QueryHeads: 64, HeadSize: 128}, BlockTokens: 2048,
	}}
	b.Sequences = slices.Repeat([]device.Sequence{{Start: 1088, Count: 1, Blocks: []int32{0}}}, 100)
	words := new(batchPlan).pack(b, false, cards[0])
	// 49 workers take two each, which leaves two sequences of eight queries.
	if merges := recordsAt[batchHeader](words, 0, 1)[0].merges; merges != 2*8 {
		t.Errorf("%d queries are merged, not 16", merges)
	}
}

func TestSlidingLayersGetOnlyTheBlocksInTheirWindow(t *testing.T) {
	shape := device.CacheShape{KVHeads: 1, QueryHeads: 4, HeadSize: 512}
	shape.Sliding = device.SlidingShape{Layers: 1, KVHeads: 2, HeadSize: 256, Window: 100}
	// Position 1,000 sees those from 901, which is in block 18 and in the stage from 896.
	s := device.Sequence{Start: 1000, Count: 1, Sliding: device.Table{Dropped: 17, Blocks: []int32{-1, 7, 8, 9}}}
	b := device.Batch{Rows: 1, Sequences: []device.Sequence{s}}
	b.Cache = device.Cache{CacheShape: shape, BlockTokens: 16, SlidingBlockTokens: 48}
	words := new(batchPlan).pack(b, true, cards[0])
	item := walk(words, 2)[query{0, 1}][0]
	row := recordsAt[batchRow](words, recordsAt[batchHeader](words, 0, 1)[0].rowOffset, 1)[0]
	if item.firstKey != 896 || item.firstHeld != 18*48 || item.queries != 2 || row.block != 9 ||
		!slices.Equal(words[item.table+18:], []int32{7, 8, 9}) {
		t.Errorf("the item is %+v and the row %+v, in %v", item, row, words)
	}
}
