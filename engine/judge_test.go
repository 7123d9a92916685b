package engine

import (
	"math"
	"reflect"
	"slices"
	"sync"
	"testing"

	"hunch/internal/device"
)

// nearTie is the most by which rounding to half precision may put the loser of a draw ahead. An FP8 cache amplifies it:
// a key on the edge between two of its values moves by a sixteenth.
func nearTie(o Options) float64 {
	switch {
	case exact || o.Deterministic:
		return 0
	case o.withDefaults().cacheType() == device.FP8:
		return 0.4
	}
	return 0.1
}

// judge compares outputs with those of an engine that does not speculate. Where rounding differs, two may part at a
// near-tie, but only as often as rounding explains.
type judge struct {
	oracle  func() *oracle
	nearTie float64
	// equal tokens were compared, and parted outputs went different ways after theirs.
	equal, parted int
}

func newJudge(t testing.TB, o Options) *judge {
	j := &judge{oracle: sync.OnceValue(func() *oracle { return newOracle(t, o) }), nearTie: nearTie(o)}
	t.Cleanup(func() {
		if t.Logf("%d equal tokens; %d outputs parted at a near-tie", j.equal, j.parted); j.parted > j.mostParted() {
			t.Errorf("rounding explains only %d partings", j.mostParted())
		}
	})
	return j
}

// mostParted bounds the partings. The two best logits of a tiny model are about 1 apart, so an error of e changes about
// a share e of the tokens. nearTie bounds the worst error, and the mean one is over ten times smaller.
func (j *judge) mostParted() int { return 2 + int(float64(j.equal)*j.nearTie/10) }

func (j *judge) requireEqual(t testing.TB, requests []Request, got, want []Delta) {
	t.Helper()
	for i, request := range requests {
		a, b := got[i], want[i]
		if !slices.EqualFunc(a.PromptLogprobs, b.PromptLogprobs, j.near) {
			t.Errorf("prompt %d has the log-probabilities\n got %+v\nwant %+v", i, a.PromptLogprobs, b.PromptLogprobs)
		}
		same := 0
		for same < min(len(a.Tokens), len(b.Tokens)) && a.Tokens[same] == b.Tokens[same] {
			same++
		}
		if j.equal += same; j.nearTie > 0 && same < min(len(a.Tokens), len(b.Tokens)) {
			gaps := j.oracle().shortfalls(request, a.Tokens[:same], a.Tokens[same], b.Tokens[same])
			t.Logf("request %d parts at token %d, where the two are %.4f short of the best", i, same, gaps)
			if slices.Max(gaps) <= j.nearTie {
				j.parted++
				continue
			}
		}
		if !slices.Equal(a.Tokens, b.Tokens) || a.Text != b.Text || a.Finish != b.Finish {
			t.Errorf("request %d differs from token %d on:\n got %+v\nwant %+v", i, same, a, b)
		} else if j.nearTie == 0 && !reflect.DeepEqual(a.Logprobs, b.Logprobs) {
			t.Errorf("request %d has the log-probabilities\n got %+v\nwant %+v", i, a.Logprobs, b.Logprobs)
		}
	}
}

func (j *judge) near(a, b Logprobs) bool {
	return a.Token == b.Token && math.Abs(a.Logprob-b.Logprob) <= j.nearTie
}
