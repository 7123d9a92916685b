package cpu

import "hunch/internal/device"

// cacheLayer is one layer's view of the arena. A block is [Layers][KVHeads][BlockTokens/16] tiles, and a tile is keys
// [HeadSize][16] followed by values [16][HeadSize]. In both, what a product sums over is the slow index, as in a strip.
type cacheLayer struct {
	device.Cache
	arena []byte
	layer int
}

func (c *cacheLayer) keyBytes() int { return device.TileTokens * c.HeadSize * c.Keys.Size() }

// tile returns the offset in the arena of the tile that holds a position.
func (c *cacheLayer) tile(blocks []int32, head, position int) int {
	token := (c.layer*c.KVHeads+head)*c.BlockTokens + position%c.BlockTokens&^(device.TileTokens-1)
	return int(blocks[position/c.BlockTokens])*int(c.BlockBytes) + token*c.HeadSize*(c.Keys.Size()+c.Values.Size())
}

func (c *cacheLayer) storeKey(row liveRow, head int, key []float32) {
	keys := c.arena[c.tile(row.blocks, head, row.position):]
	narrow(keys[row.position%device.TileTokens*c.Keys.Size():], device.TileTokens, c.Keys, key)
}

func (c *cacheLayer) storeValue(row liveRow, head int, value []float32) {
	values := c.arena[c.tile(row.blocks, head, row.position)+c.keyBytes():]
	narrow(values[row.position%device.TileTokens*c.HeadSize*c.Values.Size():], 1, c.Values, value)
}

// narrow writes x to elements of type t that are stride apart.
func narrow(to []byte, stride int, t device.DType, x []float32) {
	if t == device.FP8 {
		for i, v := range x {
			to[i*stride] = toFP8(v)
		}
		return
	}
	halves := view[uint16](to)
	for i, v := range x {
		halves[i*stride] = toF16(v)
	}
}

// readScale is the factor that turns what kernels read from the cache into what was stored.
func readScale(t device.DType) float32 {
	if t == device.FP8 {
		return fp8Scale
	}
	return 1
}
