//go:build cuda

package cuda

// #include "params.h"
import "C"

import (
	"fmt"
	"math"

	"gorgonia.org/cu"

	"hunch/internal/device"
)

// product is where a product left its sums.
type product struct {
	sums C.Sums
	// Tiles that one run had whole are already in the gated output; complete says that all of them were.
	activated, complete bool
}

// project is multiply on the first rows of a buffer.
func (d *gpu) project(in device.Buffer, rows int, m *matrix, gatedOut cu.DevicePtr) product {
	return d.multiply(d.array(in, device.F16, rows*m.shape.In), rows, m, gatedOut)
}

// multiply enqueues from × m. If gatedOut is not 0, it may write activations there in place of sums.
func (d *gpu) multiply(from cu.DevicePtr, rows int, m *matrix, gatedOut cu.DevicePtr) product {
	if m.shape.Reordered {
		launch(d, kernel{"rows", "reorder"}, d.rowGrid(rows, m.shape.In), &C.GatherParams{
			in: address(from), from: address(m.order()), out: address(d.scratch.reordered), width: i32(m.shape.In),
		})
		from = d.scratch.reordered
	}
	if m.shape.FP8Inputs && rows >= d.fp8Rows() {
		return d.multiplyPacked(d.narrow(from, rows, m.shape.In), fp8Arithmetic, rows, m, gatedOut)
	}
	if m.shape.Quantised() && !d.unpacks(rows) {
		return d.multiplyPacked(from, halfArithmetic, rows, m, gatedOut)
	}
	dense := denseProduct{
		in: from, weights: m.address, out: d.scratch.sums,
		rows: rows, inputs: m.shape.In, outputs: m.shape.Out, outStride: m.shape.Out,
	}
	complete := false
	if m.shape.Quantised() {
		d.multiplyUnpacked(dense, layoutOf(m.shape))
	} else {
		complete = d.multiplyDense(dense, gatedOut, m.gate)
	}
	return product{complete: complete, sums: wholeSums(d.scratch.sums, m.shape.Out)}
}

// wholeSums views F32 [rows, outputs] as the sums of a single run.
func wholeSums(data cu.DevicePtr, outputs int) C.Sums {
	return C.Sums{
		data: address(data), slotStride: tileOutputs, rowStride: i32(outputs),
		tileUnits: 1, runUnits: math.MaxInt32, workerRuns: 1,
	}
}

// collect adds up the parts of sums into F32 [rows, outputs].
func (d *gpu) collect(sums C.Sums, rows, outputs int, out cu.DevicePtr) {
	launch(d, kernel{"rows", "collect"}, d.rowGrid(rows, outputs), &C.CollectParams{
		sums: sums, out: address(out), outputs: i32(outputs),
	})
}

// multiplyDense reports whether it wrote activations to gatedOut, which may be 0, in place of sums.
func (d *gpu) multiplyDense(p denseProduct, gatedOut cu.DevicePtr, gate device.Gate) bool {
	params := &C.DenseParams{
		weights: address(p.weights), in: address(p.in), out: address(p.out), gated: address(gatedOut),
		rows: i32(p.rows), inputs: i32(p.inputs), outputs: i32(p.outputs), gate: gateOf(gate),
	}
	switch {
	case p.rows <= C.DENSE_ROWS:
		const stageBytes = C.DENSE_THREADS / 32 * (C.DENSE_OUTPUTS + C.DENSE_ROWS) * C.DENSE_TURN_INPUTS * 2
		launch(d, kernel{"dense", "dense"}, grid{
			x: ceilDiv(p.outputs, C.DENSE_OUTPUTS), y: 1, threads: C.DENSE_THREADS,
			sharedBytes: C.DENSE_STAGES * stageBytes,
		}, params)
		return gatedOut != 0
	case d.invariant:
		b := denseBlockFor(p.rows)
		launch(d, kernel{"dense_invariant", fmt.Sprint("dense_", b.rows)}, grid{
			x: ceilDiv(p.rows, b.rows), y: ceilDiv(p.outputs, b.outputs), threads: b.threads,
			sharedBytes: C.DENSE_STAGES * (b.outputs + b.rows) * C.DENSE_STAGE_INPUTS * 2,
		}, params)
	default:
		d.multiplyByBlas(p)
	}
	return false
}

// denseBlock is the size of a kernel in src/dense_invariant.cu.
type denseBlock struct{ rows, outputs, threads int }

func denseBlockFor(rows int) denseBlock {
	switch {
	case rows <= 32:
		return denseBlock{32, 64, 128}
	case rows <= 64:
		return denseBlock{64, 128, 128}
	}
	return denseBlock{128, 128, 256}
}

func (d *gpu) multiplyByBlas(p denseProduct) {
	d.enqueue("a 16-bit product", func() error { return d.blas.multiply(p) })
}

// multiplyUnpacked takes whole with packed weights, and goes through them in equal slices of outputs.
func (d *gpu) multiplyUnpacked(whole denseProduct, l layout) {
	fitting := int(d.unpackedBytes(d.limits)) / (tileOutputs * whole.inputs * 2)
	sliceTiles := ceilDiv(l.tiles, ceilDiv(l.tiles, fitting))
	for tile := 0; tile < l.tiles; tile += sliceTiles {
		tiles := min(sliceTiles, l.tiles-tile)
		g := grid{x: l.tileUnits, y: tiles, threads: productThreads}
		launch(d, kernel{"weights", "unpack_" + l.name}, g, &C.UnpackParams{
			packed: address(whole.weights + cu.DevicePtr(tile*l.tileUnits*l.unitBytes)),
			out:    address(d.scratch.unpacked), inputs: i32(whole.inputs),
		})
		slice := whole
		slice.weights, slice.out = d.scratch.unpacked, whole.out+cu.DevicePtr(tile*tileOutputs*4)
		slice.outputs = min(tiles*tileOutputs, whole.outputs-tile*tileOutputs)
		d.multiplyByBlas(slice)
	}
}

// narrow rounds activations to FP8, and returns where it leaves them.
func (d *gpu) narrow(in cu.DevicePtr, rows, width int) cu.DevicePtr {
	threads := min(roundUp(width/C.STEP_INPUTS, 32), C.WIDE_ROW_THREADS)
	launch(d, kernel{fp8Arithmetic.family, "narrow"}, grid{x: rows, y: 1, threads: threads}, &C.NarrowParams{
		in: address(in), out: address(d.scratch.narrowed), rowScales: address(d.scratch.rowScales), width: i32(width),
	})
	return d.scratch.narrowed
}

func (d *gpu) multiplyPacked(in cu.DevicePtr, a arithmetic, rows int, m *matrix, gatedOut cu.DevicePtr) product {
	l := layoutOf(m.shape)
	plan := d.planProduct(rows, l, a)
	params := &C.ProductParams{
		weights: address(m.address), in: address(in), gated: address(gatedOut), gate: gateOf(m.gate),
		sums: C.Sums{
			data: address(d.scratch.sums), slotStride: i32(rows * tileOutputs), rowStride: tileOutputs,
			tileUnits: i32(l.tileUnits), runUnits: i32(plan.runUnits), workerRuns: i32(plan.workerRuns),
		},
		rows: i32(rows), inputs: i32(m.shape.In), outputs: i32(m.shape.Out), units: i32(l.units()),
		stages: i32(plan.stages), rowScales: address(d.scratch.rowScales), headroom: address(m.headroom()),
	}
	g := grid{x: plan.teams, y: plan.workers, threads: plan.threads, sharedBytes: plan.sharedBytes}
	if d.hopper {
		g.boxes = boxedMatrix{
			address: in, elementSize: a.activationSize, columns: m.shape.In, rows: rows, boxRows: plan.blockRows,
		}
	}
	if r := d.recording; r != nil {
		if previous := r.lastProduct; previous != nil && plan.teams == 1 {
			previous.next, previous.nextWorkers = params.weights, i32(plan.workers)
			previous.nextWorkerBytes = i32(plan.workerUnits() * l.unitBytes)
		}
		r.lastProduct = params
	}
	family := a.family
	if d.hopper && m.gate != (device.Gate{}) {
		family += "_any_gate"
	}
	launch(d, kernel{family, fmt.Sprintf("product_%d_%s", plan.blockRows, l.name)}, g, params)
	return product{sums: params.sums, activated: gatedOut != 0, complete: gatedOut != 0 && !plan.splitsTiles(l)}
}
