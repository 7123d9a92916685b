package engine

import (
	"slices"
	"testing"
)

func TestTuningTakesEffectAndStepsAreReported(t *testing.T) {
	o := deepCycles(t).adaptively(4)
	var reports []StepReport
	o.Device, o.Speculation.NoLookup, o.OnStep = "cpu", true, func(r StepReport) { reports = append(reports, r) }
	// Under these prices no draft pays.
	dear := speeds{target: cheapDraft.target, draft: speed{pass: []point{{1, 900}, {2048, 1000}}}}
	e := mustOpen(t, o, priced(dear))
	for _, c := range []struct {
		tuning            Tuning
		requests, drafted int
	}{{Tuning{Policy: "fixed", MaxNumSeqs: 2}, 2, 6 * 4 * 20}, {Tuning{}, 6, 0}} {
		if err := e.Tune(c.tuning); err != nil {
			t.Fatal(err)
		}
		reports = nil
		steps := e.Stats().Steps
		generate(t, e, slices.Repeat([]Request{recite(phrase, 101)}, 6)...)
		var sum StepReport
		for _, r := range reports {
			sum.Requests, sum.Rows = max(sum.Requests, r.Requests), sum.Rows+r.Rows
			sum.Drafted, sum.Accepted = sum.Drafted+r.Drafted, sum.Accepted+r.Accepted
			sum.Emitted += r.Emitted
		}
		if sum.Requests != c.requests || sum.Rows < sum.Emitted || sum.Drafted != c.drafted ||
			sum.Accepted != c.drafted || sum.Emitted != 6*101 || uint64(len(reports)) != e.Stats().Steps-steps {
			t.Errorf("under %+v, %d steps add up to %+v", c.tuning, len(reports), sum)
		}
	}
	requireError(t, e.Tune(Tuning{MaxNumSeqs: 17}), "--max-num-seqs, 16")
	o.Speculation.Policy = "fixed"
	requireError(t, mustOpen(t, o).Tune(Tuning{Policy: "adaptive"}), "adaptive")
}
