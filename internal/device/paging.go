package device

import "sort"

// Paging is how a model's tokens fill blocks.
type Paging struct {
	Tokens int
	// These are set if sliding layers have blocks of their own, which a text needs only within their window.
	SlidingTokens, Window int
	// These are set if there are recurrent layers: the sizes of a state, of a pending row's inputs, and of a block.
	StateBytes, InputBytes, BlockBytes int64
}

// Paging is the cache's.
func (c Cache) Paging() Paging {
	if c.SlidingBlockTokens == 0 {
		return Paging{Tokens: c.BlockTokens}.With(c.State, c.BlockBytes)
	}
	return Paging{Tokens: c.BlockTokens, SlidingTokens: c.SlidingBlockTokens, Window: c.Sliding.Window}
}

// With adds the recurrent layers, if there are any.
func (p Paging) With(s StateShape, blockBytes int64) Paging {
	if s.Layers > 0 {
		p.StateBytes, p.InputBytes, p.BlockBytes = s.Bytes(), s.InputBytes(), blockBytes
	}
	return p
}

// Recurrent reports whether a text has a state.
func (p Paging) Recurrent() bool { return p.StateBytes > 0 }

// State is the number of blocks that hold one.
func (p Paging) State() int { return p.holding(p.StateBytes) }

// Inputs is the number that hold the inputs of some pending rows.
func (p Paging) Inputs(rows int) int { return p.holding(int64(rows) * p.InputBytes) }

func (p Paging) holding(bytes int64) int {
	if bytes == 0 {
		return 0
	}
	return int((bytes + p.BlockBytes - 1) / p.BlockBytes)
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

// Blocks is the same for all kinds together, with a state and one pending row.
func (p Paging) Blocks(length, rows int) int {
	return BlocksFor(length, p.Tokens) + p.SlidingBlocks(length, rows) + p.State() + p.Inputs(1)
}

// Longest is the length of the longest text that needs no more than some Blocks.
func (p Paging) Longest(blocks, rows int) int {
	return sort.Search(blocks*p.Tokens, func(length int) bool { return p.Blocks(length+1, rows) > blocks })
}

// Solo is for a text that has the first Blocks(length, rows) of the arena to itself. The result gives each of its
// passes. Sliding layers go round a ring of blocks, and no row is pending.
func (p Paging) Solo(length, rows int) func(start, count int) Sequence {
	all, ring := FirstBlocks(p.Blocks(length, rows)), p.SlidingBlocks(length, rows)
	return func(start, count int) Sequence {
		s := Sequence{Start: start, Count: count, Blocks: all[ring:]}
		if p.Recurrent() {
			s.State = &State{Blocks: all[len(all)-p.State():]}
		}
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
