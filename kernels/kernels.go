// Package kernels opens a back end. It is a part of package engine, and free to change.
package kernels

import (
	"errors"
	"fmt"
	"io"
	"runtime"

	"hunch/internal/device"
	"hunch/kernels/cpu"
	"hunch/kernels/cuda"
)

// Options choose a device. The zero value is the first GPU in a CUDA build, and else the CPU.
type Options struct {
	// Device is a value of --device: "auto" (or empty), "cuda" or "cpu".
	Device string
	// Portable asks a GPU for its sm_80 kernels.
	Portable bool
	// Invariant asks for [device.Info.Invariant], which the CPU always has.
	Invariant bool
	// AbsentGPU, if set, gives a GPU of so many bytes that can only be planned for, in any build.
	AbsentGPU int64

	// Ranks above 1 make the device one rank of a group. Rank 0 has one of Links to each other rank, in order, and
	// those have one to it.
	Rank, Ranks int
	Links       []io.ReadWriteCloser
	// SharedGPU puts every rank on the first GPU.
	SharedGPU bool
}

// Open returns a device, which belongs to the calling goroutine. A rank may wait here for the others.
func Open(o Options) (device.Device, error) {
	if o.AbsentGPU > 0 {
		return cuda.Absent(o.AbsentGPU, o.Invariant), nil
	}
	switch gpu, err := o.onGPU(); {
	case err != nil:
		return nil, err
	case gpu:
		return openGPU(o)
	case o.Portable:
		return nil, errors.New("--portable-kernels is for a GPU: leave it out on the CPU")
	case o.Ranks > 1:
		return cpu.Join(cpu.Options{Threads: max(runtime.GOMAXPROCS(0)/o.Ranks, 1)},
			cpu.Group{Rank: o.Rank, Size: o.Ranks, Links: o.Links})
	}
	return cpu.Open(cpu.Options{})
}

// PrepareGroup refuses ranks that this machine cannot seat, before any is started. It reports whether each needs a
// process of its own.
func PrepareGroup(o Options) (processes bool, err error) {
	if gpu, err := o.onGPU(); !gpu {
		return false, err
	}
	visible, err := countGPUs()
	if err != nil {
		return false, err
	}
	return true, o.checkGPUs(visible)
}

// onGPU never lets a CUDA build fall back to the CPU by itself: a server that is silently a hundred times slower is
// worse than one that says why it cannot start.
func (o Options) onGPU() (bool, error) {
	switch o.Device {
	case "", "auto":
		return builtWithCUDA, nil
	case "cuda", "cpu":
		return o.Device == "cuda", nil
	}
	return false, fmt.Errorf("--device %q is unknown: use auto, cuda or cpu", o.Device)
}

func (o Options) checkGPUs(visible int) error {
	if o.Ranks > visible && !o.SharedGPU {
		return fmt.Errorf("--tensor-parallel-size is %d, and the number of visible GPUs is %d: lower it to that, or "+
			"check CUDA_VISIBLE_DEVICES", o.Ranks, visible)
	}
	return nil
}
