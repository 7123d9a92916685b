package governor

import "math"

// Doubts are standard deviations of a logarithm: 0.1 is about 10%.
const (
	measuredDoubt = 0.08
	derivedDoubt  = 0.3
	// drift is what an estimate's doubt gains in a step.
	drift = 0.002
	// leastNoise keeps a run of equal timings from making the next different one look like a fault.
	leastNoise = 0.02
	// noiseMemory is the number of timings over which their scatter is averaged.
	noiseMemory = 16
)

// estimate is one number of a curve.
type estimate struct {
	value float64
	// variance is the doubt in the logarithm of value, squared. It grows back to most.
	variance, most float64
	// uses is how many times value is in the price that is being checked.
	uses float64
}

func newEstimate(value, doubt float64) estimate {
	return estimate{value: value, variance: doubt * doubt, most: doubt * doubt}
}

// tracker keeps curves true. It is a Kalman filter on logarithms, without covariances: the error of a prediction is
// shared among the estimates in it by their part of the price and by their doubt.
//
// A machine that slows down as a whole, from heat or other programs, must not make the sizes that happen to run look
// worse than those that do not. So all prices have a common factor, the pace, which takes most of an error wherever
// timings are noisy. No choice of drafts depends on it.
type tracker struct {
	pace estimate
	// noise is the mean square of recent errors.
	noise float64
}

func newTracker() tracker {
	return tracker{pace: newEstimate(1, derivedDoubt), noise: measuredDoubt * measuredDoubt}
}

// observe takes the time of some passes of one model together.
func (t *tracker) observe(c *Curve, seconds float64, passes ...Pass) {
	if len(passes) == 0 || seconds <= 0 {
		return
	}
	for _, p := range passes {
		c.charge(p)
	}
	price := 0.0
	for e := range c.estimates {
		price += e.uses * e.value
	}
	t.pace.variance = min(t.pace.variance+t.noise/noiseMemory, t.pace.most)
	doubt := t.noise + t.pace.variance
	for e := range c.estimates {
		e.uses *= e.value / price
		doubt += e.uses * e.uses * e.variance
	}
	// One wild timing counts as a mildly odd one. If more follow, the noise grows and lets them in.
	bound := 2 * math.Sqrt(doubt)
	miss := min(max(math.Log(seconds/(t.pace.value*price)), -bound), bound)
	surprised := math.Abs(miss) == bound
	t.noise = max(t.noise+(miss*miss-t.noise)/noiseMemory, leastNoise*leastNoise)

	t.pace.correct(1, miss, doubt)
	for e := range c.estimates {
		if before := e.variance; e.uses > 0 {
			// What was only partly corrected has not become any surer.
			if e.correct(e.uses, miss, doubt); surprised {
				e.variance = before * (1 + e.uses)
			}
		}
		e.variance, e.uses = min(e.variance+drift*drift, e.most), 0
	}
	c.settle()
}

func (e *estimate) correct(share, miss, doubt float64) {
	gain := share * e.variance / doubt
	e.value *= math.Exp(gain * miss)
	e.variance *= 1 - gain*share
}
