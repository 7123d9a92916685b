package conformance

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"hunch/internal/device"
)

// matrixCase describes random weights whose products with unit inputs are of about unit size.
type matrixCase struct {
	device.MatrixShape
	// exact draws weights and inputs from small multiples of a power of two, so that every partial sum in any order is
	// an F32. The worst-case bound of a long sum could hide a lost term; with these the bound is 0.
	exact bool
	// sparse leaves most quantised weights 0, so that a sum has few terms and shows how each input was rounded.
	sparse bool
	// extreme spreads the outputs' int4 scales over 2¹⁶, and gives the first output the largest sum that there can be.
	extreme bool
	// rounded says that the batches have enough rows for FP8Inputs to act.
	rounded bool
}

func dense(in, out int, t device.DType) matrixCase {
	return matrixCase{MatrixShape: device.MatrixShape{In: in, Out: out, Type: t}}
}

func int4(in, out, group int, scales device.DType) matrixCase {
	return matrixCase{MatrixShape: device.MatrixShape{In: in, Out: out, Type: scales, Group: group}}
}

func (c matrixCase) exactly() matrixCase {
	c.exact = true
	return c
}

func (c matrixCase) reordered() matrixCase {
	c.Reordered = true
	return c
}

func (c matrixCase) String() string {
	if c.Reordered {
		c.Reordered = false
		return "reordered " + c.String()
	}
	if c.FP8Inputs {
		c.FP8Inputs = false
		return fmt.Sprintf("%v with FP8 inputs (rounded %t, exact %t, sparse %t)",
			c.String(), c.rounded, c.exact, c.sparse)
	}
	if c.Int4() {
		return fmt.Sprintf("int4/%d %v %d→%d", c.Group, c.Type, c.In, c.Out)
	}
	if c.Quantised() {
		return fmt.Sprintf("%v/%d %d→%d", c.Type, c.Group, c.In, c.Out)
	}
	return fmt.Sprintf("%v %d→%d", c.Type, c.In, c.Out)
}

// weights is a device matrix with the host's copy of it.
type weights struct {
	matrixCase
	matrix device.Matrix
	values [][]float64 // [Out][In]
	scales [][]float64 // [Out][In/Group], if quantised
	order  []int32
}

// newWeights joins parts of the given widths and a last one that takes the remaining outputs.
func (s *suite) newWeights(c matrixCase, widths ...int) weights {
	last := c.Out
	for _, width := range widths {
		last -= width
	}
	return s.assemble(c, append(slices.Clone(widths), last), s.dev.NewMatrix)
}

func (s *suite) newGatedWeights(c matrixCase) weights {
	return s.assemble(c, []int{c.Out / 2, c.Out / 2}, func(parts ...device.HostMatrix) (device.Matrix, error) {
		return s.dev.NewGatedMatrix(parts[0], parts[1])
	})
}

func (s *suite) assemble(c matrixCase, widths []int, join func(...device.HostMatrix) (device.Matrix, error)) weights {
	w := weights{matrixCase: c}
	parts := make([]device.HostMatrix, len(widths))
	var order []int32
	if c.Reordered {
		order = firstBlocks(c.In)
		s.random.Shuffle(c.In, func(i, j int) { order[i], order[j] = order[j], order[i] })
	}
	for i, width := range widths {
		part, draw := c, s.randomDense
		part.Out = width
		switch {
		case c.Int4():
			draw = s.randomInt4
		case c.Type == device.FP4:
			draw = s.randomFP4
		case c.Quantised():
			draw = s.randomFP8
		}
		host, values := draw(part)
		w.scales = append(w.scales, scalesByOutput(host)...)
		host.Weights, host.Zeros, host.Scales = unaligned(host.Weights), unaligned(host.Zeros), unaligned(host.Scales)
		host.Order = order
		parts[i] = host
		w.values = slices.AppendSeq(w.values, slices.Chunk(values, c.In))
	}
	w.order = slices.Clone(order)
	for _, output := range w.values {
		stored := slices.Clone(output[:len(order)])
		for i, activation := range order {
			output[activation] = stored[i]
		}
	}
	var err error
	w.matrix, err = join(parts...)
	s.must(c.String(), err)
	if got := w.matrix.Shape(); got.In != c.In || got.Out != c.Out || got.Group != c.Group ||
		got.Reordered != c.Reordered {
		s.fail(c.String(), fmt.Sprintf("Shape is %+v", got))
	}
	// The device must have taken a copy.
	for _, part := range parts {
		clear(part.Weights)
		clear(part.Zeros)
		clear(part.Scales)
		clear(part.Order)
	}
	return w
}

func scalesByOutput(m device.HostMatrix) (scales [][]float64) {
	if !m.Quantised() || m.Type == device.FP4 {
		return nil
	}
	t := m.Type
	if !m.Int4() {
		t = device.F32
	}
	scales = make([][]float64, m.Out)
	for i := range m.In / m.Group * m.Out {
		scales[i%m.Out] = append(scales[i%m.Out], decode(m.Scales, i, t))
	}
	return scales
}

// unaligned moves data to an odd address, as a tensor in a mapped file may have.
func unaligned(data []byte) []byte {
	return append(make([]byte, 1, len(data)+1), data...)[1:]
}

// step is the power of two that the weights of an exact matrix are multiples of.
func (c matrixCase) step() float64 {
	return math.Exp2(-math.Ceil(math.Log2(16 * math.Sqrt(float64(c.In)))))
}

func (s *suite) randomDense(c matrixCase) (device.HostMatrix, []float64) {
	values, step := make([]float64, c.Out*c.In), c.step()
	for i := range values {
		if c.exact {
			values[i] = float64(s.random.IntN(65)-32) * step
		} else {
			values[i] = round(s.random.NormFloat64()*16*step, c.Type)
		}
	}
	return device.HostMatrix{MatrixShape: c.MatrixShape, Weights: encode(values, c.Type)}, values
}

func (s *suite) randomInt4(c matrixCase) (device.HostMatrix, []float64) {
	groups, step := c.In/c.Group, c.step()
	scales := make([]float64, groups*c.Out)
	for i := range scales {
		switch {
		case c.exact:
			scales[i] = float64(1+s.random.IntN(4)) * step
		case c.extreme:
			scales[i] = round(math.Ldexp(1.09*step, 8-i%c.Out%17), c.Type)
		default:
			scales[i] = round((1+3*s.random.Float64())*step, c.Type)
		}
	}
	host := device.HostMatrix{
		MatrixShape: c.MatrixShape,
		Weights:     s.randomBytes(c.In * c.Out / 2),
		Zeros:       s.randomBytes(groups * c.Out / 2),
		Scales:      encode(scales, c.Type),
	}
	for i := 0; c.sparse && i < len(host.Weights); i++ {
		if rowBytes := c.Out / 2; !s.keepsWeight() {
			host.Weights[i] = host.Zeros[i/rowBytes/c.Group*rowBytes+i%rowBytes]
		}
	}
	for row := 0; c.extreme && row < c.In; row++ {
		host.Weights[row*c.Out/2] |= 15
		host.Zeros[row/c.Group*c.Out/2] &^= 15
	}
	values := make([]float64, c.Out*c.In)
	parallel(c.Out, func(out int) {
		place := slices.Index([]int{0, 2, 4, 6, 1, 3, 5, 7}, out%8)
		nibble := func(words []byte, row int) float64 {
			return float64(binary.LittleEndian.Uint32(words[(row*c.Out/8+out/8)*4:]) >> (4 * place) & 15)
		}
		for in := range c.In {
			group := in / c.Group
			values[out*c.In+in] = (nibble(host.Weights, in) - nibble(host.Zeros, group)) * scales[group*c.Out+out]
		}
	})
	return host, values
}

func (s *suite) randomBytes(n int) []byte {
	data := make([]byte, n)
	for i := range data {
		data[i] = byte(s.random.Uint32())
	}
	return data
}

// inputs returns rows of activations for a matrix.
func (s *suite) inputs(c matrixCase, rows int) [][]float64 {
	inputs := make([][]float64, rows)
	for r := range inputs {
		if c.rounded {
			inputs[r] = s.inputsToRound(c, r%distinctRows)
			continue
		}
		inputs[r] = s.normals(c.In, 1, s.activation)
		if c.exact {
			// At most 12 quarters times 60 steps: sums of up to 23,000 terms stay below 2²⁴ units.
			for i, v := range inputs[r] {
				inputs[r][i] = max(-3, min(3, math.Round(4*v)/4))
			}
		}
	}
	return inputs
}

// weightError is how far a back end may move a weight: a share of its size, and an absolute amount.
func (s *suite) weightError(c matrixCase) (relative, absolute float64) {
	switch {
	case c.exact, c.Type == device.FP4:
		return 0, 0
	case s.activation == device.F32:
		return singleUnit, 0
	case c.Type == device.FP8:
		return 2*halfUnit + halfUnit*halfUnit, halfFloor
	case c.Int4() && c.Type == device.F32:
		// Once for the scale and once for the product. The scales in use are normal F16 numbers.
		return 2*halfUnit + halfUnit*halfUnit, 0
	case c.Int4():
		return halfUnit, 0
	case c.Type == device.F16:
		return 0, 0
	}
	return halfUnit, halfFloor
}

// product returns inputs × w as [row][Out].
func (s *suite) product(inputs [][]float64, w weights) [][]bounded {
	if w.rounded {
		return s.roundedProduct(inputs, w)
	}
	relative, absolute := s.weightError(w.matrixCase)
	if !w.exact {
		// In any order, a term passes through one product and fewer than In additions.
		relative += float64(w.In+1) * singleUnit
	}
	sums, lengths := make([][]bounded, len(inputs)), make([]float64, len(inputs))
	for r, x := range inputs {
		sums[r], lengths[r] = make([]bounded, w.Out), length(x)
	}
	const outputsAtOnce = 16
	parallel((w.Out+outputsAtOnce-1)/outputsAtOnce, func(i int) {
		for out := i * outputsAtOnce; out < min(w.Out, (i+1)*outputsAtOnce); out++ {
			// By Cauchy-Schwarz, the terms' errors sum to at most the product of two lengths.
			errorLength := relative*length(w.values[out]) + absolute*math.Sqrt(float64(w.In))
			for r, x := range inputs {
				sums[r][out] = bounded{dot(x, w.values[out]), lengths[r] * errorLength}
			}
		}
	})
	return sums
}
