package device

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// TileTokens divides every Cache.BlockTokens: it is the depth of one tensor-core product.
const TileTokens = 16

// NarrowHead is the largest head size that needs no Limits.WideHead.
const NarrowHead = 128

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
	// SlidingBlockTokens, if not 0, gives the Sliding layers blocks of their own, which Sequence.Sliding names.
	// Otherwise they follow the other layers in each block.
	SlidingBlockTokens int
}

// CacheShape is the geometry of a model's attention.
type CacheShape struct {
	Layers     int
	QueryHeads int // a multiple of KVHeads
	KVHeads    int
	HeadSize   int // 64, 80, 96, 128, 256 or 512
	// Window, if not 0, is how many positions a row attends to, its own included. Earlier ones keep their blocks.
	Window int
	// Keys and Values are FP8 and FP8, F16 and FP8, or F16 and F16. Storing rounds to nearest even and saturates.
	Keys, Values DType
	// Sliding is a second kind of layer. Layers does not count those.
	Sliding SlidingShape
	// State is that of recurrent layers, which Layers does not count either.
	State StateShape
}

// SlidingShape is what differs in the layers that have a window, in a model that also has others.
type SlidingShape struct{ Layers, KVHeads, HeadSize, Window int }

// Mixed reports whether there are two kinds of layer.
func (s CacheShape) Mixed() bool { return s.Sliding != SlidingShape{} }

// Recurrent reports whether there are layers with a state.
func (s CacheShape) Recurrent() bool { return s.State != StateShape{} }

// Kind is the shape of the Sliding layers alone, or of the others.
func (s CacheShape) Kind(sliding bool) CacheShape {
	if k := s.Sliding; sliding {
		s.Layers, s.KVHeads, s.HeadSize, s.Window = k.Layers, k.KVHeads, k.HeadSize, k.Window
	}
	s.Sliding = SlidingShape{}
	return s
}

// Kind is the cache that the Sliding layers, or the others, would have if they were a model of their own. A back end
// needs no more to lay them out.
func (c Cache) Kind(sliding bool) Cache {
	switch {
	case sliding && c.SlidingBlockTokens > 0:
		c.BlockTokens = c.SlidingBlockTokens
	case sliding:
		c.Offset += int64(c.BlockTokens) * c.CacheShape.Kind(false).TokenBytes()
	}
	c.CacheShape, c.SlidingBlockTokens = c.CacheShape.Kind(sliding), 0
	return c
}

// UsedBytes is the most that the model takes of a block.
func (c Cache) UsedBytes() int64 {
	if c.SlidingBlockTokens > 0 {
		return max(c.Kind(false).UsedBytes(), c.Kind(true).UsedBytes())
	}
	return int64(c.BlockTokens) * c.TokenBytes()
}

// WidestHead is the larger head size of the two kinds.
func (s CacheShape) WidestHead() int { return max(s.HeadSize, s.Sliding.HeadSize) }

// QueryWidth is the most elements of one row's queries.
func (s CacheShape) QueryWidth() int { return s.QueryHeads * s.WidestHead() }

// TokenBytes is the size of one token's keys and values over all layers.
func (s CacheShape) TokenBytes() int64 {
	elements := s.Layers*s.KVHeads*s.HeadSize + s.Sliding.Layers*s.Sliding.KVHeads*s.Sliding.HeadSize
	return int64(elements * (s.Keys.Size() + s.Values.Size()))
}

// Check reports whether every back end can attend over it.
func (s CacheShape) Check() error {
	switch {
	case s.Recurrent() && s.Mixed():
		return errors.New("sliding and recurrent layers in one model are not supported")
	case s.Recurrent() && s.State.Check() != nil:
		return s.State.Check()
	case s.Mixed() && s.Sliding.Window < 1:
		return fmt.Errorf("sliding layers with a window of %d positions: it must be at least 1", s.Sliding.Window)
	case s.Mixed():
		return cmp.Or(s.Kind(false).Check(), s.Kind(true).Check())
	case !slices.Contains([]int{64, 80, 96, 128, 256, 512}, s.HeadSize):
		return fmt.Errorf("attention heads of size %d: they must be 64, 80, 96, 128, 256 or 512 wide", s.HeadSize)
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
	if c.SlidingBlockTokens < 0 {
		return fmt.Errorf("blocks of %d tokens for sliding layers: that cannot be negative", c.SlidingBlockTokens)
	}
	if c.SlidingBlockTokens > 0 {
		return cmp.Or(c.Kind(false).Check(), c.Kind(true).Check())
	}
	if c.Arena == nil || c.BlockTokens <= 0 || c.BlockTokens%TileTokens != 0 || c.BlockBytes%BlockAlignment != 0 ||
		c.Offset < 0 || c.Offset%BlockAlignment != 0 || c.Offset+c.UsedBytes() > c.BlockBytes {
		return fmt.Errorf("cache blocks of %d bytes cannot hold %d tokens of %d bytes",
			c.BlockBytes-c.Offset, c.BlockTokens, c.TokenBytes())
	}
	return nil
}
