//go:build cuda

package cuda

// #include "recur_params.h"
import "C"

import (
	"fmt"
	"unsafe"

	"gorgonia.org/cu"

	"hunch/internal/device"
)

// Each line compiles only if the Go copy equals the original in recur_params.h.
var _ = [...]struct{}{
	[1]struct{}{}[device.MaxTaps-C.MAX_TAPS],
	[1]struct{}{}[device.MaxStateGroup*32-C.PREPARE_THREADS],
	[1]struct{}{}[maxStops-C.MAX_STOPS],
	[1]struct{}{}[chunkTokens-C.CHUNK_TOKENS],
	[1]struct{}{}[mixerBytes-C.MIXER_BYTES],
	[1]struct{}{}[unsafe.Sizeof(recurHeader{})-C.sizeof_RecurPlan],
	[1]struct{}{}[unsafe.Sizeof(stretch{})-C.sizeof_Stretch],
	[1]struct{}{}[unsafe.Sizeof(chunk{})-C.sizeof_Chunk],
}

// setStates is SetBatch for the recurrent layers.
func (d *gpu) setStates(b device.Batch) {
	if b.Cache.Recurrent() && d.holdsState(b.Cache.State) {
		d.upload(d.scratch.recurPlan, device.Bytes(d.recurPlan.pack(b, d.hardware)))
	}
}

// holdsState fails the device unless its scratch has room for such layers.
func (d *gpu) holdsState(s device.StateShape) bool {
	if !d.fail(s.Check()) && s.Width() > d.limits.RecurrentWidth {
		d.fail(fmt.Errorf("recurrent layers %+v are outside the limits %+v", s, d.limits))
	}
	return d.err == nil
}

func (d *gpu) Recur(op device.Recur) {
	s := op.Cache.State
	m, gates := d.weights(op.Weight, false, d.limits.Width), d.weights(op.Gates, false, d.limits.Width)
	if !d.joins(passShape{op.Rows, op.Cache}) || !d.holdsState(s) || d.fail(checkRecur(op, m.shape, gates.shape)) {
		return
	}
	in := d.array(op.In, device.F16, op.Rows*m.shape.In)
	floats := func(b device.Buffer, count int) C.uint64_t { return address(d.array(b, device.F32, count)) }
	params := &C.RecurParams{
		plan: address(d.scratch.recurPlan), arena: address(d.span(op.Cache.Arena, 0, 0)),
		gates: address(d.scratch.gates), taps: floats(op.Taps, s.Channels()*s.Taps),
		logRates: floats(op.LogRates, s.ValueHeads), rateBias: floats(op.RateBias, s.ValueHeads),
		normWeight: floats(op.Norm.Weight, s.HeadSize), convolved: address(d.scratch.chunks),
		mixers:      address(d.scratch.chunks + cu.DevicePtr(2*op.Rows*s.Channels())),
		out:         address(d.array(op.Out, device.F16, op.Rows*s.ValueHeads*s.HeadSize)),
		blockFloats: C.uint32_t(op.Cache.BlockBytes / 4), layer: i32(op.Layer), layers: i32(s.Layers),
		keyHeads: i32(s.KeyHeads), valueHeads: i32(s.ValueHeads), tapCount: i32(s.Taps),
		keyEpsilon: device.KeyEpsilon, normEpsilon: C.float(op.Norm.Epsilon),
	}
	// The gates come first: the other product meanwhile fills its ring, and its sums are the last in their scratch.
	if d.thin(op.Rows, gates) {
		d.multiplyThin(in, op.Rows, gates, d.scratch.gates)
	} else {
		d.logits(in, op.Rows, gates, d.scratch.gates)
	}
	params.sums = d.multiply(in, op.Rows, m, 0).sums
	d.followStates(op.Rows, s, params)
}

func checkRecur(op device.Recur, weight, gates device.MatrixShape) error {
	switch s := op.Cache.State; {
	case op.Layer < 0 || op.Layer >= s.Layers:
		return fmt.Errorf("recurrent layer %d is not among the cache's %d", op.Layer, s.Layers)
	case gates.In != weight.In || gates.Out != 2*s.ValueHeads || weight.Out+gates.Out != s.Width() || gates.FP8Inputs:
		return fmt.Errorf("matrices of %+v and %+v do not fit the state %+v", weight, gates, s)
	case op.Norm.Bias != nil || op.Norm.Centred || op.In == op.Out:
		return fmt.Errorf("recurrent layer %d needs a plain RMS norm, and a buffer of its own for the result", op.Layer)
	}
	return nil
}

// followStates launches what comes after the products. Blocks go through their kernel's list, so any number will do.
func (d *gpu) followStates(rows int, s device.StateShape, params *C.RecurParams) {
	steps, prompts, chunks := len(d.recurPlan.steps), len(d.recurPlan.prompts), len(d.recurPlan.chunks)
	if d.recording != nil {
		steps, prompts, chunks = rows, 0, 0
		if d.takesChunks(rows) {
			prompts, chunks = rows/shortestPrompt, rows/shortestPrompt
		}
	}
	run := func(family, name string, blocks, threads, sharedBytes int) {
		if blocks > 0 {
			g := grid{x: blocks, y: 1, threads: threads, sharedBytes: sharedBytes}
			launch(d, kernel{family, fmt.Sprint(name, "_", s.HeadSize)}, g, params)
		}
	}
	run("recur_chunks", "prepare", chunks*s.KeyHeads, C.PREPARE_THREADS, 0)
	run("recur_chunks", "scan", min(prompts*s.ValueHeads, d.multiprocessors), 2*s.HeadSize, d.scanBytes(s.HeadSize))
	run("recur_steps", "steps", min(steps*s.ValueHeads, C.STEP_BLOCKS_PER_SM*d.multiprocessors), 2*s.HeadSize, 0)
}

// scanBytes follows Scan::Workspace in src/recur_chunks.cu.
func (h hardware) scanBytes(headSize int) int {
	stages := 2
	if h.hopper {
		stages = 3
	}
	return chunkTokens * (stages*(3*headSize*2+mixerBytes) + 2*(headSize+C.SCAN_PADDING)*4)
}
