package conformance

import (
	"math"
	"math/rand/v2"
	"testing"

	"hunch/internal/device"
)

// The bounds for F16 activations are the wide ones, so these faults are planted under those.
func TestSuiteFindsFaultsOfFP8(t *testing.T) {
	isFP8 := func(m *device.HostMatrix) bool { return m.Type == device.FP8 }
	for _, fault := range []struct {
		name, family, message string
		plant                 func(m *device.HostMatrix)
	}{
		{"rows are not rounded", "FP8Inputs", "rounded true", func(m *device.HostMatrix) { m.FP8Inputs = false }},
		{"one zero is wrong", "FP8Inputs", "int4/128", func(m *device.HostMatrix) { m.Zeros[0] ^= 1 }},
		{"one int4 scale is 1% off", "FP8Inputs", "int4/128", func(m *device.HostMatrix) { m.Scales[0] ^= 8 }},
		{"one FP8 scale is 1% off", "FP8Inputs", "fp8_e4m3/128", func(m *device.HostMatrix) {
			if isFP8(m) {
				m.Scales[2] ^= 1
			}
		}},
		{"two inputs change places", "FP8Inputs", "reordered", func(m *device.HostMatrix) {
			if m.Reordered {
				m.Order[0], m.Order[1] = m.Order[1], m.Order[0]
			}
		}},
		{"the last weight of a long sum is wrong", "FP8Weights", "1024→", func(m *device.HostMatrix) {
			if m.In == 1024 {
				m.Weights[m.In-1] ^= 1
			}
		}},
		{"groups share a scale", "FP8Weights", "fp8_e4m3/128", func(m *device.HostMatrix) {
			copy(m.Scales[4*m.Out:], m.Scales[:4])
		}},
	} {
		t.Run(fault.name, func(t *testing.T) {
			wantFailure(t, fault.family, fault.message, func(d *direct) device.Device {
				return &faultyFP8{half: &half{direct: d}, plant: fault.plant, rows: halfFP8Rows}
			})
		})
	}
	for rows, message := range map[int]string{halfFP8Rows - 1: "of 39 rows", halfFP8Rows + 1: "of 40 rows"} {
		wantFailure(t, "FP8Inputs", message, func(d *direct) device.Device {
			return &faultyFP8{half: &half{direct: d}, plant: func(*device.HostMatrix) {}, rows: rows}
		})
	}
}

// faultyFP8 claims to round from so many rows. A matrix with FP8Inputs has its fault only where it rounds.
type faultyFP8 struct {
	*half
	plant func(m *device.HostMatrix)
	rows  int
}

func (f *faultyFP8) Info() device.Info {
	info := f.half.Info()
	info.FP8Rows = f.rows
	return info
}

func (f *faultyFP8) NewMatrix(parts ...device.HostMatrix) (device.Matrix, error) {
	sound, err := f.half.NewMatrix(parts...)
	if err != nil {
		return nil, err
	}
	for i := range parts {
		f.plant(&parts[i])
	}
	if len(parts) > 1 { // they may no longer agree
		return sound, nil
	}
	m, err := f.Device.NewMatrix(parts...)
	if sound.Shape().FP8Inputs {
		f.unrounded[m] = f.unrounded[sound]
	}
	return m, err
}

// tensorCoreSum adds a run in a random order, and cuts all off towards zero at so many bits below the largest.
func tensorCoreSum(random *rand.Rand, x, w []float64, leastWeight float64, bits int) (sum float64) {
	cut := func(v, largest float64) float64 {
		_, exponent := math.Frexp(largest)
		return math.Ldexp(math.Trunc(math.Ldexp(v, bits+1-exponent)), exponent-1-bits)
	}
	for order := random.Perm(len(x)); len(order) > 0; order = order[stepInputs:] {
		largest := math.Abs(sum)
		for _, i := range order[:stepInputs] {
			largest = max(largest, max(math.Abs(x[i]), leastNormalFP8)*max(math.Abs(w[i]), leastWeight))
		}
		sum = cut(sum, largest)
		for _, i := range order[:stepInputs] {
			sum += cut(x[i]*w[i], largest)
		}
		sum = cut(sum, sum)
	}
	return sum
}

func TestTruncationBoundsATensorCoreAndNoCoarserOne(t *testing.T) {
	s := &suite{activation: device.F16, random: rand.New(rand.NewPCG(1, 2))}
	c := int4(runInputs, 8, runInputs, device.F16)
	for _, c := range []matrixCase{c, c.exactly(), c.sparsely()} {
		coarseFound := false
		for trial := range 20 * distinctRows {
			x, _ := roundRow(s.inputsToRound(c, trial%distinctRows), nil)
			w, zero := make([]float64, len(x)), s.random.IntN(16)
			for i := range w {
				if !c.sparse || s.keepsWeight() {
					w[i] = float64(s.random.IntN(16) - zero)
				}
			}
			terms := addRun(x, w, leastInt4)
			bound := terms.truncation(x, w)
			if got := tensorCoreSum(s.random, x, w, leastInt4, keptBits); math.Abs(got-terms.sum) > bound {
				t.Fatalf("%+v: a tensor core gives %g, want %g±%g", c, got, terms.sum, bound)
			}
			if c.exact && bound != 0 {
				t.Fatalf("an exact case has the bound %g", bound)
			}
			coarseFound = coarseFound || math.Abs(tensorCoreSum(s.random, x, w, leastInt4, 7)-terms.sum) > bound
		}
		if !coarseFound {
			t.Errorf("%+v: sums of 7 bits stay within the bound", c)
		}
	}
}
