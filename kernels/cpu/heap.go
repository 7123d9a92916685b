package cpu

import (
	"errors"
	"fmt"
	"math"
	"unsafe"

	"hunch/internal/device"
)

const (
	lineBytes = 64
	// Small allocations share slabs, so that together they fill huge pages.
	slabBytes = 64 << 20
)

// heap hands out memory that the garbage collector neither scans nor counts, aligned to cache lines.
type heap struct {
	mappings [][]byte
	slab     []byte // the unused end of the newest slab
	promised int64  // bytes of sparse allocations, which the system counts only once they are touched
}

// sparse returns memory that may stay largely untouched, and costs nothing until then.
func (h *heap) sparse(bytes int64) ([]byte, error) {
	memory, err := h.newMapping(bytes)
	h.promised += int64(len(memory))
	return memory, err
}

// solid returns zeroed memory that the caller is about to fill.
func (h *heap) solid(bytes int64) ([]byte, error) {
	padded := roundUp(bytes, lineBytes)
	if padded > int64(len(h.slab)) {
		memory, err := h.newMapping(max(padded, slabBytes))
		if err != nil {
			return nil, err
		}
		preferHugePages(memory)
		h.slab = memory
	}
	memory := h.slab[:bytes:bytes]
	h.slab = h.slab[padded:]
	return memory, nil
}

func (h *heap) newMapping(bytes int64) ([]byte, error) {
	memory, err := mapMemory(int(min(bytes, math.MaxInt)))
	if err != nil {
		return nil, fmt.Errorf("cpu: allocating %d bytes: %w", bytes, err)
	}
	h.mappings = append(h.mappings, memory)
	return memory, nil
}

func (h *heap) release() error {
	var err error
	for _, memory := range h.mappings {
		err = errors.Join(err, unmapMemory(memory))
	}
	*h = heap{}
	return err
}

// view reads aligned bytes as wider elements.
func view[T float32 | int32 | uint32 | uint16 | device.Choice](b []byte) []T {
	var element T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b))), len(b)/int(unsafe.Sizeof(element)))
}

func ceilDiv[T int | int64](n, unit T) T { return (n + unit - 1) / unit }

func roundUp[T int | int64](n, unit T) T { return ceilDiv(n, unit) * unit }

// fill doubles what it has written, as copy moves many elements at a time.
func fill[T any](s []T, value T) {
	if len(s) == 0 {
		return
	}
	s[0] = value
	for done := 1; done < len(s); {
		done += copy(s[done:], s[:done])
	}
}
