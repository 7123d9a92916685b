package cuda

import (
	"cmp"
	"slices"
)

const (
	// itemOverhead is what starting and ending an item costs, in stages: about two trips to memory.
	itemOverhead = 2
	// minStages keeps a short context from being cut finer than merging its parts can repay.
	minStages = 2
)

func (item attendItem) cost() int {
	return itemOverhead + ceilDiv(int(item.endKey-item.firstKey), attendKeys)
}

// division shares attention between the workers of one kernel, as a chain of items for each.
type division struct {
	whole  []attendItem // every tile of queries, against all its keys
	firsts []attendItem // each worker's first item
	later  []attendItem
	loads  []workerLoad
}

type workerLoad struct {
	room int // in stages
	last int // its latest item in later, or -1
}

// cuts collects the queries whose keys are split between items.
type cuts struct {
	group     int32 // query heads for each key head
	bySegment bool  // as in src/attend_invariant.cu
	never     bool  // see keepsWhole
	partials  int32
	room      int32 // for partials
	merges    []mergeItem
}

// merge finishes an item whose partial results are those from first on.
func (c *cuts) merge(item attendItem, first int32) {
	for q := range item.queries {
		c.merges = append(c.merges, mergeItem{
			row: item.row + (item.firstQuery+q)/c.group, head: (item.firstQuery + q) % c.group,
			firstPartial: first + q, stride: item.queries, partials: (c.partials - first) / item.queries,
		})
	}
}

func (d *division) items() int { return len(d.firsts) + len(d.later) }

// divide gives the workers equal shares of whole. A cut item costs partial results and their merging, so items are
// first dealt out uncut, the largest first, and only those left over are cut to fill the room that remains. A worker
// loses at most one overhead, to a cut or to room too small to use, so the workers always suffice.
func (d *division) divide(workers int, c *cuts) {
	d.firsts, d.later, d.loads = d.firsts[:0], d.later[:0], d.loads[:0]
	total := 0
	for _, item := range d.whole {
		total += item.cost()
	}
	for range workers {
		d.loads = append(d.loads, workerLoad{room: itemOverhead + max(minStages, ceilDiv(total, workers)), last: -1})
	}

	slices.SortFunc(d.whole, func(a, b attendItem) int { return cmp.Compare(b.cost(), a.cost()) })
	leftover := d.whole[:0]
	for _, item := range d.whole {
		cost := item.cost()
		if worker := slices.IndexFunc(d.loads, func(l workerLoad) bool { return l.room >= cost }); worker >= 0 {
			d.assign(worker, item)
		} else {
			leftover = append(leftover, item)
		}
	}
	switch {
	case c.never:
		for _, item := range leftover {
			d.assign(d.idlest(), item)
		}
	case c.bySegment:
		d.dealSegments(leftover, c)
	default:
		d.pour(leftover, c)
	}
}

// idlest is the first of the workers with the most room.
func (d *division) idlest() int {
	return slices.Index(d.loads, slices.MaxFunc(d.loads, func(a, b workerLoad) int { return cmp.Compare(a.room, b.room) }))
}

// pour fills one worker after another with the keys of items, none of which fits any worker whole.
func (d *division) pour(items []attendItem, c *cuts) {
	worker := 0
	for _, item := range items {
		first := c.partials
		for piece := item; piece.firstKey < item.endKey; piece.firstKey = piece.endKey {
			for d.loads[worker].room <= itemOverhead {
				worker++
			}
			piece.endKey = min(item.endKey, piece.firstKey+int32(d.loads[worker].room-itemOverhead)*attendKeys)
			piece.partial = c.partials
			c.partials += item.queries
			d.assign(worker, piece)
		}
		c.merge(item, first)
	}
}

// assign appends an item to a worker's chain. Workers get their first items in order.
func (d *division) assign(worker int, item attendItem) {
	load := &d.loads[worker]
	load.room -= item.cost()
	switch {
	case worker == len(d.firsts):
		d.firsts = append(d.firsts, item)
		return
	case load.last < 0:
		d.firsts[worker].next = int32(len(d.later))
	default:
		d.later[load.last].next = int32(len(d.later))
	}
	load.last = len(d.later)
	d.later = append(d.later, item)
}

// appendItems writes the chains as the kernel reads them, from the given item and with the block tables at an offset.
func (d *division) appendItems(words []int32, firstItem, tableOffset int32) []int32 {
	for _, items := range [][]attendItem{d.firsts, d.later} {
		for _, item := range items {
			item.table += tableOffset
			if item.next >= 0 {
				item.next += firstItem + int32(len(d.firsts))
			}
			words = appendWords(words, item)
		}
	}
	return words
}
