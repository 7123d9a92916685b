//go:build cuda

package cuda

import (
	"errors"
	"fmt"
	"runtime"
	"unsafe"

	"gorgonia.org/cu"

	"hunch/internal/device"
)

// Options choose a card.
type Options struct {
	// Ordinal counts the GPUs that CUDA_VISIBLE_DEVICES leaves.
	Ordinal int
	// Group, if its Size is above 1, makes the device one of its ranks. Open then waits for all ranks.
	Group Group
	// Invariant asks for [device.Info.Invariant].
	Invariant bool

	// The rest make a card behave like a lesser one, so that one card can test the kernels of all.

	// Portable runs the sm_80 kernels on Hopper too.
	Portable bool
	// Multiprocessors and SharedBytes, if not 0, lower what the card reports.
	Multiprocessors, SharedBytes int
}

// gpu implements device.Device on one stream.
type gpu struct {
	hardware
	card      cu.Device
	name      string
	stream    cu.Stream
	library   library
	blas      blas
	staging   staging
	stopwatch stopwatch
	peek      peek
	group     *membership

	limits      device.Limits
	scratch     scratch[cu.DevicePtr]
	allocations []cu.DevicePtr
	graphs      []graphExec

	batch     passShape
	plan      batchPlan
	recurPlan recurPlan
	recording *recording
	err       error
}

// Count is the number of visible GPUs.
func Count() (int, error) {
	if err := startDriver(); err != nil {
		return 0, err
	}
	return cu.NumDevices()
}

// Open locks the calling goroutine to its thread until Close, because the driver's context belongs to a thread.
func Open(o Options) (device.Device, error) {
	if err := startDriver(); err != nil {
		return nil, err
	}
	d := &gpu{group: &membership{Group: o.Group}}
	if err := d.describe(o); err != nil {
		return nil, err
	}
	if err := loadBlas(); err != nil {
		return nil, err
	}
	context, err := d.card.RetainPrimaryCtx()
	if err != nil {
		return nil, fmt.Errorf("opening %s: %w; see with nvidia-smi what else is using it", d.name, err)
	}
	runtime.LockOSThread()
	if err := d.start(context); err != nil {
		return nil, errors.Join(fmt.Errorf("opening %s: %w", d.name, err), d.Close())
	}
	return d, nil
}

func (d *gpu) describe(o Options) (err error) {
	if d.card, err = cu.GetDevice(o.Ordinal); err != nil {
		return fmt.Errorf("GPU %d is not visible (%w): check nvidia-smi and CUDA_VISIBLE_DEVICES", o.Ordinal, err)
	}
	if d.name, err = d.card.Name(); err != nil {
		return fmt.Errorf("reading the GPU's name: %w", err)
	}
	values, err := d.card.Attributes(cu.ComputeCapabilityMajor, cu.ComputeCapabilityMinor, cu.MultiprocessorCount,
		blockSharedAttribute)
	if err != nil {
		return fmt.Errorf("reading the attributes of %s: %w", d.name, err)
	}
	major, minor := values[0], values[1]
	if major < 8 {
		return fmt.Errorf("%s has compute capability %d.%d: the kernels need 8.0 (A100) or later", d.name, major, minor)
	}
	d.hardware = hardware{
		hopper: major == 9 && !o.Portable, multiprocessors: values[2], sharedBytes: values[3], invariant: o.Invariant,
	}
	if o.Multiprocessors > 0 {
		d.multiprocessors = min(d.multiprocessors, o.Multiprocessors)
	}
	if o.SharedBytes > 0 {
		d.sharedBytes = min(d.sharedBytes, o.SharedBytes)
	}
	d.library = newLibrary(d.hardware)
	return nil
}

func (d *gpu) start(context cu.CUContext) (err error) {
	if err = cu.SetCurrentContext(context); err != nil {
		return err
	}
	if d.stream, err = cu.MakeStream(cu.NonBlocking); err != nil {
		return err
	}
	if d.staging.memory, err = allocPinned(stagingBytes); err != nil {
		return err
	}
	workspace, err := d.allocate(blasWorkspaceBytes)
	if err != nil {
		return err
	}
	if d.blas, err = openBlas(d.stream, workspace); err == nil && d.group.Size > 1 {
		d.group.communicator, err = join(d.group.Group, d.stream)
	}
	return err
}

func (d *gpu) Info() device.Info { return d.info(d.name, d.group.Size) }

// fail keeps the first error, and reports whether there is one.
func (d *gpu) fail(err error) bool {
	if d.err == nil {
		d.err = err
	}
	return d.err != nil
}

// enqueue runs work that puts something on the stream, or adds it to the recording.
func (d *gpu) enqueue(name string, work func() error) {
	switch {
	case d.err != nil:
	case d.recording != nil:
		d.recording.work = append(d.recording.work, func() { d.enqueue(name, work) })
	default:
		if err := work(); err != nil {
			d.fail(fmt.Errorf("%s on %s: %w", name, d.name, err))
		}
	}
}

func (d *gpu) Sync() error {
	if d.direct("Sync") {
		d.enqueue("running kernels", d.stream.Synchronize)
	}
	d.peek.save()
	d.staging.used = 0
	d.fail(d.group.aborted())
	return d.err
}

func (d *gpu) Close() error {
	if d.library.modules == nil {
		return nil
	}
	defer runtime.UnlockOSThread()
	errs := []error{d.stream.Synchronize(), d.blas.close(), d.peek.close()}
	for _, g := range d.graphs {
		errs = append(errs, g.destroy())
	}
	closed := errors.New("the device is closed")
	d.group.doom(closed)
	d.group.leave()
	for i := range d.stopwatch.events {
		errs = append(errs, cu.DestroyEvent(&d.stopwatch.events[i]))
	}
	for _, p := range d.allocations {
		errs = append(errs, cu.MemFree(p))
	}
	for _, m := range d.library.modules {
		errs = append(errs, m.Unload())
	}
	if d.staging.memory != nil {
		errs = append(errs, cu.MemFreeHost(unsafe.Pointer(&d.staging.memory[0])))
	}
	errs = append(errs, d.stream.Destroy(), d.card.ReleasePrimaryCtx())
	d.err, d.library.modules, d.staging.memory = closed, nil, nil
	// After a fault in a kernel every call fails alike.
	for _, err := range errs {
		if err != nil {
			return fmt.Errorf("closing the GPU: %w", err)
		}
	}
	return nil
}
