package scorer

import (
	"math"
	"testing"
)

func logs(probabilities ...float64) (logits []float32) {
	for _, p := range probabilities {
		logits = append(logits, float32(math.Log(p)+3)) // any shift is the same distribution
	}
	return logits
}

func TestFiguresOfKnownDistributions(t *testing.T) {
	// The last column is padding.
	base := Rows{Logits: logs(0.5, 0.5, 0, 9, 0.25, 0.25, 0.5, 9), Width: 4, Drawable: 3, Following: []int32{0, 1}}
	other := Rows{Logits: logs(0.5, 0.25, 0.25, 0.5, 0.25, 0.25), Width: 3, Drawable: 3, Following: base.Following}
	spool, err := NewSpool()
	if err != nil {
		t.Fatal(err)
	}
	defer spool.Close()
	if err := spool.Keep(base); err != nil {
		t.Fatal(err)
	}
	kept, err := spool.Next(other)
	if err != nil {
		t.Fatal(err)
	}
	var tally Tally
	if err := tally.Add(other, kept); err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct{ got, want float64 }{
		"perplexity": {tally.Perplexity(), math.Sqrt(2 * 4)},
		"divergence": {tally.Divergence(), (math.Ln2/2 + math.Ln2/4) / 2},
		"agreement":  {tally.Agreement(), 0.5},
	} {
		if !(math.Abs(c.got-c.want) < 1e-6) {
			t.Errorf("the %s is %v, want %v", name, c.got, c.want)
		}
	}
	if _, err := spool.Next(other); err == nil {
		t.Error("the spool gave more rows than it was given")
	}
}

func TestLogitsThatAreNotFiniteAreAnError(t *testing.T) {
	for _, bad := range []float64{math.NaN(), math.Inf(1)} {
		if new(Tally).Add(Rows{Logits: logs(0.5, bad), Width: 2, Drawable: 2, Following: []int32{0}}, nil) == nil {
			t.Errorf("a logit of %v passes", bad)
		}
	}
}
