package conformance

import (
	"fmt"
	"math"
	"slices"

	"hunch/internal/device"
)

func testRank(s *suite) {
	for _, c := range []struct {
		width, drawable int
		counts          []int
	}{
		{1, 1, []int{9}},
		{7, 7, []int{1, limits.LogitRows}},
		{320, 301, []int{2, pick(s, limits.LogitRows, 45)}},
		{50304, 50257, pick(s, []int{1, 1, 3, 17, 70}, []int{3})},
		// A GPU shares each of a few rows among several multiprocessors.
		{limits.Vocabulary, limits.Vocabulary, pick(s, []int{1, 1, 1, 2, 6, 9, 33, 200}, []int{1, 9})},
	} {
		logits := s.newLogits(c.width, s.logitRows(c.drawable)...)
		for _, rows := range c.counts {
			s.tryRank(logits, rows)
		}
	}
}

func (s *suite) tryRank(logits logitTable, n int) {
	const first = 2
	op, tokens, elements := device.Rank{Logits: logits.Logits, First: first}, make([]int32, n), first
	turn := s.random.IntN(45)
	for i, slot := range s.random.Perm(n) {
		i += turn
		drawable := int32(logits.Drawable)
		row := device.RankRow{
			Row: int32(i % len(logits.rows)), Slot: int32(slot), Top: min([]int32{0, 1, 5, 20, 100}[i%5], drawable),
		}
		tokens[slot] = s.random.Int32N(drawable)
		if edges := []int32{0, drawable - 1, drawable, device.Invalid}; s.random.IntN(3) == 0 {
			tokens[slot] = edges[s.random.IntN(len(edges))]
		}
		op.Rows, elements = append(op.Rows, row), elements+1+int(row.Top)
	}
	rows, got := slices.Clone(op.Rows), make([]device.Ranked, elements+1)
	op.Tokens, op.Out = s.upload(device.Bytes(tokens)), s.upload(poison(len(got)*device.RankedBytes))
	s.dev.Rank(op)
	clear(op.Rows) // the device must have taken a copy
	name := fmt.Sprintf("Rank of %d rows, %d drawable of %d", n, logits.Drawable, logits.Width)
	s.must(name, s.dev.Read(device.Bytes(got), op.Out, 0))
	if !poisoned(device.Bytes(got[:first])) || !poisoned(device.Bytes(got[elements:])) {
		s.fail(name, "an element before First or after the last was written")
	}

	got = got[first:]
	logprobs := make([]func(int32) bounded, len(logits.rows))
	parallel(len(logprobs), func(r int) { logprobs[r] = logits.rows[r].logSoftmax() })
	for _, r := range rows {
		row, logprob := logits.rows[r.Row], logprobs[r.Row]
		for i, ranked := range got[:1+r.Top] {
			place := i - 1
			if i == 0 {
				place = slices.Index(row.order, tokens[r.Slot])
			}
			want, wantLogprob := device.Ranked{ID: device.Invalid}, bounded{}
			if row.order != nil && place >= 0 {
				want = device.Ranked{ID: row.order[place], Rank: int32(1 + place)}
				wantLogprob = logprob(want.ID)
			}
			near := math.Abs(float64(ranked.Logprob)-wantLogprob.value) <= wantLogprob.bound
			if want.Logprob = float32(wantLogprob.value); ranked.ID != want.ID || ranked.Rank != want.Rank || !near {
				s.fail(fmt.Sprintf("%s, %s row, token %d, top %d", name, rowNames[r.Row], tokens[r.Slot], r.Top),
					fmt.Sprintf("element %d is %+v, want %+v±%.2g", i, ranked, want, wantLogprob.bound))
				break
			}
		}
		got = got[1+r.Top:]
	}
}

// logSoftmax returns nil for a row that is not finite.
func (r logitRow) logSoftmax() func(id int32) bounded {
	if r.order == nil {
		return nil
	}
	// As in filter, each weight has the error of its exponent, and of a sum in any order.
	top := r.logits[r.order[0]]
	var total, totalError float64
	for _, logit := range r.logits {
		weight := math.Exp(logit - top)
		total += weight
		totalError += weight * (functionError + (4*(top-logit)+float64(len(r.logits))/2)*singleUnit)
	}
	logTotal := bounded{math.Log(total), totalError/(total-totalError) + functionError}.within(functionError)
	shift := bounded{value: -top}.plus(bounded{-logTotal.value, logTotal.bound})
	return func(id int32) bounded { return shift.plus(bounded{value: r.logits[id]}) }
}
