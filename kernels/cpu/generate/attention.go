package main

import (
	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const (
	offsetBytes = 8 // of an element of tiles
	scoreUnroll = 2
)

// tileAt returns the tile whose offset from arena is in memory.
func tileAt(arena, offset operand.Mem) operand.Mem {
	at := cursor(arena)
	asm.ADDQ(offset, at.Base)
	return at
}

func score(f format) {
	function("score"+f.name, "func(scores, queries []float32, arena []byte, tiles []int, rows, size int)")
	stepBytes := scoreUnroll * tileTokens * f.size
	byRows(tileRows, func(rows int) {
		scores, arena, tiles, stride := pointer("scores"), pointer("arena"), pointer("tiles"), inBytes("size")
		left := length("tiles")
		countDown(left, 1, func() {
			// Tiles are scattered, so the processor cannot guess the next. Its keys are followed by its values.
			next := cursor(tiles.Offset(offsetBytes))
			asm.CMPQ(left, immediate(1))
			asm.CMOVQEQ(tiles.Base, next.Base)
			keys, ahead := tileAt(arena, tiles), tileAt(arena, next)

			t := newTile(rows, tileTokens, func(_, _ int) reg.VecVirtual { return zero() })
			queries := newStrided(pointer("queries"), stride, rows)
			countDown(integer("size"), scoreUnroll, func() {
				prefetch(ahead, 2*stepBytes)
				for i := range scoreUnroll {
					t.addTerm(queries.at, i, keys.Offset(i*tileTokens*f.size), f)
				}
				queries.advance(scoreUnroll)
				advance(keys, stepBytes)
				advance(ahead, 2*stepBytes)
			})
			t.store(fixedStride(scores, spanTokens))
			advance(scores, tileTokens*floatBytes)
			advance(tiles, offsetBytes)
		})
	})
}

func mix(f format) {
	function("mix"+f.name, "func(sums, weights []float32, arena []byte, tiles []int, rows, size, tokens int)")
	byRows(tileRows, func(rows int) {
		width := tileWidth(rows)
		sums, arena, valueBytes := newStrided(pointer("sums"), inBytes("size"), rows), pointer("arena"), integer("size")
		asm.IMUL3Q(operand.U32(f.size), valueBytes, valueBytes)
		countDown(integer("size"), width, func() {
			t, weights, tiles := loadTile(sums.at, rows, width), pointer("weights"), pointer("tiles")
			left := integer("tokens")
			countDown(left, tileTokens, func() {
				values := tileAt(arena, tiles)
				countDown(atMost(left, tileTokens), 1, func() {
					t.addTerm(fixedStride(weights, spanTokens), 0, values, f)
					advance(weights, floatBytes)
					asm.ADDQ(valueBytes, values.Base)
				})
				advance(tiles, offsetBytes)
			})
			t.store(sums.at)
			sums.advance(width)
			advance(arena, width*f.size)
		})
	})
}

func atMost(n reg.Register, limit int) reg.Register {
	least := asm.GP64()
	asm.MOVQ(immediate(limit), least)
	asm.CMPQ(n, least)
	asm.CMOVQLT(n, least)
	return least
}
