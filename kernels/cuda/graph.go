//go:build cuda

package cuda

// #include "params.h"
import "C"

import (
	"errors"
	"fmt"

	"hunch/internal/device"
)

// passShape is what operations and the batch that they run on must agree about. Zero fields are open.
type passShape struct {
	rows  int
	cache device.Cache
}

func (s passShape) accepts(o passShape) bool {
	return (s.rows == 0 || s.rows == o.rows) &&
		(s.cache == device.Cache{} || o.cache == device.Cache{} || s.cache == o.cache)
}

// recording holds launches back until its body has ended, so that each product can learn of the next.
type recording struct {
	shape       passShape
	work        []func()
	lastProduct *C.ProductParams
}

type graph struct {
	exec  graphExec
	shape passShape
}

func (g *graph) Rows() int { return g.shape.rows }

// direct reports whether a call that cannot be recorded may go on.
func (d *gpu) direct(call string) bool {
	if d.recording != nil {
		d.fail(fmt.Errorf("%s cannot be recorded", call))
	}
	return d.err == nil
}

// joins reports whether an operation of this shape belongs in the recording, or else on the current batch.
func (d *gpu) joins(op passShape) bool {
	if op.cache != (device.Cache{}) && d.fail(op.cache.Check()) {
		return false
	}
	r := d.recording
	switch {
	case op.rows < 1 || op.rows > d.limits.Rows:
		d.fail(fmt.Errorf("an operation on %d rows is outside the reserved %d", op.rows, d.limits.Rows))
	case r == nil && (d.batch.rows == 0 || !d.batch.accepts(op)), r != nil && !r.shape.accepts(op):
		d.fail(fmt.Errorf("an operation on %d rows differs from its batch in rows or cache", op.rows))
	case r != nil && r.shape.cache == device.Cache{}:
		r.shape = op
	}
	return d.err == nil
}

func (d *gpu) SetBatch(b device.Batch) {
	if !d.direct("SetBatch") || d.fail(b.Check(d.limits)) {
		return
	}
	d.batch = passShape{b.Rows, b.Cache}
	d.uploadBatch(b)
	d.setStates(b)
}

func (d *gpu) Record(body func()) (device.Graph, error) {
	if !d.direct("Record") {
		return nil, d.err
	}
	r := &recording{}
	d.recording = r
	body()
	d.recording = nil
	if d.err != nil {
		return nil, d.err
	}
	exec, err := capture(d.stream, func() {
		for _, work := range r.work {
			work()
		}
	})
	if err != nil {
		d.fail(fmt.Errorf("recording a graph of %d rows: %w", r.shape.rows, err))
		return nil, d.err
	}
	d.graphs = append(d.graphs, exec)
	return &graph{exec, r.shape}, d.err
}

func (d *gpu) Replay(g device.Graph) {
	own, ok := g.(*graph)
	if !ok {
		d.fail(errors.New("the graph is not this device's"))
	}
	if d.direct("Replay") && d.joins(own.shape) {
		d.enqueue("replaying a graph", func() error { return own.exec.launch(d.stream) })
	}
}
