package conformance

import (
	"cmp"
	"math"
	"slices"

	"hunch/internal/device"
)

// logitRow is the drawable part of a row of logits.
type logitRow struct {
	logits []float64
	order  []int32 // ids from the largest logit down, the lowest first among equals; nil if any is not finite
}

func newLogitRow(logits []float64) logitRow {
	if slices.ContainsFunc(logits, func(v float64) bool { return math.IsNaN(v) || math.IsInf(v, 0) }) {
		return logitRow{logits: logits}
	}
	order := firstBlocks(len(logits))
	slices.SortFunc(order, func(a, b int32) int { return cmp.Or(cmp.Compare(logits[b], logits[a]), cmp.Compare(a, b)) })
	return logitRow{logits, order}
}

// distribution is a filtered row. Beside each probability it has the least and the most that F32 arithmetic can make
// of it; the least is 0 for a token so near a cut-off that it may be dropped.
type distribution struct {
	exact, least, most []float64
}

func (r logitRow) filter(f device.Filter) distribution {
	n, top, temperature := len(r.logits), r.logits[r.order[0]], float64(f.Temperature)
	d := distribution{make([]float64, n), make([]float64, n), make([]float64, n)}
	if temperature == 0 {
		d.exact[r.order[0]], d.least[r.order[0]], d.most[r.order[0]] = 1, 1, 1
		return d
	}
	ranked := r.order
	if k := int(f.TopK); k > 0 && k < n {
		for k < n && r.logits[ranked[k]] == r.logits[ranked[k-1]] {
			k++
		}
		ranked = ranked[:k]
	}

	// Weights are relative to the largest. Each has the error of its exponent, and of a sum in any order.
	weights, errors := make([]float64, len(ranked)), make([]float64, len(ranked))
	var total, totalError float64
	for i, id := range ranked {
		exponent := (r.logits[id] - top) / temperature
		weights[i] = math.Exp(exponent)
		errors[i] = weights[i] * (functionError + (4*math.Abs(exponent)+float64(len(ranked))/2)*singleUnit)
		total, totalError = total+weights[i], totalError+errors[i]
	}
	// kept returns how many ranked tokens pass when the cut-offs are eased by a share.
	kept := func(ease float64) (count int, mass float64) {
		for i, id := range ranked {
			if i > 0 && r.logits[id] != r.logits[ranked[i-1]] &&
				(f.TopP < 1 && mass >= float64(f.TopP)*total*(1+ease) || weights[i] < float64(f.MinP)*(1-ease)) {
				return i, mass
			}
			mass += weights[i]
		}
		return len(ranked), mass
	}
	doubt := 2 * totalError / total
	exact, exactMass := kept(0)
	sure, sureMass := kept(-doubt)
	possible, possibleMass := kept(doubt)
	leastMass, mostMass := sureMass, possibleMass
	for i, e := range errors[:possible] {
		if mostMass += e; i < sure {
			leastMass -= e
		}
	}
	for i, id := range ranked[:possible] {
		d.most[id] = (weights[i] + errors[i]) / leastMass
		if i < exact {
			d.exact[id] = weights[i] / exactMass
		}
		if i < sure {
			d.least[id] = (weights[i] - errors[i]) / mostMass
		}
	}
	return d
}

// estimate is a number, with the least and the most that F32 arithmetic can make of it.
type estimate struct{ exact, least, most float64 }

// beyond returns max(w × p − q, 0) without token x.
func (d distribution) beyond(w estimate, q distribution, x int32) distribution {
	r := distribution{slices.Clone(d.exact), slices.Clone(d.least), slices.Clone(d.most)}
	for id := range r.exact {
		var drafted estimate
		if id < len(q.exact) {
			drafted = estimate{q.exact[id], q.least[id], q.most[id]}
		}
		r.exact[id] = max(w.exact*r.exact[id]-drafted.exact, 0)
		r.least[id] = max(w.least*r.least[id]-drafted.most, 0)
		r.most[id] = max(w.most*r.most[id]-drafted.least, 0)
	}
	r.exact[x], r.least[x], r.most[x] = 0, 0, 0
	return r
}

func (d distribution) sum() (s estimate) {
	for id := range d.exact {
		s = estimate{s.exact + d.exact[id], s.least + d.least[id], s.most + d.most[id]}
	}
	return s
}

// gumbelMax returns the winner and its score, or Invalid if no weight is positive.
func gumbelMax(weights []float64, noise device.Noise) (int32, float64) {
	const largestGumbel = 23 // of the smallest uniform, 2⁻³³
	winner, best, hopeless := device.Invalid, math.Inf(-1), 0.0
	for id, weight := range weights {
		if weight <= hopeless {
			continue
		}
		if score := math.Log(weight) + noise.Gumbel(int32(id)); score > best {
			winner, best, hopeless = int32(id), score, math.Exp(score-largestGumbel)
		}
	}
	return winner, best
}

// verdict is the reference's token, and whether the device's is one that rounding can explain.
type verdict struct {
	want    int32
	allowed bool
}

func (d distribution) judgeDraw(got int32, noise device.Noise) verdict {
	// Two scores of magnitude up to 32, each from three logarithms.
	const scoreError = 2 * 32 * (functionError + 2*singleUnit)
	want, _ := gumbelMax(d.exact, noise)
	if got == want || got < 0 || int(got) >= len(d.most) || d.most[got] == 0 {
		return verdict{want, got == want}
	}
	_, toBeat := gumbelMax(d.least, noise)
	return verdict{want, math.Log(d.most[got])+noise.Gumbel(got)+scoreError >= toBeat}
}
