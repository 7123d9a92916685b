package ranks

import (
	"fmt"
	"math"
	"sync"
	"time"

	"hunch/internal/device"
	"hunch/internal/model"
)

const (
	// tick is how often followers say that they are alive, and how often rank 0 looks.
	tick = 200 * time.Millisecond
	// startPatience stands for Config.Patience until the group is ready.
	startPatience = 5 * time.Minute
	// slack is how many times its expected duration a long pass may take.
	slack = 8
)

// watch tells a hung follower from a slow one. A stopped process falls silent. A stuck device, on any rank, holds up
// the collectives, and so leaves the followers' orders undone.
//
// It counts waits in ticks and not by the clock, so that a machine that was suspended, or a job that was stopped as a
// whole, goes on afterwards.
type watch struct {
	mu        sync.Mutex
	patience  time.Duration
	followers []progress
	// shortest is the least time that a pass took, and rate the least for a multiplication, in nanoseconds. Together
	// they say what to expect of a pass of any size. Both are 0 before the first.
	shortest, rate float64
}

type progress struct {
	silent time.Duration
	// waited is the time since the last report, while orders were undone.
	waited time.Duration
	// orders have been given since the follower last had none, at began. It has reported the first of them.
	orders   []order
	reported int
	began    time.Time
}

type order struct {
	work float64 // multiplications
	pass bool
}

func newWatch(followers int) watch {
	return watch{patience: startPatience, followers: make([]progress, followers)}
}

func (w *watch) arm(patience time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.patience = patience
}

// expect notes an order that goes to every follower.
func (w *watch) expect(o order) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for i := range w.followers {
		p := &w.followers[i]
		if len(p.orders) == 0 {
			p.began = time.Now()
		}
		p.orders = append(p.orders, o)
	}
}

func (w *watch) heard(follower int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.followers[follower].silent = 0
}

func (w *watch) done(follower, orders int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	p := &w.followers[follower]
	if p.reported, p.waited = p.reported+orders, 0; p.reported < len(p.orders) {
		return
	}
	if p.orders[0].pass {
		w.learn(sum(p.orders), time.Since(p.began))
	}
	p.orders, p.reported = p.orders[:0], 0
}

func (w *watch) learn(work float64, took time.Duration) {
	if w.shortest == 0 {
		w.shortest, w.rate = math.Inf(1), math.Inf(1)
	}
	w.shortest, w.rate = min(w.shortest, float64(took)), min(w.rate, float64(took)/work)
}

// tick returns an error once a follower has hung.
func (w *watch) tick() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for i := range w.followers {
		if w.followers[i].silent += tick; w.followers[i].silent > w.patience {
			return fmt.Errorf("rank %d has hung: it has been silent for %v", i+1, w.patience)
		}
	}
	for i := range w.followers {
		p := &w.followers[i]
		if len(p.orders) == 0 {
			continue
		}
		// A silent follower holds up the others, and gets a tick to be named as the cause.
		limit := max(w.patience+2*tick, time.Duration(slack*(w.shortest+w.rate*sum(p.orders[p.reported:]))))
		if p.waited += tick; p.waited > limit {
			return fmt.Errorf("a device has hung: rank %d has not finished a pass after %v; if it was only slow, "+
				"raise --step-timeout", i+1, limit.Round(time.Second))
		}
	}
	return nil
}

func sum(orders []order) (work float64) {
	for _, o := range orders {
		work += o.work
	}
	return work
}

// workModel counts one rank's multiplications, roughly.
type workModel struct{ perRow, perKey, perScoredRow float64 }

func newWorkModel(own model.Config, ranks int) workModel {
	layers, hidden, queries := float64(own.Layers), float64(own.Hidden), float64(own.QueryHeads*own.HeadSize)
	return workModel{
		perRow:       layers * hidden * (2*queries + float64(2*own.KVHeads*own.HeadSize+3*own.ActiveWidth())),
		perKey:       layers * 2 * queries,
		perScoredRow: hidden * float64(own.Vocabulary) / float64(ranks),
	}
}

func (m workModel) pass(sequences []device.Sequence) (work float64) {
	for _, s := range sequences {
		work += float64(s.Count) * (m.perRow + m.perKey*float64(s.Start+s.Count/2))
	}
	return work
}

func (m workModel) head(rows int) float64 { return float64(rows) * m.perScoredRow }
