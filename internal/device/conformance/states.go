package conformance

import (
	"fmt"
	"math"
	"slices"

	"hunch/internal/device"
)

func testStates(s *suite) {
	counts := pick(s, []int{1, 2, 6, 17, 64, 130, limits.LogitRows}, []int{1, 6, 130})
	for _, c := range []extendCase{
		{matrix: dense(96, 160, device.F32)},
		{matrix: dense(160, 64, device.BF16), normsInput: true, normBias: true},
		{matrix: dense(64, 64, device.F16), inScale: 0.79, tableScale: 5.3, normBias: true},
		{matrix: int4(256, 96, 128, device.F16), inScale: 1.7, normsInput: true},
		{
			matrix:  dense(pick(s, 4096, 512), pick(s, 1056, 288), device.F16).exactly(),
			inScale: 0.56, tableScale: 23, normsInput: true, normBias: true,
		},
	} {
		s.tryExtend(c, counts)
	}
}

type extendCase struct {
	matrix               matrixCase
	inScale, tableScale  device.Scale
	normsInput, normBias bool
}

func (s *suite) tryExtend(c extendCase, counts []int) {
	const vocabulary = 43
	width, tableType := c.matrix.Out, c.matrix.Type
	if tableType == device.FP8 {
		tableType = device.F16
	}
	w, table := s.newWeights(c.matrix), s.newWeights(dense(width, vocabulary, tableType))
	n := s.newNorm(width, 0.01, extras{normBias: c.normBias})
	// Row 1 is so small that epsilon decides its norm, and row 2 so large that its sums overflow F16.
	inputs := s.inputs(c.matrix, distinctRows)
	for i := range c.matrix.In {
		inputs[1][i] *= 0x1p-4
		inputs[1][i], inputs[2][i] = round(inputs[1][i], s.activation), math.Copysign(0x1p14, w.values[0][i])
	}
	sums := s.scaledProduct(c, inputs, w, n.Epsilon)
	ids := append(firstBlocks(vocabulary), vocabulary, device.Invalid, math.MaxInt32, math.MinInt32)
	slices.Reverse(ids)
	in, out := s.newTable(len(inputs), c.matrix.In, s.activation), s.newTable(slices.Max(counts), width, s.activation)
	in.fill(len(inputs), encodeRows(inputs, s.activation)...)
	op := device.Extend{
		In: in.buffer, Tokens: s.upload(device.Bytes(ids)), Weight: w.matrix, Table: table.matrix,
		InScale: c.inScale, TableScale: c.tableScale, NormsInput: c.normsInput, Norm: n.Norm, Out: out.buffer,
	}

	relative, absolute := s.weightError(table.matrixCase)
	tableScale := bounded{value: float64(c.tableScale.Factor())}
	for _, count := range counts {
		op.Rows, op.Slots = make([]int32, count), make([]int32, count)
		for i := range count {
			op.Rows[i], op.Slots[i] = s.random.Int32N(distinctRows), s.random.Int32N(int32(len(ids)))
		}
		want := make([][]bounded, count)
		parallel(count, func(i int) {
			id, state := ids[op.Slots[i]], slices.Clone(sums[op.Rows[i]])
			if id < 0 || id >= vocabulary {
				id = 0
			}
			for j, v := range table.values[id] {
				state[j] = state[j].plus(bounded{v, absolute}.within(relative).times(tableScale))
			}
			for _, v := range n.apply(state) {
				want[i] = append(want[i], gelu(v).as(s.activation))
			}
		})
		out.fill(count)
		s.dev.Extend(op)
		clear(op.Rows) // the device must have taken copies
		clear(op.Slots)
		out.expect(fmt.Sprintf("Extend %v, scales %g and %g, NormsInput %t%v, %d rows", c.matrix, c.inScale,
			c.tableScale, c.normsInput, extras{normBias: c.normBias}, count), count, want)
	}
}

// scaledProduct is s × x × Weight. A back end may scale the sums, or the inputs and round them to activations.
func (s *suite) scaledProduct(c extendCase, inputs [][]float64, w weights, epsilon float32) [][]bounded {
	sums := s.product(inputs, w)
	parallel(len(inputs), func(r int) {
		scale, x := bounded{value: float64(c.inScale.Factor())}, make([]bounded, w.In)
		for i, v := range inputs[r] {
			x[i].value = v
		}
		if c.normsInput {
			scale = scale.times(inverseRoot(x, epsilon))
		}
		rounding := make([]float64, w.In)
		for i, v := range inputs[r] {
			// Scaled inputs are no longer exact, so their sum has the error of any other.
			rounding[i] = bounded{value: v * scale.value}.as(s.activation).within(float64(w.In) * singleUnit).bound
		}
		roundingLength := length(rounding)
		for out, sum := range sums[r] {
			sums[r][out] = sum.times(scale)
			sums[r][out].bound += roundingLength * length(w.values[out])
		}
	})
	return sums
}

func gelu(x bounded) bounded {
	const steepest = 1.13
	// The error of erf is absolute, so it does not shrink with the result in the negative tail.
	return bounded{x.value * math.Erfc(-x.value/math.Sqrt2) / 2, steepest*x.bound + functionError*x.reach()}
}
