package conformance

import (
	"fmt"
	"slices"

	"hunch/internal/device"
)

func stateShape(keyHeads, valueHeads, headSize, taps int) device.StateShape {
	return device.StateShape{Layers: 2, KeyHeads: keyHeads, ValueHeads: valueHeads, HeadSize: headSize, Taps: taps}
}

// The products are exact, because their errors would pass through every token and leave the bounds no force.
func testRecurrence(s *suite) {
	f16 := device.F16
	s.tryRecurrence(dense(96, 0, f16).exactly(), stateShape(2, 4, 32, 4), pick(s, 300, 70))
	s.tryRecurrence(int4(128, 0, 128, f16).exactly(), stateShape(1, pick(s, 3, 1), 128, 4), pick(s, 150, 35))
	if !s.short {
		s.tryRecurrence(dense(64, 0, device.BF16).exactly(), stateShape(3, 3, 64, 2), 70)
		s.tryRecurrence(fp8(128, 0, 128).exactly(), stateShape(1, 8, 32, 3), 70)
	}
}

// tryRecurrence needs a prompt of over 32 tokens. The layout of a state is not known, so only later rows can show it.
func (s *suite) tryRecurrence(c matrixCase, shape device.StateShape, prompt int) {
	const drafts = 3
	p := s.newRecurProbe(c, shape, prompt+64)
	fresh := func() *reader { return p.newReader(nil, device.Save{}) }
	plain, long, drafting := fresh(), fresh(), fresh()
	long.next(0, p.draw(prompt), 0)
	early, late := p.save(long, 16), p.save(long, prompt/16*16)
	p.check("from the start", 3, plain.next(0, p.draw(1), 0), long, drafting.next(0, p.draw(2+drafts), drafts))
	for accepted := range drafts + 1 {
		p.check(fmt.Sprint(accepted, " accepted"), 2,
			drafting.next(accepted, p.draw(1+drafts), drafts), plain.next(0, p.draw(1), 0), long.next(0, p.draw(1), 0))
	}

	first, second, third := p.newReader(long.text, early), p.newReader(long.text, early), p.newReader(long.text, late)
	p.check("from saved states", 0,
		first.next(0, p.draw(1), 1), second.next(0, p.draw(20), 19), third.next(0, p.draw(2), 0))
	second.next(17, append(p.draw(2), notFinite), 2)
	among := p.save(second, 32)
	p.check("with no row committed, and one not finite", 1, first.next(0, p.draw(2), 0), second)
	p.check("after a save among accepted rows", 0,
		p.newReader(second.text, among).next(0, p.draw(3), 0), second.next(1, p.draw(1), 0))
	p.tryLaterPrompts(long.text, early)
}

// tryLaterPrompts goes on from a state at position 16 by many rows, with saves that the convolution reaches across.
func (p *recurProbe) tryLaterPrompts(text []int, from device.Save) {
	own, shared := p.newReader(text, from), p.newReader(text, from)
	p.check("up to a tile's last row", 0, own.next(0, p.draw(15), 0))
	afterOne, atOnce := p.save(own.next(0, p.draw(45), 3), 32), p.save(shared.next(0, p.draw(33), 0), 16)
	p.check("prompts that go on", 1, own, shared)
	p.check("after those prompts", 0,
		p.newReader(own.text, afterOne).next(0, p.draw(2), 0), p.newReader(shared.text, atOnce).next(0, p.draw(2), 0),
		own.next(2, p.draw(70), 0), shared.next(0, p.draw(1), 0))
}

// testInvariantRecurrence reads one text in a single pass, and again in pieces, with wrong drafts and from a save.
func testInvariantRecurrence(s *suite) {
	length := pick(s, invariantRows-64, 200)
	p := s.newRecurProbe(int4(128, 0, 128, device.F16), stateShape(1, 2, 128, 4), invariantRows)
	text, size := p.draw(length), p.out.rowBytes()
	whole := p.newReader(nil, device.Save{}).next(0, text, 0)
	saved := p.save(whole, 48)
	name, _ := p.pass(0, whole)
	want := s.download(name, p.out.buffer, 0, length*size)
	other := p.newReader(nil, device.Save{})

	for _, from := range []device.Save{{}, saved} {
		r, accepted := p.newReader(text, from), 0
		for step, start := 0, from.Position; start < length; step++ {
			count := min([]int{1, 5, 70, 1, 3, 17, pick(s, 600, 33)}[step%7], length-start)
			right, wrong := min(step%3, count-1), p.draw(step%2*2)
			r.next(accepted, slices.Concat(text[start:][:count], wrong), right+len(wrong))
			name, _ := p.pass(step%2, other.next(0, p.draw(1), 0), r)
			got := s.download(name, p.out.buffer, int64(size), count*size)
			s.expectBits(name, got, count, func(row int) []byte { return want[(start+row)*size:][:size] })
			start, accepted = start+count, right
		}
	}
}
