package conformance

import (
	"fmt"

	"hunch/internal/device"
)

// testGraph records every operation before any batch exists, and replays the recordings in turn over batches that
// differ in everything but their rows.
func testGraph(s *suite) {
	const mostRows = 144
	shape := geometry(6, 2, 64, device.FP8, device.FP8)
	shape.Layers = 2
	a := s.newArena(shape, 16, 512, 0)
	attention := a.newAttentionProbe(s.newProjection(qkvCase{
		matrix: int4(128, 0, 128, device.F16).exactly(), shape: shape, bias: true,
	}), 1, mostRows)
	probes := []probe{
		s.newEmbedProbe(dense(96, 101, device.BF16), extras{}, mostRows),
		attention,
		s.newResidualProbe(int4(384, 96, 128, device.F16), extras{}, mostRows),
		s.newGatedProbe(int4(96, 320, 32, device.F16), device.Gate{}, mostRows),
		s.newGatedProbe(dense(96, 320, device.F16), device.Gate{}, mostRows),
		s.newResidualProbe(dense(160, 96, device.BF16), extras{}, mostRows),
		s.newEmbedProbe(dense(64, 50, device.F16), layerNorm, mostRows),
		s.newRectifiedProbe(int4(128, 96, 32, device.F16).reordered(), true, mostRows),
		s.newResidualProbe(dense(96, 64, device.F16), postNorm, mostRows),
		s.newProjectProbe(int4(128, 64, 128, device.F16), false, mostRows),
		s.newPlaceProbe(device.Place{Width: 64, Column: 64, OutWidth: 128}, true, mostRows),
	}

	graphs := map[int]device.Graph{}
	for _, rows := range []int{8, 40, mostRows} {
		attention.out.fill(rows)
		graph, err := s.dev.Record(func() {
			for _, p := range probes {
				p.enqueue(device.Batch{Rows: rows, Cache: a.Cache})
			}
		})
		s.must("Record", err)
		if graph.Rows() != rows {
			s.fail("Record", fmt.Sprintf("a graph of %d rows reports %d", rows, graph.Rows()))
		}
		if !poisoned(s.download("Record", attention.out.buffer, 0, rows*attention.out.rowBytes())) {
			s.fail("Record", "recording ran an operation")
		}
		graphs[rows] = graph
	}

	for _, c := range []struct {
		rows  int
		spans []span
	}{
		{8, []span{{0, 1}}},
		{40, []span{{3, 40}}},
		{8, []span{{20, 1}, {0, 1}, {5, 1}, {64, 1}, {1, 1}, {15, 1}, {16, 1}, {33, 1}}},
		{mostRows, []span{{9, 130}, {40, 6}}},
		{8, []span{{pick(s, 3000, 600), 6}}},
		{40, []span{{30, 6}, {100, 1}, {0, 17}, {77, 6}}},
		{mostRows, []span{{50, 1}}},
	} {
		b := device.Batch{Rows: c.rows, Cache: a.Cache, Sequences: a.sequences(c.spans...)}
		attention.storePrefixes(b.Sequences)
		for _, p := range probes {
			p.load(b)
		}
		// The device must have taken a copy of the batch.
		lent := b
		lent.Sequences = nil
		for _, sequence := range b.Sequences {
			sequence.Blocks = append([]int32(nil), sequence.Blocks...)
			lent.Sequences = append(lent.Sequences, sequence)
		}
		s.dev.SetBatch(lent)
		for _, sequence := range lent.Sequences {
			clear(sequence.Blocks)
		}
		clear(lent.Sequences)

		s.dev.Replay(graphs[c.rows])
		for _, p := range probes {
			p.verify("replayed on "+describe(b), b)
		}
	}
}
