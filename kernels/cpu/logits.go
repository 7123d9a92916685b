package cpu

import (
	"math"
	"slices"

	"hunch/internal/device"
)

func (d *backend) Adjust(op device.Adjust) {
	if !d.enter("Adjust") {
		return
	}
	a := d.operation()
	tokens, all, rows := view[int32](a.bytes("Tokens", op.Tokens)), a.logits("Logits", op.Logits), 0
	for _, run := range op.Runs {
		a.keep(run.Check(len(all.data)/all.width, all.drawable, len(tokens)))
		rows += int(run.Rows)
	}
	a.within("the number of rows, under Limits.LogitRows,", rows, d.limits.LogitRows)
	if !d.accept("Adjust", a.err) {
		return
	}
	for _, run := range op.Runs {
		for i := range run.Rows {
			adjustRow(all.row(run.Row+i), run, i, tokens[run.DraftSlot:][:run.Drafts+i])
		}
	}
}

func adjustRow(row []float32, run device.AdjustRun, index int32, drafts []int32) {
	unlisted := map[int32]int32{}
	for _, id := range drafts {
		if id >= 0 && int(id) < len(row) {
			unlisted[id]++
		}
	}
	kept := make([]float32, len(run.Edits))
	for i, e := range run.Edits {
		e.Count += unlisted[e.ID]
		delete(unlisted, e.ID)
		kept[i] = adjusted(row[e.ID], run, e, index < int32(e.BannedRows))
	}
	for id, count := range unlisted {
		row[id] = adjusted(row[id], run, device.Edit{Count: count}, false)
	}
	for id, logit := range row {
		if run.Only || logit < device.Banned {
			row[id] = device.Banned + 0*logit
		}
	}
	for i, e := range run.Edits {
		row[e.ID] = kept[i]
	}
}

func adjusted(logit float32, run device.AdjustRun, e device.Edit, banned bool) float32 {
	x := logit + e.Bias
	switch {
	case e.Count == 0 && !e.InPrompt:
	case x > 0:
		x /= run.Repetition
	default:
		x = float32(x * run.Repetition) // the conversion forbids fusing
	}
	if e.Count > 0 {
		x -= run.Presence + float32(float32(e.Count)*run.Frequency)
	}
	if banned || x < device.Banned {
		return device.Banned + 0*logit // NaN if the logit is not finite
	}
	return x
}

func (d *backend) Mask(op device.Mask) {
	if !d.enter("Mask") {
		return
	}
	a := d.operation()
	a.within("the number of Rows, under Limits.LogitRows,", len(op.Rows), d.limits.LogitRows)
	all := a.logits("Logits", op.Logits)
	if a.err == nil {
		a.err = op.Check()
	}
	if !d.accept("Mask", a.err) {
		return
	}
	d.pool.run(len(op.Rows), len(op.Rows)*all.drawable, func(_, i int) {
		row, allowed := all.row(op.Rows[i].Row), op.Rows[i].Allowed
		for id, logit := range row {
			if allowed[id/32]&(1<<(id%32)) == 0 {
				row[id] = device.Banned + 0*logit // NaN if the logit is not finite
			}
		}
	})
}

func (d *backend) Rank(op device.Rank) {
	if !d.enter("Rank") {
		return
	}
	a := d.operation()
	a.within("the number of Rows, under Limits.LogitRows,", len(op.Rows), d.limits.LogitRows)
	tokens, all := view[int32](a.bytes("Tokens", op.Tokens)), a.logits("Logits", op.Logits)
	out := a.bytes("Out", op.Out)
	if a.err == nil {
		_, a.err = op.Check()
	}
	if !d.accept("Rank", a.err) {
		return
	}
	ranks := make([][]device.Ranked, len(op.Rows))
	const tokenCost = 8
	d.pool.run(len(op.Rows), len(op.Rows)*all.drawable*tokenCost, func(thread, i int) {
		r, s := op.Rows[i], sampler{d.kernels, &d.scratch.threads[thread]}
		ranks[i] = s.rankRow(all.row(r.Row), tokens[r.Slot], int(r.Top))
	})
	copy(out[op.First*device.RankedBytes:], device.Bytes(slices.Concat(ranks...)))
}

func (s sampler) rankRow(row []float32, token int32, top int) []device.Ranked {
	ranks := slices.Repeat([]device.Ranked{{ID: device.Invalid}}, 1+top)
	weights := s.filter(s.target, row, device.Filter{Temperature: 1, TopP: 1})
	if weights == nil {
		return ranks
	}
	peak, logSum := float64(s.peak(row)), math.Log(total(weights))
	ranked := func(id int32, rank int) device.Ranked {
		return device.Ranked{ID: id, Rank: int32(rank), Logprob: float32(float64(row[id]) - peak - logSum)}
	}
	for i, id := range likeliest(row, top) {
		ranks[1+i] = ranked(id, 1+i)
	}
	if token >= 0 && int(token) < len(row) {
		rank := 1
		for id, logit := range row {
			if logit > row[token] || logit == row[token] && id < int(token) {
				rank++
			}
		}
		ranks[0] = ranked(token, rank)
	}
	return ranks
}

// likeliest returns the ids of the largest logits in order. Few are wanted, so they are kept by insertion.
func likeliest(row []float32, count int) []int32 {
	ids := make([]int32, 0, count+1)
	for id, logit := range row {
		place := len(ids)
		for place > 0 && row[ids[place-1]] < logit {
			place--
		}
		if place < count {
			ids = slices.Insert(ids, place, int32(id))[:min(len(ids)+1, count)]
		}
	}
	return ids
}
