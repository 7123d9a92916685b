package engine

import (
	"hunch/internal/device"
	"hunch/proposer"
	"hunch/sampler"
)

// audience shows each of the target's passes to a drafter that must see every token.
type audience struct {
	observer  proposer.Observer // nil if there is none
	sequences []device.Sequence
	next      []int32
}

// show follows verify, and does not wait: the device works while the host commits. An accepted draft is what the row
// before it yielded, so yields follow the scored rows whatever the verdict. Rows past a rejection lie past the length.
func (a *audience) show(parts []part, runs []sampler.Run, slots []int32) {
	if a.observer == nil {
		return
	}
	a.sequences, a.next = a.sequences[:0], a.next[:0]
	for i := range parts {
		p, yields := &parts[i], []int32(nil)
		if p.Yields {
			yields, runs = slots[runs[0].Slot:][:p.Drafts+1], runs[1:]
		}
		sequence, text := p.TargetBatch(len(a.next)), p.Text()
		for row := range sequence.Count - len(yields) {
			a.next = append(a.next, text.At(sequence.Start+row+1))
		}
		a.sequences, a.next = append(a.sequences, sequence), append(a.next, yields...)
	}
	a.observer.Observe(a.sequences, a.next)
}
