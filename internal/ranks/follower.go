package ranks

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"hunch/internal/device"
	"hunch/internal/model"
)

// follower is a rank other than 0, in a goroutine or a process of its own.
type follower struct {
	control, link io.ReadWriteCloser
	// ctx ends when rank 0 has gone.
	ctx   context.Context
	inbox chan message

	device device.Device
	model  *model.Model
	tokens device.Buffer
}

// newFollower begins to listen to rank 0, and to tell it that this rank is alive.
func newFollower(control, link io.ReadWriteCloser) *follower {
	const backlog = 64 // a warm-up sends a pass for each graph without waiting
	ctx, cancel := context.WithCancelCause(context.Background())
	f := &follower{control: control, link: link, ctx: ctx, inbox: make(chan message, backlog)}
	go func() { cancel(f.listen()) }()
	go func() {
		for ctx.Err() == nil {
			time.Sleep(tick)
			if err := (message{kind: aliveKind}).write(control); err != nil {
				cancel(err)
			}
		}
	}()
	return f
}

func (f *follower) listen() error {
	for messages := newReader(f.control); f.ctx.Err() == nil; {
		m, err := messages.read()
		if err != nil {
			return err
		}
		select {
		case f.inbox <- m:
		case <-f.ctx.Done():
		}
	}
	return nil
}

func startGoroutine(r *remote, join Join) error {
	var control, link net.Conn
	r.control, control = net.Pipe()
	r.link, link = net.Pipe()
	r.kill, r.status = func() {}, "it returned" // closing its connections ends it
	go func() {
		defer close(r.exited)
		newFollower(control, link).run(join)
	}()
	return nil
}

// run returns when rank 0 has gone. After a failure it keeps its connections until then, so that rank 0 learns the
// cause and not only that the rank is lost.
func (f *follower) run(join Join) {
	err := f.serve(join)
	_ = message{failedKind, []byte(err.Error())}.write(f.control) // nobody may be left to tell
	<-f.ctx.Done()
	if f.device != nil {
		_ = f.device.Close() // likewise
	}
}

// serve ends only with an error.
func (f *follower) serve(join Join) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("an internal error occurred: %v", value)
		}
	}()
	var seat Seat
	if err := f.expect(seatKind, &seat); err != nil {
		return err
	}
	seat.Links = []io.ReadWriteCloser{f.link}
	member, err := join(seat)
	if err != nil {
		return err
	}
	f.device = member
	context.AfterFunc(f.ctx, func() { member.Abort(context.Cause(f.ctx)) })
	if err = f.load(seat); err == nil {
		err = f.bind()
	}
	for err == nil {
		err = f.step()
	}
	return err
}

func (f *follower) next() (message, error) {
	select {
	case m := <-f.inbox:
		return m, nil
	case <-f.ctx.Done():
		return message{}, context.Cause(f.ctx)
	}
}

func (f *follower) expect(k kind, value any) error {
	m, err := f.next()
	if err != nil {
		return err
	}
	if m.kind != k {
		return errOutOfTurn
	}
	return m.decode(value)
}

var errOutOfTurn = errors.New("a message came out of turn")

func (f *follower) load(seat Seat) (err error) {
	var l Load
	if err := f.expect(loadKind, &l); err != nil {
		return err
	}
	config, err := l.Overrides.ReadConfig(l.Dir)
	if err != nil {
		return err
	}
	config.Quantize, config.WideKeys, config.FP8Inputs = l.Quantize, l.WideKeys, l.FP8Inputs
	if config, err = config.Share(seat.Rank, seat.Size); err != nil {
		return err
	}
	var memory Memory
	if memory.FreeBefore, memory.Total, err = f.device.Capacity(); err != nil {
		return err
	}

	limits := config.Limits(f.device.Info(), l.MaxRows).Union(device.Limits{Blocks: l.Blocks, LogitRows: l.LogitRows})
	if err := f.device.Reserve(limits); err != nil {
		return fmt.Errorf("allocating scratch memory: %w", err)
	}
	if f.tokens, err = f.device.Alloc(4 * int64(l.Slots)); err != nil {
		return fmt.Errorf("allocating the token buffer: %w", err)
	}
	source := model.Checkpoint(l.Dir)
	if l.Dummy {
		source = model.Dummy(l.Seed)
	}
	if f.model, err = model.Load(f.ctx, f.device, config, source, model.Options{MaxRows: l.MaxRows}); err != nil {
		return err
	}
	if memory.FreeAfter, _, err = f.device.Capacity(); err != nil {
		return err
	}
	return jsonMessage(loadedKind, memory).write(f.control)
}

func (f *follower) bind() (err error) {
	var c Cache
	if err := f.expect(bindKind, &c); err != nil {
		return err
	}
	config := f.model.Config()
	cache := c.of(config)
	cache.BlockBytes = c.BlockBytes(config)
	if cache.Arena, err = f.device.Alloc(int64(c.Blocks) * cache.BlockBytes); err != nil {
		return fmt.Errorf("allocating the cache: %w", err)
	}
	return f.model.Bind(cache, f.tokens)
}

// step carries out the orders of one step, as far as they have come: a pass and its head then need only one wait.
func (f *follower) step() error {
	const pair = 2
	orders := 0
	for ; orders == 0 || orders < pair && len(f.inbox) > 0; orders++ {
		m, err := f.next()
		if err == nil {
			err = f.enqueue(m)
		}
		if err != nil {
			return err
		}
	}
	if err := f.device.Sync(); err != nil {
		return err
	}
	return message{doneKind, make([]byte, orders)}.write(f.control)
}

func (f *follower) enqueue(m message) error {
	switch m.kind {
	case passKind:
		sequences, err := unpackPass(m.words())
		if err == nil {
			f.model.Forward(sequences)
		}
		return err
	case headKind:
		f.model.Logits(m.words(), nil, 0)
		return nil
	}
	return errOutOfTurn
}
