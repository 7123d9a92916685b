//go:build cuda

package cuda

// #include "params.h"
import "C"

import (
	"errors"
	"fmt"

	"gorgonia.org/cu"

	"hunch/internal/device"
)

type buffer struct {
	address cu.DevicePtr
	bytes   int64
}

func (b *buffer) Bytes() int64 { return b.bytes }

func (d *gpu) Capacity() (free, total int64, err error) { return cu.MemInfo() }

func allocate(bytes int64) (cu.DevicePtr, error) {
	p, err := cu.MemAlloc(max(bytes, 1))
	if err != nil {
		return 0, fmt.Errorf("allocating %d MiB of GPU memory: %w", ceilDiv(bytes, 1<<20), err)
	}
	return p, nil
}

// allocate returns memory that lives until Close.
func (d *gpu) allocate(bytes int64) (cu.DevicePtr, error) {
	if !d.direct("allocating") {
		return 0, d.err
	}
	p, err := allocate(bytes)
	if err == nil {
		d.allocations = append(d.allocations, p)
	}
	return p, err
}

func (d *gpu) Alloc(bytes int64) (device.Buffer, error) {
	if bytes < 0 {
		return nil, fmt.Errorf("a buffer cannot have %d bytes", bytes)
	}
	p, err := d.allocate(bytes)
	if err != nil {
		return nil, err
	}
	return &buffer{p, bytes}, nil
}

// span returns the address of a range of b, and fails the device if b does not hold it.
func (d *gpu) span(b device.Buffer, offset, bytes int64) cu.DevicePtr {
	own, ok := b.(*buffer)
	switch {
	case !ok:
		d.fail(errors.New("a buffer is missing, or is not this device's"))
	case offset < 0 || offset+bytes > own.bytes:
		d.fail(fmt.Errorf("bytes %d to %d are outside a buffer of %d", offset, offset+bytes, own.bytes))
	default:
		return own.address + cu.DevicePtr(offset)
	}
	return 0
}

// array returns the address of b, which must hold that many elements.
func (d *gpu) array(b device.Buffer, t device.DType, elements int) cu.DevicePtr {
	return d.span(b, 0, int64(elements*t.Size()))
}

// optional is array for floats that may be absent.
func (d *gpu) optional(b device.Buffer, elements int) C.uint64_t {
	if b == nil {
		return 0
	}
	return address(d.array(b, device.F32, elements))
}

func (d *gpu) ScratchBytes(l device.Limits) int64 { return d.scratchBytes(l, d.rankBytes(l)) }

func (d *gpu) Reserve(l device.Limits) (err error) {
	if d.limits != (device.Limits{}) {
		return errors.New("scratch is already reserved")
	}
	sizes, addresses := d.scratchSizes(l, d.rankBytes(l)), d.scratch.parts()
	for i, bytes := range sizes.parts() {
		if *addresses[i], err = d.allocate(*bytes); err != nil {
			return err
		}
	}
	d.limits = l
	return nil
}
