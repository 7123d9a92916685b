package cpu

import (
	"errors"
	"fmt"
	"runtime"

	"hunch/internal/device"
)

// batch is the device's own copy of a device.Batch.
type batch struct {
	rows       int // with padding; 0 before the first SetBatch
	cache      device.Cache
	sequences  []device.Sequence
	firstRows  []int   // of the sequences
	blocks     []int32 // backs the sequences' tables
	live       []liveRow
	laneBlocks []laneBlock // the work list of Attend
	// frequencies are those that scratch.rotations holds this batch's angles for. It is empty if there are none.
	frequencies []float32
}

type liveRow struct {
	position, slot int
	sequence       *device.Sequence
}

// step is a Layers call whose arguments are checked and frozen.
type step struct {
	name  string
	rows  int
	cache *device.Cache // nil if the operation has none
	run   func() error
}

type graph struct {
	owner *backend
	steps []step
}

func (g *graph) Rows() int { return g.steps[0].rows }

func (d *backend) SetBatch(b device.Batch) {
	if !d.enter("SetBatch") {
		return
	}
	a := d.operation()
	a.bytes("Cache.Arena", b.Cache.Arena)
	if !d.accept("SetBatch", a.err) || !d.accept("SetBatch", b.Check(d.limits)) {
		return
	}
	d.batch.set(b)
	// The pool keeps every core busy until the pass ends. Let those who were handed the last one's tokens run first.
	runtime.Gosched()
}

func (b *batch) set(from device.Batch) {
	b.rows, b.cache = from.Rows, from.Cache
	b.sequences, b.blocks, b.live, b.frequencies = b.sequences[:0], b.blocks[:0], b.live[:0], b.frequencies[:0]
	for _, s := range from.Sequences {
		first := len(b.blocks)
		b.blocks = append(b.blocks, s.Blocks[:b.cache.BlocksFor(s.Start+s.Count)]...)
		s.Blocks = b.blocks[first:]
		if b.cache.Paging().Slides() {
			s.Sliding = b.padded(b.cache.Seen(s))
		}
		if b.cache.Recurrent() {
			s.State = cloneState(*s.State)
		}
		b.sequences = append(b.sequences, s)
	}
	b.firstRows = b.firstRows[:0]
	for i, s := range b.sequences {
		b.firstRows = append(b.firstRows, len(b.live))
		for n := range s.Count {
			b.live = append(b.live, liveRow{position: s.Start + n, slot: s.Slot + n, sequence: &b.sequences[i]})
		}
	}
}

// padded copies a table, with its first block in place of those that it has dropped. Attention may fetch and score the
// tiles before a window, and never uses them.
func (b *batch) padded(t device.Table) device.Table {
	first := len(b.blocks)
	for range t.Dropped {
		b.blocks = append(b.blocks, t.Blocks[0])
	}
	b.blocks = append(b.blocks, t.Blocks...)
	return device.Table{Blocks: b.blocks[first:]}
}

// submit records a step or runs it.
func (d *backend) submit(a *arguments, s step) {
	a.require(s.rows > 0, "Rows must be positive")
	a.within("Rows, under Limits.Rows,", s.rows, d.limits.Rows)
	if g := d.recording; g != nil && len(g.steps) > 0 {
		a.require(s.rows == g.Rows(), "Rows is %d in a graph of %d rows", s.rows, g.Rows())
	}
	switch {
	case !d.accept(s.name, a.err):
	case d.recording != nil:
		d.recording.steps = append(d.recording.steps, s)
	default:
		d.accept(s.name, d.execute(s))
	}
}

func (d *backend) execute(s step) error {
	switch {
	case d.batch.rows == 0:
		return errors.New("SetBatch has not been called")
	case s.rows != d.batch.rows:
		return fmt.Errorf("it is for %d rows, but the batch has %d", s.rows, d.batch.rows)
	case s.cache != nil && *s.cache != d.batch.cache:
		return errors.New("its Cache is not that of the batch")
	}
	return s.run()
}

func (d *backend) Record(body func()) (device.Graph, error) {
	if !d.enter("Record") {
		return nil, d.err
	}
	g := &graph{owner: d}
	d.recording = g
	defer func() { d.recording = nil }()
	body()
	if len(g.steps) == 0 {
		d.accept("Record", errors.New("the body called no layer operation"))
	}
	if d.err != nil {
		return nil, d.err
	}
	return g, nil
}

func (d *backend) Replay(g device.Graph) {
	if !d.enter("Replay") {
		return
	}
	own, ok := g.(*graph)
	if !ok || own.owner != d {
		d.accept("Replay", errors.New("the graph was not recorded on this device"))
		return
	}
	for _, s := range own.steps {
		if err := d.execute(s); err != nil {
			d.accept("Replay of "+s.name, err)
			return
		}
	}
}
