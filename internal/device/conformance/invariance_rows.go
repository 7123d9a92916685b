package conformance

import (
	"fmt"

	"hunch/internal/device"
)

func testInvariantProducts(s *suite) {
	f16 := device.F16
	cases := []matrixCase{
		dense(pick(s, 1184, 96), 64, f16), int4(pick(s, 1280, 128), 64, 128, f16),
		int4(pick(s, 576, 64), 64, 32, f16).reordered(), fp8(pick(s, 1280, 128), 64, 128),
	}
	if !s.short {
		// Shares of a GPU that straddle tiles, many that lie within one, and whole tiles.
		cases = append(cases, dense(4096, 832, f16), int4(2944, 3328, 128, f16), fp8(2944, 1600, 128),
			int4(18432, 576, 128, f16), int4(4160, 1088, 64, f16), int4(256, 18432, 128, f16))
	}
	cache := s.idleCache()
	for _, c := range cases {
		s.tryInvariantProducts(c, cache)
		if c.FP8Inputs = true; c.Quantised() && s.dev.Info().FP8Rows > 0 {
			s.tryInvariantProducts(c, cache)
		}
	}
	s.tryInvariantSandwich(cache)
	s.tryInvariantExperts(cache)
}

func (s *suite) tryInvariantProducts(c matrixCase, cache device.Cache) {
	in, w, gated := s.normalFeed(c.In, s.activation), s.newWeights(c).matrix, s.newGatedWeights(c).matrix
	try := func(operation string, out table, enqueue func(rows int, which []int32)) {
		s.tryInvariant(rowwise{fmt.Sprint(operation, " ", c), []feed{in}, []table{out}, enqueue}, cache)
	}
	sums, activations := s.result(c.Out, device.F32), s.result(c.Out/2, s.activation)
	try("Project", sums, func(rows int, _ []int32) {
		s.dev.Project(device.Project{Rows: rows, In: in.buffer, Weight: w, Out: sums.buffer})
	})
	try("ProjectGated", activations, func(rows int, _ []int32) {
		s.dev.ProjectGated(device.ProjectGated{Rows: rows, In: in.buffer, Weight: gated, Out: activations.buffer})
	})
	if c.Out > 1024 { // the others read the same sums
		return
	}
	rectified, bias := s.result(c.Out, s.activation), s.newBias(c.Out, true).buffer
	try("ProjectRectified", rectified, func(rows int, _ []int32) {
		s.dev.ProjectRectified(
			device.ProjectRectified{Rows: rows, In: in.buffer, Weight: w, Bias: bias, Out: rectified.buffer})
	})
	if !c.FP8Inputs {
		try("Head", sums, func(_ int, which []int32) {
			s.dev.Head(device.Head{In: in.buffer, Rows: firstBlocks(len(which)), Weight: w, Out: sums.buffer})
		})
	}
}

// tryInvariantSandwich takes each row through an MLP like Gemma's, which also stands beside itself.
func (s *suite) tryInvariantSandwich(cache device.Cache) {
	const width = 64
	hidden := pick(s, 5376, 96)
	in, residual := s.normalFeed(hidden, s.activation), s.normalFeed(hidden, device.F32)
	inner, beside, out := s.result(width, s.activation), s.result(hidden, device.F32), s.result(hidden, s.activation)
	up, down := s.newGatedWeights(dense(hidden, 2*width, device.F16)), s.newWeights(dense(width, hidden, device.F16))
	n := s.newNorm(hidden, 1e-5, extras{}).Norm
	s.tryInvariant(rowwise{
		"a sandwich", []feed{in, residual}, []table{inner, beside, residual.table, out}, func(rows int, _ []int32) {
			s.dev.ProjectGated(
				device.ProjectGated{Rows: rows, In: in.buffer, Weight: up.matrix, Gate: gates[0], Out: inner.buffer})
			s.dev.Project(
				device.Project{Rows: rows, In: inner.buffer, Weight: down.matrix, Norm: n, Out: beside.buffer})
			s.dev.ProjectResidual(device.ProjectResidual{
				Rows: rows, In: inner.buffer, Weight: down.matrix, Norm: n, Residual: residual.buffer, Out: out.buffer,
				Sandwich: device.Sandwich{Norm: n, Beside: beside.buffer, Joint: n, Stream: 0.37},
			})
		},
	}, cache)
}

// tokenFeed gives each distinct row its own number as a token.
func (s *suite) tokenFeed() feed {
	f := feed{table: s.result(1, device.F32)}
	for id := range int32(distinctRows) {
		f.distinct = append(f.distinct, device.Bytes([]int32{id}))
	}
	return f
}

func testInvariantNorms(s *suite) {
	cache, tokens := s.idleCache(), s.tokenFeed()
	for i, width := range pick(s, []int{576, 3072, 8192}, []int{64, 96}) {
		c, e := int4(pick(s, 256, 32), width, 32, device.F16), extras{normBias: i == 0, centred: i == 0}
		in, w := s.normalFeed(c.In, s.activation), s.newWeights(c).matrix
		embeddings := s.newWeights(dense(width, distinctRows, device.F16)).matrix
		n, plain := s.newNorm(width, 1e-5, e).Norm, s.newNorm(width, 1e-5, extras{}).Norm
		residual, out := s.normalFeed(width, device.F32), s.result(width, s.activation)
		both := []table{residual.table, out}
		for _, op := range []rowwise{
			{"ProjectResidual", []feed{in, residual}, both, func(rows int, _ []int32) {
				s.dev.ProjectResidual(device.ProjectResidual{
					Rows: rows, In: in.buffer, Weight: w, Norm: n, NormsResidual: true,
					Residual: residual.buffer, Out: out.buffer,
				})
			}},
			{"Place", []feed{residual}, both, func(rows int, _ []int32) {
				s.dev.Place(device.Place{
					Rows: rows, Residual: residual.buffer, Norm: plain, NormsResidual: true,
					Out: out.buffer, Width: width, OutWidth: width,
				})
			}},
			{"Embed", []feed{tokens}, both, func(rows int, _ []int32) {
				s.dev.Embed(device.Embed{
					Rows: rows, Tokens: tokens.buffer, Table: embeddings, Norm: n,
					Residual: residual.buffer, Out: out.buffer,
				})
			}},
			{"Extend", []feed{in, tokens}, []table{out}, func(_ int, which []int32) {
				s.dev.Extend(device.Extend{
					In: in.buffer, Rows: firstBlocks(len(which)), Slots: firstBlocks(len(which)), Tokens: tokens.buffer,
					Weight: w, Table: embeddings, NormsInput: true, Norm: plain, Out: out.buffer,
				})
			}},
		} {
			op.name += fmt.Sprint(" of width ", width)
			s.tryInvariant(op, cache)
		}
	}
}

func testInvariantLogits(s *suite) {
	const top, narrow = 3, 288
	cache, tokens, width := s.idleCache(), s.tokenFeed(), pick(s, 20000, narrow)
	// Sample and Rank pick their rows from one table, and the others write them.
	stored := s.normalFeed(width, device.F32)
	stored.fill(distinctRows, stored.distinct...)
	wide := device.Logits{Buffer: stored.buffer, Width: width, Drawable: width}
	own := s.normalFeed(narrow, device.F32)
	logits := device.Logits{Buffer: own.buffer, Width: narrow, Drawable: narrow}
	drawn, ranks := s.result(1, device.F32), s.result((1+top)*device.RankedBytes/4, device.F32)
	in, exact := s.normalFeed(96, s.activation), s.newWeights(dense(96, narrow, device.F16)).matrix
	columns := s.upload(device.Bytes(firstBlocks(narrow)))

	for _, op := range []rowwise{
		{"Sample", nil, []table{drawn}, func(_ int, which []int32) {
			op := device.Sample{Logits: wide, Tokens: drawn.buffer}
			for r, row := range which {
				op.Draws = append(op.Draws, device.Draw{
					Row: row, Slot: int32(r), Filter: filters[int(row)%len(filters)], Noise: device.Noise(row),
				})
			}
			s.dev.Sample(op)
		}},
		{"Rank", []feed{tokens}, []table{ranks}, func(_ int, which []int32) {
			op := device.Rank{Logits: wide, Tokens: tokens.buffer, Out: ranks.buffer}
			for r, row := range which {
				op.Rows = append(op.Rows, device.RankRow{Row: row, Slot: int32(r), Top: top})
			}
			s.dev.Rank(op)
		}},
		{"Adjust and Mask", []feed{own}, []table{own.table}, func(_ int, which []int32) {
			adjust, mask := device.Adjust{Logits: logits, Tokens: tokens.buffer}, device.Mask{Logits: logits}
			for r, row := range which {
				adjust.Runs = append(adjust.Runs, device.AdjustRun{
					Row: int32(r), Rows: 1, Repetition: 1.3, Presence: 0.1, Frequency: 0.7,
					Edits: []device.Edit{{ID: row, Bias: 0.3, Count: row}},
				})
				allowed := make([]uint32, narrow/32)
				allowed[row/32] = 1 << (row % 32)
				mask.Rows = append(mask.Rows, device.MaskRow{Row: int32(r), Allowed: allowed})
			}
			s.dev.Adjust(adjust)
			s.dev.Mask(mask)
		}},
		{"Select", []feed{own}, []table{own.table}, func(_ int, which []int32) {
			s.dev.Select(device.Select{
				In: stored.buffer, Width: width, Rows: which, Columns: columns, Out: own.buffer, Adds: true,
			})
		}},
		{"Rescore", []feed{in, own}, []table{own.table}, func(_ int, which []int32) {
			s.dev.Rescore(device.Rescore{In: in.buffer, Rows: firstBlocks(len(which)), Exact: exact, Out: own.buffer})
		}},
	} {
		s.tryInvariant(op, cache)
	}
	s.tryInvariant(rowwise{"Temper", []feed{own}, []table{own.table}, func(_ int, which []int32) {
		s.dev.Temper(device.Temper{Logits: own.buffer, Width: narrow, Rows: len(which), Cap: 1.5})
	}}, cache)
}
