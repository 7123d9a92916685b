//go:build cuda

package cuda

import (
	"slices"
	"sync"
	"unsafe"

	"gorgonia.org/cu"

	"hunch/internal/device"
)

const (
	stagingBytes = 64 << 20
	// A large copy goes in pieces, so that the bus moves one while the host fills the next.
	pieceBytes = stagingBytes / 8
	// One core copies at a fraction of the bus's rate, so each gets this much of a piece.
	coreBytes = 1 << 20
)

// staging is pinned memory that all data passes through, since no Go memory may be given to an asynchronous call. It
// is handed out in order and taken back whole at each Sync.
type staging struct {
	memory []byte
	used   int
}

// stage returns memory, at most a few pieces, that stays untouched until the work enqueued next has run.
func (d *gpu) stage(bytes int) []byte {
	if d.err != nil {
		return make([]byte, bytes) // nothing more is enqueued
	}
	if d.staging.used+bytes > stagingBytes {
		d.fail(d.Sync())
	}
	piece := d.staging.memory[d.staging.used:][:bytes]
	d.staging.used += roundUp(bytes, 16)
	return piece
}

// stageList returns a list for the next kernel to read from host memory, and its address. For a few bytes that is
// quicker than a copy, which would also stop that kernel from overlapping the one before it.
func stageList[T any](d *gpu, count int) ([]T, cu.DevicePtr) {
	var one T
	first := unsafe.Pointer(unsafe.SliceData(d.stage(count * int(unsafe.Sizeof(one)))))
	return unsafe.Slice((*T)(first), count), cu.DevicePtr(uintptr(first))
}

func parallelCopy(dst, src []byte) {
	var cores sync.WaitGroup
	for start := coreBytes; start < len(src); start += coreBytes {
		cores.Go(func() { copy(dst[start:], src[start:min(start+coreBytes, len(src))]) })
	}
	copy(dst, src[:min(coreBytes, len(src))])
	cores.Wait()
}

func (d *gpu) upload(dst cu.DevicePtr, src []byte) {
	for piece := range slices.Chunk(src, pieceBytes) {
		if d.err != nil {
			return
		}
		staged := d.stage(len(piece))
		parallelCopy(staged, piece)
		d.enqueue("copying to the GPU", func() error {
			return cu.MemcpyHtoDAsync(dst, unsafe.Pointer(&staged[0]), int64(len(staged)), d.stream)
		})
		dst += cu.DevicePtr(len(piece))
	}
}

func (d *gpu) Write(dst device.Buffer, offset int64, src []byte) {
	if d.direct("Write") {
		d.upload(d.span(dst, offset, int64(len(src))), src)
	}
}

func (d *gpu) Read(dst []byte, src device.Buffer, offset int64) error {
	from := d.span(src, offset, int64(len(dst)))
	if !d.direct("Read") || len(dst) == 0 {
		return d.Sync()
	}
	for piece := range slices.Chunk(dst, pieceBytes) {
		staged := d.stage(len(piece))
		d.enqueue("copying from the GPU", func() error {
			return cu.MemcpyDtoHAsync(unsafe.Pointer(&staged[0]), from, int64(len(staged)), d.stream)
		})
		if err := d.Sync(); err != nil {
			return err
		}
		parallelCopy(piece, staged)
		from += cu.DevicePtr(len(piece))
	}
	return nil
}
