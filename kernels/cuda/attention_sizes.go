package cuda

import "hunch/internal/device"

// teamQueries is the height of an mma.
const teamQueries = 16

// headSlices is the number of warps that share a head, as in src/attend_teams.cuh.
func headSlices(c device.CacheShape) int { return ceilDiv(c.HeadSize, sliceDims) }

// blockQueries is the most that an item of attend may have.
func blockQueries(c device.CacheShape) int {
	if slices := headSlices(c); slices > 1 {
		const warp = 32
		return slicedThreads / warp / slices * teamQueries
	}
	return attendQueries
}

// keepsWhole reports whether the window is so short that cutting it could not repay the launch of a merge.
func keepsWhole(c device.CacheShape) bool {
	return c.Window > 0 && c.Window <= (itemOverhead+minStages)*attendKeys
}

// attendBlocks is how many blocks for heads of one slice the card holds at once: by registers 3 on Hopper and 2 before
// it, and by shared memory one for each 64 KB.
func (h hardware) attendBlocks() int {
	each := min(2, h.sharedBytes>>16)
	if h.hopper {
		each = 3
	}
	if h.invariant {
		each = min(each, invariantBlocksEach)
	}
	return each * h.multiprocessors
}

// attendWorkers is the number of blocks for each key head.
func (h hardware) attendWorkers(c device.CacheShape) int {
	if headSlices(c) > 1 {
		return max(1, h.multiprocessors/c.KVHeads)
	}
	return max(1, h.attendBlocks()/c.KVHeads)
}

// prefillWorkers is the same for the prefill kernel. It is 0 for passes so short that they seldom have work for it, and
// would only pay for its launch.
func (h hardware) prefillWorkers(c device.CacheShape, rows int) int {
	if !h.hopper || headSlices(c) > 1 || h.orderRows(rows) <= graphRows {
		return 0
	}
	return max(1, h.multiprocessors/c.KVHeads)
}

// partialRows bounds the queries' partial results over all key heads and slices. A block has at most two cut items: its
// first and last of what is poured. Segments have more, as far as this room goes.
func (h hardware) partialRows() int {
	return 2 * (h.attendBlocks()*attendQueries + h.multiprocessors*prefillQueries)
}

func (h hardware) partialBytes() int64 { return int64(h.partialRows()*(sliceDims+partialExtra)) * 4 }
