// Package load sends requests to a server or an engine on a schedule, and sums up what came back.
package load

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"hunch/cmd/hunch/internal/bench/dataset"
)

// Sampling is what every request asks for besides its prompt and length.
type Sampling struct {
	Temperature float64
	// TopP and TopK are left to the server if they are nil.
	TopP      *float64
	TopK      *int
	IgnoreEOS bool
}

// Target answers one request. It calls tick at once whenever output arrives.
type Target func(ctx context.Context, r dataset.Request, tick func()) (Reply, error)

// Reply is what a request used and how it ended.
type Reply struct {
	InputTokens, OutputTokens int
	Finish                    string
	// Drafted and Accepted are known only from an engine.
	Drafted, Accepted int
	// Text is known only under Server.KeepText.
	Text string
}

// Outcome is the fate of one request. Times count from the start of its run.
type Outcome struct {
	Reply
	// Due is when it arrived, and Sent when the concurrency limit let it go.
	Due, Sent time.Duration
	Chunks    []time.Duration
	Ended     time.Duration
	Err       error
}

// Plan is how requests arrive.
type Plan struct {
	// Rate is requests a second, or +Inf for all at once. Gaps follow a gamma distribution of shape Burstiness: 1 is a
	// Poisson process, less is burstier and more is steadier.
	Rate, Burstiness float64
	// Concurrency, unless it is 0, limits the requests in flight.
	Concurrency int
	Seed        int64
}

// AtOnce has every request due at the start.
func AtOnce(concurrency int) Plan { return Plan{Rate: math.Inf(1), Concurrency: concurrency} }

// arrivals returns when each request is due. The first is at 0, and the gaps are scaled to have exactly the rate.
func (p Plan) arrivals(count int) []time.Duration {
	due, sums := make([]time.Duration, count), make([]float64, count)
	if math.IsInf(p.Rate, 1) || count < 2 {
		return due
	}
	random := rand.New(rand.NewPCG(uint64(p.Seed), 2))
	for i := 1; i < count; i++ {
		sums[i] = sums[i-1] + gamma(random, p.Burstiness)
	}
	span := float64(count-1) / p.Rate * float64(time.Second)
	for i, sum := range sums {
		due[i] = time.Duration(math.Round(sum / sums[count-1] * span))
	}
	return due
}

// gamma draws by the method of Marsaglia and Tsang, and never returns 0. An infinite shape gives even gaps.
func gamma(random *rand.Rand, shape float64) float64 {
	if math.IsInf(shape, 1) {
		return 1
	} else if shape < 1 {
		return max(gamma(random, shape+1)*math.Pow(random.Float64(), 1/shape), math.SmallestNonzeroFloat64)
	}
	d := shape - 1.0/3
	for {
		x := random.NormFloat64()
		v := math.Pow(1+x/math.Sqrt(9*d), 3)
		if v > 0 && math.Log(random.Float64()) < x*x/2+d*(1-v+math.Log(v)) {
			return d * v
		}
	}
}

// Run sends the requests in order, and calls ended, if it is set, from any goroutine after each. If ctx ends first, the
// result has only the requests that had ended by then.
func Run(ctx context.Context, target Target, requests []dataset.Request, plan Plan, ended func()) []Outcome {
	slots, outcomes := make(chan struct{}, cmp.Or(plan.Concurrency, len(requests))), make([]*Outcome, len(requests))
	var senders sync.WaitGroup
	due, start := plan.arrivals(len(requests)), time.Now()
	for i, r := range requests {
		if wait := due[i] - time.Since(start); wait > 0 {
			select {
			case <-time.After(wait):
			case <-ctx.Done():
			}
		}
		slots <- struct{}{} // a cancelled request frees its slot soon
		if ctx.Err() != nil {
			break
		}
		senders.Go(func() {
			o := Outcome{Due: due[i], Sent: time.Since(start)}
			o.Reply, o.Err = target(ctx, r, func() { o.Chunks = append(o.Chunks, time.Since(start)) })
			o.Ended = time.Since(start)
			<-slots
			if o.Err != nil && ctx.Err() != nil {
				return
			}
			if outcomes[i] = &o; ended != nil {
				ended()
			}
		})
	}
	senders.Wait()

	var finished []Outcome
	for _, o := range outcomes {
		if o != nil {
			finished = append(finished, *o)
		}
	}
	return finished
}

// Span is the time from the start of a run to the end of its last request.
func Span(outcomes []Outcome) (span time.Duration) {
	for _, o := range outcomes {
		span = max(span, o.Ended)
	}
	return span
}
