package ranks

import (
	"errors"

	"hunch/internal/device"
)

// packPass appends the fields of each sequence. A table or a list follows its length, and a state is a list of one.
func packPass(words []int32, sequences []device.Sequence) []int32 {
	table := func(blocks []int32) { words = append(append(words, int32(len(blocks))), blocks...) }
	for _, s := range sequences {
		words = append(words, int32(s.Start), int32(s.Count), int32(s.Slot), int32(s.Sliding.Dropped))
		table(s.Blocks)
		table(s.Sliding.Blocks)
		t := s.State
		if t == nil {
			words = append(words, 0)
			continue
		}
		words = append(words, 1, int32(t.Accepted), int32(t.Pending))
		table(t.Blocks)
		table(t.From)
		table(t.Inputs)
		words = append(words, int32(len(t.Saves)))
		for _, save := range t.Saves {
			words = append(words, int32(save.Position))
			table(save.Blocks)
		}
	}
	return words
}

func unpackPass(words []int32) (sequences []device.Sequence, err error) {
	u := unpacker{words: words}
	for len(u.words) > 0 {
		s := device.Sequence{Start: u.number(), Count: u.number(), Slot: u.number()}
		s.Sliding.Dropped, s.Blocks, s.Sliding.Blocks = u.number(), u.table(), u.table()
		if u.number() > 0 {
			t := &device.State{Accepted: u.number(), Pending: u.number()}
			t.Blocks, t.From, t.Inputs = u.table(), u.table(), u.table()
			for range min(u.number(), device.MaxSaves) {
				t.Saves = append(t.Saves, device.Save{Position: u.number(), Blocks: u.table()})
			}
			s.State = t
		}
		sequences = append(sequences, s)
	}
	if u.short {
		return nil, errors.New("a pass was cut short")
	}
	return sequences, nil
}

// unpacker gives zeros once it has run short.
type unpacker struct {
	words []int32
	short bool
}

func (u *unpacker) take(count int) (taken []int32) {
	if count < 0 || count > len(u.words) {
		u.words, u.short = nil, true
		return []int32{0}
	}
	taken, u.words = u.words[:count], u.words[count:]
	return taken
}

func (u *unpacker) number() int    { return int(u.take(1)[0]) }
func (u *unpacker) table() []int32 { return u.take(u.number()) }
