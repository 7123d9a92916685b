package cpu

import "hunch/internal/device"

// cacheLayer is one layer's view of the arena. A block is [Layers][KVHeads][BlockTokens/16] tiles, and a tile is keys
// [HeadSize][16] followed by values [16][HeadSize]. In both, what a product sums over is the slow index, as in a strip.
type cacheLayer struct {
	device.Cache
	arena []byte
	layer int
	// slides is set if the layer's blocks are those of Sequence.Sliding.
	slides bool
}

// table returns a sequence's blocks for the layer. A sliding table of the batch has dropped none.
func (c *cacheLayer) table(s *device.Sequence) []int32 {
	if c.slides {
		return s.Sliding.Blocks
	}
	return s.Blocks
}

func (c *cacheLayer) keyBytes() int { return device.TileTokens * c.HeadSize * c.Keys.Size() }

// tile returns the offset in the arena of the tile that holds a position.
func (c *cacheLayer) tile(s *device.Sequence, head, position int) int {
	token := (c.layer*c.KVHeads+head)*c.BlockTokens + position%c.BlockTokens&^(device.TileTokens-1)
	block := int(c.table(s)[position/c.BlockTokens])*int(c.BlockBytes) + int(c.Offset)
	return block + token*c.HeadSize*(c.Keys.Size()+c.Values.Size())
}

// storeKey uses up key.
func (c *cacheLayer) storeKey(k *kernels, row liveRow, head int, key []float32) {
	keys, token := c.arena[c.tile(row.sequence, head, row.position):], row.position%device.TileTokens
	narrowed := device.Bytes(key)[:len(key)*c.Keys.Size()]
	k.narrow[c.Keys](narrowed, key)
	if c.Keys == device.FP8 {
		setColumn(keys, token, narrowed)
	} else {
		setColumn(view[uint16](keys), token, view[uint16](narrowed))
	}
}

func setColumn[T byte | uint16](keys []T, token int, key []T) {
	for i, element := range key {
		keys[i*device.TileTokens+token] = element
	}
}

func (c *cacheLayer) storeValue(k *kernels, row liveRow, head int, value []float32) {
	values, size := c.arena[c.tile(row.sequence, head, row.position)+c.keyBytes():], len(value)*c.Values.Size()
	k.narrow[c.Values](values[row.position%device.TileTokens*size:][:size], value)
}

// readScale is the factor that turns what kernels read from the cache into what was stored.
func readScale(t device.DType) float32 {
	if t == device.FP8 {
		return fp8Scale
	}
	return 1
}
