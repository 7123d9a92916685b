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
	d.pool.run(rows, rows*target.drawable*tokenCost, func(thread, i int) {
		s := sampler{d.kernels, &d.scratch.threads[thread]}
		if i < len(op.Draws) {
			draw := op.Draws[i]
			tokens[draw.Slot] = s.draw(draw, target.row(draw.Row))
			return
		}
		c := op.Checks[i-len(op.Draws)]
		tokens[c.Slot] = s.check(c, target.row(c.Row), draft.row(c.DraftRow), tokens[c.DraftSlot])
	})
}

func (a *arguments) logits(field string, l device.Logits) logits {
	a.require(0 < l.Drawable && l.Drawable <= l.Width && l.Width <= a.device.limits.Vocabulary,
		"%s has %d drawable ids of %d, and Limits.Vocabulary is %d",
		field, l.Drawable, l.Width, a.device.limits.Vocabulary)
	return logits{view[float32](a.bytes(field, l.Buffer)), max(l.Width, 1), l.Drawable}
}

func (a *arguments) sampleRows(op device.Sample, target, draft logits, slots int) {
	written := make(map[int32]bool, len(op.Draws)+len(op.Checks))
	checkDraw := func(draw device.Draw) {
		a.within("Row", int(draw.Row), len(target.data)/target.width-1)
		a.within("Slot", int(draw.Slot), slots-1)
		a.require(!written[draw.Slot], "slot %d is written twice", draw.Slot)
		written[draw.Slot] = true
		f := draw.Filter
		a.require((f.Temperature == 0 || f.Temperature >= device.MinTemperature && f.Temperature < infinity &&
			f.TopK >= 0 && f.TopP > 0 && f.TopP <= 1 && f.MinP >= 0 && f.MinP <= 1), "filter %+v is out of range", f)
	}
	for _, draw := range op.Draws {
		checkDraw(draw)
	}
	for _, c := range op.Checks {
		checkDraw(c.Draw)
	}
	for _, c := range op.Checks {
		a.require(c.Filter.Temperature != 0, "a Check cannot have temperature 0")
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

func (s sampler) check(c device.Check, row, draftRow []float32, drafted int32) int32 {
	p := s.filter(s.target, row, c.Filter)
	if p == nil || drafted == device.Invalid {
		return race(p, c.Noise)
	}
	q := s.filter(s.draft, draftRow, c.Filter)
	if q == nil {
		return race(p, c.Noise)
	}
	pScale, qScale := 1/total(p), 1/total(q)
	if float64(c.Accept.Uniform(0))*weightOf(q, int(drafted))*qScale < weightOf(p, int(drafted))*pScale {
		return drafted
	}

	residual := s.draft[:len(p)] // replaces q, element by element
	for id, weight := range p {
		// The conversions forbid fusing, which would leave a residue where p equals q.
		residual[id] = float32(float64(float64(weight)*pScale) - float64(weightOf(q, id)*qScale))
		if id == int(drafted) {
			residual[id] = 0
		}
	}
	if id := race(residual, c.Noise); id != device.Invalid {
		return id
	}
	return race(p, c.Noise)
}

func weightOf(weights []float32, id int) float64 {
	if id < 0 || id >= len(weights) {
		return 0
	}
	return float64(weights[id])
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
