package device

import "math"

// Noise names a stream of random numbers that is indexed by token id. It has no state, so a draw does not depend on
// the batch, the back end or what was drawn before.
type Noise uint64

// With derives an independent stream. It is output n of the SplitMix64 generator whose state is the receiver.
func (s Noise) With(n uint64) Noise {
	z := uint64(s) + (n+1)*0x9e3779b97f4a7c15
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return Noise(z ^ z>>31)
}

// Uniform is strictly inside (0, 1).
func (s Noise) Uniform(id int32) float32 {
	const belowOne = 1 - 0x1p-24
	bits := uint32(s.With(uint64(id)) >> 32)
	return min((float32(bits)+0.5)*0x1p-32, belowOne)
}

// Gumbel is a standard Gumbel variate. Large values, which let rare tokens win, come from uniforms near 0, where
// float32 is dense.
func (s Noise) Gumbel(id int32) float64 {
	return -math.Log(-math.Log1p(-float64(s.Uniform(id))))
}
