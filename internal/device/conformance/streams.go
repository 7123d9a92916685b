package conformance

import (
	"fmt"
	"math"
	"slices"

	"hunch/internal/device"
)

// testStreams is about what a drafter needs that is fed from the target's residual stream.
func testStreams(s *suite) {
	const mostRows = 304
	probes := []probe{
		s.newProjectProbe(dense(96, 160, device.BF16), false, mostRows),
		s.newProjectProbe(int4(pick(s, 3072, 384), 288, 128, device.F16), false, mostRows),
		s.newPlaceProbe(device.Place{Width: 96, Column: 96, OutWidth: 288}, false, mostRows),
		s.newPlaceProbe(device.Place{Width: 64, OutWidth: 64, Scale: 0x1p-6, NormsResidual: true}, false, mostRows),
		s.newPlaceProbe(device.Place{Width: 576, OutWidth: 1152, Scale: 4}, true, mostRows),
		s.newPlaceProbe(device.Place{
			Width: pick(s, 8192, 1056), Column: 32, OutWidth: pick(s, 8256, 1088), NormsResidual: true,
		}, true, mostRows),
	}
	cache := s.idleCache()
	for _, rows := range [][2]int{{1, 1}, {6, 8}, {17, 24}, {300, mostRows}} {
		b := device.Batch{Rows: rows[1], Cache: cache}
		b.Sequences = []device.Sequence{{Count: rows[0], Blocks: firstBlocks(cache.BlocksFor(rows[0]))}}
		for _, p := range probes {
			s.try(describe(b), p, b)
		}
	}

	s.trySelect(96, 0, limits.LogitRows)
	s.trySelect(8192, 0, 3)
	s.trySelect(75, 301, 17)
	s.trySelect(32000, limits.Vocabulary, 1)
	s.tryLodger(qkvCase{matrix: dense(96, 0, device.F16), shape: geometry(4, 2, 64, device.F16, device.F16)})
	s.tryLodger(qkvCase{
		matrix: int4(256, 0, 128, device.F16).exactly(), shape: geometry(8, 1, 128, device.FP8, device.FP8),
		normed: true, scaled: true,
	})
}

type projectProbe struct {
	*suite
	cycle
	weights weights
	norm    norm
	in, out table
	inputs  [][]byte
	want    [][]bounded
}

func (s *suite) newProjectProbe(c matrixCase, normed bool, rows int) *projectProbe {
	w, inputs := s.newWeights(c), s.inputs(c, distinctRows)
	n, want := s.newNorm(c.Out, 0.01, extras{noNorm: !normed}), s.product(inputs, w)
	for r, sums := range want {
		want[r] = n.apply(sums)
	}
	return &projectProbe{
		suite: s, weights: w, norm: n, inputs: encodeRows(inputs, s.activation), want: want,
		in: s.newTable(rows, c.In, s.activation), out: s.newTable(rows, c.Out, device.F32),
	}
}

func (p *projectProbe) load(b device.Batch) {
	p.first++
	p.in.fill(b.Rows, deal(p.cycle, p.inputs, b)...)
	p.out.fill(b.Rows)
}

func (p *projectProbe) enqueue(b device.Batch) {
	p.dev.Project(device.Project{
		Rows: b.Rows, In: p.in.buffer, Weight: p.weights.matrix, Norm: p.norm.Norm, Out: p.out.buffer,
	})
}

func (p *projectProbe) verify(name string, b device.Batch) {
	p.out.expect(fmt.Sprintf("Project %v, %s", p.weights, name), b.Rows, deal(p.cycle, p.want, b))
}

type placeProbe struct {
	*suite
	cycle
	op                    device.Place
	residual, out         table
	inputs, before        [][]byte
	wantResidual, wantOut [][]bounded
}

func (s *suite) newPlaceProbe(op device.Place, normed bool, rows int) *placeProbe {
	n := s.newNorm(op.Width, 1e-5, extras{noNorm: !normed})
	p := &placeProbe{
		suite: s, op: op,
		residual: s.newTable(rows, op.Width, device.F32), out: s.newTable(rows, op.OutWidth, s.activation),
	}
	p.op.Norm, p.op.Residual, p.op.Out = n.Norm, p.residual.buffer, p.out.buffer
	exactly := func(values []float64) (row []bounded) {
		for _, v := range values {
			row = append(row, bounded{value: v})
		}
		return row
	}
	// Some rows are so small that epsilon decides their norm, and some so large that they overflow F16.
	for r := range distinctRows {
		x := s.normals(op.Width, []float64{1, 0x1p-10, 1e5}[r%3], device.F32)
		others := s.normals(op.OutWidth, 1, s.activation)
		residual, out := exactly(x), exactly(others)
		placed := n.apply(residual)
		placed = slices.Clone(placed)
		for i, v := range placed {
			placed[i] = v.scaled(op.Scale)
		}
		if op.NormsResidual {
			residual = placed
		}
		for i, v := range placed {
			if largest := round(math.MaxFloat32, s.activation); math.Abs(v.value) > largest {
				v = bounded{value: math.Copysign(largest, v.value)}
			}
			out[op.Column+i] = v.as(s.activation)
		}
		p.inputs, p.before = append(p.inputs, encode(x, device.F32)), append(p.before, encode(others, s.activation))
		p.wantResidual, p.wantOut = append(p.wantResidual, residual), append(p.wantOut, out)
	}
	return p
}

func (p *placeProbe) load(b device.Batch) {
	p.first++
	p.residual.fill(b.Rows, deal(p.cycle, p.inputs, b)...)
	p.out.fill(b.Rows, deal(p.cycle, p.before, b)...)
}

func (p *placeProbe) enqueue(b device.Batch) {
	p.op.Rows = b.Rows
	p.dev.Place(p.op)
}

func (p *placeProbe) verify(name string, b device.Batch) {
	name = fmt.Sprintf("Place of %d columns from %d, %s", p.op.Width, p.op.Column, name)
	p.residual.expect(name+", Residual", b.Rows, deal(p.cycle, p.wantResidual, b))
	p.out.expect(name+", Out", b.Rows, deal(p.cycle, p.wantOut, b))
}

// trySelect spreads its rows over some columns, unless those are 0.
func (s *suite) trySelect(width, spread, count int) {
	const stored, first = 5, 2
	in, values := s.newTable(stored, width, device.F32), make([][]float64, stored)
	for r := range values {
		values[r] = s.normals(width, 3, device.F32)
	}
	in.fill(stored, encodeRows(values, device.F32)...)
	op, columns := device.Select{In: in.buffer, Width: width, First: first}, firstBlocks(width)
	if spread > 0 {
		columns = make([]int32, spread)
		for j := range columns {
			columns[j] = []int32{s.random.Int32N(int32(width)), -1, int32(width)}[s.random.IntN(3)]
		}
		op.Columns = s.upload(device.Bytes(columns))
	}
	want := make([][]bounded, first+count)
	for i := range count {
		op.Rows = append(op.Rows, s.random.Int32N(stored))
		for _, column := range columns {
			value := round(device.Banned, device.F32)
			if column >= 0 && int(column) < width {
				value = values[op.Rows[i]][column]
			}
			want[first+i] = append(want[first+i], bounded{value: value})
		}
	}
	out := s.newTable(first+count, len(columns), device.F32)
	out.fill(first + count)
	rows := slices.Clone(op.Rows)
	op.Out = out.buffer
	s.dev.Select(op)
	clear(op.Rows) // the device must have taken a copy
	name := fmt.Sprintf("Select of %d rows, %d columns of %d", count, len(columns), width)
	if out.expect(name, first+count, want); !poisoned(s.download(name, out.buffer, 0, first*out.rowBytes())) {
		s.fail(name, "a row before First was written")
	}

	// Doubling is exact.
	op.Rows, op.Adds = rows, true
	s.dev.Select(op)
	for _, row := range want {
		for j := range row {
			if row[j].value > device.Banned/2 {
				row[j].value *= 2
			}
		}
	}
	out.expect(name+", added", first+count, want)
}

// tryLodger has two caches in the same blocks. The second's earlier tokens are stored without queries.
func (s *suite) tryLodger(c qkvCase) {
	const blockTokens, blocks = 32, 16
	both := c.shape
	both.Layers = 2
	host := s.newArena(both, blockTokens, blocks, 0)
	host.Layers = 1
	lodger := *host
	lodger.Offset, lodger.entries = blockTokens*host.TokenBytes(), map[place]*entry{}
	sequences := host.sequences(span{70, 1}, span{20, 6}, span{0, 3})

	first := host.newAttentionProbe(s.selection(c.shape, 1, 1), 0, 128)
	first.storePrefixes(sequences)
	c.keysOnly = true
	lodger.newAttentionProbe(s.newProjection(c), 0, 128).storePrefixes(sequences)
	host.lodged = int(lodger.Offset)
	first.check(host.batch(2, sequences...))
	lodger.newAttentionProbe(s.selection(c.shape, 1, 1), 0, 128).check(lodger.batch(2, sequences...))
}
