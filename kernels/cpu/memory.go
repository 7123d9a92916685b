package cpu

import (
	"fmt"

	"hunch/internal/device"
)

// Buffers up to this size start as NaN, so that a read before a write shows. Larger ones are left untouched.
const poisonedBytes = 1 << 20

type buffer struct {
	owner *backend
	data  []byte
}

func (b *buffer) Bytes() int64 { return int64(len(b.data)) }

func (d *backend) Capacity() (free, total int64, err error) {
	if err := d.outsideRecord("Capacity"); err != nil {
		return 0, 0, err
	}
	available, total, err := systemMemory()
	if err != nil {
		return 0, 0, fmt.Errorf("cpu: %w", err)
	}
	return max(available-d.heap.promised, 0), total, nil
}

func (d *backend) Alloc(bytes int64) (device.Buffer, error) {
	if err := d.outsideRecord("Alloc"); err != nil {
		return nil, err
	}
	b := &buffer{owner: d}
	var err error
	switch {
	case bytes < 0:
		err = fmt.Errorf("cpu: allocating %d bytes: the size is negative", bytes)
	case bytes <= poisonedBytes:
		b.data, err = d.heap.solid(bytes)
		fill(b.data, 0xff)
	default:
		b.data, err = d.heap.sparse(bytes)
	}
	if err != nil {
		return nil, err
	}
	return b, nil
}

func (d *backend) Write(dst device.Buffer, offset int64, src []byte) {
	if !d.enter("Write") {
		return
	}
	a := arguments{device: d}
	if data := a.window("the destination", dst, offset, len(src)); d.accept("Write", a.err) {
		copy(data, src)
	}
}

func (d *backend) Read(dst []byte, src device.Buffer, offset int64) error {
	if !d.enter("Read") {
		return d.err
	}
	a := arguments{device: d}
	if data := a.window("the source", src, offset, len(dst)); d.accept("Read", a.err) {
		copy(dst, data)
	}
	return d.err
}

func (d *backend) Peek(src device.Buffer, bytes int) {
	if !d.enter("Peek") || !d.accept("Peek", device.CheckPeek(bytes)) {
		return
	}
	a := arguments{device: d}
	if data := a.window("the source", src, 0, bytes); d.accept("Peek", a.err) {
		d.peeked = append(d.peeked[:0], data...)
	}
}

func (d *backend) Peeked(dst []byte) error {
	if d.enter("Peeked") && (len(dst) != len(d.peeked) || len(dst) == 0) {
		d.accept("Peeked", fmt.Errorf("%d bytes were asked of a peek at %d", len(dst), len(d.peeked)))
	}
	copy(dst, d.peeked)
	d.peeked = d.peeked[:0]
	return d.err
}
