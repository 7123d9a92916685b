// Package ranks runs one model on several devices. Rank 0 is the engine's own device: it schedules, drafts and samples.
// The others are followers, which hold their share of the model and repeat rank 0's passes over it.
//
// Each follower has two private connections to rank 0. One carries this package's messages, and the other is for the
// back end. A group never recovers: the first failure of any rank ends all of them.
package ranks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"hunch/internal/device"
	"hunch/internal/model"
)

// Kind is the device that all ranks open. It means something only to [Join].
type Kind struct {
	Device               string
	SharedGPU, Invariant bool
}

// Seat is a rank's place in its group.
type Seat struct {
	Rank, Size int
	Kind
	// Links are the back end's. Rank 0 has one to each follower, in order, and a follower has one to rank 0.
	Links []io.ReadWriteCloser `json:"-"`
}

// Join opens a rank's device, on the goroutine that will use it. It may wait for the other ranks.
type Join func(Seat) (device.Device, error)

// Config describes a group.
type Config struct {
	Size int
	Kind
	Join Join
	// Processes gives each follower a process of this program, which must call [FollowIfAsked]. Otherwise it is a
	// goroutine.
	Processes bool
	// Patience is how long a follower may be silent, or behind with a short pass, before it counts as hung.
	Patience time.Duration
	// Failed is called once, on any goroutine, if the group fails before it is closed.
	Failed func(cause error)
}

// Group is rank 0's handle on its followers. Fail may be called from any goroutine, and the rest belongs to the one
// that owns rank 0's device. Calls come in the order Start, Join, Load, Loaded, Bind, and then passes.
type Group struct {
	config    Config
	followers []*remote
	// ctx ends with the group's failure as its cause.
	ctx    context.Context
	cancel context.CancelCauseFunc
	once   sync.Once

	watch  watch
	work   workModel
	packed []int32
}

// remote is a follower as rank 0 sees it.
type remote struct {
	rank, pid     int // pid is 0 for a goroutine
	control, link io.ReadWriteCloser
	loaded        chan Memory
	// kill does not wait. exited is closed when the follower has gone, for the reason in status.
	kill   func()
	exited chan struct{}
	status string
}

// exitTimeout bounds the wait for followers that were killed. One that is inside a driver can take longer, and still
// ends.
const exitTimeout = 2 * time.Second

var errClosed = errors.New("the group is closed")

// Start starts the followers. The caller must Close the group.
func Start(c Config) (*Group, error) {
	g := &Group{config: c, watch: newWatch(c.Size - 1)}
	g.ctx, g.cancel = context.WithCancelCause(context.Background())
	start := startProcess
	if !c.Processes {
		start = func(r *remote) error { return startGoroutine(r, c.Join) }
	}
	for rank := 1; rank < c.Size; rank++ {
		r := &remote{rank: rank, loaded: make(chan Memory, 1), exited: make(chan struct{})}
		if err := start(r); err != nil {
			g.Close()
			return nil, fmt.Errorf("starting rank %d: %w", rank, err)
		}
		g.followers = append(g.followers, r)
	}
	for _, r := range g.followers {
		context.AfterFunc(g.ctx, r.end)
		go func() { g.Fail(g.listen(r)) }()
	}
	go g.supervise()
	return g, nil
}

func (r *remote) end() {
	r.kill()
	_, _ = r.control.Close(), r.link.Close() // nothing more is said on them
}

// ProcessIDs lists the followers' processes, if they have any.
func (g *Group) ProcessIDs() (ids []int) {
	for _, r := range g.followers {
		if r.pid != 0 {
			ids = append(ids, r.pid)
		}
	}
	return ids
}

// Join has every rank open its device, and returns rank 0's. The caller closes that before the group.
func (g *Group) Join() (device.Device, error) {
	c := g.config
	own := Seat{Size: c.Size, Kind: c.Kind}
	for _, r := range g.followers {
		seat := own
		seat.Rank, own.Links = r.rank, append(own.Links, r.link)
		r.send(jsonMessage(seatKind, seat))
	}
	member, err := c.Join(own)
	if err != nil {
		return nil, cmp.Or(g.Err(), err)
	}
	context.AfterFunc(g.ctx, func() { member.Abort(g.Err()) })
	return member, nil
}

// Load says what a follower puts on its device, before the cache.
type Load struct {
	Dir       string
	Overrides model.Overrides
	// Dummy asks for the random weights of Seed, in place of the folder's.
	Dummy bool
	Seed  uint64
	// These are as in model.Config. Load takes them from rank 0's.
	Quantize            model.Quantize
	WideKeys, FP8Inputs bool
	// MaxRows bounds a pass, Slots its token ids, and the others are as in device.Limits.
	MaxRows, Slots, Blocks, LogitRows int
}

// Load has the followers begin to load their shares of the model whose rank 0 is own.
func (g *Group) Load(l Load, own model.Config) {
	l.Quantize, l.WideKeys, l.FP8Inputs = own.Quantize, own.WideKeys, own.FP8Inputs
	g.work = newWorkModel(own, g.config.Size)
	g.sendAll(jsonMessage(loadKind, l))
}

// Memory is what a follower's device had before and after loading.
type Memory struct {
	Total, FreeBefore, FreeAfter int64
}

// Loaded waits for the followers to load.
func (g *Group) Loaded() ([]Memory, error) {
	memories := make([]Memory, len(g.followers))
	for i, r := range g.followers {
		select {
		case memories[i] = <-r.loaded:
		case <-g.ctx.Done():
			return nil, g.Err()
		}
	}
	return memories, nil
}

// Cache is the arena of every follower. Blocks have the same numbers on all ranks, but only rank 0's hold a draft too.
type Cache struct {
	Type   device.DType
	Blocks int
	// These are as in device.Cache.
	BlockTokens, SlidingBlockTokens int
	// StateBlockBytes is set if there are states. Those fill whole blocks, which then have this size on every rank.
	StateBlockBytes int64
}

// BlockBytes is the size of a follower's block, for any rank's share of the model.
func (c Cache) BlockBytes(share model.Config) int64 {
	return max(device.BlockBytesFor(c.of(share).UsedBytes()), c.StateBlockBytes)
}

// of lacks the arena and the size of its blocks.
func (c Cache) of(share model.Config) device.Cache {
	return device.Cache{
		CacheShape: share.CacheShape(c.Type), BlockTokens: c.BlockTokens, SlidingBlockTokens: c.SlidingBlockTokens,
	}
}

// Bind has the followers allocate their caches and record their graphs.
func (g *Group) Bind(c Cache) { g.sendAll(jsonMessage(bindKind, c)) }

// Ready ends the start, during which ranks may stall for minutes on a disk or in a driver.
func (g *Group) Ready() { g.watch.arm(g.config.Patience) }

// Forward is for [model.Followers].
func (g *Group) Forward(sequences []device.Sequence) {
	g.packed = packPass(g.packed[:0], sequences)
	g.watch.expect(order{g.work.pass(sequences), true})
	g.sendAll(message{passKind, device.Bytes(g.packed)})
}

// Logits is for [model.Followers].
func (g *Group) Logits(rows []int32) {
	g.watch.expect(order{work: g.work.head(len(rows))})
	g.sendAll(message{headKind, device.Bytes(rows)})
}

func (g *Group) sendAll(m message) {
	for _, r := range g.followers {
		r.send(m)
	}
}

// send ignores failure, because listen meets the same one and can say more about it.
func (r *remote) send(m message) { _ = m.write(r.control) }

// listen returns why the follower is of no more use.
func (g *Group) listen(r *remote) error {
	for messages := newReader(r.control); ; {
		m, err := messages.read()
		if err != nil {
			return r.lost(err)
		}
		switch g.watch.heard(r.rank - 1); m.kind {
		case failedKind:
			return fmt.Errorf("rank %d failed: %s", r.rank, m.body)
		case doneKind:
			g.watch.done(r.rank-1, len(m.body))
		case loadedKind:
			var memory Memory
			if err := m.decode(&memory); err != nil {
				return r.lost(err)
			}
			r.loaded <- memory
		}
	}
}

func (r *remote) lost(err error) error {
	select {
	case <-r.exited:
		return fmt.Errorf("rank %d ended (%s)", r.rank, r.status)
	case <-time.After(tick):
		return fmt.Errorf("rank %d was lost: %w", r.rank, err)
	}
}

func (g *Group) supervise() {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for g.ctx.Err() == nil {
		select {
		case <-ticker.C:
			if err := g.watch.tick(); err != nil {
				g.Fail(err)
			}
		case <-g.ctx.Done():
		}
	}
}

// Fail ends the followers, and aborts rank 0's device. The first cause stays.
func (g *Group) Fail(cause error) {
	g.once.Do(func() {
		g.config.Failed(cause)
		g.cancel(cause)
	})
}

// Err is why the group has ended, or nil.
func (g *Group) Err() error { return context.Cause(g.ctx) }

// Close ends the followers, and waits for them.
func (g *Group) Close() {
	g.once.Do(func() { g.cancel(errClosed) })
	for _, r := range g.followers {
		r.end()
	}
	timeout := time.After(exitTimeout)
	for _, r := range g.followers {
		select {
		case <-r.exited:
		case <-timeout:
			return
		}
	}
}
