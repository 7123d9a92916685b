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
}

// FirstBlocks is a block table for passes that have the cache to themselves.
func FirstBlocks(count int) []int32 {
	blocks := make([]int32, count)
	for i := range blocks {
		blocks[i] = int32(i)
	}
	return blocks
}

// TileTokens divides every Cache.BlockTokens: it is the depth of one tensor-core product.
const TileTokens = 16

// BlockAlignment divides every Cache.BlockBytes, so that blocks begin on a cache line.
const BlockAlignment = 128

// BlockBytesFor returns the size to give blocks that must hold the given bytes. Attention reads the same part of many
// blocks, and at a stride of whole or half mebibytes those parts can crowd into some of a GPU's memory channels: on an
// H100 that costs 15%. An odd number of 4 KiB spreads them, and is added only where it is a negligible share.
func BlockBytesFor(used int64) int64 {
	const spread, large = 4 << 10, 512 << 10
	bytes := (used + BlockAlignment - 1) / BlockAlignment * BlockAlignment
	if bytes >= large && bytes%(2*spread) == 0 {
		bytes += spread
	}
	return bytes
}

// Cache is one model's view of the arena of equal blocks that all models share. The layout inside a block is the
// back end's own, and takes exactly BlockTokens × TokenBytes. Whatever lies past a sequence's length, NaN included,
// never reaches a result.
type Cache struct {
	CacheShape
	Arena       Buffer
	BlockBytes  int64
	BlockTokens int
	// Offset is where the model's part of a block begins, if it shares each block with another.
	Offset int64
}

// CacheShape is the geometry of a model's attention.
type CacheShape struct {
	Layers     int
	QueryHeads int // a multiple of KVHeads
	KVHeads    int
	HeadSize   int // 64, 80, 96 or 128
	// Window, if not 0, is how many positions a row attends to, its own included. Earlier ones keep their blocks.
	Window int
	// Keys and Values are FP8 and FP8, F16 and FP8, or F16 and F16. Storing rounds to nearest even and saturates.
	Keys, Values DType
}

// TokenBytes is the size of one token's keys and values over all layers.
func (s CacheShape) TokenBytes() int64 {
	return int64(s.Layers * s.KVHeads * s.HeadSize * (s.Keys.Size() + s.Values.Size()))
}

// Check reports whether every back end can attend over the shape.
func (s CacheShape) Check() error {
	switch {
	case s.HeadSize != 64 && s.HeadSize != 80 && s.HeadSize != 96 && s.HeadSize != 128:
		return fmt.Errorf("attention heads of size %d: they must be 64, 80, 96 or 128 wide", s.HeadSize)
	case s.Window < 0:
		return fmt.Errorf("an attention window of %d positions: it cannot be negative", s.Window)
	case s.Layers <= 0 || s.KVHeads <= 0 || s.QueryHeads <= 0 || s.QueryHeads%s.KVHeads != 0:
		return fmt.Errorf("%d layers of %d query heads over %d key heads: key heads must divide query heads",
			s.Layers, s.QueryHeads, s.KVHeads)
	case (s.Keys != F16 || s.Values != F16) && (s.Values != FP8 || s.Keys != F16 && s.Keys != FP8):
		return fmt.Errorf("a cache of %v keys and %v values is not supported", s.Keys, s.Values)
	}
	return nil
}

// BlocksFor is the number of blocks that hold the given number of tokens.
func BlocksFor(tokens, blockTokens int) int { return (tokens + blockTokens - 1) / blockTokens }

func (c Cache) BlocksFor(tokens int) int { return BlocksFor(tokens, c.BlockTokens) }

// Check reports whether the blocks can hold the shape.
func (c Cache) Check() error {
	if err := c.CacheShape.Check(); err != nil {
		return err
	}
	if c.Arena == nil || c.BlockTokens <= 0 || c.BlockTokens%TileTokens != 0 || c.BlockBytes%BlockAlignment != 0 ||
		c.Offset < 0 || c.Offset%BlockAlignment != 0 || c.Offset+int64(c.BlockTokens)*c.TokenBytes() > c.BlockBytes {
		return fmt.Errorf("cache blocks of %d bytes cannot hold %d tokens of %d bytes",
			c.BlockBytes-c.Offset, c.BlockTokens, c.TokenBytes())
	}
	return nil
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
	arenaBlocks, blocks := b.Cache.Arena.Bytes()/b.Cache.BlockBytes, 0
	for i, s := range b.Sequences {
		needed := b.Cache.BlocksFor(s.Start + s.Count)
		if s.Start < 0 || s.Count < 1 || s.Slot < 0 || len(s.Blocks) < needed {
			return fmt.Errorf("sequence %d has %d tokens from position %d and slot %d in %d blocks",
				i, s.Count, s.Start, s.Slot, len(s.Blocks))
		}
		for _, block := range s.Blocks[:needed] {
			if block < 0 || int64(block) >= arenaBlocks {
				return fmt.Errorf("sequence %d names block %d of an arena of %d", i, block, arenaBlocks)
			}
		}
		blocks += needed
	}
	if live := b.LiveRows(); live == 0 || live > b.Rows || b.Rows > l.Rows || blocks > l.Blocks ||
		b.Cache.QueryHeads*b.Cache.HeadSize > l.QueryWidth {
		return fmt.Errorf("a batch of %d tokens in %d rows and %d blocks is outside the limits %+v",
			live, b.Rows, blocks, l)
	}
	return nil
}
