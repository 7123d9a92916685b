package device

import "fmt"

// Batch is the work of one forward pass. A prefill chunk, a decode and a verification are all "Count new tokens for
// this sequence"; their rows follow each other in the order of Sequences.
type Batch struct {
	// Rows is at least the sum of the counts. The rest is padding, which never reaches the cache or a live row, and
	// whose rows hold unspecified values in every buffer.
	Rows      int
	Sequences []Sequence
	Cache     Cache
}

// Sequence is one request's part of a batch.
type Sequence struct {
	// Start is the position of the first new token. The cache holds every earlier one.
	Start int
	// Count is the number of new tokens, at least 1.
	Count int
	// Slot is where their ids begin in Embed.Tokens. Ids are read on the device, so they may come from a Sample that
	// the host has not waited for.
	Slot int
	// Blocks[i] holds positions from i × Cache.BlockTokens. They cover Start + Count positions; more are ignored.
	Blocks []int32
	// Sliding is read if the cache has SlidingBlockTokens. It covers the new tokens and the window of the first.
	Sliding Table
	// State is read if the cache is Recurrent.
	State *State
}

// Table is a block table without its first entries: Blocks[i] is entry Dropped + i.
type Table struct {
	Dropped int
	Blocks  []int32
}

// Seen is the part of the sequence's Sliding table that a pass uses. The batch must have been checked.
func (c Cache) Seen(s Sequence) Table {
	first, end := c.Paging().Seen(s.Start, s.Count)
	return Table{first, s.Sliding.Blocks[first-s.Sliding.Dropped : end-s.Sliding.Dropped]}
}

// LiveRows is the number of rows that are not padding.
func (b Batch) LiveRows() int {
	rows := 0
	for _, s := range b.Sequences {
		rows += s.Count
	}
	return rows
}

// Check reports whether the batch is within l and names only blocks of its arena.
func (b Batch) Check(l Limits) error {
	if err := b.Cache.Check(); err != nil {
		return err
	}
	arenaBlocks, blocks, paging := b.Cache.Arena.Bytes()/b.Cache.BlockBytes, 0, b.Cache.Paging()
	for i, s := range b.Sequences {
		needed := b.Cache.BlocksFor(s.Start + s.Count)
		if s.Start < 0 || s.Count < 1 || s.Slot < 0 || len(s.Blocks) < needed {
			return fmt.Errorf("sequence %d has %d tokens from position %d and slot %d in %d blocks",
				i, s.Count, s.Start, s.Slot, len(s.Blocks))
		}
		tables := [2][]int32{s.Blocks[:needed]}
		if t := s.Sliding; paging.Slides() {
			if first, end := paging.Seen(s.Start, s.Count); t.Dropped > first || t.Dropped+len(t.Blocks) < end {
				return fmt.Errorf("sequence %d sees the sliding blocks %d to %d, and has %d from %d",
					i, first, end-1, len(t.Blocks), t.Dropped)
			}
			tables[1] = b.Cache.Seen(s).Blocks
		}
		for _, table := range tables {
			for _, block := range table {
				if block < 0 || int64(block) >= arenaBlocks {
					return fmt.Errorf("sequence %d names block %d of an arena of %d", i, block, arenaBlocks)
				}
			}
			blocks += len(table)
		}
		if paging.Recurrent() {
			entries, err := s.checkState(paging, arenaBlocks)
			if err != nil {
				return fmt.Errorf("sequence %d %w", i, err)
			}
			blocks += entries
		}
	}
	if live := b.LiveRows(); live == 0 || live > b.Rows || b.Rows > l.Rows || blocks > l.Blocks ||
		b.Cache.QueryWidth() > l.QueryWidth || b.Cache.WidestHead() > l.HeadSize() {
		return fmt.Errorf("a batch of %d tokens in %d rows and %d blocks is outside the limits %+v",
			live, b.Rows, blocks, l)
	}
	return nil
}
