package conformance

import (
	"math"
	"slices"

	"hunch/internal/device"
)

// projection is the arguments of ProjectQKV that belong to a model, with their reference.
type projection struct {
	op   device.ProjectQKV
	name string
	// keysOnly is set if Weight has no query heads. heads then gives zeros for those.
	keysOnly bool
	// These are for the Attend which follows.
	outScale device.Scale
	sinks    bias
	// inputs draws rows of activations, and heads returns their query, key and value heads at the given positions.
	inputs func(rows int) [][]float64
	heads  func(inputs [][]float64, positions []int) [][]bounded
}

func qkvWidth(shape device.CacheShape) int {
	return (shape.QueryHeads + 2*shape.KVHeads) * shape.HeadSize
}

// selection makes every head a signed permutation of some inputs, and does not rotate. What reaches the cache is then
// known exactly, down to the rounding of ties. Keys and values are multiplied by powers of two.
func (s *suite) selection(shape device.CacheShape, keyScale, valueScale float64) projection {
	in, out := max(128, shape.HeadSize), qkvWidth(shape)
	values, factors := make([]float64, out*in), make([]float64, out)
	var picks []int
	for range out / shape.HeadSize {
		picks = append(picks, s.random.Perm(in)[:shape.HeadSize]...)
	}
	for i, picked := range picks {
		factors[i] = float64(2*s.random.IntN(2) - 1)
		if head := i / shape.HeadSize; head >= shape.QueryHeads+shape.KVHeads {
			factors[i] *= valueScale
		} else if head >= shape.QueryHeads {
			factors[i] *= keyScale
		}
		values[i*in+picked] = factors[i]
	}
	matrix, err := s.dev.NewMatrix(device.HostMatrix{
		MatrixShape: dense(in, out, device.F16).MatrixShape, Weights: encode(values, device.F16),
	})
	s.must("NewMatrix", err)
	return projection{
		op:   device.ProjectQKV{Weight: matrix, Frequencies: s.upload(make([]byte, 4*shape.HeadSize/2))},
		name: "selection",
		inputs: func(rows int) [][]float64 {
			return slices.Collect(slices.Chunk(s.normals(rows*in, 1, device.F16), in))
		},
		heads: func(inputs [][]float64, _ []int) [][]bounded {
			heads := make([][]bounded, len(inputs))
			for r, x := range inputs {
				heads[r] = make([]bounded, out)
				for i, picked := range picks {
					heads[r][i].value = factors[i] * x[picked]
				}
			}
			return heads
		},
	}
}

// qkvCase is a projection as models have it. The matrix's Out follows from the shape.
type qkvCase struct {
	matrix                        matrixCase
	shape                         device.CacheShape
	bias, normed, scaled          bool
	keysOnly, normedValues, sinks bool
}

func (s *suite) newProjection(c qkvCase) projection {
	size, queryHeads, kvHeads := c.shape.HeadSize, c.shape.QueryHeads, c.shape.KVHeads
	parts := []int{queryHeads * size, kvHeads * size}
	if c.keysOnly {
		queryHeads, parts = 0, parts[1:]
	}
	c.matrix.Out = (queryHeads + 2*kvHeads) * size
	w := s.newWeights(c.matrix, parts...)
	frequencies := make([]float64, size/2)
	for i := range frequencies {
		frequencies[i] = round(math.Pow(500000, -float64(i)/float64(size/2)), device.F32)
	}
	p := projection{
		op:   device.ProjectQKV{Weight: w.matrix, Frequencies: s.upload(encode(frequencies, device.F32))},
		name: c.matrix.String(), keysOnly: c.keysOnly,
		inputs: func(rows int) [][]float64 { return s.inputs(c.matrix, rows) },
	}
	bias := s.newBias(c.matrix.Out, c.bias)
	if c.bias {
		p.op.Bias, p.name = bias.buffer, p.name+" with bias"
	}
	var scales []device.Scale // of each head
	if c.scaled {
		p.op.QueryScale, p.op.KeyScale, p.op.ValueScale, p.outScale = 0.37, 2.3, 4.9, 0.21
		scales = slices.Concat(slices.Repeat([]device.Scale{p.op.QueryScale}, queryHeads),
			slices.Repeat([]device.Scale{p.op.KeyScale}, kvHeads),
			slices.Repeat([]device.Scale{p.op.ValueScale}, kvHeads))
		p.name += " with scales"
	}
	var queryNorm, keyNorm norm
	if c.normed {
		// Epsilons that are large enough to be told apart.
		queryNorm, keyNorm = s.newNorm(size, 0.01, extras{}), s.newNorm(size, 0.25, extras{})
		p.op.QueryNorm, p.op.KeyNorm, p.name = queryNorm.Norm, keyNorm.Norm, p.name+" with norms"
	}
	valueNorm := s.newNorm(size, 0.09, extras{noNorm: !c.normedValues})
	if p.op.ValueNorm = valueNorm.Norm; c.normedValues {
		p.name += " with normed values"
	}
	if c.sinks {
		p.sinks, p.name = s.newSinks(c.shape.QueryHeads), p.name+" with sinks"
	}
	p.heads = func(inputs [][]float64, positions []int) [][]bounded {
		rows := s.product(inputs, w)
		parallel(len(rows), func(r int) {
			bias.addTo(rows[r])
			for h := range queryHeads + kvHeads {
				head := rows[r][h*size:][:size]
				if c.normed && h < queryHeads {
					copy(head, queryNorm.apply(head))
				} else if c.normed {
					copy(head, keyNorm.apply(head))
				}
				rotate(head, positions[r], frequencies)
			}
			for head := range slices.Chunk(rows[r][(queryHeads+kvHeads)*size:], size) {
				copy(head, valueNorm.apply(head))
			}
			for i, v := range rows[r][:len(scales)*size] {
				rows[r][i] = v.times(bounded{value: float64(scales[i/size])})
			}
			rows[r] = append(make([]bounded, (c.shape.QueryHeads-queryHeads)*size), rows[r]...)
		})
		return rows
	}
	return p
}

func rotate(head []bounded, position int, frequencies []float64) {
	for i, frequency := range frequencies {
		sin, cos := math.Sincos(round(float64(position)*frequency, device.F32))
		x, y := head[i], head[i+len(frequencies)]
		head[i] = x.times(bounded{cos, functionError}).plus(y.times(bounded{-sin, functionError}))
		head[i+len(frequencies)] = y.times(bounded{cos, functionError}).plus(x.times(bounded{sin, functionError}))
	}
}

// testQKV checks queries directly, and keys and values through Attend.
func testQKV(s *suite) {
	fp8, f16 := device.FP8, device.F16
	for i, c := range []qkvCase{
		{matrix: int4(256, 0, 128, f16).exactly(), shape: geometry(8, 1, 128, fp8, fp8)},
		{matrix: int4(96, 0, 32, f16).exactly(), shape: geometry(7, 1, 64, f16, fp8), bias: true},
		{matrix: int4(576, 0, 64, f16), shape: geometry(4, 2, 128, f16, f16), bias: true, normed: true},
		{matrix: dense(160, 0, device.BF16), shape: geometry(9, 3, 64, f16, f16)},
		{matrix: dense(96, 0, f16).exactly(), shape: geometry(2, 2, 64, fp8, fp8), normed: true},
		{matrix: dense(64, 0, device.F32), shape: geometry(3, 1, 128, f16, fp8), bias: true, normed: true},
		{matrix: int4(128, 0, 128, f16).exactly(), shape: geometry(4, 2, 128, fp8, fp8), bias: true, scaled: true},
		{matrix: dense(96, 0, f16), shape: geometry(2, 1, 64, f16, f16), normed: true, scaled: true},
	} {
		a := s.newArena(c.shape, []int{16, 48, 80}[i%3], 128, 0)
		p := a.newAttentionProbe(s.newProjection(c), 0, 320)
		p.run(0, span{0, 1})
		p.run(3, span{0, 6}, span{21, 1}, span{45, 6})
		if !s.short || i < 2 {
			p.run(2, span{0, 70}, span{5, 64})
			p.run(0, span{0, 100}, span{0, 99}, span{3, 101})
		}

		// A long prefix need not be computed: its table names one full block over and over.
		const farPosition = 32000
		if !s.short || i == 4 {
			prefix := a.sequences(span{0, a.BlockTokens})
			p.store(a.batch(0, prefix...))
			far := a.sequences(span{farPosition % a.BlockTokens, 2})[0]
			far.Start = farPosition
			far.Blocks = append(slices.Repeat(prefix[0].Blocks[:1], farPosition/a.BlockTokens), far.Blocks...)
			p.check(a.batch(1, far))
		}
	}
}
