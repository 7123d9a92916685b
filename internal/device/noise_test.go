package device

import (
	"math"
	"testing"
)

// Seeded text depends on these bits. They are the first outputs of SplitMix64 from the seed 1234567.
func TestWithIsSplitMix64(t *testing.T) {
	for n, want := range []Noise{6457827717110365317, 3203168211198807973, 9817491932198370423} {
		if got := Noise(1234567).With(uint64(n)); got != want {
			t.Errorf("output %d is %d, want %d", n, got, want)
		}
	}
}

// streamStartingWith runs SplitMix64 backwards.
func streamStartingWith(output uint64) Noise {
	z := (output ^ output>>31 ^ output>>62) * 0x319642b2d24d8ec3
	z = (z ^ z>>27 ^ z>>54) * 0x96de1b173f119089
	return Noise((z ^ z>>30 ^ z>>60) - 0x9e3779b97f4a7c15)
}

func TestNoiseIsFiniteAtItsExtremes(t *testing.T) {
	for _, bits := range []uint64{0, math.MaxUint64} {
		s := streamStartingWith(bits)
		if u, g := s.Uniform(0), s.Gumbel(0); s.With(0) != Noise(bits) || !(u > 0 && u < 1 && math.Abs(g) < 23) {
			t.Errorf("the bits %x give the uniform %g and the Gumbel %g", s.With(0), u, g)
		}
	}
}

func TestGumbelHasItsMomentsAndStreamsAreUnrelated(t *testing.T) {
	const n, mean, variance = 200_000, 0.5772157, math.Pi * math.Pi / 6
	first, second := Noise(7).With(0), Noise(7).With(1)
	var sum, squares, products float64
	for id := range int32(n) {
		x, y := first.Gumbel(id)-mean, second.Gumbel(id)-mean
		sum, squares, products = sum+x, squares+x*x, products+x*y
	}
	// Each bound is about five standard errors.
	if math.Abs(sum/n) > 0.015 || math.Abs(squares/n-variance) > 0.04 || math.Abs(products/n) > 0.02 {
		t.Errorf("the mean is off by %.4f, the variance is %.4f and the covariance %.4f", sum/n, squares/n, products/n)
	}
}
