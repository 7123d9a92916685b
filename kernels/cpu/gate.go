package cpu

import "hunch/internal/device"

// applyGate sets 16 columns of each row of out, which are stride apart, from sums [rows, 32]. It uses up the sums.
//
// Every curve is g σ(k g) × u for some k. That is SiLU(k g) × u / k, so one kernel has the exponentials of all.
func (k *kernels) applyGate(out, sums []float32, stride int, gate device.Gate) {
	const geluSlope, geluCubic = 1.5957691216057308, 0.044715 // the first is √(8/π)
	scale := gate.Scale.Factor()
	for row := 0; gate != (device.Gate{}) && row < len(sums); row += stripWidth {
		pairs := (*[stripWidth]float32)(sums[row:])
		for i := range halfWidth {
			g, u, slope := pairs[i], pairs[halfWidth+i], float32(1)
			switch gate.Curve {
			case device.GELU:
				slope = geluSlope * (1 + geluCubic*g*g)
			case device.ClampedSiLU:
				g, u, slope = min(g, gate.Limit), min(max(u, -gate.Limit), gate.Limit)+1, gate.Slope
			case device.SiLU:
			}
			pairs[i], pairs[halfWidth+i] = slope*g, u*scale/slope
		}
	}
	k.gate(out, sums, stride)
}
