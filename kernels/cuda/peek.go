//go:build cuda

package cuda

import (
	"fmt"
	"slices"
	"unsafe"

	"gorgonia.org/cu"

	"hunch/internal/device"
)

// peek is a copy to the host that is waited for by itself.
type peek struct {
	// arrived is made at the first use.
	arrived *cu.Event
	// data is nil if none is under way. It lies in staging memory until that is taken back.
	data []byte
}

func (d *gpu) Peek(src device.Buffer, bytes int) {
	from := d.span(src, 0, int64(bytes))
	if !d.direct("Peek") || d.fail(device.CheckPeek(bytes)) {
		return
	}
	p := &d.peek
	p.data = d.stage(bytes)
	d.enqueue("copying from the GPU", func() error {
		return cu.MemcpyDtoHAsync(unsafe.Pointer(&p.data[0]), from, int64(bytes), d.stream)
	})
	d.enqueue("marking a copy's end", func() error {
		if p.arrived == nil {
			event, err := cu.MakeEvent(cu.DisableTiming)
			if err != nil {
				return err
			}
			p.arrived = &event
		}
		return p.arrived.Record(d.stream)
	})
}

func (d *gpu) Peeked(dst []byte) error {
	p := &d.peek
	if p.data == nil || len(dst) != len(p.data) {
		d.fail(fmt.Errorf("%d bytes were asked of a peek at %d", len(dst), len(p.data)))
	}
	if d.direct("Peeked") {
		d.enqueue("running kernels", func() error { return p.arrived.Synchronize() })
	}
	copy(dst, p.data)
	p.data = nil
	return d.err
}

// save moves the data, which has arrived, out of staging memory.
func (p *peek) save() { p.data = slices.Clone(p.data) }

func (p *peek) close() error {
	if p.arrived == nil {
		return nil
	}
	return cu.DestroyEvent(p.arrived)
}
