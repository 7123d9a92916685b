package cpu

import (
	"math"

	"hunch/internal/device"
)

func (d *backend) Route(op device.Route) {
	a := d.operation()
	m := a.wideInputs(a.matrix("Weight", op.Weight, false))
	a.keep(d.limits.CheckRoutes(op.Active, m.Out))
	in, routes := a.floats("In", op.In, op.Rows, m.In), a.routes(op.Routes, op.Rows, op.Active)
	bias, gains := a.optional("Bias", op.Bias, m.Out), a.optional("Gains", op.Gains, m.Out)
	a.distinct("In and Routes", op.In, op.Routes)

	d.submit(a, step{name: "Route", rows: op.Rows, run: func() error {
		rows, scores := len(d.batch.live), d.scratch.experts.scores
		d.projectTo(scores, in, rows, m)
		d.pool.run(rows, rows*m.Out*op.Active, func(_, row int) {
			chosen, own := routes[row*op.Active:][:op.Active], scores[row*m.Out:][:m.Out]
			for expert, b := range bias {
				own[expert] += b
			}
			choose(chosen, own, op.Normalised)
			for i := 0; gains != nil && i < len(chosen); i++ {
				chosen[i].Weight *= gains[chosen[i].Expert]
			}
		})
		fill(routes[rows*op.Active:], device.Choice{Expert: device.Invalid, Weight: nan})
		return nil
	}})
}

func (a *arguments) routes(b device.Buffer, rows, active int) []device.Choice {
	return view[device.Choice](device.Bytes(a.floats("Routes", b, rows, active*device.ChoiceBytes/4)))
}

// choose fills one row's choices. It uses up the scores.
func choose(chosen []device.Choice, scores []float32, normalised bool) {
	peak := peakGo(scores)
	if math.IsNaN(float64(peak)) {
		for i := range chosen {
			chosen[i] = device.Choice{Expert: int32(i), Weight: nan}
		}
		return
	}
	var mass float32
	for i := range chosen {
		best := 0
		for expert, score := range scores {
			if score > scores[best] {
				best = expert
			}
		}
		chosen[i] = device.Choice{Expert: int32(best), Weight: exp32(scores[best] - peak)}
		mass, scores[best] = mass+chosen[i].Weight, -infinity
	}
	for i := 0; !normalised && i < len(scores); i++ {
		mass += exp32(scores[i] - peak)
	}
	for i := range chosen {
		chosen[i].Weight /= mass
	}
}
