package schedule

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"hunch/internal/device"
	"hunch/proposer"
)

func plain(sequences, blocks int) *Scheduler {
	return New(Config{Sequences: sequences, TokenBudget: 2048, Blocks: blocks, Paging: device.Paging{Tokens: 16}})
}

func drafting() *Scheduler {
	return New(Config{
		Sequences: 8, TokenBudget: 2048, Drafts: 8, Blocks: 64, Paging: device.Paging{Tokens: 16},
		Drafter: &proposer.Needs{TokenBytes: 1}, DraftBlockTokens: 16, DraftContext: 1000,
	})
}

// ask adds a request whose prompt repeats one token.
func (s *Scheduler) ask(options RequestOptions, token int32, prompt, output, choices int) *Request {
	r := NewRequest(options)
	r.Continue(slices.Repeat([]int32{token}, prompt), prompt+output, choices)
	s.Add(r)
	return r
}

// step runs a plan in which the drafter, if there is one, is asked for a token for every sequence. It is always wrong.
func (s *Scheduler) step() *Plan {
	p := s.Schedule()
	var wishes []Wish
	for i := range p.Work {
		if w := &p.Work[i]; w.Decodes && s.Room(w).FromDrafter > 0 {
			wishes = append(wishes, Wish{Work: w, Drafts: 1, FromDrafter: true})
		}
	}
	s.Grant(wishes, math.MaxInt)
	for i := range p.Work {
		if w := &p.Work[i]; w.Yields {
			s.Advance(w, []int32{-1}, w.length()+1 == w.limit)
		} else {
			s.Advance(w, nil, false)
		}
	}
	return p
}

func TestOutputsOfKnownLengthAreNeverPreempted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, options := plain(8, rapid.IntRange(10, 30).Draw(t, "blocks")), RequestOptions{Endless: true}
		if rapid.Bool().Draw(t, "sliding") {
			s = windowed(rapid.IntRange(20, 50).Draw(t, "more blocks"), 2048, rapid.IntRange(1, 70).Draw(t, "window"))
		}
		for left := 20; left > 0 || !s.Idle(); left-- {
			if left > 0 {
				output := 100 - rapid.IntRange(0, 99).Draw(t, "output")
				s.ask(options, 0, rapid.IntRange(1, 60).Draw(t, "prompt"), output, 1)
			}
			if p := s.step(); p.Preempted > 0 {
				t.Fatalf("%+v", p)
			}
		}
	})
}

func TestPeakGrowthBoundsAWalkThroughTheSteps(t *testing.T) {
	const blockTokens = 4
	rapid.Check(t, func(t *rapid.T) {
		futures := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) future {
			between := func(high int) int { return rapid.IntRange(0, high).Draw(t, "") }
			steps := between(40)
			return future{steps: steps, full: newHolding(between(blockTokens-1), steps, between(5), blockTokens)}
		}), 1, 8).Draw(t, "futures")
		peak := 0
		for step := range 41 {
			held := 0
			for _, f := range futures {
				if step > f.steps {
					held -= f.full.own
				} else {
					held += device.BlocksFor(max(step-f.full.slack, 0), blockTokens)
				}
			}
			peak = max(peak, held)
		}
		// Rounding may cost a block for each.
		if bound := peakGrowth(futures, device.Paging{Tokens: blockTokens}); bound < peak || bound > peak+len(futures) {
			t.Fatalf("the peak is %d, and the bound %d", peak, bound)
		}
	})
}

func TestTheForecastFollowsTheOutputsThatGotAsFar(t *testing.T) {
	var f forecast
	if got := f.remaining(0, 0.75); got != 384 {
		t.Errorf("knowing nothing, it expects %d tokens", got)
	}
	for range forecastMemory {
		f.add(5000)
	}
	// These replace them: 10, 20 and so on.
	for i := range forecastMemory {
		f.add(10 * (1 + i))
	}
	for _, c := range []struct {
		produced int
		quantile float64
		want     int
	}{{0, 0.5, 1290}, {0, 0.75, 1930}, {2000, 0.5, 290}, {2555, 0.75, 2555}} {
		if got := f.remaining(c.produced, c.quantile); got != c.want {
			t.Errorf("%+v: %d", c, got)
		}
	}
}

func TestRequestsSharePlaces(t *testing.T) {
	s := plain(12, 1000)
	hog := s.ask(RequestOptions{}, 0, 5, 100, 256)
	if s.step(); hog.running != 12 {
		t.Fatalf("alone, a request has %d places", hog.running)
	}
	single, rival := s.ask(RequestOptions{}, 1, 5, 100, 1), s.ask(RequestOptions{}, 2, 5, 100, 256)
	for range 3 {
		if p := s.step(); single.running != 1 || rival.running != 5 || hog.running != 6 || p.Preempted > 0 {
			t.Errorf("the requests have %d, %d and %d places", hog.running, single.running, rival.running)
		}
	}
}

func TestALongPromptIsNotPassedByShortOnes(t *testing.T) {
	s, options := plain(8, 10), RequestOptions{Endless: true}
	s.ask(options, 0, 32, 16, 1)
	long, short := s.ask(options, 1, 128, 8, 1), s.ask(options, 2, 8, 2, 1)
	for range 16 {
		if s.step(); long.running+short.running > 0 {
			t.Fatalf("%d long and %d short ones run beside the first", long.running, short.running)
		}
	}
	if s.step(); long.running != 1 {
		t.Error("the long prompt still waits")
	}
}

func TestTheDrafterLeavesPrefixesThatAreInUse(t *testing.T) {
	s := drafting()
	options := RequestOptions{Salt: new(""), Endless: true}
	s.ask(options, 0, 32*16+1, 1, 1)
	s.step()
	// The target takes 6 × 4 of the 32 free blocks, and the drafter would take as many.
	for i := range int32(6) {
		s.ask(options, 1+i, 50, 10, 1)
	}
	s.step()
	s.step()
	if s.pool.lent != 8 || s.CacheUsage() != 24.0/64 {
		t.Errorf("the drafter has %d blocks, and the usage is %v", s.pool.lent, s.CacheUsage())
	}
	for !s.Idle() {
		s.step()
	}
	s.ask(options, 0, 32*16+1, 1, 1)
	if w := s.step().Work[0]; w.Target.Start != 32*16 {
		t.Errorf("%d tokens of the first prompt are left", w.Target.Start)
	}
}

func TestOneLongSequenceDraftsBesideOldPrefixes(t *testing.T) {
	s := drafting()
	options := RequestOptions{Salt: new(""), Endless: true}
	s.ask(options, 0, 63*16+1, 1, 1)
	s.step()
	s.ask(options, 1, 20*16, 40, 1)
	s.step()
	for i := range 38 {
		if w := s.step().Work[0]; w.Drafts != 1 {
			t.Fatalf("step %d is %+v", i, w)
		}
	}
}
