package cpu

import (
	"fmt"

	"hunch/internal/device"
)

// expertScratch holds one expert's rows at a time.
type expertScratch struct {
	scores       []float32 // [Rows, Experts]
	taken, inner []float32 // [Rows, ExpertWidth]: the inputs of its two products
	sums         []float32 // [Rows, ExpertWidth]: of all experts, before a sandwich
	// Row e of members has the indices in the routes of the counts[e] choices of expert e.
	members []int32 // [Experts, Rows]
	counts  []int32 // [Experts]
}

func (c *carver) experts(l device.Limits) expertScratch {
	return expertScratch{
		scores: c.floats(l.Rows * l.Experts),
		taken:  c.floats(l.Rows * l.ExpertWidth), inner: c.floats(l.Rows * l.ExpertWidth),
		sums:    c.floats(l.Rows * l.ExpertWidth),
		members: view[int32](c.words(l.Experts * l.Rows)), counts: view[int32](c.words(l.Experts)),
	}
}

// mixture is a checked MixExperts.
type mixture struct {
	*blockEnd
	up, down             []*matrix
	in, upBias, downBias []float32
	routes               []device.Choice
	active               int
	gate                 device.Gate
}

func (d *backend) MixExperts(op device.MixExperts) {
	a := d.operation()
	x := mixture{up: a.stack("Up", op.Up), down: a.stack("Down", op.Down), active: op.Active, gate: op.Gate}
	if a.keep(op.Check(d.limits)); !d.accept("MixExperts", a.err) {
		return
	}
	width := x.up[0].In
	x.in, x.routes = a.floats("In", op.In, op.Rows, width), a.routes(op.Routes, op.Rows, op.Active)
	x.blockEnd = a.blockEnd(op.Rows, width, op.Norm, op.Partial, op.Residual, op.Out)
	x.direct(a, op.Rows, op.Scale, op.Sandwich, d.scratch.experts.sums)
	a.distinct("In and Residual", op.In, op.Residual)
	x.upBias = a.optional("UpBias", op.UpBias, len(x.up)*x.up[0].Out)
	if x.downBias = a.optional("DownBias", op.DownBias, len(x.up)*width); x.productOnly {
		x.downBias = nil
	}

	d.submit(a, step{name: "MixExperts", rows: op.Rows, run: func() error {
		if err := x.sortChoices(); err != nil {
			return err
		}
		x.begin()
		// Each row meets its experts in ascending order, whatever the other rows have chosen.
		for expert, count := range d.scratch.experts.counts[:len(x.up)] {
			if count > 0 {
				x.consult(expert, d.scratch.experts.members[expert*len(d.batch.live):][:count])
			}
		}
		return x.finish()
	}})
}

// sortChoices fills the scratch's members and counts.
func (x *mixture) sortChoices() error {
	s, rows := &x.scratch.experts, len(x.batch.live)
	clear(s.counts)
	for i, choice := range x.routes[:rows*x.active] {
		expert, row := int(choice.Expert), i/x.active
		if expert < 0 || expert >= len(x.up) {
			return fmt.Errorf("row %d chose expert %d of %d", row, expert, len(x.up))
		}
		members, count := s.members[expert*rows:], s.counts[expert]
		if count > 0 && int(members[count-1])/x.active == row {
			return fmt.Errorf("row %d chose expert %d twice", row, expert)
		}
		members[count], s.counts[expert] = int32(i), count+1
	}
	return nil
}

// consult takes the rows of some choices through their expert together, and adds up the results.
func (x *mixture) consult(expert int, members []int32) {
	s, up, down := &x.scratch.experts, x.up[expert], x.down[expert]
	hidden, width := up.In, down.In
	x.pool.run(len(members), len(members)*hidden, func(_, i int) {
		copy(s.taken[i*hidden:][:hidden], x.in[int(members[i])/x.active*hidden:])
	})
	x.project(s.taken, len(members), up, stripWidth, func(_ *threadScratch, p patch) {
		for i := 0; x.upBias != nil && i < len(p.sums); i++ {
			p.sums[i] += x.upBias[expert*up.Out+p.column+pairedColumn(i%stripWidth)]
		}
		x.kernels.applyGate(s.inner[p.row*width+p.column/2:], p.sums, width, x.gate)
	})
	x.project(s.inner, len(members), down, stripWidth, func(_ *threadScratch, p patch) {
		for i, member := range members[p.row:][:p.rows] {
			x.kernels.addBias(p.at(0, i), x.downBias, expert*hidden+p.column)
			x.add(int(member)/x.active, p.column, p.at(0, i), x.routes[member].Weight)
		}
	})
}
