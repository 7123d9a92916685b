package cpu

import (
	"slices"
	"sync/atomic"
	"testing"
	"time"
)

func TestPoolRunsEachTaskOnce(t *testing.T) {
	for _, threads := range []int{1, 2, 5} {
		p := newPool(threads)
		// Plain memory, so that the race detector also checks that a thread number has one user at a time.
		byThread := make([]int, threads)
		for job := range 2000 {
			runs := make([]int, job%23)
			clear(byThread)
			p.run(len(runs), sharedCost, func(thread, task int) {
				runs[task]++
				byThread[thread]++
			})
			if slices.ContainsFunc(runs, func(n int) bool { return n != 1 }) {
				t.Fatalf("%d threads ran the tasks %v times", threads, runs)
			}
		}
		p.close()
	}
}

func TestPoolSleepsAndWakesEveryThread(t *testing.T) {
	const threads = 4
	p := newPool(threads)
	defer p.close()
	for range 20 {
		for i := 1; i < threads; i++ {
			for !p.members[i].asleep.Load() {
				time.Sleep(spinTime)
			}
		}
		// No task ends before all have begun, so each needs a thread.
		var begun atomic.Int32
		deadline := time.Now().Add(time.Minute)
		p.run(threads, sharedCost, func(_, _ int) {
			for begun.Add(1); begun.Load() < threads && time.Now().Before(deadline); {
				time.Sleep(spinTime)
			}
		})
		if time.Now().After(deadline) {
			t.Fatal("some thread never woke")
		}
	}
}
