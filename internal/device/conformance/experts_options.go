package conformance

import (
	"math"

	"hunch/internal/device"
)

func testExpertBiases(s *suite) {
	f16 := device.F16
	s.tryRoute(routeCase{router: dense(96, 32, device.BF16), active: 4, normalised: true, bias: true})
	s.tryRoute(routeCase{router: dense(64, limits.Experts, f16), active: 8, normalised: true, gains: true})
	s.tryRoute(routeCase{router: dense(32, 5, f16), active: 2, bias: true, gains: true})
	s.tryExperts(expertsCase{up: dense(96, 128, f16).exactly(), down: dense(64, 96, f16), extras: extras{bias: true}})
	s.tryExperts(expertsCase{
		up: int4(128, 256, 128, f16).exactly(), down: int4(128, 128, 128, f16), extras: extras{bias: true, scale: 0.22},
	})
}

// testMXFP4 has widths that, like gpt-oss's, are no multiples of 128.
func testMXFP4(s *suite) {
	l := limits
	l.ExpertWidth = 352
	s.reopenWith(l)
	s.tryExperts(expertsCase{up: mxfp4(32, 64).exactly(), down: mxfp4(32, 32), count: 9, active: 4})
	c := expertsCase{up: mxfp4(l.ExpertWidth, 192).exactly(), down: mxfp4(96, l.ExpertWidth), count: 3}
	c.gate, c.extras.bias = gates[1], true
	s.tryExperts(c)
}

func mxfp4(in, out int) matrixCase {
	return matrixCase{MatrixShape: device.MatrixShape{In: in, Out: out, Type: device.FP4, Group: device.FP4Group}}
}

// randomFP4 gives weights of up to 48 steps, so every matrix may count as exact.
func (s *suite) randomFP4(c matrixCase) (device.HostMatrix, []float64) {
	host := device.HostMatrix{MatrixShape: c.MatrixShape, Weights: s.randomBytes(c.In * c.Out / 2)}
	values := make([]float64, c.In*c.Out)
	for group := range len(values) / c.Group {
		exponent := int(math.Log2(c.step())) + 1 + s.random.IntN(3)
		if s.random.IntN(50) == 0 { // as a quantiser may leave a group of zeros
			exponent = -127
			clear(host.Weights[group*c.Group/2:][:c.Group/2])
		}
		host.Scales = append(host.Scales, byte(127+exponent))
		for i := group * c.Group; i < (group+1)*c.Group; i++ {
			code := int(host.Weights[i/2]) >> (i % 2 * 4)
			sign, power, mantissa := 1-code>>3&1*2, code>>1&3, float64(code&1)/2
			if power > 0 {
				mantissa = math.Ldexp(1+mantissa, power-1)
			}
			values[i] = float64(sign) * math.Ldexp(mantissa, exponent)
		}
	}
	return host, values
}
