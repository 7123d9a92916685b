package main

import (
	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const (
	offsetBytes   = 8 // of an element of tiles
	scoreUnroll   = 2
	leastHeadSize = 64
	headStep      = 16 // divides every head size
)

// tileAt returns one of a list of tiles.
func tileAt(arena, tiles operand.Mem, index int) operand.Mem {
	at := cursor(arena)
	asm.ADDQ(tiles.Offset(index*offsetBytes), at.Base)
	return at
}

// widest halves a width until its sums fit in registers.
func widest(rows, width int) int {
	for !fits(rows, width) {
		width /= 2
	}
	return width
}

func score(f format) {
	function("score"+f.name, "func(scores, queries []float32, arena []byte, tiles []int, rows, size int)")
	stepBytes := scoreUnroll * tileTokens * f.size
	byRows(tileRows, func(rows int) {
		scores, arena, tiles, left := pointer("scores"), pointer("arena"), pointer("tiles"), length("tiles")
		// Two tiles at once give few rows enough sums to hide the latency of each.
		together, stride, widen := widest(rows, 2*tileTokens)/tileTokens, inBytes("size"), f.prepare()
		countDown(left, together, func() {
			var keys, ahead []operand.Mem
			for i := range together {
				keys, ahead = append(keys, tileAt(arena, tiles, i)), append(ahead, tileAt(arena, tiles, tilesAhead+i))
			}
			if together > 1 { // an odd last tile is taken twice
				asm.CMPQ(left, immediate(1))
				asm.CMOVQEQ(keys[0].Base, keys[1].Base)
			}
			t := newTile(rows, consecutive(together*tileTokens), func(_, _ int) reg.VecVirtual { return zero() })
			queries := newStrided(pointer("queries"), stride, rows)
			countDown(integer("size"), scoreUnroll, func() {
				for input := range scoreUnroll {
					key := func(column int) operand.Mem {
						return keys[column/tileTokens].Offset((input*tileTokens + column%tileTokens) * f.size)
					}
					t.addTerm(queries.at, input, func(columns [2]int) vectorPair {
						return widen([2]operand.Mem{key(columns[0]), key(columns[1])})
					})
				}
				queries.advance(scoreUnroll)
				for i := range together {
					prefetch(ahead[i], stepBytes)
					advance(keys[i], stepBytes)
					advance(ahead[i], stepBytes)
				}
			})
			t.store(fixedStride(scores, spanTokens))
			advance(scores, together*tileTokens*floatBytes)
			advance(tiles, together*offsetBytes)
		})
	})
}

func mix(f format) {
	function("mix"+f.name, "func(sums, weights []float32, arena []byte, tiles []int, rows, size, tokens int)")
	byRows(tileRows, func(rows int) {
		sums, arena, widen := newStrided(pointer("sums"), inBytes("size"), rows), pointer("arena"), f.prepare()
		valueBytes, columnsLeft := integer("size"), integer("size")
		asm.IMUL3Q(operand.U32(f.size), valueBytes, valueBytes)
		pass := func(width int) {
			columns := consecutive(width)
			if len(columns) == 1 { // vectors go in pairs
				columns = []int{0, 0}
			}
			t, weights, tiles := loadTile(sums.at, rows, columns), pointer("weights"), pointer("tiles")
			left := integer("tokens")
			countDown(left, tileTokens, func() {
				values, ahead := tileAt(arena, tiles, 0), tileAt(arena, tiles, tilesAhead)
				countDown(atMost(left, tileTokens), 1, func() {
					t.addTerm(fixedStride(weights, spanTokens), 0, f.row(widen, values))
					prefetch(ahead, width*f.size)
					advance(weights, floatBytes)
					asm.ADDQ(valueBytes, ahead.Base)
					asm.ADDQ(valueBytes, values.Base)
				})
				advance(tiles, offsetBytes)
			})
			t.store(sums.at)
			sums.advance(width)
			advance(arena, width*f.size)
		}
		for width := widest(rows, leastHeadSize); width >= headStep; width /= 2 {
			whileLeft(columnsLeft, width, func() { pass(width) })
		}
	})
}
