//go:build cuda

package cuda

// #include "expert_params.h"
import "C"

import (
	"cmp"
	"errors"

	"hunch/internal/device"
)

func (d *gpu) Route(op device.Route) {
	m := d.weights(op.Weight, false, d.limits.Width)
	if !d.joins(passShape{rows: op.Rows}) {
		return
	}
	experts := m.shape.Out
	if m.shape.FP8Inputs {
		d.fail(errors.New("a router cannot have FP8 inputs"))
	}
	if d.fail(cmp.Or(d.limits.CheckRoutes(op.Active, experts), checkExpertCount(experts))) {
		return
	}
	in := d.array(op.In, device.F16, op.Rows*m.shape.In)
	params := &C.RouteParams{
		batch: address(d.scratch.batch), routes: d.routes(op.Routes, op.Rows, op.Active),
		bias: d.optional(op.Bias, experts), gains: d.optional(op.Gains, experts),
		experts: i32(experts), active: i32(op.Active), normalised: flag(op.Normalised),
	}
	if d.fusesRouter(op.Rows, m.shape) {
		params.in, params.weights, params.inputs = address(in), address(m.address), i32(m.shape.In)
		g := grid{x: ceilDiv(op.Rows, C.MAX_CLUSTER), y: C.MAX_CLUSTER, threads: C.ROW_THREADS, cluster: true}
		launch(d, kernel{"route", "score_and_route"}, g, params)
		return
	}
	d.logits(in, op.Rows, m, d.scratch.scores)
	params.scores = address(d.scratch.scores)
	launch(d, kernel{"route", "route"}, grid{x: op.Rows, y: 1, threads: 32}, params)
}

func (d *gpu) routes(b device.Buffer, rows, active int) C.uint64_t {
	return address(d.span(b, 0, int64(rows*active*device.ChoiceBytes)))
}
