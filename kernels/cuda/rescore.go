//go:build cuda

package cuda

// #include "drafter_params.h"
import "C"

import "hunch/internal/device"

// This compiles only if the two are equal.
var _ = [1]struct{}{}[device.RescoredIDs-C.RESCORED_IDS]

func (d *gpu) Rescore(op device.Rescore) {
	exact, rows := d.table(op.Exact), len(op.Rows)
	if !d.direct("Rescore") || !d.withinLogitRows(rows) {
		return
	}
	width := int(exact.vocabulary)
	g := grid{x: rows, y: C.RESCORED_IDS * 32 / C.ROW_THREADS, threads: C.ROW_THREADS} // a warp for each id
	launch(d, kernel{"rescore", "rescore"}, g, &C.RescoreParams{
		exact: exact, in: address(d.gather(op.In, op.Rows, int(exact.width))),
		logits: address(d.span(op.Out, device.LogitBytes(width, op.First), device.LogitBytes(width, rows))),
	})
}
