package engine

import (
	"context"
	"sync"
	"sync/atomic"

	"hunch/engine/internal/schedule"
)

// mailbox is all that callers and the loop share, apart from streams. Its lock is never held across a step.
type mailbox struct {
	wake chan struct{} // holds a signal if there may be mail
	done chan struct{} // closed when err is set
	// abandoned is closed if the loop is stuck.
	abandoned   chan struct{}
	abandonOnce sync.Once
	tuning      atomic.Pointer[Tuning] // nil once the loop has taken it
	// resetPrefixes is set until the loop has emptied the prefix cache.
	resetPrefixes atomic.Bool

	mu sync.Mutex
	// open maps each job that has not ended to what stops the watch on its context.
	open     map[*job]func() bool
	arrivals []*job
	// arriving counts their choices.
	arriving  int
	cancelled []cancellation
	stats     Stats
	err       error
}

type cancellation struct {
	job   *job
	cause error
}

func newMailbox() *mailbox {
	return &mailbox{
		wake: make(chan struct{}, 1), done: make(chan struct{}), abandoned: make(chan struct{}),
		open: map[*job]func() bool{},
	}
}

// submit queues jobs for the same step, and their cancellation for when ctx ends.
func (m *mailbox) submit(ctx context.Context, jobs ...*job) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.err != nil {
		return m.err
	}
	for _, j := range jobs {
		m.arrivals, m.arriving = append(m.arrivals, j), m.arriving+len(j.choices)
		m.open[j] = context.AfterFunc(ctx, func() { m.cancel(j, ctx.Err()) })
	}
	signal(m.wake)
	return nil
}

func (m *mailbox) cancel(j *job, cause error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.cancelled = append(m.cancelled, cancellation{j, cause})
	signal(m.wake)
}

// forget takes a job whose choices have all ended.
func (m *mailbox) forget(j *job) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if unwatch, ok := m.open[j]; ok {
		unwatch()
		delete(m.open, j)
	}
}

// abandon ends every stream in place of the loop.
func (m *mailbox) abandon(cause error) {
	m.shut(cause)
	m.mu.Lock()
	defer m.mu.Unlock()
	for j := range m.open {
		for _, c := range j.choices {
			c.stream.fail(cause)
		}
	}
	m.abandonOnce.Do(func() { close(m.abandoned) })
}

// receive hands the arrivals to a scheduler. Once it has returned an error, no more come.
func (m *mailbox) receive(s *schedule.Scheduler) (cancelled []cancellation, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, j := range m.arrivals {
		s.Add(j.queued)
	}
	m.stats.Waiting += m.arriving
	cancelled, m.cancelled, m.arrivals, m.arriving = m.cancelled, nil, nil, 0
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
	stats.Waiting += m.arriving
	return stats
}

// signal leaves a signal in a channel of capacity 1, and never waits.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
