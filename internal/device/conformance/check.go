package conformance

import (
	"fmt"
	"slices"

	"hunch/internal/device"
)

// checked is the reference's account of a Check, in the terms of its documentation.
type checked struct {
	// after is w′, and excess the sum of it: w where the block ends before the Check.
	after, excess estimate
	// fallen judges the device's token as that of a Check whose draft falls.
	fallen verdict
}

// referCheck takes a Check's w, its draft and the device's token.
func referCheck(c device.Check, w estimate, target, draft logitRow, x, got int32) checked {
	if target.order == nil {
		return checked{excess: w, fallen: verdict{device.Invalid, got == device.Invalid}}
	}
	p := target.filter(c.Filter)
	plain := p.judgeDraw(got, c.Noise)
	if x == device.Invalid {
		return checked{excess: w, fallen: plain}
	}
	q := draft.filter(c.Filter)
	excess := p.beyond(w, q, x)
	v := excess.judgeDraw(got, c.Noise)
	if v.want == device.Invalid {
		v = verdict{plain.want, v.allowed && got != device.Invalid}
	}
	v.allowed = v.allowed || plain.allowed && slices.Max(excess.least) == 0
	capped := func(wanted, drafted float64) float64 {
		if wanted == 0 {
			return 0
		}
		return min(wanted/drafted, 1)
	}
	after := estimate{
		capped(w.exact*p.exact[x], q.exact[x]), capped(w.least*p.least[x], q.most[x]),
		capped(w.most*p.most[x], q.least[x]),
	}
	return checked{after, excess.sum(), v}
}

// judgeBlock judges the device's tokens for a Check and those that follow it.
func judgeBlock(block []device.Check, target, draft logitTable, drafts, got []int32) []verdict {
	accounts, w := make([]checked, len(block)), estimate{1, 1, 1}
	for i, c := range block {
		accounts[i] = referCheck(c, w, target.rows[c.Row], draft.rows[c.DraftRow], drafts[c.DraftSlot], got[c.Slot])
		w = accounts[i].after
	}
	verdicts, sum := make([]verdict, len(block)), w
	var does, must, may bool
	for i, c := range slices.Backward(block) {
		a, x := accounts[i], drafts[c.DraftSlot]
		stands := func(after, sum float64) bool {
			return after == 1 || float64(c.Accept.Uniform(0))*(sum+1-after) < sum
		}
		does, must = does || stands(a.after.exact, sum.exact), must || stands(a.after.least, sum.least)
		may, sum = may || stands(a.after.most, sum.most), a.excess
		if verdicts[i] = (verdict{a.fallen.want, may && got[c.Slot] == x || !must && a.fallen.allowed}); does {
			verdicts[i].want = x
		}
	}
	return verdicts
}

// testBlocks checks the purpose of judging three drafts together. Followed by draws, what a block yields has the
// target's distribution; and as many drafts are accepted as the paper derives, which is more than one at a time would.
func testBlocks(s *suite) {
	const batch, length, ids = 42, 3, 2
	target := s.newLogits(ids, []float64{0.5, 0}, []float64{0, 0.7}, []float64{1, 0})
	draft := s.newLogits(ids, []float64{-0.7, 0}, []float64{1.5, 0}, []float64{-0.5, 0})
	f, seed := device.Filter{Temperature: 1, TopP: 1}, device.Noise(s.random.Uint64())
	// The slots hold n checks, n draws and n drafts.
	n := batch * length * pick(s, 256, 64)
	tokens := s.alloc(int64(3 * 4 * n))
	draw := func(slot int) device.Draw {
		return device.Draw{Row: int32(slot % length), Slot: int32(slot), Filter: f, Noise: seed.With(uint64(slot))}
	}
	for first := 0; first < n; first += batch * length {
		drafting := device.Sample{Logits: draft.Logits, Tokens: tokens}
		checking := device.Sample{Logits: target.Logits, Tokens: tokens, DraftLogits: draft.Logits}
		for i := first; i < first+batch*length; i++ {
			drafting.Draws, checking.Draws = append(drafting.Draws, draw(2*n+i)), append(checking.Draws, draw(n+i))
			checking.Checks = append(checking.Checks, device.Check{
				Draw: draw(i), DraftRow: int32(i % length), DraftSlot: int32(2*n + i),
				Accept: seed.With(uint64(3*n + i)), Follows: i%length > 0,
			})
		}
		s.dev.Sample(drafting)
		s.dev.Sample(checking)
	}
	got := make([]int32, 3*n)
	s.must("Sample", s.dev.Read(device.Bytes(got), tokens, 0))

	// A text is a number with a bit for each token.
	texts, accepted := make([]int32, n/length), make([]int32, n/length)
	for i := range n {
		block, position, token := i/length, int32(i%length), got[n+i]
		if accepted[block] == position {
			if token = got[i]; token == got[2*n+i] {
				accepted[block]++
			}
		}
		texts[block] |= token << position
	}
	// At least k drafts are accepted with the mean of the k-th one's w′ as probability.
	wantTexts, wantAccepted := make([]float64, 1<<length), make([]float64, length+1)
	for text := range wantTexts {
		chance, drafted, weights := 1.0, 1.0, []float64{1}
		for position := range length {
			id := text >> position & 1
			p, q := target.rows[position].filter(f).exact[id], draft.rows[position].filter(f).exact[id]
			chance, drafted, weights = chance*p, drafted*q, append(weights, min(weights[position]*p/q, 1))
		}
		wantTexts[text], weights = chance, append(weights, 0)
		for k := range wantAccepted {
			wantAccepted[k] += drafted * (weights[k] - weights[k+1])
		}
	}
	s.expectDistribution(fmt.Sprintf("the text of blocks of %d Checks", length), texts, wantTexts)
	s.expectDistribution(fmt.Sprintf("the accepted drafts of blocks of %d Checks", length), accepted, wantAccepted)
}
