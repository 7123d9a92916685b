package device

import "sort"

// Paging is how a model's tokens fill blocks.
type Paging struct {
	Tokens int
	// These are set if sliding layers have blocks of their own, which a text needs only within their window.
	SlidingTokens, Window int
}

// Paging is the cache's.
func (c Cache) Paging() Paging {
	if c.SlidingBlockTokens == 0 {
		return Paging{Tokens: c.BlockTokens}
	}
	return Paging{c.BlockTokens, c.SlidingBlockTokens, c.Sliding.Window}
}

// Slides reports whether sliding layers have blocks of their own.
func (p Paging) Slides() bool { return p.SlidingTokens > 0 }

// Seen returns the entries of the sliding table that count tokens from the position start read or write.
func (p Paging) Seen(start, count int) (first, end int) {
	return max(start+1-p.Window, 0) / p.SlidingTokens, BlocksFor(start+count, p.SlidingTokens)
}

// SlidingBlocks is the most of those that a text of some length needs at once, if it is read up to rows at a time.
func (p Paging) SlidingBlocks(length, rows int) int {
	if !p.Slides() {
		return 0
	}
	// At worst the first position that is seen ends a block.
	return min(BlocksFor(length, p.SlidingTokens), 1+BlocksFor(p.Window+rows-2, p.SlidingTokens))
}

// Blocks is the same for both kinds together.
func (p Paging) Blocks(length, rows int) int {
	return BlocksFor(length, p.Tokens) + p.SlidingBlocks(length, rows)
}

// Longest is the length of the longest text that needs no more than some Blocks.
func (p Paging) Longest(blocks, rows int) int {
	return sort.Search(blocks*p.Tokens, func(length int) bool { return p.Blocks(length+1, rows) > blocks })
}

// Solo is for a text that has the first Blocks(length, rows) of the arena to itself. The result gives each of its
// passes. Sliding layers go round a ring of blocks.
func (p Paging) Solo(length, rows int) func(start, count int) Sequence {
	all, ring := FirstBlocks(p.Blocks(length, rows)), p.SlidingBlocks(length, rows)
	return func(start, count int) Sequence {
		s := Sequence{Start: start, Count: count, Blocks: all[ring:]}
		if p.Slides() {
			first, end := p.Seen(start, count)
			for s.Sliding.Dropped = first; first < end; first++ {
				s.Sliding.Blocks = append(s.Sliding.Blocks, all[first%ring])
			}
		}
		return s
	}
}

// FirstBlocks is a block table for passes that have the cache to themselves.
func FirstBlocks(count int) []int32 {
	blocks := make([]int32, count)
	for i := range blocks {
		blocks[i] = int32(i)
	}
	return blocks
}
