package conformance

import (
	"cmp"
	"math"
	"slices"

	"hunch/internal/device"
)

const (
	largestFP8 = 448
	// leastNormalFP8 is what a subnormal counts as when a tensor core aligns its terms, and leastInt4 the same for int4.
	leastNormalFP8 = 0x1p-6
	leastInt4      = 8

	// A tensor core adds stepInputs terms at a time to a sum of at most runInputs, and keeps keptBits below the largest.
	stepInputs, runInputs, keptBits = 32, 128, 13
)

// fp8Magnitudes is indexed by bit pattern.
var fp8Magnitudes = func() (values []float64) {
	for code := range 0x7f {
		exponent, mantissa := code>>3, code&7
		if exponent > 0 {
			exponent, mantissa = exponent-1, mantissa+8
		}
		values = append(values, math.Ldexp(float64(mantissa), exponent-9))
	}
	return values
}()

func (s *suite) keepsWeight() bool { return s.random.IntN(32) == 0 }

// randomFP8 draws levels that are about 16 times those of int4.
func (s *suite) randomFP8(c matrixCase) (device.HostMatrix, []float64) {
	scales, step := make([]float64, c.In/c.Group*c.Out), c.step()/16
	for i := range scales {
		if scales[i] = round((1+3*s.random.Float64())*step, device.F32); c.exact {
			scales[i] = float64(1+s.random.IntN(4)) * step
		}
	}
	codes, values := make([]byte, c.Out*c.In), make([]float64, c.Out*c.In)
	for i := range codes {
		var code int
		switch {
		case c.exact:
			code, _ = slices.BinarySearch(fp8Magnitudes, float64(16*s.random.IntN(16)))
		case !c.sparse || s.keepsWeight():
			code = s.random.IntN(len(fp8Magnitudes))
		}
		negative := s.random.IntN(2)
		codes[i] = byte(negative<<7 | code)
		values[i] = float64(1-2*negative) * fp8Magnitudes[code] * scales[i%c.In/c.Group*c.Out+i/c.In]
	}
	return device.HostMatrix{MatrixShape: c.MatrixShape, Weights: codes, Scales: encode(scales, device.F32)}, values
}

// inputsToRound draws one of the distinct rows. Those before zeros are left to the probes.
func (s *suite) inputsToRound(c matrixCase, row int) []float64 {
	const zeros, oneOutlier, someOutliers, ties = 7, 8, 9, 10
	x := s.normals(c.In, 1, s.activation)
	sign := func() float64 { return float64(2*s.random.IntN(2) - 1) }
	switch {
	case row == zeros:
		clear(x)
	case c.exact:
		// Up to 2.9% off the multiples of 64 that they round to, whose sums even a tensor core keeps whole.
		step := math.Ldexp(1, -2-row%3)
		for i := range x {
			x[i] = round(float64(s.random.IntN(13)-6)*step*(0.971+0.058*s.random.Float64()), s.activation)
		}
		x[(c.In-1+row*61)%c.In] = 7 * step * sign()
	case row == oneOutlier || row == someOutliers:
		// From 3,000 to 12,000 times the median, which leaves the smallest inputs among FP8's subnormals.
		x = s.normals(c.In, 0x1p-8, s.activation)
		for range 1 + 3*(row-oneOutlier) {
			x[s.random.IntN(c.In)] = round((8+24*s.random.Float64())*sign(), s.activation)
		}
	case row == ties:
		for i := range x {
			code := s.random.IntN(len(fp8Magnitudes) - 1)
			x[i] = (fp8Magnitudes[code] + fp8Magnitudes[code+1]) / 2 / 128 * sign()
		}
		x[0] = largestFP8 / 128.0
	}
	return x
}

// roundRow returns a row as FP8 values in the order of the stored weights, and their scale.
func roundRow(x []float64, order []int32) (levels []float64, scale float64) {
	peak := max(slices.Max(x), -slices.Min(x))
	levels = make([]float64, len(x))
	if peak == 0 {
		return levels, 0
	}
	inverse := round(largestFP8/peak, device.F32)
	for i, v := range inStoredOrder(x, order) {
		levels[i] = round(round(v*inverse, device.F32), device.FP8)
	}
	return levels, round(peak/largestFP8, device.F32)
}

func inStoredOrder(x []float64, order []int32) []float64 {
	stored := slices.Clone(x)
	for i, activation := range order {
		stored[i] = x[activation]
	}
	return stored
}

// roundedProduct is product in FP8 arithmetic.
func (s *suite) roundedProduct(inputs [][]float64, w weights) [][]bounded {
	sums, rows, rowScales := make([][]bounded, len(inputs)), make([][]float64, len(inputs)), make([]float64, len(inputs))
	for r, x := range inputs {
		sums[r] = make([]bounded, w.Out)
		rows[r], rowScales[r] = roundRow(x, w.order)
	}
	// A term passes through three products and fewer than In additions.
	relative, least := float64(w.In+3)*singleUnit, leastNormalFP8
	if s.activation == device.F16 && !w.exact && (w.Type == device.F32 || w.Type == device.FP8) {
		relative += halfUnit // the scale
	}
	if w.Int4() {
		least = leastInt4
	}
	run := runInputs
	if w.Group < min(runInputs, w.In) {
		run = stepInputs
	}
	parallel(w.Out, func(out int) {
		levels, scales := inStoredOrder(w.values[out], w.order), w.scales[out]
		for i := range levels {
			levels[i] /= scales[i/w.Group]
		}
		for r, x := range rows {
			var sum, size, lost float64
			for first := 0; first < w.In; first += run {
				end, scale := min(first+run, w.In), scales[first/w.Group]*rowScales[r]
				terms := addRun(x[first:end], levels[first:end], least)
				sum, size = sum+terms.sum*scale, size+terms.size*scale
				if s.activation == device.F16 {
					lost += terms.truncation(x[first:end], levels[first:end]) * scale
				}
			}
			if s.activation == device.F16 && w.Int4() {
				lost += halfSumsError(x, levels, scales, run, lost/cmp.Or(rowScales[r], 1)) * rowScales[r]
			}
			sums[r][out] = bounded{sum, lost}
			if fraction, _ := math.Frexp(rowScales[r]); !w.exact || fraction != 0.5 {
				sums[r][out].bound += relative * (size + lost)
			}
		}
	})
	return sums
}

// halfSumsError bounds what keeping the sums of int4 weights in F16 adds to an earlier error. A run's sum may be cut off
// after each step. The sum of scaled runs is rounded after each, and may have begun at any of them.
func halfSumsError(x, levels, scales []float64, run int, earlier float64) (added float64) {
	// A level counts as 2⁻⁹. The power of two is at least half of what the largest possible sum leaves room for.
	const level, largestSum, largestPower = 0x1p-9, 60000, 0x1p15
	const secondOrder = 1 + 8*halfUnit // each of a run's four steps also cuts the errors of those before it
	padded := float64((len(x) + runInputs - 1) / runInputs * runInputs)
	power := min(largestSum/(15*level*largestFP8*padded*slices.Max(scales))/2, largestPower)
	var part, total, lowest, highest float64
	for first := 0; first < len(x); first += stepInputs {
		for i := first; i < first+stepInputs; i++ {
			part += x[i] * levels[i]
		}
		scale, end := scales[first*len(scales)/len(x)], first+stepInputs
		added += 2 * (halfUnit*(math.Abs(part)*scale+earlier) + halfFloor/level*scale) * secondOrder
		if end%run == 0 || end == len(x) {
			total += part * scale
			lowest, highest = min(lowest, total), max(highest, total)
			added += halfUnit*(max(total-lowest, highest-total)+earlier+added) + halfFloor/power*(1/level+math.Abs(part))
			part = 0
		}
	}
	return added
}

// runSum describes the terms of one run: their sum, the sum of their magnitudes, and the most that one counts as.
type runSum struct{ sum, size, largest float64 }

func addRun(x, w []float64, leastWeight float64) (s runSum) {
	for i, v := range x {
		s.sum, s.size = s.sum+v*w[i], s.size+math.Abs(v*w[i])
		s.largest = max(s.largest, max(math.Abs(v), leastNormalFP8)*max(math.Abs(w[i]), leastWeight))
	}
	return s
}

// truncation bounds what a tensor core loses of a run, in any order. No partial sum exceeds the sum of the terms of one
// sign, so that gives the coarsest unit. Each term that is no multiple of it loses less than one, and so does the sum,
// on its way into and out of each step.
func (s runSum) truncation(x, w []float64) float64 {
	_, exponent := math.Frexp(max((s.size+math.Abs(s.sum))/2, s.largest))
	unit, perUnit := math.Ldexp(1, exponent-1-keptBits), math.Ldexp(1, keptBits+1-exponent)
	cut := 0
	for i, v := range x {
		if units := v * w[i] * perUnit; units != math.Trunc(units) {
			cut++
		}
	}
	if cut == 0 {
		return 0
	}
	return float64(cut+2*len(x)/stepInputs) * unit
}
