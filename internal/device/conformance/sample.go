package conformance

import (
	"fmt"
	"math"
	"slices"

	"hunch/internal/device"
)

// logitTable is a device's logits with the host's copy. The padding of the vocabulary is NaN.
type logitTable struct {
	device.Logits
	rows []logitRow
}

func (s *suite) newLogits(width int, rows ...[]float64) logitTable {
	t := s.newTable(len(rows), width, device.F32)
	t.fill(len(rows), encodeRows(rows, device.F32)...)
	l := logitTable{device.Logits{Buffer: t.buffer, Width: width, Drawable: len(rows[0])}, make([]logitRow, len(rows))}
	parallel(len(rows), func(r int) { l.rows[r] = newLogitRow(rows[r]) })
	return l
}

// The rows of logits that every vocabulary is tested with. Those from finiteRows on must give Invalid.
var rowNames = []string{"broad", "peaked", "tied", "equal", "offset", "close", "NaN", "+Inf", "-Inf"}

const finiteRows = 6

func (s *suite) logitRows(n int) [][]float64 {
	rows := make([][]float64, len(rowNames))
	for r := range rows {
		rows[r] = s.normals(n, 2, device.F32)
	}
	for id := range n {
		rows[1][id] *= 4
		// Ties at every cut-off and at the top, where zeros have both signs.
		rows[2][id] = math.Round(rows[2][id]) - 4
		if rows[2][id] >= 0 {
			rows[2][id] = math.Copysign(0, float64(id%2)-0.5)
		}
		rows[3][id] = -1.5
		rows[4][id] = round(rows[4][id]-300, device.F32)
		rows[5][id] = round(1+rows[5][id]*1e-5, device.F32)
	}
	rows[0][n-1], rows[1][0] = slices.Max(rows[0])+1, slices.Max(rows[1])+1
	rows[0], rows[1] = rounded(rows[0]), rounded(rows[1])
	rows[6][n-1], rows[7][n/2], rows[8][0] = math.NaN(), math.Inf(1), math.Inf(-1)
	return rows
}

func rounded(logits []float64) []float64 {
	for id, v := range logits {
		logits[id] = round(v, device.F32)
	}
	return logits
}

var filters = []device.Filter{
	{TopP: 1},
	{TopK: 5, TopP: 0.5, MinP: 0.5},
	{Temperature: 1, TopP: 1},
	{Temperature: 0.8, TopP: 0.9},
	{Temperature: 1.5, TopK: 1, TopP: 1},
	{Temperature: 4, TopK: 3, TopP: 1},
	{Temperature: 2, TopK: 50, TopP: 1},
	{Temperature: 1, TopK: 1 << 30, TopP: 0.3},
	{Temperature: 1, TopP: 1e-6},
	{Temperature: 1.3, TopP: 1, MinP: 0.1},
	{Temperature: 1, TopP: 1, MinP: 1},
	{Temperature: 3, TopK: 10, TopP: 0.6},
	{Temperature: 2, TopK: 2000, TopP: 1, MinP: 0.02},
	{Temperature: 2, TopP: 0.7, MinP: 0.2},
	{Temperature: 0.7, TopK: 40, TopP: 0.95, MinP: 0.05},
	{Temperature: device.MinTemperature, TopP: 1},
	{Temperature: device.MinTemperature, TopK: 20, TopP: 0.9},
	{Temperature: 100, TopP: 0.5},
}

// tally counts tokens, and those that differ from the reference in a way that rounding can explain.
type tally struct{ tokens, nearTies int }

func testSample(s *suite) {
	var count tally
	for _, c := range []struct{ width, drawable, draftWidth, draftDrawable, calls, rows int }{
		{1, 1, 1, 1, 1, 8},
		{7, 7, 7, 7, pick(s, 4, 1), limits.LogitRows},
		{320, 301, 288, 283, pick(s, 8, 1), limits.LogitRows},
		{4099, 4099, 4224, 4099, pick(s, 3, 1), pick(s, limits.LogitRows, 48)},
		// A GPU shares each of a few rows among several multiprocessors.
		{32003, 32001, 32000, 32000, pick(s, 40, 4), 2},
		{50304, 50257, 50257, 50257, pick(s, 1, 0), 64},
		{limits.Vocabulary, limits.Vocabulary, limits.Vocabulary, 128000, pick(s, 2, 1), pick(s, 54, 6)},
	} {
		rows := s.logitRows(c.drawable)
		// A draft's rows lie in the opposite order, so that a mix-up of the two row numbers shows.
		drafts := make([][]float64, finiteRows)
		for r := range drafts {
			draft := slices.Clone(rows[r][:c.draftDrawable])
			for id := range draft {
				draft[id] += s.random.NormFloat64() * []float64{1, 2, 0, 1, 0.5, 1e-5}[r]
			}
			drafts[finiteRows-1-r] = rounded(draft)
		}
		target, draft := s.newLogits(c.width, rows...), s.newLogits(c.draftWidth, drafts...)
		for range c.calls {
			s.trySample(target, draft, c.rows, &count)
		}
	}
	s.Logf("%d tokens, of which %d were near-ties", count.tokens, count.nearTies)
	if count.nearTies*100 > count.tokens {
		s.fail("Sample", fmt.Sprintf("%d of %d tokens are near-ties: over 1%%", count.nearTies, count.tokens))
	}
}

// sampleCall draws up a call with n rows and what its slots hold before. About half are Checks, in blocks of any
// length, and half of the Draws are rated.
func (s *suite) sampleCall(target, draft logitTable, n int) (op device.Sample, tokens []int32) {
	const unwritten = -7
	op, tokens = device.Sample{Logits: target.Logits, DraftLogits: draft.Logits}, slices.Repeat([]int32{unwritten}, 2*n)
	slots := s.random.Perm(2 * n)
	for i := range n {
		row := s.random.IntN(finiteRows)
		if s.random.IntN(10) == 0 {
			row = finiteRows + s.random.IntN(len(rowNames)-finiteRows)
		}
		draw := device.Draw{
			Row: int32(row), Slot: int32(slots[i]), Filter: filters[s.random.IntN(len(filters))],
			Noise: device.Noise(s.random.Uint64()),
		}
		if s.random.IntN(2) == 0 || draw.Filter.Temperature == 0 {
			draw.RatingSlot = int32(slots[n+i] * s.random.IntN(2))
			op.Draws = append(op.Draws, draw)
			continue
		}
		op.Checks = append(op.Checks, device.Check{
			Draw: draw, DraftRow: int32(finiteRows - 1 - row%finiteRows), DraftSlot: int32(slots[n+i]),
			Accept: device.Noise(s.random.Uint64()), Follows: len(op.Checks) > 0 && s.random.IntN(3) > 0,
		})
	}
	parallel(len(op.Checks), func(i int) {
		c := op.Checks[i]
		if tokens[c.DraftSlot] = device.Invalid; i%12 != 5 {
			tokens[c.DraftSlot], _ = gumbelMax(draft.rows[c.DraftRow].filter(c.Filter).exact, c.Noise.With(1<<40))
		}
	})
	return op, tokens
}

func (s *suite) trySample(target, draft logitTable, n int, count *tally) {
	op, before := s.sampleCall(target, draft, n)
	draws, checks := slices.Clone(op.Draws), slices.Clone(op.Checks)
	op.Tokens = s.upload(device.Bytes(before))
	s.dev.Sample(op)
	clear(op.Draws) // the device must have taken copies
	clear(op.Checks)
	name := fmt.Sprintf("Sample of %d rows, %d drawable of %d", n, target.Drawable, target.Width)
	got := make([]int32, len(before))
	s.must(name, s.dev.Read(device.Bytes(got), op.Tokens, 0))

	// Verdicts are by slot.
	verdicts, ratings := make([]verdict, len(got)), make([]estimate, len(draws))
	parallel(len(draws), func(i int) {
		d := draws[i]
		verdicts[d.Slot] = verdict{device.Invalid, got[d.Slot] == device.Invalid}
		if row := target.rows[d.Row]; row.order != nil {
			verdicts[d.Slot], ratings[i] = row.filter(d.Filter).judgeDraw(got[d.Slot], d.Noise), row.rate(d.Filter)
		}
	})
	parallel(len(checks), func(first int) {
		if checks[first].Follows {
			return
		}
		end := first + 1
		for end < len(checks) && checks[end].Follows {
			end++
		}
		for i, v := range judgeBlock(checks[first:end], target, draft, before, got) {
			verdicts[checks[first+i].Slot] = v
		}
	})

	expect := func(kind string, d device.Draw) {
		row, token, v := target.rows[d.Row], got[d.Slot], verdicts[d.Slot]
		if count.tokens++; !v.allowed {
			s.fail(fmt.Sprintf("%s, %s, %s row, %+v", name, kind, rowNames[d.Row], d.Filter),
				fmt.Sprintf("got %s, want %s", row.describe(token), row.describe(v.want)))
		} else if token != v.want {
			count.nearTies++
		}
		before[d.Slot] = token
	}
	for i, d := range draws {
		if expect("Draw", d); d.RatingSlot == 0 {
			continue
		}
		if rating, want := float64(got[d.RatingSlot]), ratings[i]; rating < want.least || rating > want.most {
			s.fail(fmt.Sprintf("%s, %s row, %+v", name, rowNames[d.Row], d.Filter),
				fmt.Sprintf("got the rating %v, want %.1f", rating, want.exact))
		}
		before[d.RatingSlot] = got[d.RatingSlot]
	}
	for _, c := range checks {
		expect(fmt.Sprintf("Check of draft %d", before[c.DraftSlot]), c.Draw)
	}
	for slot := range got {
		if got[slot] != before[slot] {
			s.fail(name, fmt.Sprintf("slot %d is nobody's to write, and now holds %d", slot, got[slot]))
		}
	}
}

// rate allows for rounding to an integer.
func (r logitRow) rate(f device.Filter) estimate {
	if f.Temperature == 0 {
		f = device.Filter{Temperature: 1, TopP: 1}
	}
	d, top := r.filter(f), r.order[0]
	return estimate{device.Certain * d.exact[top], device.Certain*d.least[top] - 0.5, device.Certain*d.most[top] + 0.5}
}

func (r logitRow) describe(id int32) string {
	rank := slices.Index(r.order, id)
	if rank < 0 {
		return fmt.Sprint(id)
	}
	return fmt.Sprintf("%d (logit %.7g, rank %d)", id, r.logits[id], rank)
}

// testDistribution checks the purpose of the rules that testSample checks to the letter: a Draw follows the target's
// distribution, and so does a Check of what a poor draft drew, with no trip to the host between the two.
func testDistribution(s *suite) {
	const batch = 128
	target := s.newLogits(12, []float64{2, 1.5, 1.5, 1, 0.5, 0, 0, -0.5, -1, -3})
	draft := s.newLogits(9, []float64{0, 2, -1, 1.5, 0.5, 1, -4, 1, 0.25})
	n := batch * pick(s, 64, 8)
	tokens := s.alloc(int64(3 * 4 * n))
	for _, f := range []device.Filter{{Temperature: 1.5, TopP: 1}, {Temperature: 0.9, TopK: 8, TopP: 0.9, MinP: 0.02}} {
		s.dev.Write(tokens, 0, poison(3*4*n))
		seed := device.Noise(s.random.Uint64())
		// The slots hold n draws, n checks and n drafts.
		draw := func(slot int) device.Draw {
			return device.Draw{Slot: int32(slot), Filter: f, Noise: seed.With(uint64(slot))}
		}
		for first := 0; first < n; first += batch {
			drafting := device.Sample{Logits: draft.Logits, Tokens: tokens}
			checking := device.Sample{Logits: target.Logits, Tokens: tokens, DraftLogits: draft.Logits}
			for i := first; i < first+batch; i++ {
				drafting.Draws = append(drafting.Draws, draw(2*n+i))
				checking.Draws = append(checking.Draws, draw(i))
				checking.Checks = append(checking.Checks, device.Check{
					Draw: draw(n + i), DraftSlot: int32(2*n + i), Accept: seed.With(uint64(3*n + i)),
				})
			}
			s.dev.Sample(drafting)
			s.dev.Sample(checking)
		}
		got := make([]int32, 2*n)
		s.must("Sample", s.dev.Read(device.Bytes(got), tokens, 0))
		want := target.rows[0].filter(f).exact
		s.expectDistribution(fmt.Sprintf("Draw, %+v", f), got[:n], want)
		s.expectDistribution(fmt.Sprintf("Check, %+v", f), got[n:], want)
	}
}

func (s *suite) expectDistribution(name string, tokens []int32, want []float64) {
	// With at most 9 degrees of freedom, chance exceeds this less than once in a million.
	const limit = 45
	counts := make([]float64, len(want))
	for _, token := range tokens {
		if token < 0 || int(token) >= len(want) || want[token] == 0 {
			s.fail(name, fmt.Sprintf("token %d has no probability", token))
			return
		}
		counts[token]++
	}
	chiSquare := 0.0
	for id, p := range want {
		if expected := p * float64(len(tokens)); p > 0 {
			chiSquare += (counts[id] - expected) * (counts[id] - expected) / expected
		}
	}
	if chiSquare > limit {
		s.fail(name, fmt.Sprintf("χ² is %.0f: counts %v for probabilities %.3f", chiSquare, counts, want))
	}
}
