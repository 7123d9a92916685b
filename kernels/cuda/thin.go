//go:build cuda

package cuda

// #include "recur_params.h"
import "C"

import "gorgonia.org/cu"

// thin reports whether src/thin.cu suits a product. Each of its blocks reads 8 rows and 8 outputs whole, so with more
// blocks than the card holds at once, kernels that share them overtake it.
func (d *gpu) thin(rows int, m *matrix) bool {
	const mostOutputs = 256
	g := thinGrid(d.orderRows(rows), m.shape.Out)
	return !m.shape.Quantised() && m.shape.Out <= mostOutputs && g.x*g.y <= 2*d.multiprocessors
}

func thinGrid(rows, outputs int) grid {
	return grid{x: ceilDiv(outputs, C.THIN_SIDE), y: ceilDiv(rows, C.THIN_SIDE), threads: C.THIN_THREADS}
}

// multiplyThin leaves F32 [rows, outputs].
func (d *gpu) multiplyThin(in cu.DevicePtr, rows int, m *matrix, out cu.DevicePtr) {
	launch(d, kernel{"thin", "thin"}, thinGrid(rows, m.shape.Out), &C.DenseParams{
		weights: address(m.address), in: address(in), out: address(out),
		rows: i32(rows), inputs: i32(m.shape.In), outputs: i32(m.shape.Out),
	})
}
