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
	try := func(up, down matrixCase) {
		mix.Up, _ = s.newStack(up, count, true)
		mix.Down, _ = s.newStack(down, count, false)
		s.tryInvariant(rowwise{
			fmt.Sprint("Route and MixExperts ", up), []feed{in, residual}, []table{routes, residual.table, out},
			func(rows int, _ []int32) {
				route.Rows, mix.Rows = rows, rows
				s.dev.Route(route)
				s.dev.MixExperts(mix)
			},
		}, cache)
	}
	try(dense(hidden, 2*width, device.F16), dense(width, hidden, device.F16))
	try(int4(hidden, 2*width, 32, device.F16), int4(width, hidden, 32, device.F16))
	try(rounded(hidden, 2*width), rounded(width, hidden))

	// Then with every option.
	route.Bias, route.Gains = s.newBias(count, true).buffer, s.newBias(count, true).buffer
	mix.UpBias, mix.DownBias = s.newBias(count*2*width, true).buffer, s.newBias(count*hidden, true).buffer
	mix.Gate = gates[1]
	mix.Sandwich.Norm = s.newNorm(hidden, 1e-5, extras{}).Norm
	try(mxfp4(hidden, 2*width), mxfp4(width, hidden))
}
