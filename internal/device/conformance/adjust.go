package conformance

import (
	"fmt"
	"math"
	"slices"

	"hunch/internal/device"
)

func testAdjust(s *suite) {
	for _, c := range []struct{ width, drawable, rows, edits int }{
		{1, 1, 4, 1},
		{7, 7, limits.LogitRows, 7},
		{320, 301, pick(s, limits.LogitRows, 64), 301},
		{50304, 50257, 1, 300},
		{4099, 4099, 3, 4099},
		{limits.Vocabulary, 128000, pick(s, 40, 6), 5000},
	} {
		s.tryAdjust(c.width, c.drawable, c.rows, []int{c.edits, 0, 3, 40})
	}
	if !s.short {
		// Over 8 MB of edits, more than a back end may send in one piece.
		s.tryAdjust(limits.Vocabulary, limits.Vocabulary, 48, []int{limits.Vocabulary})
	}
	s.tryAdjustNonFinite()
}

// tryAdjust covers the rows with runs of every kind, and leaves gaps that must stay as they are. The runs
// take their numbers of edits from the list in turn.
func (s *suite) tryAdjust(width, drawable, rows int, edits []int) {
	// Drafts come from a few ids, so that they repeat and meet edits. The last two are not drawable.
	likely := []int32{0, int32(drawable / 2), int32(drawable / 3), int32(drawable - 1), int32(drawable), device.Invalid}
	tokens := make([]int32, tokenSlots)
	for i := range tokens {
		tokens[i] = likely[s.random.IntN(len(likely))]
	}
	logits, want := make([][]float64, rows), make([][]bounded, rows)
	for r := range logits {
		logits[r] = s.normals(drawable, 3, device.F32)
		logits[r][s.random.IntN(drawable)] = round(2*device.Banned, device.F32)
	}
	t := s.newTable(rows, width, device.F32)
	t.fill(rows, encodeRows(logits, device.F32)...)
	op := device.Adjust{
		Logits: device.Logits{Buffer: t.buffer, Width: width, Drawable: drawable},
		Tokens: s.upload(device.Bytes(tokens)),
	}
	for row := 0; row < rows; row += 1 + s.random.IntN(2) {
		run := s.randomRun(min(1+s.random.IntN(6), rows-row), drawable, edits[len(op.Runs)%len(edits)], likely[:2])
		run.Row, run.Only = int32(row), len(op.Runs)%3 == 2
		for i := range int(run.Rows) {
			want[row+i] = adjusted(logits[row+i], run, i, tokens[run.DraftSlot:][:int(run.Drafts)+i])
		}
		op.Runs, row = append(op.Runs, run), row+int(run.Rows)-1
	}
	for r, row := range logits {
		for id := 0; len(want[r]) < drawable; id++ {
			want[r] = append(want[r], bounded{value: row[id]})
		}
	}
	s.random.Shuffle(len(op.Runs), func(i, j int) { op.Runs[i], op.Runs[j] = op.Runs[j], op.Runs[i] })
	s.dev.Adjust(op)
	for _, run := range op.Runs {
		clear(run.Edits) // the device must have taken copies
	}
	clear(op.Runs)
	t.expect(fmt.Sprintf("Adjust of %d runs, %d drawable of %d", len(op.Runs), drawable, width), rows, want)
}

// randomRun has up to that many edits, of the favoured ids first.
func (s *suite) randomRun(rows, drawable, edits int, favoured []int32) device.AdjustRun {
	run := device.AdjustRun{
		Rows: int32(rows), DraftSlot: s.random.Int32N(tokenSlots - 16), Drafts: s.random.Int32N(4),
		Repetition: []float32{1, 1.3, 0.7}[s.random.IntN(3)],
		Presence:   float32(s.random.IntN(5)-2) * 0.7, Frequency: float32(s.random.IntN(5)-2) * 0.3,
	}
	seen := map[int32]bool{}
	for i := range edits {
		id := s.random.Int32N(int32(drawable))
		if i < len(favoured) {
			id = favoured[i]
		}
		if !seen[id] {
			seen[id] = true
			run.Edits = append(run.Edits, device.Edit{
				ID: id, Bias: []float32{0, 0, 2.5, -100}[s.random.IntN(4)], Count: max(0, s.random.Int32N(6)-2),
				BannedRows: uint16(max(0, s.random.IntN(3*rows)-2*rows+1)), InPrompt: s.random.IntN(2) == 0,
			})
		}
	}
	return run
}

// adjusted is row i of a run, which follows the given drafts.
func adjusted(logits []float64, run device.AdjustRun, i int, drafts []int32) []bounded {
	edits, edited := make([]device.Edit, len(logits)), make([]bool, len(logits))
	for _, e := range run.Edits {
		edits[e.ID], edited[e.ID] = e, true
	}
	for _, id := range drafts {
		if id >= 0 && int(id) < len(logits) {
			edits[id].Count++
		}
	}
	out := make([]bounded, len(logits))
	for id, e := range edits {
		x := bounded{value: logits[id]}
		if edited[id] {
			x = x.plus(bounded{value: float64(e.Bias)})
		}
		if factor := float64(run.Repetition); e.Count > 0 || e.InPrompt {
			if x.value > 0 {
				factor = 1 / factor
			}
			x = x.times(bounded{value: factor}.within(functionError))
		}
		if e.Count > 0 {
			repeats := bounded{value: -float64(e.Count)}.times(bounded{value: float64(run.Frequency)})
			x = x.plus(repeats.plus(bounded{value: -float64(run.Presence)}))
		}
		switch {
		case i < int(e.BannedRows) || run.Only && !edited[id], x.value < device.Banned && (edited[id] || e.Count > 0):
			x = bounded{value: round(device.Banned, device.F32)}
		case x.value < device.Banned:
			// No back end need visit a logit that nothing concerns, and either value has no probability.
			x = bounded{(x.value + device.Banned) / 2, (device.Banned - x.value) / 2}.within(singleUnit)
		}
		out[id] = x
	}
	return out
}

// tryAdjustNonFinite checks that no ban or penalty hides a fault of the model from Sample.
func (s *suite) tryAdjustNonFinite() {
	for _, value := range []float64{math.NaN(), math.Inf(1), math.Inf(-1)} {
		// Ids 0 to 3 are banned, penalised, drafted and left alone, in a run without Only and in one with it.
		row := slices.Repeat([]float64{value}, 4)
		logits := s.newLogits(len(row), row, row)
		run := device.AdjustRun{
			Rows: 1, Drafts: 1, Repetition: 1.5, Presence: 1,
			Edits: []device.Edit{{ID: 0, BannedRows: 1}, {ID: 1, Bias: -100, Count: 2}},
		}
		only := run
		only.Row, only.Only = 1, true
		s.dev.Adjust(device.Adjust{
			Logits: logits.Logits, Tokens: s.upload(device.Bytes([]int32{2})), Runs: []device.AdjustRun{run, only},
		})
		name := fmt.Sprintf("Adjust of logits that are %v", value)
		data := s.download(name, logits.Buffer, 0, 2*len(row)*4)
		for i := range 2 * len(row) {
			if got := decode(data, i, device.F32); !math.IsNaN(got) && !math.IsInf(got, 0) {
				s.fail(name, fmt.Sprintf("[%d,%d] became %g", i/len(row), i%len(row), got))
			}
		}
	}
}
