package cpu

import (
	"math"
	"os"
	"regexp"
	"slices"
	"testing"

	"hunch/internal/device"
)

// magnitudes lists the finite values of a cache type from 0 up, by its definition. The index is the bit pattern.
func magnitudes(t device.DType) (values []float32) {
	mantissaBits, lowestExponent, count := 10, -24, 0x7c00
	if t == device.FP8 {
		mantissaBits, lowestExponent, count = 3, -9, 0x7f
	}
	for bits := range count {
		exponent, mantissa := bits>>mantissaBits, bits%(1<<mantissaBits)
		if exponent > 0 {
			exponent, mantissa = exponent-1, mantissa+1<<mantissaBits
		}
		values = append(values, float32(math.Ldexp(float64(mantissa), lowestExponent+exponent)))
	}
	return values
}

func isNaN(x float32) bool { return math.IsNaN(float64(x)) }

func TestNarrowRoundsEveryBoundaryAndSaturates(t *testing.T) {
	forEachKernels(t, func(t *testing.T, k *kernels) {
		for _, dtype := range []device.DType{device.F16, device.FP8} {
			values, sign := magnitudes(dtype), 1<<(8*dtype.Size()-1)
			narrow := func(x float32) int {
				to := make([]byte, stripWidth*dtype.Size())
				k.narrow[dtype](to, slices.Repeat([]float32{x}, stripWidth))
				if dtype == device.FP8 {
					return int(to[len(to)-1])
				}
				return int(view[uint16](to)[stripWidth-1])
			}
			want := func(x float32, bits int) {
				if got, negated := narrow(x), narrow(-x); got != bits || negated != bits|sign {
					t.Fatalf("±%g as %v is %#x and %#x, want %#x and %#x", x, dtype, got, negated, bits, bits|sign)
				}
			}
			last := len(values) - 1
			for bits, v := range values[:last] {
				middle := (v + values[bits+1]) / 2
				want(v, bits)
				want(math.Nextafter32(middle, 0), bits)
				want(middle, bits+bits%2)
				want(math.Nextafter32(middle, infinity), bits+1)
			}
			for _, x := range []float32{values[last], 1.1 * values[last], math.MaxFloat32, infinity} {
				want(x, last)
			}
			leastNaN := map[device.DType]int{device.F16: 0x7c01, device.FP8: 0x7f}[dtype]
			for _, x := range []float32{nan, math.Float32frombits(math.MaxUint32)} {
				if got := narrow(x); got&^sign < leastNaN {
					t.Errorf("NaN as %v is %#x", dtype, got)
				}
			}
		}
	})
}

func TestEveryFP8IsReadBack(t *testing.T) {
	const size = 64
	forEachKernels(t, func(t *testing.T, k *kernels) {
		values, tiles := append(magnitudes(device.FP8), nan), make([]int, tilesAhead+2)[:1]
		for first := 0; first < 256; first += size {
			value, sums := make([]byte, size), make([]float32, size)
			for i := range value {
				value[i] = byte(first + i)
			}
			k.mix[device.FP8](sums, []float32{fp8Scale}, value, tiles, 1, size, 1)
			for i, bits := range value {
				want := values[bits&0x7f] * float32(1-2*int(bits>>7))
				if sums[i] != want && (!isNaN(sums[i]) || !isNaN(want)) {
					t.Errorf("%#x reads as %g, want %g", bits, sums[i], want)
				}
			}
		}
	})
}

func TestExpIsAccurateOverItsRange(t *testing.T) {
	forEachKernels(t, func(t *testing.T, k *kernels) {
		x := make([]float32, 1<<16)
		for i := range x {
			x[i] = -float32(i) / 512
		}
		x[1], x[2] = -infinity, -math.MaxFloat32
		got := slices.Clone(x)
		k.exp(got, 0, 1)
		for i, v := range x {
			const relative, flushed = 3e-7, 2e-38
			if want := math.Exp(float64(v)); !(math.Abs(float64(got[i])-want) <= relative*want+flushed) {
				t.Fatalf("exp(%g) is %g, want %g", v, got[i], want)
			}
		}
		if got[0] != 1 || got[1] != 0 {
			t.Errorf("exp(0) and exp(-Inf) are %g and %g, want exactly 1 and 0", got[0], got[1])
		}
	})
}

func TestPeakSeesEveryElement(t *testing.T) {
	forEachKernels(t, func(t *testing.T, k *kernels) {
		for n := 1; n <= 3*vectorSize; n++ {
			for i := range n {
				for x, want := range map[float32]float32{-1: -1, nan: nan, infinity: nan, -infinity: nan} {
					row := append(slices.Repeat([]float32{-2}, n), 5)[:n]
					row[i] = x
					if got := k.peak(row); got != want && (!isNaN(got) || !isNaN(want)) {
						t.Fatalf("the peak of %v is %g, want %g", row, got, want)
					}
				}
			}
		}
	})
}

// When avo runs out of AVX2's registers it takes AVX-512's, and a processor that has those does not notice.
func TestAVX2KernelsNeedNoAVX512(t *testing.T) {
	text := must(os.ReadFile("avx2_amd64.s"))(t)
	if line := regexp.MustCompile(`.*(AVX512|\b([XY](1[6-9]|[23]\d)|[ZK]\d+)\b).*`).Find(text); line != nil {
		t.Errorf("avx2_amd64.s has %q", line)
	}
}
