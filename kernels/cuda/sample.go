//go:build cuda

package cuda

// #include "params.h"
import "C"

import (
	"fmt"

	"gorgonia.org/cu"

	"hunch/internal/device"
)

func (d *gpu) withinLogitRows(rows int) bool {
	if rows > d.limits.LogitRows {
		d.fail(fmt.Errorf("%d rows of logits are outside the reserved %d", rows, d.limits.LogitRows))
	}
	return d.err == nil && rows > 0
}

func (d *gpu) Head(op device.Head) {
	m, rows := d.weights(op.Weight, false, d.limits.Vocabulary), len(op.Rows)
	if !d.direct("Head") || !d.withinLogitRows(rows) {
		return
	}
	in := d.gather(op.In, op.Rows, m.shape.In)
	if op.Sliced != 0 {
		d.slicedHead(op, m, in)
		return
	}
	rowBytes := int64(m.shape.Out) * 4
	d.logits(in, rows, m, d.span(op.Out, int64(op.First)*rowBytes, int64(rows)*rowBytes))
}

// logits enqueues out = in × m.
func (d *gpu) logits(in cu.DevicePtr, rows int, m *matrix, out cu.DevicePtr) {
	inputs, outputs := m.shape.In, m.shape.Out
	if !m.shape.Quantised() {
		d.multiplyDense(denseProduct{
			in: in, weights: m.address, out: out, rows: rows, inputs: inputs, outputs: outputs, outStride: outputs,
		}, 0, device.Gate{})
		return
	}
	// A block's rows at a time, so that the sums need no second buffer as large as the logits.
	for first := 0; first < rows; first += maxBlockRows {
		count := min(maxBlockRows, rows-first)
		sums := d.multiply(in+cu.DevicePtr(first*inputs*2), count, m, 0).sums
		d.collect(sums, count, outputs, out+cu.DevicePtr(first*outputs*4))
	}
}

func (d *gpu) logitsRow(l device.Logits, row int32) C.uint64_t {
	d.fail(l.Check())
	return address(d.span(l.Buffer, int64(row)*int64(l.Width)*4, int64(l.Width)*4))
}

func (d *gpu) sampleRow(op device.Sample, draw device.Draw) C.SampleRow {
	d.span(op.Tokens, int64(draw.Slot)*4, 4)
	d.span(op.Tokens, int64(draw.RatingSlot)*4, 4)
	f := draw.Filter
	return C.SampleRow{
		logits: d.logitsRow(op.Logits, draw.Row), noise: C.uint64_t(draw.Noise), slot: C.int32_t(draw.Slot),
		temperature: C.float(f.Temperature), topK: C.int32_t(f.TopK), topP: C.float(f.TopP), minP: C.float(f.MinP),
		ratingSlot: C.int32_t(draw.RatingSlot),
	}
}

func (d *gpu) Sample(op device.Sample) {
	count := len(op.Draws) + len(op.Checks)
	if !d.direct("Sample") || !d.withinLogitRows(count) {
		return
	}
	rows, rowsAddress := stageList[C.SampleRow](d, count)
	for i, check := range op.Checks {
		d.span(op.Tokens, int64(check.DraftSlot)*4, 4)
		rows[i] = d.sampleRow(op, check.Draw)
		rows[i].draftLogits = d.logitsRow(op.DraftLogits, check.DraftRow)
		rows[i].draftSlot, rows[i].accept = C.int32_t(check.DraftSlot), C.uint64_t(check.Accept)
		if check.Follows && i > 0 {
			rows[i].follows = 1
		}
	}
	for i, draw := range op.Draws {
		rows[len(op.Checks)+i] = d.sampleRow(op, draw)
	}
	params := &C.SampleParams{
		rows: address(rowsAddress), tokens: address(d.span(op.Tokens, 0, 0)), judgements: address(d.scratch.judgements),
		drawable: i32(op.Logits.Drawable), draftDrawable: i32(op.DraftLogits.Drawable), checks: i32(len(op.Checks)),
	}
	launch(d, kernel{"sample", "sample"}, d.sampleGrid(count, op.Logits.Drawable), params)
	if checks := len(op.Checks); checks > 0 {
		launch(d, kernel{"sample", "correct"}, d.sampleGrid(checks, op.Logits.Drawable), params)
		threadEach := grid{x: ceilDiv(checks, C.ROW_THREADS), y: 1, threads: C.ROW_THREADS}
		launch(d, kernel{"sample", "settle"}, threadEach, params)
	}
}

// sampleGrid gives each row a cluster, as large as lets all rows run at once. Clusters cannot use every
// multiprocessor, because each must lie within one group of about 16.
func (d *gpu) sampleGrid(rows, ids int) grid {
	g := grid{x: rows, y: 1, threads: C.SAMPLE_THREADS}
	room := d.multiprocessors * 3 / 4 / d.orderRows(rows)
	for d.hopper && g.y < C.MAX_CLUSTER && 2*g.y <= room && g.y*C.SAMPLE_THREADS < ids {
		g.y, g.cluster = 2*g.y, true
	}
	return g
}
