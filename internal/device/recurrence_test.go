package device

import "testing"

func TestStateSizes(t *testing.T) {
	// Qwen3.5 27B has 10,240 channels.
	shape := StateShape{Layers: 48, KeyHeads: 16, ValueHeads: 48, HeadSize: 128, Taps: 4}
	p := Paging{Tokens: 32}.With(shape, 2<<20)
	if p.StateBytes != 156_893_184 || p.InputBytes != 1_984_512 || p.State() != 75 || p.Inputs(8) != 8 ||
		p.Blocks(33, 1) != 2+75+1 || p.Longest(76, 1) != 0 || p.Longest(78, 1) != 64 {
		t.Errorf("%+v has a state of %d blocks", p, p.State())
	}
}

func TestBatchCheckOfStates(t *testing.T) {
	for want, change := range map[string]func(s *Sequence){
		"":                     func(*Sequence) {},
		"the state <nil>":      func(s *Sequence) { s.State = nil },
		"Accepted:21":          func(s *Sequence) { s.State.Accepted = 21 },
		"Pending:15":           func(s *Sequence) { s.State.Pending = 15 },
		"Pending:-1":           func(s *Sequence) { s.State.Pending = -1 },
		"and has [1]":          func(s *Sequence) { s.State.Blocks = []int32{1} },
		"and has [3 16]":       func(s *Sequence) { s.State.From[1] = 16 },
		"and has [5]":          func(s *Sequence) { s.State.Accepted = 11 },
		"and has [-1 7]":       func(s *Sequence) { s.State.Saves[0].Blocks[0] = -1 },
		"state at position 16": func(s *Sequence) { s.State.Accepted = 3 },
		"state at position 32": func(s *Sequence) { s.State.Pending = 3 },
		"state at position 24": func(s *Sequence) { s.State.Saves[1].Position = 24 },
		"13 blocks":            func(s *Sequence) { s.State.Inputs, s.State.Accepted = []int32{5, 10}, 11 },
	} {
		// A state has 5,248 bytes, and a row's inputs 392.
		shape := CacheShape{Layers: 1, QueryHeads: 1, KVHeads: 1, HeadSize: 64, Keys: FP8, Values: FP8}
		shape.State = StateShape{Layers: 1, KeyHeads: 1, ValueHeads: 1, HeadSize: 32, Taps: 4}
		s := Sequence{Start: 20, Count: 14, Blocks: []int32{0, 11, 12}, State: &State{
			Blocks: []int32{1, 2}, From: []int32{3, 4}, Inputs: []int32{5}, Accepted: 4, Pending: 2,
			Saves: []Save{{16, []int32{6, 7}}, {32, []int32{8, 9}}},
		}}
		change(&s)
		cache := Cache{CacheShape: shape, Arena: sized(16 * 4096), BlockBytes: 4096, BlockTokens: 16}
		b := Batch{Rows: 14, Sequences: []Sequence{s}, Cache: cache}
		wantError(t, b.Check(Limits{Rows: 14, Blocks: 12, QueryWidth: 64}), want)
	}
}
