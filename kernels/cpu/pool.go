package cpu

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// spinTime outlasts the gaps between the operations of a step, which are shorter than waking a thread. After it
	// a thread sleeps, so an idle server uses no core and a crowded machine gets the core back.
	spinTime = 100 * time.Microsecond
	// spinPolls is the number of polls between looks at the clock: a few microseconds.
	spinPolls = 4096
	// sharedCost is the number of multiplications below which a job is done before a second thread could join it.
	sharedCost = 1 << 16
)

// pool runs the tasks of one job at a time on the calling goroutine, which is thread 0, and on its workers.
//
// Each thread gets a run of consecutive tasks, so that it streams through memory, and then steals from the ends of
// the others' runs. A job waits for tasks, never for threads: a worker that is asleep or has no core costs nothing.
type pool struct {
	members []member
	task    func(thread, task int) // read only by a thread that holds a task
	minCost int
	workers sync.WaitGroup
	closed  atomic.Bool
	_       linePad
	jobs    atomic.Uint64
	_       linePad
	pending atomic.Int64 // tasks that have not been reported done
	_       linePad
}

// linePad keeps two fields off one pair of cache lines.
type linePad [128]byte

type member struct {
	tasks  atomic.Uint64 // the unclaimed run: its first task in the low half, its end in the high half
	asleep atomic.Bool
	bell   chan struct{}
	_      linePad
}

func newPool(threads int) *pool {
	p := &pool{members: make([]member, threads), minCost: sharedCost}
	for i := range p.members {
		p.members[i].bell = make(chan struct{}, 1)
	}
	for thread := 1; thread < threads; thread++ {
		p.workers.Go(func() { p.serve(thread) })
	}
	return p
}

func (p *pool) threads() int { return len(p.members) }

// run calls task for 0 to tasks − 1, and returns when all are done. cost is roughly the job's multiplications.
func (p *pool) run(tasks, cost int, task func(thread, task int)) {
	threads := min(p.threads(), tasks)
	if threads <= 1 || cost < p.minCost {
		for i := range tasks {
			task(0, i)
		}
		return
	}
	p.task = task
	p.pending.Store(int64(tasks))
	for i := range threads {
		p.members[i].tasks.Store(uint64(i*tasks/threads) | uint64((i+1)*tasks/threads)<<32)
	}
	p.jobs.Add(1)
	for i := 1; i < threads; i++ {
		p.members[i].wake()
	}
	p.drain(0)
	p.members[0].await(func() bool { return p.pending.Load() == 0 })
	p.task = nil
}

func (p *pool) close() {
	p.closed.Store(true)
	p.jobs.Add(1)
	for i := range p.members {
		p.members[i].wake()
	}
	p.workers.Wait()
}

func (p *pool) serve(thread int) {
	for seen := uint64(0); !p.closed.Load(); {
		p.drain(thread)
		p.members[thread].await(func() bool { return p.jobs.Load() != seen })
		seen = p.jobs.Load()
	}
}

// drain runs tasks until none is unclaimed.
func (p *pool) drain(thread int) {
	done := int64(0)
	for i := range p.members {
		owner := &p.members[(thread+i)%len(p.members)]
		for task, ok := owner.claim(i == 0); ok; task, ok = owner.claim(i == 0) {
			p.task(thread, task)
			done++
		}
	}
	if done > 0 && p.pending.Add(-done) == 0 {
		p.members[0].wake()
	}
}

// claim takes the first task of the member's run, or its last.
func (m *member) claim(front bool) (task int, ok bool) {
	for {
		run := m.tasks.Load()
		first, end := uint32(run), uint32(run>>32)
		switch {
		case first == end:
			return 0, false
		case front && m.tasks.CompareAndSwap(run, run+1):
			return int(first), true
		case !front && m.tasks.CompareAndSwap(run, run-1<<32):
			return int(end - 1), true
		}
	}
}

// await returns once ready is true. Whoever makes it true calls wake afterwards.
func (m *member) await(ready func() bool) {
	for start := time.Now(); time.Since(start) < spinTime; runtime.Gosched() {
		for range spinPolls {
			if ready() {
				return
			}
		}
	}
	for !ready() {
		m.asleep.Store(true)
		// If wake has cleared the flag it also rings, and that ring must be taken.
		if !ready() || !m.asleep.CompareAndSwap(true, false) {
			<-m.bell
		}
	}
}

func (m *member) wake() {
	if m.asleep.Load() && m.asleep.CompareAndSwap(true, false) {
		m.bell <- struct{}{}
	}
}
