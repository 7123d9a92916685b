package model

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/x448/float16"

	"hunch/internal/checkpoint"
	"hunch/internal/device"
)

// Dummy is random weights, for measuring speed without a checkpoint. They are not zero, because a GPU draws less
// power and runs faster on zeros. Every matrix has mean 0 and variance 1/inputs, so each block adds about as much to
// the residual stream as the one before, and any depth stays finite.
func Dummy(seed uint64) Source { return dummySource(seed) }

type dummySource uint64

func (seed dummySource) open(v inventory) (reader, error) {
	for _, m := range v.matrices {
		for i := range m.parts {
			m.parts[i].MatrixShape = m.converted(m.parts[i].MatrixShape) // random either way, and ready at once
		}
	}
	if slices.ContainsFunc(v.matrices, func(m matrixParameter) bool { return m.stack != nil }) {
		return routedRandom{Random: NewRandom(uint64(seed)), tiedTable: v.aliases[headModule]}, nil
	}
	return NewRandom(uint64(seed)), nil
}

// Random draws the weights of [Dummy]. They are read-only windows at random offsets of a few pools: drawing 40 GB would
// take minutes.
type Random struct {
	random *rand.Rand
	pools  map[poolKey][]byte
}

// NewRandom returns a generator whose matrices depend only on the seed and the shapes asked for.
func NewRandom(seed uint64) *Random {
	return &Random{random: rand.New(rand.NewPCG(seed, 0)), pools: map[poolKey][]byte{}}
}

// poolKey names a distribution. The fields that do not affect it are zero.
type poolKey struct {
	content poolContent
	element device.DType
	inputs  int
}

type poolContent int

const (
	denseWeights poolContent = iota
	packedWeights
	packedZeros
	packedScales
	fp8Weights
	fp8Scales
	fp4Scales
)

const (
	wordBytes = 4
	// poolWords is the period with which a larger pool repeats, and the number of offsets that windows have. It is
	// prime, so rows of a matrix do not repeat.
	poolWords = 1_048_573
	// nibbleDeviation is that of a uniform nibble less a zero of 7 or 8: √(255/12 + 1/4).
	nibbleDeviation = 4.637
	// fp8Deviation puts the largest of normal weights near FP8's largest value, as a quantiser does.
	fp8Deviation = 100
	// fp4Deviation is that of the sixteen values.
	fp4Deviation = 2.926
)

func (r *Random) matrix(part matrixPart, shard checkpoint.Shard) ([]device.HostMatrix, error) {
	return r.damped(part, shard, 1), nil
}

// damped divides the weights by a factor.
func (r *Random) damped(part matrixPart, shard checkpoint.Shard, damping int) []device.HostMatrix {
	if part.vocabulary {
		return r.drawParts(part.share(shard), damping)
	}
	return []device.HostMatrix{r.draw(part.share(shard), damping)}
}

// Parts draws a matrix as parts for NewMatrix, so that no pool has to be as large as a vocabulary.
func (r *Random) Parts(shape device.MatrixShape) []device.HostMatrix { return r.drawParts(shape, 1) }

func (r *Random) drawParts(shape device.MatrixShape, damping int) []device.HostMatrix {
	const partOutputs = 2048
	var parts []device.HostMatrix
	for left := shape.Out; left > 0; left -= shape.Out {
		shape.Out = min(left, partOutputs)
		parts = append(parts, r.draw(shape, damping))
	}
	return parts
}

// Matrix draws a matrix in one piece.
func (r *Random) Matrix(shape device.MatrixShape) device.HostMatrix { return r.draw(shape, 1) }

func (r *Random) draw(shape device.MatrixShape, damping int) device.HostMatrix {
	m, inputs := device.HostMatrix{MatrixShape: shape}, shape.In*damping*damping
	switch weights, zeros, scales := m.HostBytes(); {
	case m.Int4():
		m.Weights = r.window(poolKey{content: packedWeights}, weights)
		m.Zeros = r.window(poolKey{content: packedZeros}, zeros)
		m.Scales = r.window(poolKey{packedScales, m.Type, inputs}, scales)
	case m.Type == device.FP4:
		m.Weights = r.window(poolKey{content: packedWeights}, weights)
		m.Scales = r.window(poolKey{content: fp4Scales, inputs: inputs}, scales)
	case m.Quantised():
		m.Weights = r.window(poolKey{content: fp8Weights}, weights)
		m.Scales = r.window(poolKey{fp8Scales, device.F32, inputs}, scales)
	default:
		m.Weights = r.window(poolKey{denseWeights, m.Type, inputs}, weights)
	}
	if m.Reordered {
		m.Order = randomOrder(m.In)
	}
	return m
}

// randomOrder depends only on the number of inputs, because the parts of a matrix must agree.
func randomOrder(inputs int) []int32 {
	order := make([]int32, inputs)
	for i, input := range rand.New(rand.NewPCG(uint64(inputs), 0)).Perm(inputs) {
		order[i] = int32(input)
	}
	return order
}

func (r *Random) window(key poolKey, size int) []byte {
	period := min(size/wordBytes+1, poolWords) * wordBytes // a small model draws no more than it uses
	pool := r.pools[key]
	if len(pool) < period+size {
		pool = make([]byte, 0, period+size+wordBytes)
		for len(pool) < period+size && len(pool) < poolWords*wordBytes {
			pool = binary.LittleEndian.AppendUint32(pool, r.word(key))
		}
		for len(pool) < period+size {
			pool = append(pool, pool[:min(len(pool), period+size-len(pool))]...)
		}
		r.pools[key] = pool
	}
	return pool[r.random.IntN(period/wordBytes)*wordBytes:][:size]
}

// word draws four bytes of a pool.
func (r *Random) word(key poolKey) uint32 {
	switch {
	case key.content == packedWeights:
		return r.random.Uint32()
	case key.content == packedZeros:
		return 0x77777777 + r.random.Uint32()&0x11111111
	case key.content == fp8Weights:
		var word uint32
		for range wordBytes {
			word = word<<8 | uint32(device.ToFP8(fp8Deviation*float32(r.random.NormFloat64())))
		}
		return word
	case key.content == fp4Scales: // the nearest power of two
		return 0x01010101 * uint32(127-math.Round(math.Log2(fp4Deviation*math.Sqrt(float64(key.inputs)))))
	case key.element == device.F32:
		return math.Float32bits(r.value(key))
	case key.element == device.BF16:
		return math.Float32bits(r.value(key))>>16 | math.Float32bits(r.value(key))&0xffff0000
	default:
		low, high := float16.Fromfloat32(r.value(key)), float16.Fromfloat32(r.value(key))
		return uint32(low.Bits()) | uint32(high.Bits())<<16
	}
}

// value draws a scale or a dense weight. Magnitudes stay near the deviation, so none rounds to zero.
func (r *Random) value(key poolKey) float32 {
	magnitude := r.nearOne() / float32(math.Sqrt(float64(key.inputs)))
	switch key.content {
	case packedScales:
		return magnitude / nibbleDeviation
	case fp8Scales:
		return magnitude / fp8Deviation
	default:
		return r.sign() * magnitude
	}
}

func (r *Random) nearOne() float32 { return 0.75 + r.random.Float32()/2 }

func (r *Random) sign() float32 { return float32(2*r.random.IntN(2) - 1) }

func (r *Random) vector(part vectorPart, shard checkpoint.Shard) ([]float32, error) {
	size := part.elements()
	if part.split == byOutputs {
		size /= shard.Size
	}
	values := make([]float32, size)
	for i := range values {
		values[i] = r.nearOne() - part.offset
		if strings.HasSuffix(part.tensor, "bias") {
			values[i] *= r.sign() / 8
		}
	}
	return values, nil
}

func (r *Random) release() {}

// close returns the pools, which are as large as the largest matrix, before another model draws its own.
func (r *Random) close() error {
	r.pools = nil
	debug.FreeOSMemory()
	return nil
}
