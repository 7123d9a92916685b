package model

import (
	"encoding/binary"
	"slices"

	"hunch/internal/device"
)

// pick makes a part of some of a stored module's outputs, in any order. The zero value is the module as it is.
type pick struct {
	// The module has so many outputs, and the part's output i is its source(i).
	stored int
	source func(output int) int
}

// cut divides a module into parts of the given widths, which take turns in it for some rounds.
func (p matrixPart) cut(rounds int, widths ...int) (parts []matrixPart) {
	if p.Out = widths[0]; len(widths) == 1 {
		return []matrixPart{p}
	}
	stored := 0
	for _, width := range widths {
		stored += width
	}
	before := 0
	for _, width := range widths {
		first, turn := before/rounds, width/rounds
		p.Out, p.pick = width, pick{stored, func(i int) int { return i/turn*(stored/rounds) + first + i%turn }}
		parts, before = append(parts, p), before+width
	}
	return parts
}

// shuffled puts the outputs of each of the part's heads in an order.
func (p matrixPart) shuffled(order []int) matrixPart {
	inner := p.pick
	if inner.source == nil {
		inner = pick{p.Out, func(i int) int { return i }}
	}
	p.pick = pick{inner.stored, func(i int) int { return inner.source(i - i%len(order) + order[i%len(order)]) }}
	return p
}

// unpicked is the whole module of a part that has a pick.
func (p matrixPart) unpicked() matrixPart {
	p.Out, p.pick = p.pick.stored, pick{}
	return p
}

// of copies the first outputs of the pick from the whole module, in its format.
func (p pick) of(whole device.HostMatrix, outputs int) device.HostMatrix {
	sources := make([]int, outputs)
	for i := range sources {
		sources[i] = p.source(i)
	}
	// elements takes data [any, stored outputs, size].
	elements := func(data []byte, size int) []byte {
		picked := make([]byte, 0, len(data)/p.stored*outputs)
		for row := range slices.Chunk(data, p.stored*size) {
			for _, source := range sources {
				picked = append(picked, row[source*size:][:size]...)
			}
		}
		return picked
	}
	m := whole
	if m.Out = outputs; m.Int4() {
		m.Weights, m.Zeros = pickNibbles(m.Weights, p.stored, sources), pickNibbles(m.Zeros, p.stored, sources)
		m.Scales = elements(m.Scales, m.Type.Size())
	} else {
		m.Weights, m.Scales = elements(m.Weights, m.In*m.Type.Size()), elements(m.Scales, device.F32.Size())
	}
	return m
}

// pickNibbles takes rows of so many outputs in AWQ's packing. Most words move whole.
func pickNibbles(data []byte, stored int, sources []int) []byte {
	var shifts [wordNibbles]int
	for nibble, output := range nibbleOutputs {
		shifts[output] = 4 * nibble
	}
	whole := slices.Repeat([]bool{true}, len(sources)/wordNibbles)
	for i, source := range sources {
		if offset := i % wordNibbles; source != sources[i-offset]/wordNibbles*wordNibbles+offset {
			whole[i/wordNibbles] = false
		}
	}
	picked := make([]byte, 0, len(data)/(stored/2)*len(sources)/2)
	for row := range slices.Chunk(data, stored/2) {
		wordOf := func(output int) uint32 { return binary.LittleEndian.Uint32(row[output/wordNibbles*wordBytes:]) }
		for w := range whole {
			word := wordOf(sources[w*wordNibbles])
			for i := 0; !whole[w] && i < wordNibbles; i++ {
				source := sources[w*wordNibbles+i]
				level := wordOf(source) >> shifts[source%wordNibbles] & largestLevel
				word = word&^(largestLevel<<shifts[i]) | level<<shifts[i]
			}
			picked = binary.LittleEndian.AppendUint32(picked, word)
		}
	}
	return picked
}
