package conformance

import (
	"encoding/binary"
	"math"

	"github.com/x448/float16"

	"hunch/internal/device"
)

const (
	// singleUnit is the relative error of one F32 operation. It is a whole unit in the last place, not half, because
	// tensor cores truncate their sums.
	singleUnit = 0x1p-23
	// halfUnit is the relative error of rounding to F16, and halfFloor the absolute one among its subnormals.
	halfUnit  = 0x1p-11
	halfFloor = 0x1p-25
	// functionError covers the hardware approximations of exp, log, sin, cos, 1/x and 1/√x on a reduced argument.
	functionError = 0x1p-19
	// underflow covers the far negative tail of an exponential, which F32 may flush to 0.
	underflow = 0x1p-100
)

// bounded is a reference value, and how far from it a right answer can be.
type bounded struct{ value, bound float64 }

// reach is the largest magnitude of a right answer.
func (a bounded) reach() float64 { return math.Abs(a.value) + a.bound }

// within widens a by one more relative error.
func (a bounded) within(relative float64) bounded {
	return bounded{a.value, a.bound + relative*a.reach()}
}

func (a bounded) plus(b bounded) bounded {
	return bounded{a.value + b.value, a.bound + b.bound}.within(singleUnit)
}

func (a bounded) times(b bounded) bounded {
	return bounded{a.value * b.value, a.bound*b.reach() + b.bound*math.Abs(a.value)}.within(singleUnit)
}

// scaled is a times a factor, which costs nothing if there is none.
func (a bounded) scaled(scale device.Scale) bounded {
	if scale == 0 {
		return a
	}
	return a.times(bounded{value: float64(scale)})
}

// as widens a by its rounding to an activation.
func (a bounded) as(t device.DType) bounded {
	if t != device.F16 {
		return a.within(singleUnit)
	}
	return bounded{a.value, a.within(halfUnit).bound + halfFloor}
}

// stored is a after the cache has rounded it. Rounding is monotonic, so the result is exact unless a is so near a
// midpoint that it may go either way.
func (a bounded) stored(t device.DType) bounded {
	low := round(a.value-a.bound, t)
	if a.bound == 0 {
		return bounded{value: low}
	}
	high := round(a.value+a.bound, t)
	return bounded{(low + high) / 2, (high - low) / 2}
}

// round returns the nearest value of type t, ties to even, and saturates.
func round(x float64, t device.DType) float64 {
	var bits, lowestExponent int
	var largest float64
	switch t {
	case device.F16:
		bits, lowestExponent, largest = 11, -24, 65504
	case device.BF16:
		bits, lowestExponent, largest = 8, -133, 0x1.fep127
	case device.FP8:
		bits, lowestExponent, largest = 4, -9, 448
	default:
		return float64(float32(x))
	}
	_, exponent := math.Frexp(x)
	step := math.Ldexp(1, max(exponent-bits, lowestExponent))
	return max(-largest, min(largest, math.RoundToEven(x/step)*step))
}

// encode packs values that type t holds exactly.
func encode(values []float64, t device.DType) []byte {
	data := make([]byte, 0, len(values)*t.Size())
	for _, v := range values {
		switch t {
		case device.F16:
			data = binary.LittleEndian.AppendUint16(data, float16.Fromfloat32(float32(v)).Bits())
		case device.BF16:
			data = binary.LittleEndian.AppendUint16(data, uint16(math.Float32bits(float32(v))>>16))
		default:
			data = binary.LittleEndian.AppendUint32(data, math.Float32bits(float32(v)))
		}
	}
	return data
}

// decode returns element i of F32, F16 or BF16 data.
func decode(data []byte, i int, t device.DType) float64 {
	if t == device.BF16 {
		return float64(math.Float32frombits(uint32(binary.LittleEndian.Uint16(data[2*i:])) << 16))
	}
	if t == device.F16 {
		return float64(float16.Frombits(binary.LittleEndian.Uint16(data[2*i:])).Float32())
	}
	return float64(math.Float32frombits(binary.LittleEndian.Uint32(data[4*i:])))
}

// normals returns n normal variates that type t holds exactly.
func (s *suite) normals(n int, deviation float64, t device.DType) []float64 {
	values := make([]float64, n)
	for i := range values {
		values[i] = round(s.random.NormFloat64()*deviation, t)
	}
	return values
}

// dot takes lengths that are multiples of 4. Its four sums only keep the processor busy.
func dot(x, y []float64) float64 {
	var a, b, c, d float64
	for ; len(x) >= 4 && len(y) >= 4; x, y = x[4:], y[4:] {
		a += x[0] * y[0]
		b += x[1] * y[1]
		c += x[2] * y[2]
		d += x[3] * y[3]
	}
	return a + b + c + d
}

func length(x []float64) float64 { return math.Sqrt(dot(x, x)) }

func allAs(values []bounded, t device.DType) []bounded {
	for i, v := range values {
		values[i] = v.as(t)
	}
	return values
}
