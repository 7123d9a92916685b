package kernels

import (
	"slices"
	"time"
)

const (
	// A graph lasts at least graphTime and a sample sampleTime, so that launching and waiting, some 10 µs, vanish.
	graphTime  = time.Millisecond
	sampleTime = 5 * time.Millisecond
	samples    = 5
	// Slow operations stop at fewestSamples once they have taken patience.
	fewestSamples = 3
	patience      = 150 * time.Millisecond
)

// timeGraph returns the seconds that body takes when it is replayed.
func (b *bench) timeGraph(body func()) float64 {
	b.elapsed(1, body) // loads the kernels
	repeats := b.timesIn(graphTime, body)
	if b.err != nil {
		return 0
	}
	graph, err := b.dev.Record(func() {
		for range repeats {
			body()
		}
	})
	if b.fail(err) {
		return 0
	}
	return b.timeCalls(func() { b.dev.Replay(graph) }) / float64(repeats)
}

// timeCalls returns the median seconds that work takes in an unbroken run of it.
func (b *bench) timeCalls(work func()) float64 {
	b.elapsed(1, work)
	calls := b.timesIn(sampleTime, work)
	var times []time.Duration
	for start := time.Now(); len(times) < fewestSamples || len(times) < samples && time.Since(start) < patience; {
		times = append(times, b.elapsed(calls, work))
	}
	slices.Sort(times)
	return times[len(times)/2].Seconds() / float64(calls)
}

// timesIn is how often work must run to last that long.
func (b *bench) timesIn(span time.Duration, work func()) int {
	return int(span/max(b.elapsed(1, work), time.Microsecond)) + 1
}

func (b *bench) elapsed(calls int, work func()) time.Duration {
	if b.fail(b.ctx.Err()) || b.fail(b.dev.Sync()) {
		return 0
	}
	start := time.Now()
	for range calls {
		work()
	}
	b.fail(b.dev.Sync())
	return time.Since(start)
}
