package governor

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"
)

func pass(sequences, context, rows int) (p Pass) {
	for range sequences {
		p.Add(context, rows)
	}
	return p
}

func requirePrice(t *testing.T, got, wantMs, tolerance float64, p Pass) {
	t.Helper()
	if math.Abs(1e3*got/wantMs-1) > tolerance {
		t.Errorf("%+v is priced at %.2f ms, and takes %.2f", p, 1e3*got, wantMs)
	}
}

func TestCalibrationPricesPassesThatItDidNotTime(t *testing.T) {
	c := calibrated(trueTarget)
	for _, p := range []Pass{pass(1, 100, 5), pass(66, 100, 1), pass(100, 1000, 2), pass(4, 30000, 6)} {
		requirePrice(t, c.price(p), trueTarget(p), 0.02, p)
	}
	if c.rowsPrice(65) != c.rowsPrice(72) || c.rowsPrice(64) >= c.rowsPrice(65) {
		t.Errorf("64, 65 and 72 rows cost %v, %v and %v", c.rowsPrice(64), c.rowsPrice(65), c.rowsPrice(72))
	}
}

// A slow card's calibration ends before its largest graphs, whose padding costs as much as any.
func TestPaddingIsPricedPastTheLastTiming(t *testing.T) {
	cost := func(p Pass) float64 { return 8 * trueTarget(p) }
	c := calibrated(cost)
	timed := len(c.places) - 1
	if timed >= 248 || c.rowsPrice(timed+1) != c.rowsPrice(timed+8) || c.rowsPrice(timed+8) >= c.rowsPrice(timed+9) {
		t.Errorf("1, 8 and 9 rows over %d cost %v, %v and %v",
			timed, c.rowsPrice(timed+1), c.rowsPrice(timed+8), c.rowsPrice(timed+9))
	}
}

func TestCalibrationOfASlowNoisyMachineIsShortAndRight(t *testing.T) {
	cost := func(p Pass) float64 { return 50 + 8*float64(p.rows) + p.keys*2e-3 }
	var spent time.Duration
	calls := 0
	b := Bench{Pad: func(live int) int { return live }, Context: 2048, Time: func(context, rows int) time.Duration {
		took := milliseconds(cost(pass(1, context, rows)))
		if calls++; calls%7 == 3 {
			took += 100 * time.Millisecond
		}
		spent += took
		return took
	}}
	for rows := 1; rows <= 256; rows += max(1, rows/3) {
		b.Rows = append(b.Rows, rows)
	}
	c := Calibrate(b)
	for rows := 1; rows <= 24; rows++ {
		p := pass(1, 500, rows)
		requirePrice(t, c.price(p), cost(p), 0.03, p)
	}
	if spent > 6*time.Second {
		t.Errorf("it took %v", spent)
	}
}

func TestPricesFollowWhatPassesReallyTake(t *testing.T) {
	// Against the warm-up, attention is twice as dear, and so is each row past the knee.
	cost := func(p Pass) float64 { return 2*trueTarget(p) - 14 }
	c, tracker, random := calibrated(trueTarget), newTracker(), rand.New(rand.NewPCG(1, 1))
	passes := []Pass{pass(1, 100, 1), pass(8, 100, 4), pass(8, 20000, 4), pass(64, 200, 2), pass(200, 200, 2)}
	for range 1000 {
		p := passes[random.IntN(len(passes))]
		tracker.observe(c, cost(p)/1e3*math.Exp(0.05*random.NormFloat64()), p)
	}
	for _, p := range passes {
		requirePrice(t, c.price(p)/c.price(passes[0])*cost(passes[0])/1e3, cost(p), 0.08, p)
	}
}
