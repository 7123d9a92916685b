package load

import (
	"math"
	"slices"
	"strconv"
	"time"
)

// The latencies of a run, by their names in vLLM's results. Wait and Batch are Hunch's own.
const (
	TTFT  = "ttft"  // from sending to the first output
	TPOT  = "tpot"  // (E2EL − TTFT) / (output tokens − 1)
	ITL   = "itl"   // from one chunk to the next, however many tokens it holds
	E2EL  = "e2el"  // from sending to the last output
	Wait  = "wait"  // from arriving to being sent
	Batch = "batch" // of one whole batch
)

// Figures sum up a run. Failed requests enter only Failed and Errors, and the Duration.
type Figures struct {
	Duration  float64        `json:"duration"`
	Completed int            `json:"completed"`
	Failed    int            `json:"failed"`
	Errors    map[string]int `json:"failures,omitempty"`

	InputTokens  int `json:"total_input_tokens"`
	OutputTokens int `json:"total_output_tokens"`
	// Finishes counts requests by how they ended: "length", or "stop" for an end token.
	Finishes   map[string]int `json:"finish_reasons"`
	InputLens  []int          `json:"input_lens"`
	OutputLens []int          `json:"output_lens"`

	RequestThroughput float64  `json:"request_throughput"`
	Goodput           *float64 `json:"request_goodput,omitempty"`
	OutputThroughput  float64  `json:"output_throughput"`
	TotalThroughput   float64  `json:"total_token_throughput"`

	Latency map[string]Spread `json:"latency_ms"`

	// Acceptance is nil unless something is known to have been drafted, and Phases unless the engine's times are.
	*Acceptance
	Phases *Phases `json:"step_seconds,omitempty"`
	// Details is nil unless [Figures.Detail] was called.
	*Details
}

// Spread has "mean", "median", "std", "max", and percentiles such as "p99".
type Spread map[string]float64

// Acceptance is what came of the drafts. A draft is one request's run of drafted tokens in one step.
type Acceptance struct {
	Drafts   int `json:"spec_decode_num_drafts"`
	Drafted  int `json:"spec_decode_draft_tokens"`
	Accepted int `json:"spec_decode_accepted_tokens"`
	// Percent is of the drafted tokens. Length is the tokens that a step with a draft yields.
	Percent float64 `json:"spec_decode_acceptance_rate"`
	Length  float64 `json:"spec_decode_acceptance_length"`
	// ByPosition[i] is the share of drafts whose token i was accepted.
	ByPosition []float64 `json:"spec_decode_per_position_acceptance_rates"`
	// DraftedBy and AcceptedBy go with Figures.OutputLens. Only an engine gives them.
	DraftedBy  []int `json:"spec_decode_draft_tokens_by_request,omitempty"`
	AcceptedBy []int `json:"spec_decode_accepted_tokens_by_request,omitempty"`
}

func newAcceptance(drafts, drafted, accepted float64, byPosition []float64) *Acceptance {
	if !(drafts > 0 && drafted > 0) {
		return nil
	}
	a := &Acceptance{
		Drafts: int(drafts), Drafted: int(drafted), Accepted: int(accepted),
		Percent: 100 * accepted / drafted, Length: 1 + accepted/drafts, ByPosition: []float64{},
	}
	for _, count := range byPosition {
		if count > 0 { // a later position never has more
			a.ByPosition = append(a.ByPosition, count/drafts)
		}
	}
	return a
}

// Phases divides the seconds that the engine spent on steps. A server does not report Host.
type Phases struct {
	Steps   int     `json:"steps"`
	Propose float64 `json:"propose"`
	Score   float64 `json:"score"`
	Verify  float64 `json:"verify"`
	Host    float64 `json:"host,omitempty"`
}

// Total is the sum of the phases.
func (p Phases) Total() float64 { return p.Propose + p.Score + p.Verify + p.Host }

// Measures say what to work out besides the usual.
type Measures struct {
	Percentiles []float64
	// Goodput, if not empty, has the most milliseconds of TTFT, TPOT or E2EL that a good request may take.
	Goodput map[string]float64
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// Sum works out the figures of a run that took the given time.
func (m Measures) Sum(outcomes []Outcome, took time.Duration) Figures {
	f := Figures{
		Duration: took.Seconds(), Errors: map[string]int{}, Finishes: map[string]int{}, Latency: map[string]Spread{},
	}
	samples, good := map[string][]float64{}, 0
	for _, o := range outcomes {
		if o.Err != nil {
			f.Failed++
			f.Errors[o.Err.Error()]++
			continue
		}
		f.Completed++
		f.Finishes[o.Finish]++
		f.InputTokens, f.InputLens = f.InputTokens+o.InputTokens, append(f.InputLens, o.InputTokens)
		f.OutputTokens, f.OutputLens = f.OutputTokens+o.OutputTokens, append(f.OutputLens, o.OutputTokens)
		isGood := true
		for name, value := range o.latencies() {
			samples[name] = append(samples[name], value)
			if most, limited := m.Goodput[name]; limited && value > most {
				isGood = false
			}
		}
		for i := 1; i < len(o.Chunks); i++ {
			samples[ITL] = append(samples[ITL], milliseconds(o.Chunks[i]-o.Chunks[i-1]))
		}
		if isGood {
			good++
		}
	}
	for name, values := range samples {
		f.Latency[name] = m.Spread(values)
	}
	if f.Duration > 0 {
		f.RequestThroughput = float64(f.Completed) / f.Duration
		f.OutputThroughput = float64(f.OutputTokens) / f.Duration
		f.TotalThroughput = float64(f.InputTokens+f.OutputTokens) / f.Duration
		if len(m.Goodput) > 0 {
			f.Goodput = new(float64(good) / f.Duration)
		}
	}
	return f
}

// latencies are in milliseconds. A reply of one token has no TPOT.
func (o Outcome) latencies() map[string]float64 {
	first, last := milliseconds(o.Chunks[0]-o.Sent), milliseconds(o.Chunks[len(o.Chunks)-1]-o.Sent)
	values := map[string]float64{TTFT: first, E2EL: last, Wait: milliseconds(o.Sent - o.Due)}
	if o.OutputTokens > 1 {
		values[TPOT] = (last - first) / float64(o.OutputTokens-1)
	}
	return values
}

// Spread describes values, of which there is at least one, as NumPy does: the deviation is the population's, and
// percentiles interpolate.
func (m Measures) Spread(values []float64) Spread {
	values = slices.Sorted(slices.Values(values))
	count := float64(len(values))
	percentile := func(p float64) float64 {
		whole, part := math.Modf(p / 100 * (count - 1))
		low, high := values[int(whole)], values[min(int(whole)+1, len(values)-1)]
		return low + part*(high-low)
	}
	var sum, squares float64
	for _, v := range values {
		sum += v
	}
	for _, v := range values {
		squares += (v - sum/count) * (v - sum/count)
	}
	s := Spread{
		"mean": sum / count, "median": percentile(50), "std": math.Sqrt(squares / count), "max": percentile(100),
	}
	for _, p := range m.Percentiles {
		s["p"+strconv.FormatFloat(p, 'f', -1, 64)] = percentile(p)
	}
	return s
}
