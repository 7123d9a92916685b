package main

import (
	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
)

// denseUnroll inputs go between two branches, and two prefetches.
const denseUnroll = 2

func dense(f format) {
	function("dense"+f.name, "func(sums, x []float32, weights []byte, rows, stride, depth int)")
	inputBytes := stripWidth * f.size
	byRows(tileRows, func(rows int) {
		width := tileWidth(rows)
		sums, weights, stride := pointer("sums"), pointer("weights"), inBytes("stride")
		ahead := cursor(weights.Offset(4096))
		if width < stripWidth {
			// The first pass reads every line of these weights. Fetching the next call's over both passes keeps memory
			// busy during the second too.
			depth := integer("depth")
			asm.IMUL3Q(operand.U32(inputBytes), depth, depth)
			ahead = cursor(weights.Idx(depth, 1))
		}
		passes := asm.GP64()
		asm.MOVQ(immediate(stripWidth), passes)
		countDown(passes, width, func() {
			t := loadTile(fixedStride(sums, stripWidth), rows, width)
			x, w := newStrided(pointer("x"), stride, rows), cursor(weights)
			countDown(integer("depth"), denseUnroll, func() {
				prefetch(ahead, denseUnroll*width*f.size)
				for i := range denseUnroll {
					t.addTerm(x.at, i, w.Offset(i*inputBytes), f)
				}
				x.advance(denseUnroll)
				advance(w, denseUnroll*inputBytes)
				advance(ahead, denseUnroll*width*f.size)
			})
			t.store(fixedStride(sums, stripWidth))
			advance(sums, width*floatBytes)
			advance(weights, width*f.size)
		})
	})
}
