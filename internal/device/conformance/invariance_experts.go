package conformance

import (
	"fmt"

	"hunch/internal/device"
)

// tryInvariantExperts takes each row from its router through its experts, where it meets other rows in every batch.
func (s *suite) tryInvariantExperts(cache device.Cache) {
	const hidden, width, count, active = 64, 32, 6, 3
	rounded := func(in, out int) matrixCase {
		c := fp8(in, out, in)
		c.FP8Inputs = s.dev.Info().FP8Rows > 0
		return c
	}
	in, residual := s.normalFeed(hidden, s.activation), s.normalFeed(hidden, device.F32)
	routes, out := s.result(2*active, device.F32), s.result(hidden, s.activation)
	route := device.Route{
		In: in.buffer, Weight: s.newWeights(dense(hidden, count, device.F16)).matrix, Active: active,
		Routes: routes.buffer,
	}
	mix := device.MixExperts{
		In: in.buffer, Routes: routes.buffer, Active: active, Norm: s.newNorm(hidden, 1e-5, extras{}).Norm,
		Residual: residual.buffer, Out: out.buffer,
	}
	for _, c := range []struct{ up, down matrixCase }{
		{dense(hidden, 2*width, device.F16), dense(width, hidden, device.F16)},
		{int4(hidden, 2*width, 32, device.F16), int4(width, hidden, 32, device.F16)},
		{rounded(hidden, 2*width), rounded(width, hidden)},
	} {
		mix.Up, _ = s.newStack(c.up, count, true)
		mix.Down, _ = s.newStack(c.down, count, false)
		s.tryInvariant(rowwise{
			fmt.Sprint("Route and MixExperts ", c.up), []feed{in, residual}, []table{routes, residual.table, out},
			func(rows int, _ []int32) {
				route.Rows, mix.Rows = rows, rows
				s.dev.Route(route)
				s.dev.MixExperts(mix)
			},
		}, cache)
	}
}
