package conformance

import (
	"encoding/binary"
	"math"
	"slices"
	"testing"

	"github.com/x448/float16"

	"hunch/internal/device"
)

// A GPU's activations are F16, which has other bounds and can overflow. This runs that half of the suite without one.
func TestSuitePassesWithHalfActivations(t *testing.T) {
	for _, f := range families {
		switch f.name {
		case "Memory", "Adjust", "Mask", "Sample", "Rank", "Distribution", "Blocks", "Misuse": // no activations
			continue
		}
		t.Run(f.name, func(t *testing.T) {
			f.run(t, wrapped(func(d *direct) device.Device { return &half{direct: d} }), !*full)
		})
	}
}

// halfFP8Rows leaves cases on both sides of it.
const halfFP8Rows = 40

// half gives a device F16 activations, by converting around each operation.
type half struct {
	*direct
	// unrounded has a twin without FP8Inputs of each matrix that has them.
	unrounded map[device.Matrix]device.Matrix
	wide      map[device.Buffer]device.Buffer
}

func (h *half) Info() device.Info {
	info := h.direct.Info()
	info.Activation = device.F16
	info.FP8Rows, info.Invariant = halfFP8Rows, false
	return info
}

func (h *half) NewMatrix(parts ...device.HostMatrix) (device.Matrix, error) {
	return h.withTwin(h.Device.NewMatrix, parts...)
}

func (h *half) NewGatedMatrix(gate, up device.HostMatrix) (device.Matrix, error) {
	return h.withTwin(func(parts ...device.HostMatrix) (device.Matrix, error) {
		return h.Device.NewGatedMatrix(parts[0], parts[1])
	}, gate, up)
}

func (h *half) withTwin(
	join func(...device.HostMatrix) (device.Matrix, error), parts ...device.HostMatrix,
) (device.Matrix, error) {
	m, err := join(parts...)
	if err != nil || !m.Shape().FP8Inputs {
		return m, err
	}
	parts = slices.Clone(parts)
	for i := range parts {
		parts[i].FP8Inputs = false
	}
	if h.unrounded == nil {
		h.unrounded = map[device.Matrix]device.Matrix{}
	}
	h.unrounded[m], err = join(parts...)
	return m, err
}

func (h *half) matrixFor(rows int, m device.Matrix) device.Matrix {
	if rows < halfFP8Rows && m.Shape().FP8Inputs {
		return h.unrounded[m]
	}
	return m
}

// widen returns the F32 twin of b, with the same first elements.
func (h *half) widen(b device.Buffer, elements int) device.Buffer {
	if h.wide == nil {
		h.wide = map[device.Buffer]device.Buffer{}
	}
	if h.wide[b] == nil {
		h.wide[b] = h.alloc(2 * b.Bytes())
	}
	narrow, values := h.read(b, 2*elements), make([]float32, elements)
	for i := range values {
		values[i] = float16.Frombits(binary.LittleEndian.Uint16(narrow[2*i:])).Float32()
	}
	h.Write(h.wide[b], 0, device.Bytes(values))
	return h.wide[b]
}

// through points *out at its twin while op runs, and rounds the result back.
func (h *half) through(out *device.Buffer, elements int, op func()) {
	b := *out
	*out = h.widen(b, elements)
	op()
	wide, values := h.read(*out, 4*elements), make([]uint16, elements)
	for i := range values {
		values[i] = float16.Fromfloat32(math.Float32frombits(binary.LittleEndian.Uint32(wide[4*i:]))).Bits()
	}
	h.Write(b, 0, device.Bytes(values))
}

func (h *half) Embed(op device.Embed) {
	h.later(op.Rows, func() {
		op := op
		h.through(&op.Out, op.Rows*op.Table.Shape().In, func() { h.Device.Embed(op) })
	})
}

func (h *half) ProjectQKV(op device.ProjectQKV) {
	h.later(op.Rows, func() {
		op := op
		op.In, op.Weight = h.widen(op.In, op.Rows*op.Weight.Shape().In), h.matrixFor(op.Rows, op.Weight)
		if op.Queries == nil {
			h.Device.ProjectQKV(op)
			return
		}
		h.through(&op.Queries, op.Rows*op.Cache.Kind(op.Sliding).QueryWidth(), func() { h.Device.ProjectQKV(op) })
	})
}

func (h *half) Attend(op device.Attend) {
	h.later(op.Rows, func() {
		op, elements := op, op.Rows*op.Cache.Kind(op.Sliding).QueryWidth()
		op.Queries = h.widen(op.Queries, elements)
		h.through(&op.Out, elements, func() { h.Device.Attend(op) })
	})
}

func (h *half) ProjectGated(op device.ProjectGated) {
	h.later(op.Rows, func() {
		op := op
		op.In, op.Weight = h.widen(op.In, op.Rows*op.Weight.Shape().In), h.matrixFor(op.Rows, op.Weight)
		h.through(&op.Out, op.Rows*op.Weight.Shape().Out/2, func() { h.Device.ProjectGated(op) })
	})
}

func (h *half) ProjectRectified(op device.ProjectRectified) {
	h.later(op.Rows, func() {
		op := op
		op.In, op.Weight = h.widen(op.In, op.Rows*op.Weight.Shape().In), h.matrixFor(op.Rows, op.Weight)
		h.through(&op.Out, op.Rows*op.Weight.Shape().Out, func() { h.Device.ProjectRectified(op) })
	})
}

func (h *half) ProjectResidual(op device.ProjectResidual) {
	h.later(op.Rows, func() {
		op := op
		op.In, op.Weight = h.widen(op.In, op.Rows*op.Weight.Shape().In), h.matrixFor(op.Rows, op.Weight)
		h.through(&op.Out, op.Rows*op.Weight.Shape().Out, func() { h.Device.ProjectResidual(op) })
	})
}

func (h *half) Route(op device.Route) {
	h.later(op.Rows, func() {
		op := op
		op.In = h.widen(op.In, op.Rows*op.Weight.Shape().In)
		h.Device.Route(op)
	})
}

func (h *half) MixExperts(op device.MixExperts) {
	h.later(op.Rows, func() {
		op, elements := op, op.Rows*op.Up.Shape().In
		op.In = h.widen(op.In, elements)
		h.through(&op.Out, elements, func() { h.Device.MixExperts(op) })
	})
}

func (h *half) Project(op device.Project) {
	h.later(op.Rows, func() {
		op := op
		op.In, op.Weight = h.widen(op.In, op.Rows*op.Weight.Shape().In), h.matrixFor(op.Rows, op.Weight)
		h.Device.Project(op)
	})
}

func (h *half) Place(op device.Place) {
	h.later(op.Rows, func() {
		op, elements := op, op.Rows*op.OutWidth
		h.through(&op.Out, elements, func() {
			h.Device.Place(op)
			values := make([]float32, elements)
			copy(device.Bytes(values), h.read(op.Out, 4*elements))
			for i, v := range values {
				values[i] = max(min(v, 65504), -65504)
			}
			h.Write(op.Out, 0, device.Bytes(values))
		})
	})
}

func (h *half) Recur(op device.Recur) {
	h.later(op.Rows, func() {
		op := op
		op.In, op.Weight = h.widen(op.In, op.Rows*op.Weight.Shape().In), h.matrixFor(op.Rows, op.Weight)
		h.through(&op.Out, op.Rows*op.Cache.State.ValueHeads*op.Cache.State.HeadSize, func() { h.Device.Recur(op) })
	})
}

func (h *half) Attenuate(op device.Attenuate) {
	h.later(op.Rows, func() {
		op := op
		op.In, op.Weight = h.widen(op.In, op.Rows*op.Weight.Shape().In), h.matrixFor(op.Rows, op.Weight)
		h.through(&op.Values, op.Rows*op.Width, func() { h.Device.Attenuate(op) })
	})
}

func (h *half) Head(op device.Head) {
	op.In = h.widen(op.In, int(op.In.Bytes()/2))
	h.Device.Head(op)
}

func (h *half) Rescore(op device.Rescore) {
	op.In = h.widen(op.In, int(op.In.Bytes()/2))
	h.Device.Rescore(op)
}

func (h *half) Extend(op device.Extend) {
	op.In = h.widen(op.In, int(op.In.Bytes()/2))
	h.through(&op.Out, len(op.Rows)*op.Weight.Shape().Out, func() { h.Device.Extend(op) })
}
