//go:build cuda

package cuda

// #include "params.h"
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"gorgonia.org/cu"

	"hunch/internal/device"
)

// Group makes a device one rank of several, each in a process of its own.
type Group struct {
	Rank, Size int
	ID         GroupID
}

// membership is the only state that other goroutines touch, through Abort.
type membership struct {
	Group
	cause atomic.Pointer[error]
	// use keeps the communicator from being freed during a call that enqueues on it, or twice.
	use          sync.Mutex
	communicator communicator
}

func (m *membership) aborted() error {
	if cause := m.cause.Load(); cause != nil {
		return *cause
	}
	return nil
}

func (m *membership) doom(cause error) { m.cause.CompareAndSwap(nil, &cause) }

// leave comes after doom.
func (m *membership) leave() {
	m.use.Lock()
	defer m.use.Unlock()
	if m.communicator.handle != nil {
		_ = m.communicator.leave() // the group is lost either way
		m.communicator.handle = nil
	}
}

// Abort does not wait: NCCL ends its kernels at once, but frees a communicator only after Close has freed its graphs.
func (d *gpu) Abort(cause error) {
	d.group.doom(cmp.Or(cause, errors.New("the group was aborted")))
	go d.group.leave()
}

// collective enqueues work on the communicator.
func (d *gpu) collective(name string, work func(communicator) error) {
	if d.group.Size < 2 {
		d.fail(fmt.Errorf("%s needs a group of ranks", name))
	}
	d.enqueue(name, func() error {
		if !d.group.use.TryLock() {
			return d.group.aborted() // only leave competes
		}
		defer d.group.use.Unlock()
		if err := d.group.aborted(); err != nil {
			return err
		}
		return work(d.group.communicator)
	})
}

func (d *gpu) Broadcast(b device.Buffer, bytes int64) {
	if data := d.span(b, 0, bytes); d.direct("Broadcast") {
		d.collective("a broadcast", func(c communicator) error { return c.broadcast(data, bytes) })
	}
}

// addsRanks reports whether the ranks' sums are gathered and added here. NCCL's order depends on a sum's place in the
// batch, which makes no difference to two terms.
func (d *gpu) addsRanks() bool { return d.invariant && d.group.Size > 2 }

// rankBytes is room for one product's sums, or for the ranks' slices of maxBlockRows rows of logits.
func (d *gpu) rankBytes(l device.Limits) int64 {
	if d.group.Size < 2 {
		return 0
	}
	const slicePadding = tileOutputs
	sums := l.Rows * l.Width
	if d.addsRanks() {
		sums *= d.group.Size
	}
	return 4 * int64(max(sums, maxBlockRows*(l.Vocabulary+d.group.Size*slicePadding)))
}

// sumOverRanks adds up the ranks' F32 [rows, outputs], of which collect writes this one's.
func (d *gpu) sumOverRanks(rows, outputs int, collect func(out cu.DevicePtr)) C.Sums {
	all, count := d.scratch.shared, rows*outputs
	if !d.addsRanks() {
		collect(all)
		d.collective("a sum over ranks", func(c communicator) error { return c.sum(all, count) })
		return wholeSums(all, outputs)
	}
	own := all + cu.DevicePtr(d.group.Rank*count*4)
	collect(own)
	d.collective("gathering sums", func(c communicator) error { return c.gather(own, all, count) })
	launch(d, kernel{"rows", "add_ranks"}, d.rowGrid(rows, outputs), &C.AddRanksParams{
		sums: address(all), ranks: i32(d.group.Size), width: i32(outputs),
	})
	return wholeSums(all, outputs)
}

// slicedHead goes a block's rows at a time, so that it needs no second buffer as large as the logits.
func (d *gpu) slicedHead(op device.Head, m *matrix, in cu.DevicePtr) {
	slice, ranks := m.shape.Out, max(1, d.group.Size)
	if op.Sliced > slice*ranks || int64(maxBlockRows*slice*ranks*4) > d.rankBytes(d.limits) {
		d.fail(fmt.Errorf("%d ranks' slices of %d do not suit a vocabulary of %d", ranks, slice, op.Sliced))
	}
	for first := 0; first < len(op.Rows); first += maxBlockRows {
		rows := min(maxBlockRows, len(op.Rows)-first)
		own := d.scratch.shared + cu.DevicePtr(d.group.Rank*rows*slice*4)
		d.logits(in+cu.DevicePtr(first*m.shape.In*2), rows, m, own)
		d.collective("gathering logits", func(c communicator) error { return c.gather(own, d.scratch.shared, rows*slice) })
		if d.group.Rank == 0 {
			rowBytes := int64(op.Sliced) * 4
			launch(d, kernel{"rows", "join"}, d.rowGrid(rows, op.Sliced), &C.JoinParams{
				slices: address(d.scratch.shared), slice: i32(slice), width: i32(op.Sliced),
				out: address(d.span(op.Out, int64(op.First+first)*rowBytes, int64(rows)*rowBytes)),
			})
		}
	}
}
