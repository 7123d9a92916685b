package model

import (
	"encoding/binary"
	"math"

	"hunch/internal/device"
)

// Packing is how a quantiser lays out a module of K inputs, N outputs and G groups. Words are int32 unless noted, and
// hold neighbours along the axis that is divided by 8, lowest nibble first.
//
//	              weights      zeros          scales
//	AWQ           [K, N/8]     [G, N/8]       [G, N]     nibbles in the order of nibbleOutputs
//	AWQGEMV       [N, K/8]     [N, P/8]       [N, P]     P is G, padded
//	AWQGEMVFast   [N/4, K]     [P, N]         [P, N]     int16, interleaved; zeros are floats, −zero × scale
//	GPTQ          [K/8, N]     [G, N/8]       [G, N]     zeros less 1, except in GPTQv2
//	Compressed    [N, K/8]     [N/8, G]       [N, G]     CompressedSymmetric stores no zeros: all are 8
//
// Devices take the first, and loading repacks the others.
type Packing int

// The packings.
const (
	AWQ Packing = iota
	AWQGEMV
	AWQGEMVFast
	GPTQ
	GPTQv2
	Compressed
	CompressedSymmetric
)

// packedNames are the endings of a module's tensors. groups, where it is stored, names the group of each input.
type packedNames struct{ weights, zeros, scales, groups string }

func (p Packing) names() packedNames {
	switch p {
	case GPTQ, GPTQv2:
		return packedNames{".qweight", ".qzeros", ".scales", ".g_idx"}
	case Compressed, CompressedSymmetric:
		return packedNames{".weight_packed", ".weight_zero_point", ".weight_scale", ".weight_g_idx"}
	default:
		return packedNames{".qweight", ".qzeros", ".scales", ""}
	}
}

// tensors lists a module's weights, and then its zeros and scales, its scales or its projection.
func (p matrixPart) tensors() []storedTensor {
	if p.weave.step > 0 {
		return p.wovenTensors()
	}
	if p.projection != nil {
		return []storedTensor{{p.module + ".weight", anyFloat, []int{p.Out, p.projection.width}}, p.projection.stored()}
	}
	if p.Type == device.FP8 {
		return []storedTensor{{p.module + ".weight", fp8Element, []int{p.Out, p.In}}, p.scales}
	}
	if !p.Int4() {
		return []storedTensor{{p.module + ".weight", anyFloat, []int{p.Out, p.In}}}
	}
	names := p.packing.names()
	weights := storedTensor{name: p.module + names.weights, element: "I32"}
	zeros := storedTensor{name: p.module + names.zeros, element: "I32"}
	scales := storedTensor{name: p.module + names.scales, element: anyFloat}
	k, n, g, padded := p.In, p.Out, p.In/p.Group, paddedGroups(p.MatrixShape)
	switch p.packing {
	case AWQ:
		weights.shape, zeros.shape, scales.shape = []int{k, n / 8}, []int{g, n / 8}, []int{g, n}
	case AWQGEMV:
		weights.shape, zeros.shape, scales.shape = []int{n, k / 8}, []int{n, padded / 8}, []int{n, padded}
	case AWQGEMVFast:
		weights.shape, zeros.shape, scales.shape = []int{n / 4, k}, []int{padded, n}, []int{padded, n}
		weights.element, zeros.element = "I16", "F16"
	case GPTQ, GPTQv2:
		weights.shape, zeros.shape, scales.shape = []int{k / 8, n}, []int{g, n / 8}, []int{g, n}
	case Compressed:
		weights.shape, zeros.shape, scales.shape = []int{n, k / 8}, []int{n / 8, g}, []int{n, g}
	case CompressedSymmetric:
		weights.shape, zeros.name, scales.shape = []int{n, k / 8}, "", []int{n, g}
	}
	return []storedTensor{weights, zeros, scales}
}

// paddedGroups is the groups of the GEMV versions: enough whole words of zeros for a multiple of 1,024 inputs.
func paddedGroups(s device.MatrixShape) int {
	step := wordNibbles * max(128/s.Group, 1)
	return (s.In/s.Group + step - 1) / step * step
}

// AWQGEMVFast stores fastRun inputs of each of fastOutputs outputs in turn.
const fastRun, fastOutputs = 64, 4

// layout locates the numbers of a stored matrix.
type layout struct {
	// The weights from 8 inputs to one output are word outputWord(output) + inputWord(first input / 8).
	outputWord, inputWord func(int) int
	// input is the one that such a position stands for.
	input func(position int) int
	zero  func(group, output int) uint32
	// A scale is element group × groupStride + output × outputStride.
	groupStride, outputStride int
}

func (p Packing) layout(m device.HostMatrix) layout {
	groups, padded := m.In/m.Group, paddedGroups(m.MatrixShape)
	word := func(i int) uint32 { return binary.LittleEndian.Uint32(m.Zeros[wordBytes*i:]) }
	nibble := func(word uint32, i int) uint32 { return word >> (4 * (i % wordNibbles)) & largestLevel }
	same := func(i int) int { return i }
	l := layout{outputWord: func(n int) int { return n * m.In / 8 }, inputWord: same, input: same}

	switch p {
	case AWQGEMV:
		l.groupStride, l.outputStride = 1, padded
		l.zero = func(g, n int) uint32 { return nibble(word((n*padded+g)/8), g) }
	case AWQGEMVFast:
		const runWords = fastRun / wordNibbles
		l.outputWord = func(n int) int { return n/fastOutputs*fastOutputs*m.In/8 + n%fastOutputs*runWords }
		l.inputWord = func(w int) int { return w/runWords*runWords*fastOutputs + w%runWords }
		l.input = func(i int) int { return i&^31 + i%4*8 + i/8%4*2 + i/4%2 } // as tensor cores take 32 inputs
		l.groupStride, l.outputStride = m.Out, 1
		l.zero = func(g, n int) uint32 {
			zero := -floatAt(m.Zeros, device.F16, g*m.Out+n) / floatAt(m.Scales, m.Type, g*m.Out+n)
			return uint32(min(max(int(math.Round(float64(zero))), 0), largestLevel))
		}
	case GPTQ, GPTQv2:
		// GPTQModel subtracts from whole words, so a zero of 0 borrows from its neighbour. Adding likewise returns it.
		ones := map[Packing]uint32{GPTQ: 0x11111111}[p]
		l.outputWord, l.inputWord = same, func(w int) int { return w * m.Out }
		l.groupStride, l.outputStride = m.Out, 1
		l.zero = func(g, n int) uint32 { return nibble(word((g*m.Out+n)/8)+ones, n) }
	case Compressed:
		l.groupStride, l.outputStride = 1, groups
		l.zero = func(g, n int) uint32 { return nibble(word(n/8*groups+g), n) }
	default:
		l.groupStride, l.outputStride = 1, groups
		l.zero = func(_, _ int) uint32 { return 8 }
	}
	return l
}
