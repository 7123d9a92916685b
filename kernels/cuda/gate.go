//go:build cuda

package cuda

// #include "params.h"
import "C"

import (
	"math"

	"hunch/internal/device"
)

// gateOf writes a curve in the one form that the kernels know.
func gateOf(g device.Gate) C.Gate {
	scale := C.float(g.Scale.Factor())
	form := C.Gate{linear: -math.Log2E, limit: C.float(math.Inf(1)), scale: scale}
	switch g.Curve {
	case device.SiLU:
	case device.GELU:
		linear := -math.Log2E * math.Sqrt(8/math.Pi)
		form.linear, form.cubic = C.float(linear), C.float(0.044715*linear)
	case device.ClampedSiLU:
		form.linear, form.limit, form.offset = C.float(-math.Log2E*float64(g.Slope)), C.float(g.Limit), scale
	}
	return form
}

// through returns a gated matrix whose products end in the gate.
func (m matrix) through(g device.Gate) *matrix {
	m.gate = g
	return &m
}
