package cuda

import "math/bits"

// segmentEnd is the end of the segment that has a key; src/attend_invariant.cu has the same.
func segmentEnd(key int32) int32 {
	doubling := int32(1) << (bits.Len32(uint32(key|1)) - 1)
	last := key | (max(shortestSegment, doubling/doublingSegments) - 1)
	return last + 1
}

func (item attendItem) segments() (count int32) {
	for key := item.firstKey; key < item.endKey; key = segmentEnd(key) {
		count++
	}
	return count
}

// dealSegments is pour for items that may be cut only between segments. Each of those then has a partial result, so an
// item stays whole where there is no room for them. That costs time, and changes no bit.
func (d *division) dealSegments(items []attendItem, c *cuts) {
	for _, item := range items {
		worker, piece := d.nextPiece(item)
		if piece == item || c.partials+item.segments()*item.queries > c.room {
			d.assign(worker, item)
			continue
		}
		first := c.partials
		for rest := item; rest.firstKey < item.endKey; rest.firstKey = piece.endKey {
			worker, piece = d.nextPiece(rest)
			piece.partial = c.partials
			c.partials += piece.segments() * item.queries
			d.assign(worker, piece)
		}
		c.merge(item, first)
	}
}

// nextPiece finds the idlest worker, and as many of the item's segments as fill its room.
func (d *division) nextPiece(item attendItem) (worker int, piece attendItem) {
	worker, piece = d.idlest(), item
	piece.endKey = segmentEnd(item.firstKey)
	for piece.endKey < item.endKey && piece.cost() < d.loads[worker].room {
		piece.endKey = segmentEnd(piece.endKey)
	}
	piece.endKey = min(piece.endKey, item.endKey)
	return worker, piece
}
