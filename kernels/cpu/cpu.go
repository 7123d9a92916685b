// Package cpu is the back end that runs on the host's cores, in Go and assembly. It is a part of the engine, not a
// public API, and may change in any release.
//
// A row's results do not depend on its batch, on how its prompt was cut, on the size of cache blocks or on the number
// of threads: every sum is taken in one fixed order, the same with AVX2 as with AVX-512. The back end also refuses
// whatever a CUDA graph would get wrong, so that such mistakes fail without a GPU.
//
// The assembly is written by the program in generate. The build tag purego leaves it out.
package cpu

import (
	"errors"
	"fmt"
	"runtime"
	"time"

	"hunch/internal/device"
)

// Options configure Open.
type Options struct {
	// Threads is the number of cores to use. 0 takes all that the process may use.
	Threads int
}

// maxThreads only catches nonsense, before it becomes that many goroutines and scratch areas.
const maxThreads = 1024

// graphRows is not about speed, as a replay costs what its calls cost. It makes the engine use graphs as on a GPU.
const graphRows = 256

var errClosed = errors.New("cpu: the device is closed")

// backend runs each call before it returns, which is one valid order of a queue.
type backend struct {
	kernels *kernels
	pool    *pool
	heap    heap
	limits  device.Limits
	scratch *scratch // nil until Reserve
	group   *group   // nil unless the device is one rank of several

	marks     []time.Time
	peeked    []byte
	batch     batch
	recording *graph // non-nil inside Record
	err       error  // the first failure
}

// Open returns a device that uses the fastest kernels that the processor can run.
func Open(o Options) (device.Device, error) {
	return open(o, fastestKernels())
}

func open(o Options, k *kernels) (device.Device, error) {
	if o.Threads < 0 || o.Threads > maxThreads {
		return nil, fmt.Errorf("cpu: %d threads: use 1 to %d, or 0 for all cores", o.Threads, maxThreads)
	}
	if o.Threads == 0 {
		o.Threads = runtime.GOMAXPROCS(0)
	}
	return &backend{kernels: k, pool: newPool(o.Threads)}, nil
}

func (d *backend) Info() device.Info {
	return device.Info{
		Name:       fmt.Sprintf("%s CPU (%s kernels, threads: %d)", runtime.GOARCH, d.kernels.name, d.pool.threads()),
		Activation: device.F32,
		Invariant:  true,
		FP8Rows:    1, // any other would make a row's results depend on its batch
		GraphRows:  graphRows, LongContext: 2048, Patience: time.Hour,
	}
}

func (d *backend) Sync() error {
	d.enter("Sync")
	return d.err
}

func (d *backend) Close() error {
	if errors.Is(d.err, errClosed) {
		return nil
	}
	d.err = errClosed
	d.pool.close()
	return d.heap.release()
}

// enter reports whether a call that cannot be recorded may run.
func (d *backend) enter(call string) bool {
	_ = d.outsideRecord(call) // kept in d.err
	return d.accept(call, d.group.aborted())
}

// outsideRecord guards the calls that return their own errors, and so still work after a queued operation failed.
func (d *backend) outsideRecord(call string) error {
	if d.recording != nil {
		d.accept(call, errors.New("only layer operations can be called inside Record"))
		return d.err
	}
	if errors.Is(d.err, errClosed) {
		return d.err
	}
	return nil
}

// accept keeps err if it is the first failure, and reports whether there has been none.
func (d *backend) accept(call string, err error) bool {
	if d.err == nil && err != nil {
		d.err = fmt.Errorf("cpu: %s: %w", call, err)
	}
	return d.err == nil
}
