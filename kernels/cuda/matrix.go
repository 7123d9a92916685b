//go:build cuda

package cuda

// #include "params.h"
import "C"

import (
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"gorgonia.org/cu"

	"hunch/internal/device"
)

// matrix is F16 [Out, In] if dense, and in the layout of src/unit.cuh otherwise. A gated matrix alternates gate
// and up outputs, so that one thread has both sums of an activation.
type matrix struct {
	shape   device.MatrixShape
	address cu.DevicePtr
	gated   bool
	gate    device.Gate // see through
}

func (m *matrix) Shape() device.MatrixShape { return m.shape }

func (m *matrix) order() cu.DevicePtr    { return m.address + cu.DevicePtr(partsOf(m.shape).order) }
func (m *matrix) headroom() cu.DevicePtr { return m.address + cu.DevicePtr(partsOf(m.shape).headroom) }

var typeCodes = map[device.DType]C.int32_t{device.F32: C.TYPE_F32, device.F16: C.TYPE_F16, device.BF16: C.TYPE_BF16}

func (d *gpu) NewMatrix(parts ...device.HostMatrix) (device.Matrix, error) {
	shape, err := device.JoinedShape(parts...)
	if err != nil {
		return nil, err
	}
	return d.load(&matrix{shape: shape}, parts)
}

func (d *gpu) NewGatedMatrix(gate, up device.HostMatrix) (device.Matrix, error) {
	shape, err := device.GatedShape(gate, up)
	if err != nil {
		return nil, err
	}
	return d.load(&matrix{shape: shape, gated: true}, []device.HostMatrix{gate, up})
}

func (d *gpu) load(m *matrix, parts []device.HostMatrix) (_ device.Matrix, err error) {
	if err := d.checkArithmetic(m.shape); err != nil {
		return nil, err
	}
	if m.address, err = d.allocate(d.MatrixBytes(m.shape)); err != nil {
		return nil, err
	}
	raw, err := allocate(rawBytes(m.shape, len(parts)))
	if err != nil {
		return nil, err
	}
	d.fill(m, parts, raw)
	if err := errors.Join(d.Sync(), cu.MemFree(raw)); err != nil {
		return nil, err
	}
	return m, nil
}

func (d *gpu) checkArithmetic(s device.MatrixShape) error {
	if s.FP8Inputs && !d.hopper {
		return errors.New("FP8 arithmetic needs the Hopper kernels")
	}
	return nil
}

// rawBytes is the room that fill needs.
func rawBytes(s device.MatrixShape, parts int) int64 {
	if !s.Quantised() {
		return pieceBytes
	}
	weights, zeros, scales := s.HostBytes()
	return int64(weights + zeros + scales + parts*C.sizeof_StoredPart)
}

// fill sends the parts to raw as they are stored, and rearranges them on the GPU.
func (d *gpu) fill(m *matrix, parts []device.HostMatrix, raw cu.DevicePtr) {
	if m.shape.Quantised() {
		d.pack(m, parts, raw)
	} else {
		d.convert(m, parts, raw)
	}
}

func (d *gpu) convert(m *matrix, parts []device.HostMatrix, raw cu.DevicePtr) {
	in, first, step := m.shape.In, 0, 1
	rowBytes := in * m.shape.Type.Size()
	for i, part := range parts {
		if m.gated {
			first, step = i, 2
		}
		for piece := range slices.Chunk(part.Weights, pieceBytes/rowBytes*rowBytes) {
			rows := len(piece) / rowBytes
			d.upload(raw, piece)
			launch(d, kernel{"weights", "convert"}, grid{x: rows, y: 1, threads: C.ROW_THREADS}, &C.ConvertParams{
				in: address(raw), out: address(m.address + cu.DevicePtr(first*in*2)),
				width: i32(in), outStride: i32(step * in), inType: typeCodes[m.shape.Type],
			})
			first += rows * step
		}
	}
}

// sendParts leaves quantised parts in raw as they are stored, for a kernel that packs them into m.
func (d *gpu) sendParts(m *matrix, parts []device.HostMatrix, raw cu.DevicePtr) *C.PackParams {
	next := raw + cu.DevicePtr(len(parts)*C.sizeof_StoredPart)
	send := func(data []byte) C.uint64_t {
		d.upload(next, data)
		next += cu.DevicePtr(len(data))
		return address(next) - C.uint64_t(len(data))
	}
	table := make([]C.StoredPart, len(parts))
	for i, part := range parts {
		table[i] = C.StoredPart{
			weights: send(part.Weights), zeros: send(part.Zeros), scales: send(part.Scales), outputs: C.int64_t(part.Out),
		}
	}
	d.upload(raw, unsafe.Slice((*byte)(unsafe.Pointer(&table[0])), len(table)*C.sizeof_StoredPart))
	scaleType := device.F32
	if m.shape.Int4() {
		scaleType = m.shape.Type
	}
	return &C.PackParams{
		parts: address(raw), packed: address(m.address),
		inputs: i32(m.shape.In), outputs: i32(m.shape.Out), group: i32(m.shape.Group),
		scaleType: typeCodes[scaleType], interleaved: flag(m.gated),
	}
}

func (d *gpu) pack(m *matrix, parts []device.HostMatrix, raw cu.DevicePtr) {
	d.upload(m.order(), device.Bytes(parts[0].Order))
	l := layoutOf(m.shape)
	g := grid{x: l.tileUnits, y: l.tiles, threads: productThreads}
	launch(d, kernel{"weights", "pack_" + l.name}, g, d.sendParts(m, parts, raw))
	if m.shape.FP8Inputs && m.shape.Int4() {
		launch(d, kernel{fp8Arithmetic.family, "headroom"}, grid{x: l.tiles, y: 1, threads: tileOutputs}, &C.HeadroomParams{
			packed: address(m.address), headroom: address(m.headroom()),
			tileUnits: i32(l.tileUnits), unitGroups: i32(l.groups),
		})
	}
}

// weights returns the device's own form of m, or fails the device and returns nil.
func (d *gpu) weights(m device.Matrix, gated bool, maxOut int) *matrix {
	own, ok := m.(*matrix)
	switch {
	case !ok:
		d.fail(errors.New("a matrix is missing, or is not this device's"))
	case own.gated != gated:
		d.fail(errors.New("ProjectGated, and nothing else, takes a matrix from NewGatedMatrix"))
	case d.withinLimits(own.shape, maxOut):
		return own
	}
	return nil
}

// withinLimits fails the device unless its scratch has room for a product with such a matrix.
func (d *gpu) withinLimits(s device.MatrixShape, maxOut int) bool {
	l := d.limits
	if s.In > l.Width || s.Out > maxOut || s.Reordered && s.In > l.ReorderedWidth || s.FP8Inputs && s.In > l.FP8Width {
		d.fail(fmt.Errorf("a matrix %+v is outside the limits %+v", s, l))
		return false
	}
	return true
}

// table is weights for an embedding table.
func (d *gpu) table(m device.Matrix) C.TableView {
	own := d.weights(m, false, max(d.limits.Vocabulary, d.limits.Width))
	if own == nil {
		return C.TableView{}
	}
	if own.shape.Quantised() {
		d.fail(errors.New("an embedding table cannot be quantised"))
	}
	return C.TableView{rows: address(own.address), vocabulary: i32(own.shape.Out), width: i32(own.shape.In)}
}
