package main

import (
	"github.com/mmcloughlin/avo/reg"
)

const (
	halfWidth = stripWidth / 2
	// denseUnroll inputs go between two branches.
	denseUnroll = 4
	// denseAhead bytes of a strip take longer to multiply than memory takes to answer.
	denseAhead = 4096
	// passDepth inputs are few enough for a second pass to find in L1.
	passDepth = 64
)

// stripColumns lists a strip's vectors in the pairs that share words of BF16 and bytes of int4.
func stripColumns() (columns []int) {
	for _, column := range consecutive(halfWidth) {
		columns = append(columns, column, column+halfWidth)
	}
	return columns
}

func dense(f format) {
	function("dense"+f.name, "func(sums, x []float32, weights []byte, rows, stride, depth int)")
	inputBytes, columns := stripWidth*f.size, stripColumns()
	if f.name == fp8.name {
		columns = consecutive(stripWidth)
	}
	byRows(tileRows, func(rows int) {
		sums, widen := fixedStride(pointer("sums"), stripWidth), f.prepare()
		x, weights, stride, depth := pointer("x"), pointer("weights"), inBytes("stride"), integer("depth")
		ahead := cursor(weights.Offset(denseAhead))
		// pass fetches ahead in proportion to its columns, so that memory stays busy during a second one too.
		pass := func(columns []int, depth reg.Register) {
			t, x, weights := loadTile(sums, rows, columns), newStrided(cursor(x), stride, rows), cursor(weights)
			fetched := denseUnroll * len(columns) * target.lanes * f.size
			countDown(depth, denseUnroll, func() {
				prefetch(ahead, fetched)
				for i := range denseUnroll {
					t.addTerm(x.at, i, f.row(widen, weights.Offset(i*inputBytes)))
				}
				x.advance(denseUnroll)
				advance(weights, denseUnroll*inputBytes)
				advance(ahead, fetched)
			})
			t.store(sums)
		}
		if fits(rows, stripWidth) {
			pass(columns, depth)
			return
		}
		countDown(depth, passDepth, func() {
			pass(columns[:2], atMost(depth, passDepth))
			pass(columns[2:], atMost(depth, passDepth))
			advance(x, passDepth*floatBytes)
			advance(weights, passDepth*inputBytes)
		})
	})
}
