//go:build cuda

package cuda

// #include "params.h"
import "C"

import (
	"fmt"
	"slices"
	"unsafe"

	"hunch/internal/device"
)

func (d *gpu) Temper(op device.Temper) {
	if !d.direct("Temper") || !d.withinLogitRows(op.Rows) {
		return
	}
	if !(op.Cap >= 0) {
		d.fail(fmt.Errorf("logits capped at %g: the cap must be positive, or 0 for none", op.Cap))
	}
	logits := d.span(op.Logits, device.LogitBytes(op.Width, op.First), device.LogitBytes(op.Width, op.Rows))
	launch(d, kernel{"logits", "temper"}, d.rowGrid(op.Rows, op.Width), &C.TemperParams{
		logits: address(logits), width: i32(op.Width), scale: C.float(op.Scale.Factor()), cap: C.float(op.Cap),
	})
}

func (d *gpu) Adjust(op device.Adjust) {
	tokens, rows := d.span(op.Tokens, 0, 0), 0
	if !d.direct("Adjust") || d.fail(op.Logits.Check()) {
		return
	}
	for _, run := range op.Runs {
		d.fail(run.Check(op.Logits.Rows(), op.Logits.Drawable, int(op.Tokens.Bytes()/4)))
		rows += int(run.Rows)
	}
	if !d.withinLogitRows(rows) {
		return
	}
	params := C.AdjustParams{tokens: address(tokens), width: i32(op.Logits.Width), drawable: i32(op.Logits.Drawable)}
	// A launch takes as many runs as fit one piece of staging memory, with their edits behind them.
	for runs := op.Runs; len(runs) > 0; {
		count, bytes := 0, 0
		for ; count < len(runs) && (count == 0 || bytes < pieceBytes); count++ {
			bytes += C.sizeof_AdjustRun + len(runs[count].Edits)*C.sizeof_Edit
		}
		params.runs = d.stageRuns(op.Logits, runs[:count], bytes)
		g := grid{x: count, y: 1, threads: C.SAMPLE_THREADS, sharedBytes: 4 * ceilDiv(op.Logits.Drawable, 32)}
		launch(d, kernel{"logits", "adjust"}, g, &params)
		runs = runs[count:]
	}
}

func (d *gpu) stageRuns(logits device.Logits, runs []device.AdjustRun, bytes int) C.uint64_t {
	memory, first := stageList[byte](d, bytes)
	staged := unsafe.Slice((*C.AdjustRun)(unsafe.Pointer(&memory[0])), len(runs))
	used := len(runs) * C.sizeof_AdjustRun
	for i, r := range runs {
		staged[i] = C.AdjustRun{
			logits: d.logitsRow(logits, r.Row), edits: address(first) + C.uint64_t(used), editCount: i32(len(r.Edits)),
			rows: C.int32_t(r.Rows), draftSlot: C.int32_t(r.DraftSlot), drafts: C.int32_t(r.Drafts), only: flag(r.Only),
			repetition: C.float(r.Repetition), presence: C.float(r.Presence), frequency: C.float(r.Frequency),
		}
		used += copy(memory[used:], device.Bytes(r.Edits))
	}
	return address(first)
}

func (d *gpu) Mask(op device.Mask) {
	if !d.direct("Mask") || d.fail(op.Check()) || !d.withinLogitRows(len(op.Rows)) {
		return
	}
	words := ceilDiv(op.Logits.Drawable, 32)
	rowBytes := C.sizeof_MaskRow + 4*words
	// A launch takes as many rows as fit one piece of staging memory, with their masks behind them.
	for rows := range slices.Chunk(op.Rows, max(pieceBytes/rowBytes, 1)) {
		memory, first := stageList[byte](d, len(rows)*rowBytes)
		staged := unsafe.Slice((*C.MaskRow)(unsafe.Pointer(&memory[0])), len(rows))
		used := len(rows) * C.sizeof_MaskRow
		for i, r := range rows {
			staged[i] = C.MaskRow{logits: d.logitsRow(op.Logits, r.Row), allowed: address(first) + C.uint64_t(used)}
			used += copy(memory[used:], device.Bytes(r.Allowed))
		}
		g := grid{x: len(rows), y: ceilDiv(words, C.ROW_THREADS), threads: C.ROW_THREADS}
		launch(d, kernel{"mask", "mask"}, g, &C.MaskParams{rows: address(first), drawable: i32(op.Logits.Drawable)})
	}
}

func (d *gpu) Rank(op device.Rank) {
	tokens, out := d.span(op.Tokens, 0, 0), d.span(op.Out, 0, 0)
	if !d.direct("Rank") || !d.withinLogitRows(len(op.Rows)) {
		return
	}
	if _, err := op.Check(); d.fail(err) {
		return
	}
	rows, rowsAddress := stageList[C.RankRow](d, len(op.Rows))
	next := op.First
	for i, r := range op.Rows {
		rows[i] = C.RankRow{
			logits: d.logitsRow(op.Logits, r.Row), out: address(out) + C.uint64_t(next*device.RankedBytes),
			slot: C.int32_t(r.Slot), top: C.int32_t(r.Top),
		}
		next += 1 + int(r.Top)
	}
	launch(d, kernel{"logits", "rank"}, d.sampleGrid(len(rows), op.Logits.Drawable), &C.RankParams{
		rows: address(rowsAddress), tokens: address(tokens), drawable: i32(op.Logits.Drawable),
	})
}
