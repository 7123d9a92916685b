//go:build cuda

package cuda

// #include "expert_params.h"
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"gorgonia.org/cu"

	"hunch/internal/device"
)

// stack holds its experts one after another, each in an expertLayout.
type stack struct {
	shape   device.StackShape
	layout  expertLayout
	address cu.DevicePtr
	unset   map[int]bool
	// room is where experts are rearranged, until all are set. A model has thousands, too many to allocate and wait for
	// each.
	room cu.DevicePtr
}

func (s *stack) Shape() device.StackShape { return s.shape }

func (s *stack) view() C.StackView {
	return C.StackView{
		first: address(s.address), expertBytes: C.int64_t(s.layout.bytes),
		inputs: i32(s.shape.In), outputs: i32(s.shape.Out), tileUnits: i32(s.layout.tileUnits),
	}
}

func (d *gpu) NewStack(shape device.StackShape) (_ device.Stack, err error) {
	if err := cmp.Or(shape.Check(), checkExpertCount(shape.Count), d.checkArithmetic(shape.MatrixShape)); err != nil {
		return nil, err
	}
	s := &stack{shape: shape, layout: expertLayoutOf(shape.MatrixShape), unset: map[int]bool{}}
	for expert := range shape.Count {
		s.unset[expert] = true
	}
	if s.address, err = d.allocate(d.StackBytes(shape)); err != nil {
		return nil, err
	}
	return s, nil
}

func checkExpertCount(count int) error {
	if count > maxExperts {
		return fmt.Errorf("a layer has %d experts, and a GPU takes up to %d: pass --device cpu", count, maxExperts)
	}
	return nil
}

func (d *gpu) SetExpert(target device.Stack, expert int, parts ...device.HostMatrix) (err error) {
	s, ok := target.(*stack)
	if !ok {
		return errForeignStack
	}
	if err := s.shape.CheckExpert(expert, parts...); err != nil {
		return err
	}
	if !s.unset[expert] {
		return fmt.Errorf("expert %d is already set", expert)
	}
	if s.room == 0 {
		if s.room, err = d.allocate(s.roomBytes()); err != nil {
			return err
		}
	}
	if !d.direct("SetExpert") {
		return d.err
	}
	d.fillExpert(s, expert, parts)
	if delete(s.unset, expert); len(s.unset) > 0 {
		return d.err
	}
	d.allocations = slices.DeleteFunc(d.allocations, func(p cu.DevicePtr) bool { return p == s.room })
	return errors.Join(d.Sync(), cu.MemFree(s.room))
}

// roomBytes is what fill needs, and after it a 16-bit expert as a plain matrix.
func (s *stack) roomBytes() int64 {
	shape := s.shape.MatrixShape
	mostParts := shape.Out / 8
	if shape.Quantised() {
		return rawBytes(shape, mostParts)
	}
	return rawBytes(shape, mostParts) + storedBytes(shape)
}

func (d *gpu) fillExpert(s *stack, expert int, parts []device.HostMatrix) {
	m := &matrix{
		shape: packedExpert(s.shape.MatrixShape), gated: s.shape.Gated,
		address: s.address + cu.DevicePtr(int64(expert)*s.layout.bytes),
	}
	eachUnit := grid{x: s.layout.tileUnits, y: ceilDiv(m.shape.Out, tileOutputs), threads: productThreads}
	switch {
	case m.shape.Type == device.FP4:
		launch(d, kernel{"weights", "pack_fp4"}, eachUnit, d.sendParts(m, parts, s.room))
	case m.shape.Quantised():
		d.pack(m, parts, s.room)
	default:
		plain := *m
		plain.address = s.room + cu.DevicePtr(rawBytes(m.shape, len(parts)))
		d.convert(&plain, parts, s.room)
		launch(d, kernel{"weights", "arrange"}, eachUnit, &C.ArrangeParams{
			in: address(plain.address), packed: address(m.address), inputs: i32(m.shape.In), outputs: i32(m.shape.Out),
		})
	}
}

var errForeignStack = errors.New("a stack is missing, or is not this device's")

// stack returns the device's own form of s, or fails the device and returns nil.
func (d *gpu) stack(s device.Stack) *stack {
	own, ok := s.(*stack)
	switch {
	case !ok:
		d.fail(errForeignStack)
	case len(own.unset) > 0:
		d.fail(fmt.Errorf("%d of a stack's %d experts have not been set", len(own.unset), own.shape.Count))
	case d.withinLimits(own.shape.MatrixShape, d.limits.Width):
		return own
	}
	return nil
}
