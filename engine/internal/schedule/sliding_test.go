package schedule

import (
	"testing"

	"hunch/internal/device"
)

// windowed has blocks of 32 tokens, and of 16 for sliding layers.
func windowed(blocks, budget, window int) *Scheduler {
	paging := device.Paging{Tokens: 32, SlidingTokens: 16, Window: window}
	return New(Config{Sequences: 8, TokenBudget: budget, Blocks: blocks, Paging: paging})
}

func (s *Scheduler) finish() {
	for !s.Idle() {
		s.step()
	}
}

func TestSlidingLayersHoldOnlyTheirWindow(t *testing.T) {
	// 640 tokens fill 20 full blocks. 47 positions and a chunk of 64 touch at most 8 sliding ones, and 48 at most 4.
	s := windowed(20+8, 64, 48)
	seq := s.ask(RequestOptions{Endless: true}, 0, 500, 140, 1).waiting[0]
	for !s.Idle() {
		if p := s.step(); p.Preempted > 0 || len(seq.output) > 0 && len(seq.sliding.blocks) > 4 {
			t.Fatalf("after %d tokens the plan is %+v, with the sliding blocks %+v", seq.length(), p, seq.sliding)
		}
	}
}

func TestWindowsAdmitWhatWholeTextsWouldNot(t *testing.T) {
	// Each needs 10 full blocks and 4 sliding ones in the end, and 20 of those if it kept them.
	s := windowed(4*14, 2048, 48)
	for i := range int32(4) {
		s.ask(RequestOptions{Endless: true}, i, 20, 300, 1)
	}
	for !s.Idle() {
		if p := s.step(); len(p.Work) != 4 {
			t.Fatalf("%d sequences run", len(p.Work))
		}
	}
}

func TestAPrefixNeedsTheWindowAtItsEnd(t *testing.T) {
	// The text fills 10 full blocks and 20 sliding ones. The first token after n full blocks sees the sliding ones from
	// 2n − 3 to 2n − 1.
	for _, c := range []struct {
		lost []int
		want int
	}{{nil, 320}, {[]int{0, 16}, 320}, {[]int{17}, 256}, {[]int{19}, 288}, {[]int{18, 15}, 224}, {[]int{1}, 320}} {
		s, options := windowed(64, 64, 48), RequestOptions{Salt: new(""), Endless: true}
		s.ask(options, 0, 321, 1, 1)
		s.finish()
		seq := s.ask(options, 0, 321, 1, 1).waiting[0]
		for _, block := range c.lost {
			delete(s.pool.byKey, seq.sliding.key(seq.Text(), block))
		}
		if w := s.step().Work[0]; w.Target.Start != c.want {
			t.Errorf("without the sliding blocks %v, %d tokens are cached, want %d", c.lost, w.Target.Start, c.want)
		}
	}
}

func TestAPromptSharesItsBeginningAfterItsWindowHasMovedOn(t *testing.T) {
	s, options := windowed(64, 64, 48), RequestOptions{Salt: new(""), Endless: true}
	s.ask(options, 0, 321, 100, 1)
	for range 10 {
		s.step()
	}
	s.ask(options, 0, 100, 1, 1)
	if w := s.step().Work[1]; w.Target.Start != 96 {
		t.Errorf("%d tokens are cached", w.Target.Start)
	}
}
