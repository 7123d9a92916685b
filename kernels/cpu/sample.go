package cpu

import (
	"math"
	"slices"

	"hunch/internal/device"
)

// logits is a checked device.Logits.
type logits struct {
	data            []float32
	width, drawable int
}

func (l logits) row(i int32) []float32 { return l.data[int(i)*l.width:][:l.drawable] }

func (d *backend) Sample(op device.Sample) {
	if !d.enter("Sample") {
		return
	}
	a := d.operation()
	rows := len(op.Draws) + len(op.Checks)
	a.within("the number of Draws and Checks, under Limits.LogitRows,", rows, d.limits.LogitRows)
	tokens, target := view[int32](a.bytes("Tokens", op.Tokens)), a.logits("Logits", op.Logits)
	var draft logits
	if len(op.Checks) > 0 {
		draft = a.logits("DraftLogits", op.DraftLogits)
		a.within("DraftLogits.Drawable", draft.drawable, target.drawable)
	}
	a.sampleRows(op, target, draft, len(tokens))
	if !d.accept("Sample", a.err) {
		return
	}

	const tokenCost = 8
	judged := make([]judgement, len(op.Checks))
	compare := func(thread int, c device.Check) comparison {
		s := sampler{d.kernels, &d.scratch.threads[thread]}
		return s.compare(c, target.row(c.Row), draft.row(c.DraftRow), tokens[c.DraftSlot])
	}
	d.pool.run(rows, rows*target.drawable*tokenCost, func(thread, i int) {
		if i < len(op.Checks) {
			judged[i].odds = compare(thread, op.Checks[i]).odds()
			return
		}
		s, draw := sampler{d.kernels, &d.scratch.threads[thread]}, op.Draws[i-len(op.Checks)]
		if tokens[draw.Slot] = s.draw(draw, target.row(draw.Row)); draw.RatingSlot != 0 {
			tokens[draw.RatingSlot] = s.rate(draw.Filter, target.row(draw.Row))
		}
	})
	if len(op.Checks) == 0 {
		return
	}
	weigh(op.Checks, judged)
	d.pool.run(len(judged), len(judged)*target.drawable*tokenCost, func(thread, i int) {
		if c := op.Checks[i]; judged[i].after < 1 {
			tokens[c.Slot], judged[i].excess = compare(thread, c).correct(judged[i].before, c.Noise)
		}
	})
	settle(op.Checks, judged, tokens)
}

func (a *arguments) logits(field string, l device.Logits) logits {
	a.require(0 < l.Drawable && l.Drawable <= l.Width && l.Width <= a.device.limits.Vocabulary,
		"%s has %d drawable ids of %d, and Limits.Vocabulary is %d",
		field, l.Drawable, l.Width, a.device.limits.Vocabulary)
	return logits{view[float32](a.bytes(field, l.Buffer)), max(l.Width, 1), l.Drawable}
}

func (a *arguments) sampleRows(op device.Sample, target, draft logits, slots int) {
	written := make(map[int32]bool, len(op.Draws)+len(op.Checks))
	write := func(field string, slot int32) {
		a.within(field, int(slot), slots-1)
		a.require(!written[slot], "slot %d is written twice", slot)
		written[slot] = true
	}
	checkDraw := func(draw device.Draw) {
		a.within("Row", int(draw.Row), len(target.data)/target.width-1)
		write("Slot", draw.Slot)
		f := draw.Filter
		a.require((f.Temperature == 0 || f.Temperature >= device.MinTemperature && f.Temperature < infinity &&
			f.TopK >= 0 && f.TopP > 0 && f.TopP <= 1 && f.MinP >= 0 && f.MinP <= 1), "filter %+v is out of range", f)
	}
	for _, draw := range op.Draws {
		if checkDraw(draw); draw.RatingSlot != 0 {
			write("RatingSlot", draw.RatingSlot)
		}
	}
	for _, c := range op.Checks {
		checkDraw(c.Draw)
	}
	for i, c := range op.Checks {
		a.require(c.Filter.Temperature != 0, "a Check cannot have temperature 0")
		a.require(c.RatingSlot == 0, "a Check cannot be rated")
		a.require(i > 0 || !c.Follows, "the first Check follows none")
		a.within("DraftRow", int(c.DraftRow), len(draft.data)/draft.width-1)
		a.within("DraftSlot", int(c.DraftSlot), slots-1)
		a.require(!written[c.DraftSlot], "slot %d is both written and read", c.DraftSlot)
	}
}

// sampler picks tokens on one thread.
type sampler struct {
	*kernels
	*threadScratch
}

func (s sampler) draw(d device.Draw, row []float32) int32 {
	if d.Filter.Temperature == 0 {
		return int32(slices.Index(row, s.peak(row))) // NaN is not found, which gives Invalid
	}
	return race(s.filter(s.target, row, d.Filter), d.Noise)
}

func (s sampler) rate(f device.Filter, row []float32) int32 {
	if f.Temperature == 0 {
		f = device.Filter{Temperature: 1, TopP: 1}
	}
	weights := s.filter(s.target, row, f)
	if weights == nil {
		return 0
	}
	return int32(math.Round(device.Certain * float64(s.peak(weights)) / total(weights)))
}

func total(weights []float32) (sum float64) {
	for _, weight := range weights {
		sum += float64(weight)
	}
	return sum
}

// race returns the id with the largest log weight + Gumbel, or Invalid if no weight is positive.
//
// That id has the largest weight / E, where E = −log(1 − u) and u is its uniform. E is above u, so an id whose
// weight is at most u times the best ratio so far loses without a logarithm. Nearly all do.
func race(weights []float32, noise device.Noise) int32 {
	winner, best := device.Invalid, 0.0
	for id, weight := range weights {
		if weight <= 0 {
			continue
		}
		if u := float64(noise.Uniform(int32(id))); float64(weight) > u*best {
			if ratio := float64(weight) / -math.Log1p(-u); ratio > best {
				winner, best = int32(id), ratio
			}
		}
	}
	return winner
}
