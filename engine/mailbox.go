package engine

import (
	"context"
	"sync"
	"sync/atomic"
)

// mailbox is all that callers and the loop share, apart from streams. Its lock is never held across a step.
type mailbox struct {
	wake chan struct{} // holds a signal if there may be mail
	done chan struct{} // closed when err is set
	// abandoned is closed if the loop is stuck.
	abandoned   chan struct{}
	abandonOnce sync.Once
	tuning      atomic.Pointer[Tuning] // nil once the loop has taken it

	mu sync.Mutex
	// open maps the stream of each request that has not ended to what stops the watch on its context.
	open      map[*Stream]func() bool
	arrivals  []*sequence
	cancelled []cancellation
	stats     Stats
	err       error
}

type cancellation struct {
	sequence *sequence
	cause    error
}

func newMailbox() *mailbox {
	return &mailbox{
		wake: make(chan struct{}, 1), done: make(chan struct{}), abandoned: make(chan struct{}),
		open: map[*Stream]func() bool{},
	}
}

// submit queues a sequence, and its cancellation for when ctx ends.
func (m *mailbox) submit(ctx context.Context, seq *sequence) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.err != nil {
		return m.err
	}
	m.arrivals = append(m.arrivals, seq)
	m.open[seq.stream] = context.AfterFunc(ctx, func() { m.cancel(seq, ctx.Err()) })
	signal(m.wake)
	return nil
}

func (m *mailbox) cancel(seq *sequence, cause error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.cancelled = append(m.cancelled, cancellation{seq, cause})
	signal(m.wake)
}

// forget takes a sequence that has ended.
func (m *mailbox) forget(seq *sequence) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if unwatch, ok := m.open[seq.stream]; ok {
		unwatch()
		delete(m.open, seq.stream)
	}
}

// abandon ends every stream in place of the loop.
func (m *mailbox) abandon(cause error) {
	m.shut(cause)
	m.mu.Lock()
	defer m.mu.Unlock()
	for stream := range m.open {
		stream.fail(cause)
	}
	m.abandonOnce.Do(func() { close(m.abandoned) })
}

// receive hands the arrivals to a scheduler. Once it has returned an error, no more come.
func (m *mailbox) receive(s *scheduler) (cancelled []cancellation, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, seq := range m.arrivals {
		s.add(seq)
	}
	m.stats.Waiting += len(m.arrivals)
	cancelled, m.arrivals, m.cancelled = m.cancelled, nil, nil
	return cancelled, m.err
}

// shut stops the loop and refuses further requests. The first cause stays.
func (m *mailbox) shut(cause error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.err == nil {
		m.err = cause
		close(m.done)
		signal(m.wake)
	}
}

func (m *mailbox) cause() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.err
}

func (m *mailbox) publish(stats Stats) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stats.set(stats)
}

func (m *mailbox) snapshot() (stats Stats) {
	m.mu.Lock()
	defer m.mu.Unlock()
	stats.set(m.stats)
	stats.Waiting += len(m.arrivals)
	return stats
}

// signal leaves a signal in a channel of capacity 1, and never waits.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
