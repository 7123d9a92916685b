package schedule

import (
	"fmt"
	"slices"
	"testing"

	"hunch/internal/device"
)

// passState reads and writes a work's state as a device would. Each block notes the text that its state has read, and
// each pending row's place the text up to that row.
func (w world) passState(work *Work, text []int32) {
	s, paging := work.TargetBatch(0), w.config.Paging
	t, stateOf := s.State, func(position, i int) string { return fmt.Sprint("state ", i, text[:position]) }
	input := func(row int) [2]int { return [2]int{int(t.Inputs[paging.Inputs(row+1)-1]), row} }
	first, committed, from := s.Start-t.Accepted, s.Start+s.Count-t.Pending, t.Blocks
	if len(t.From) > 0 {
		from = t.From
	}
	for i := 0; first > 0 && i < paging.State(); i++ {
		if got := w.arena[[2]int{int(from[i]), 0}]; got != stateOf(first, i) {
			w.Fatalf("%+v finds %s, not %s", t, got, stateOf(first, i))
		}
	}
	for row := range t.Accepted {
		if got, want := w.arena[input(row)], fmt.Sprint("input ", text[:first+row+1]); got != want {
			w.Fatalf("%+v finds %s, not %s", t, got, want)
		}
	}
	for row := range t.Pending {
		w.arena[input(row)] = fmt.Sprint("input ", text[:committed+row+1])
	}
	for _, save := range append(slices.Clip(t.Saves), device.Save{Position: committed, Blocks: t.Blocks}) {
		for i, id := range save.Blocks {
			b := w.pool.blocks[id]
			if b.keyed || b.references != 1 || save.Position < first || save.Position > committed {
				w.Fatalf("%+v writes the block %+v at position %d", t, b, save.Position)
			}
			w.arena[[2]int{int(id), 0}] = stateOf(save.Position, i)
		}
	}
}

func (t *state) held() (blocks []int32) {
	if t == nil {
		return nil
	}
	for _, save := range t.Saves {
		blocks = append(blocks, save.Blocks...)
	}
	return slices.Concat(blocks, t.Blocks, t.From, t.Inputs)
}

// recurrent has blocks of 16 tokens, and states of 10 blocks.
func recurrent(blocks int) *Scheduler {
	paging := device.Paging{Tokens: 16, StateBytes: 100, InputBytes: 1, BlockBytes: 10}
	return New(Config{Sequences: 8, TokenBudget: 256, Blocks: blocks, Paging: paging})
}

// read returns the position from which each choice of a prompt is read. Every token of an output is −1.
func (s *Scheduler) read(output, choices int, prompt ...[]int32) (starts []int) {
	text, r := slices.Concat(prompt...), NewRequest(RequestOptions{Salt: new(""), Endless: true})
	waiting := r.Continue(text, len(text)+output, choices)
	for s.Add(r); !s.Idle(); {
		for _, w := range s.step().Work {
			if i := slices.Index(waiting, w.Sequence); i >= 0 {
				starts, waiting = append(starts, w.Target.Start), slices.Delete(waiting, i, i+1)
			}
		}
	}
	return starts
}

func repeated(token int32, count int) []int32 { return slices.Repeat([]int32{token}, count) }

func requireStarts(t *testing.T, what string, got []int, want ...int) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s is read from %v, want %v", what, got, want)
	}
}

func TestStatesAreSavedWhereLaterPromptsPart(t *testing.T) {
	s, system := recurrent(400), repeated(1, 500)
	requireStarts(t, "a prompt of three choices", s.read(300, 3, system, repeated(2, 142)), 0, 624, 624)
	requireStarts(t, "a turn after the reply", s.read(1, 1, system, repeated(2, 142), repeated(-1, 300), system), 896)
	requireStarts(t, "a turn without its opening", s.read(1, 1, system, repeated(2, 138), repeated(3, 50)), 624)
	requireStarts(t, "the second question", s.read(1, 1, system, repeated(4, 100)), 0)
	requireStarts(t, "the third", s.read(1, 1, system, repeated(5, 100)), 496)
}

func TestAnOutputKeepsOneSavedState(t *testing.T) {
	s := recurrent(400)
	// Its 1,024 tokens fill 64 blocks, and the prompt has a state too.
	if s.read(1000, 1, repeated(1, 25)); len(s.pool.byKey) != 64+2*10 {
		t.Errorf("%d blocks are cached", len(s.pool.byKey))
	}
}

func TestASavedStateIsTakenOverWhereThereIsNoRoomForTwo(t *testing.T) {
	s := recurrent(4 + 2*10)
	s.read(1, 1, repeated(1, 60))
	requireStarts(t, "a longer turn", s.read(1, 1, repeated(1, 200)), 48)
}

func TestStatesCountInAdmission(t *testing.T) {
	// Each needs 2 blocks for its tokens, and 10 for its state.
	s := recurrent(4*12 - 1)
	s.ask(RequestOptions{Endless: true}, 0, 10, 20, 8)
	for !s.Idle() {
		if p := s.step(); len(p.Work) > 3 || p.Preempted > 0 || len(p.Work) < 3 && s.waiting > 0 {
			t.Fatalf("the plan is %+v", p)
		}
	}
}
