package cpu

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"sync/atomic"

	"hunch/internal/device"
)

// Group makes a device one rank of several. Rank 0 has a link to each other rank, in order, and those have one to it.
type Group struct {
	Rank, Size int
	Links      []io.ReadWriteCloser
}

// sharedRows rows of logits are gathered at a time, so that a rank needs no buffer as large as all of them.
const sharedRows = 64

// group is a device's end of the collectives. All data passes through rank 0, which adds in the order of the ranks, so
// a sum depends on nothing but their number.
type group struct {
	Group
	shared []float32 // what another rank sent, or this one's slice of the logits
	cause  atomic.Pointer[error]
}

// joined is a backend in a group.
type joined struct{ *backend }

// Join returns a device that is one rank of a group. It takes over the links.
func Join(o Options, g Group) (device.Device, error) {
	links := 1
	if g.Rank == 0 {
		links = g.Size - 1
	}
	if g.Rank < 0 || g.Rank >= g.Size || len(g.Links) != links {
		return nil, fmt.Errorf("cpu: there is no rank %d of %d with %d links", g.Rank, g.Size, len(g.Links))
	}
	dev, err := Open(o)
	if err != nil {
		return nil, err
	}
	d := dev.(*backend)
	d.group = &group{Group: g}
	return joined{d}, nil
}

func (d *backend) Broadcast(device.Buffer, int64) {
	d.accept("Broadcast", errors.New("it needs a group of ranks"))
}

// Abort has no wait to end on a device that is alone.
func (*backend) Abort(error) {}

func (d joined) Info() device.Info {
	info := d.backend.Info()
	info.Ranks = d.group.Size
	return info
}

func sharedBytes(l device.Limits) int64 {
	return 4 * max(int64(l.Rows)*int64(l.Width), sharedRows*int64(l.Vocabulary))
}

func (d joined) ScratchBytes(l device.Limits) int64 {
	return d.backend.ScratchBytes(l) + sharedBytes(l)
}

func (d joined) Reserve(l device.Limits) error {
	if err := d.backend.Reserve(l); err != nil {
		return err
	}
	memory, err := d.heap.sparse(sharedBytes(l))
	d.group.shared = view[float32](memory)
	return err
}

func (d joined) Abort(cause error) {
	cause = cmp.Or(cause, errors.New("the group was aborted"))
	d.group.cause.CompareAndSwap(nil, &cause)
	for _, link := range d.group.Links {
		_ = link.Close() // the group is lost either way
	}
}

func (d joined) Close() error {
	d.Abort(errClosed)
	return d.backend.Close()
}

// aborted is nil for a device that is in no group.
func (g *group) aborted() error {
	if g == nil || g.cause.Load() == nil {
		return nil
	}
	return *g.cause.Load()
}

func (d joined) Broadcast(b device.Buffer, bytes int64) {
	if !d.enter("Broadcast") {
		return
	}
	a := arguments{device: d.backend}
	a.within("the number of bytes", int(bytes), math.MaxInt)
	if data := a.window("the buffer", b, 0, max(int(bytes), 0)); d.accept("Broadcast", a.err) {
		d.accept("Broadcast", d.group.spread('b', data))
	}
}

// partial checks a Partial operation, and reports whether this rank's residual stream and bias count in the sum.
func (a *arguments) partial() (counts bool) {
	g := a.device.group
	a.require(g != nil, "Partial needs a group of ranks")
	return g == nil || g.Rank == 0
}

// sumOverRanks replaces x on every rank by the sum of all theirs.
func (d *backend) sumOverRanks(x []float32) error {
	g := d.group
	if g.Rank > 0 {
		if err := g.send(0, 's', device.Bytes(x)); err != nil {
			return err
		}
	}
	for link := 0; g.Rank == 0 && link < len(g.Links); link++ {
		if err := g.receive(link, 's', device.Bytes(g.shared[:len(x)])); err != nil {
			return err
		}
		d.kernels.blend(x, g.shared, 1, 1)
	}
	return g.spread('s', device.Bytes(x))
}

func (d *backend) slicedHead(a *arguments, op device.Head, in []float32, m *matrix) {
	g, out := d.group, []float32(nil)
	a.require(g != nil && op.Sliced > 0 && op.Sliced <= m.Out*g.Size,
		"Sliced needs a group of ranks whose slices of %d cover its %d", m.Out, op.Sliced)
	if a.err == nil && g.Rank == 0 {
		out = a.floats("Out", op.Out, op.First+len(op.Rows), op.Sliced)
		a.distinct("In and Out", op.In, op.Out)
	}
	for first := 0; d.accept("Head", a.err) && first < len(op.Rows); first += sharedRows {
		rows := op.Rows[first:min(first+sharedRows, len(op.Rows))]
		slice := g.shared[:len(rows)*m.Out]
		if d.projectTo(slice, d.gather(in, rows, m.In), len(rows), m); g.Rank > 0 {
			a.keep(g.send(0, 'h', device.Bytes(slice)))
			continue
		}
		for from := 0; from < g.Size && a.err == nil; from++ {
			if from > 0 {
				a.keep(g.receive(from-1, 'h', device.Bytes(slice)))
			}
			for row := range rows {
				logits := out[(op.First+first+row)*op.Sliced:][:op.Sliced]
				copy(logits[min(from*m.Out, op.Sliced):], slice[row*m.Out:][:m.Out])
			}
		}
	}
}

// spread copies rank 0's data to every other rank.
func (g *group) spread(collective byte, data []byte) error {
	if g.Rank > 0 {
		return g.receive(0, collective, data)
	}
	for link := range g.Links {
		if err := g.send(link, collective, data); err != nil {
			return err
		}
	}
	return nil
}

// label goes before all data, so that ranks that are out of step fail here, where GPUs would hang or add wrong numbers.
func label(collective byte, data []byte) (l [8]byte) {
	binary.LittleEndian.PutUint64(l[:], uint64(len(data))<<8|uint64(collective))
	return l
}

func (g *group) send(link int, collective byte, data []byte) error {
	l := label(collective, data)
	_, err := g.Links[link].Write(l[:])
	if err == nil && len(data) > 0 {
		_, err = g.Links[link].Write(data)
	}
	return g.blame(link, err)
}

func (g *group) receive(link int, collective byte, data []byte) error {
	var l [8]byte
	_, err := io.ReadFull(g.Links[link], l[:])
	if err == nil && l != label(collective, data) {
		err = errors.New("it is in another collective, or in one of another size")
	}
	if err == nil {
		_, err = io.ReadFull(g.Links[link], data)
	}
	return g.blame(link, err)
}

func (g *group) blame(link int, err error) error {
	if err == nil {
		return nil
	}
	peer := 0
	if g.Rank == 0 {
		peer = link + 1
	}
	return cmp.Or(g.aborted(), fmt.Errorf("rank %d was lost: %w", peer, err))
}
