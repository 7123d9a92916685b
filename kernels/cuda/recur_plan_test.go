package cuda

import (
	"slices"
	"testing"

	"hunch/internal/device"
)

// stateBatch gives each sequence's tables numbers of their own. A state takes two blocks, and pending rows one.
func stateBatch(sequences ...device.Sequence) device.Batch {
	shape := device.StateShape{Layers: 1, KeyHeads: 2, ValueHeads: 4, HeadSize: 32, Taps: 4}
	b := device.Batch{Sequences: sequences, Cache: device.Cache{BlockTokens: 16, BlockBytes: shape.Bytes() - 128}}
	b.Cache.State, b.Rows = shape, b.LiveRows()
	for i, s := range sequences {
		first := int32(100 * (i + 1))
		s.State.Blocks, s.State.Inputs = []int32{first, first + 1}, []int32{first + 2}
		for j := range s.State.Saves {
			s.State.Saves[j].Blocks = []int32{first + 10 + int32(j), first + 20}
		}
	}
	return b
}

func TestAPromptIsCutAtItsSavesAndItsPendingRowsFollow(t *testing.T) {
	saves := []device.Save{{Position: 16}, {Position: 64}}
	b := stateBatch(
		device.Sequence{Start: 9, Count: 20, State: &device.State{Accepted: 2}},
		device.Sequence{Start: 15, Count: 60, State: &device.State{Pending: 3, Saves: saves, From: []int32{7, 8}}},
	)
	var p recurPlan
	words := p.pack(b, hardware{})
	if want := []chunk{{0, 15, 1}, {0, 16, 32}, {0, 48, 16}, {0, 64, 8}}; !slices.Equal(p.chunks, want) {
		t.Errorf("the chunks are %v, want %v", p.chunks, want)
	}
	if len(p.steps) != 2 || len(p.prompts) != 1 {
		t.Fatalf("there are the steps %+v and the prompts %+v", p.steps, p.prompts)
	}
	describe := func(s stretch) []int32 {
		all := []int32{s.first, s.start, s.committed, s.end, s.row, s.resumes, words[s.from]}
		for _, stop := range s.stops[:s.stopCount] {
			all = append(all, stop.position, words[stop.table])
		}
		return all
	}
	for i, want := range [][]int32{
		{7, 9, 29, 29, 0, 0, 100, 29, 100},
		{72, 72, 72, 75, 77, 1, 200},
		{15, 15, 72, 72, 20, 0, 7, 16, 210, 64, 211, 72, 200},
	} {
		if got := describe(slices.Concat(p.steps, p.prompts)[i]); !slices.Equal(got, want) {
			t.Errorf("stretch %d is %v, want %v", i, got, want)
		}
	}
	if p.pack(b, hardware{invariant: true}); len(p.prompts) > 0 {
		t.Errorf("an invariant card has the prompts %+v", p.prompts)
	}
}

func TestThePlanOfSingleRowsFitsItsScratch(t *testing.T) {
	sequences := make([]device.Sequence, 200)
	for i := range sequences {
		sequences[i] = device.Sequence{Start: 5, Count: 1, State: &device.State{Pending: 1}}
	}
	b := stateBatch(sequences...)
	room := recurPlanBytes(device.Limits{Rows: b.Rows, Blocks: 3 * b.Rows, RecurrentWidth: b.Cache.State.Width()})
	if used := 4 * int64(len(new(recurPlan).pack(b, hardware{}))); used > room {
		t.Errorf("the plan takes %d bytes of %d", used, room)
	}
}
