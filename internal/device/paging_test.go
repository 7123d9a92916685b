package device

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// slidingCache has room for 16 tokens of its full layer, or 32 of its sliding one.
func slidingCache() Cache {
	shape := CacheShape{Layers: 1, QueryHeads: 4, KVHeads: 2, HeadSize: 128, Keys: FP8, Values: FP8}
	shape.Sliding = SlidingShape{Layers: 1, KVHeads: 1, HeadSize: 128, Window: 40}
	return Cache{CacheShape: shape, Arena: sized(9 * 8192), BlockBytes: 8192, BlockTokens: 16, SlidingBlockTokens: 32}
}

func TestBatchCheckOfSlidingTables(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*Batch, *Table)
		want   string
	}{
		"only what is seen":      {func(*Batch, *Table) {}, ""},
		"unseen entries":         {func(_ *Batch, t *Table) { *t = Table{0, []int32{-1, 7, 8, -1}} }, ""},
		"a window too soon gone": {func(b *Batch, _ *Table) { b.Sequences[0].Start-- }, "sliding blocks 0 to 2"},
		"a token with no block":  {func(_ *Batch, t *Table) { t.Blocks = t.Blocks[:1] }, "has 1 from 1"},
		"a block past the end":   {func(_ *Batch, t *Table) { t.Blocks[1] = 9 }, "block 9 of an arena of 9"},
		"too many blocks":        {func(b *Batch, _ *Table) { b.Sequences[0].Count = 10 }, "8 blocks"},
		"a small block":          {func(b *Batch, _ *Table) { b.Cache.SlidingBlockTokens = 48 }, "cannot hold 48"},
		"both in one block":      {func(b *Batch, _ *Table) { b.Cache.SlidingBlockTokens = 0 }, "cannot hold 16"},
		"no window":              {func(b *Batch, _ *Table) { b.Cache.Sliding.Window = 0 }, "at least 1"},
		"no sliding layers":      {func(b *Batch, _ *Table) { b.Cache.Sliding = SlidingShape{} }, "heads of size 0"},
	} {
		t.Run(name, func(t *testing.T) {
			// Position 71 sees those from 32 on.
			s := Sequence{Start: 71, Count: 2, Blocks: FirstBlocks(6), Sliding: Table{1, []int32{7, 8}}}
			b := Batch{Rows: 10, Sequences: []Sequence{s}, Cache: slidingCache()}
			c.change(&b, &b.Sequences[0].Sliding)
			wantError(t, b.Check(Limits{Rows: 10, Blocks: 7, QueryWidth: 512}), c.want)
		})
	}
}

func TestASoloTextKeepsWhatItSees(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		between := func(low, high int) int { return rapid.IntRange(low, high).Draw(t, "") }
		p, rows := Paging{Tokens: 8, SlidingTokens: 1 << between(0, 3), Window: between(1, 20)}, between(1, 12)
		blocks := between(2, 40)
		length := p.Longest(blocks, rows)
		if p.Blocks(length, rows) > blocks || p.Blocks(length+1, rows) <= blocks {
			t.Fatalf("%d tokens are not the most for %d blocks", length, blocks)
		}
		solo, stored := p.Solo(length, rows), map[[2]int]int{}
		for start, count := 0, 0; start < length; start += count {
			count = min(between(1, rows), length-start)
			s := solo(start, count)
			place := func(position int) [2]int {
				block := s.Sliding.Blocks[position/p.SlidingTokens-s.Sliding.Dropped]
				if int(block) >= blocks || slices.Contains(s.Blocks, block) {
					t.Fatalf("%+v takes a block that is not its own", s)
				}
				return [2]int{int(block), position % p.SlidingTokens}
			}
			for position := start; position < start+count; position++ {
				stored[place(position)] = position
			}
			for position := max(start+1-p.Window, 0); position < start+count; position++ {
				if got := stored[place(position)]; got != position {
					t.Fatalf("in %+v position %d has been overwritten by %d", s, position, got)
				}
			}
		}
	})
}
