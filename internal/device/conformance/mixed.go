package conformance

import (
	"slices"

	"hunch/internal/device"
)

// testMixedLayers reads texts through both kinds of layer, whose heads and blocks differ.
func testMixedLayers(s *suite) {
	for i, types := range cacheTypes {
		shape := geometry(4, []int{1, 2, 4}[i], []int{128, 64, 80}[i], types[0], types[1])
		shape.Layers = 2
		shape.Sliding = device.SlidingShape{Layers: 3, KVHeads: 2, HeadSize: 64, Window: []int{37, 1, 64}[i]}
		cache := device.Cache{CacheShape: shape, BlockTokens: []int{48, 16, 32}[i]}
		cache.SlidingBlockTokens = []int{16, 32, 0}[i]
		s.newMixedProbe(cache).read()
	}
	if !s.short {
		shape := geometry(4, 1, 512, device.FP8, device.FP8)
		shape.Sliding = device.SlidingShape{Layers: 1, KVHeads: 2, HeadSize: 256, Window: 260}
		s.newMixedProbe(device.Cache{CacheShape: shape, BlockTokens: 16, SlidingBlockTokens: 48}).read()
		shape.Sliding.HeadSize, shape.Sliding.Window = 512, 3
		s.newMixedProbe(device.Cache{CacheShape: shape, BlockTokens: 16, SlidingBlockTokens: 16}).read()
	}
}

const (
	mixedRows, mixedTexts = 96, 2
	// mixedTokens put a window's start in the second of a CPU's spans.
	mixedTokens = 330
)

// mixedProbe has a probe for the last layer of each kind, to which that kind is a cache of its own.
type mixedProbe struct {
	*suite
	cache         device.Cache
	full, sliding *attentionProbe
}

func (s *suite) newMixedProbe(cache device.Cache) mixedProbe {
	const blocks = mixedTexts * (mixedTokens/device.TileTokens + 1)
	cache.BlockBytes = cache.UsedBytes() + device.BlockAlignment
	cache.Arena = s.alloc(2 * blocks * cache.BlockBytes)
	s.dev.Write(cache.Arena, 0, poison(2*blocks*int(cache.BlockBytes)))
	probe := func(sliding bool) *attentionProbe {
		a := &arena{
			suite: s, Cache: cache.Kind(sliding), entries: map[place]*entry{},
			blocks: blocks, free: s.random.Perm(blocks),
		}
		if sliding && cache.Paging().Slides() {
			a.firstBlock = blocks
		} else if !sliding && !cache.Paging().Slides() {
			a.lodged = int(cache.Kind(true).UsedBytes())
		}
		p := s.newProjection(qkvCase{matrix: dense(64, 0, device.F16).exactly(), shape: a.CacheShape})
		p.op.Sliding = sliding
		return a.newAttentionProbe(p, a.Layers-1, mixedRows)
	}
	return mixedProbe{s, cache, probe(false), probe(true)}
}

func (p mixedProbe) read() {
	texts := slices.Repeat([]span{{mixedTokens - 1, 1}}, mixedTexts)
	full := p.full.sequences(texts...)
	sliding := slices.Clone(full)
	if p.cache.Paging().Slides() {
		sliding = p.sliding.sequences(texts...)
	}
	b := device.Batch{Rows: mixedRows, Cache: p.cache}
	graphs := map[*attentionProbe]device.Graph{}
	for _, probe := range []*attentionProbe{p.full, p.sliding} {
		var err error
		graphs[probe], err = p.dev.Record(func() { probe.enqueue(b) })
		p.must("Record", err)
	}

	var starts [mixedTexts]int
	for _, counts := range [][mixedTexts]int{{70, 20}, {1, 17}, {6, 1}, {90, 6}, {94, 1}, {60, 30}, {1, 1}, {6, 6}} {
		b.Sequences = nil
		for i, count := range counts {
			full[i].Start, full[i].Count, sliding[i].Start, sliding[i].Count = starts[i], count, starts[i], count
			b.Sequences, starts[i] = append(b.Sequences, p.joined(full[i], sliding[i])), starts[i]+count
		}
		p.dev.SetBatch(b)
		try := func(probe *attentionProbe, own []device.Sequence) {
			view := device.Batch{Rows: b.Rows, Sequences: own, Cache: probe.Cache}
			probe.load(view)
			p.dev.Replay(graphs[probe])
			probe.verify("beside another kind, "+describe(view), view)
		}
		try(p.sliding, sliding)
		try(p.full, full)
	}
}

// joined gives a sequence its sliding table. The blocks that have left the window are poisoned, as by their next owner.
func (p mixedProbe) joined(full, sliding device.Sequence) device.Sequence {
	if paging := p.cache.Paging(); paging.Slides() {
		first, _ := paging.Seen(full.Start, full.Count)
		for _, block := range sliding.Blocks[:first] {
			p.dev.Write(p.cache.Arena, int64(block)*p.cache.BlockBytes, poison(int(p.cache.BlockBytes)))
		}
		// A table may also keep entries that are no longer seen.
		table := append([]int32{-1}, sliding.Blocks[first:]...)
		if full.Sliding = (device.Table{Dropped: first, Blocks: table[1:]}); first%2 == 1 {
			full.Sliding = device.Table{Dropped: first - 1, Blocks: table}
		}
	}
	return full
}
