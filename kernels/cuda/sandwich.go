//go:build cuda

package cuda

// #include "params.h"
import "C"

import (
	"errors"
	"fmt"

	"hunch/internal/device"
)

// sandwich has no weight if s is the zero value.
func (d *gpu) sandwich(rows, width int, s device.Sandwich, residual device.Buffer) C.Sandwich {
	if d.fail(s.Check()); s.Beside != nil && s.Beside == residual {
		d.fail(errors.New("what lies beside a block needs a buffer apart from the residual stream"))
	}
	return C.Sandwich{
		weight: d.optional(s.Norm.Weight, width), epsilon: C.float(s.Norm.Epsilon),
		jointWeight: d.optional(s.Joint.Weight, width), jointEpsilon: C.float(s.Joint.Epsilon),
		beside: d.optional(s.Beside, rows*width), stream: C.float(s.Stream.Factor()),
	}
}

// keepingGrid is normGrid for the kernels of src/sandwich.cu, which keep their columns in shared memory.
func (d *gpu) keepingGrid(rows, width int) grid {
	const staticBytes = 11 << 10 // the terms of a row's experts, and the warps' sums
	g := d.normGrid(rows, width)
	if g.sharedBytes = 4 * roundUp(width, 4*g.y*g.threads) / g.y; g.sharedBytes+staticBytes > d.sharedBytes {
		d.fail(fmt.Errorf("%s has too little shared memory to norm a block's %d outputs: pass --device cpu",
			d.name, width))
	}
	return g
}
