package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"hunch/engine"
)

// Bounds in seconds, of one step and of a whole request.
var (
	stepBuckets = []float64{
		.001, .0025, .005, .0075, .01, .015, .02, .025, .05, .075, .1, .15, .2, .3, .4, .5, .75, 1, 2.5, 5, 10, 20, 80,
	}
	requestBuckets = []float64{
		.001, .005, .01, .02, .04, .06, .08, .1, .25, .5, .75, 1, 1.5, 2.5, 5, 7.5, 10, 20, 40, 80, 160, 640, 2560,
	}
)

type histograms struct {
	firstToken, betweenChunks, perToken prometheus.Histogram
	whole, queue, prefill, decode       prometheus.Histogram
	promptTokens, outputTokens          prometheus.Histogram
}

func newHistograms(registry prometheus.Registerer, context int) histograms {
	add := func(name, help string, buckets []float64) prometheus.Histogram {
		return promauto.With(registry).NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets})
	}
	var lengths []float64
	for decade := 1.0; decade <= float64(context); decade *= 10 {
		lengths = append(lengths, decade, 2*decade, 5*decade)
	}
	return histograms{
		firstToken:    add("vllm:time_to_first_token_seconds", "From arrival to the first token.", requestBuckets),
		betweenChunks: add("vllm:inter_token_latency_seconds", "Between chunks, of one token or more.", stepBuckets),
		perToken: add("vllm:request_time_per_output_token_seconds", "A request's mean after its first token.",
			stepBuckets),
		whole:        add("vllm:e2e_request_latency_seconds", "From arrival to the last token.", requestBuckets),
		queue:        add("vllm:request_queue_time_seconds", "From arrival to the first step.", requestBuckets),
		prefill:      add("vllm:request_prefill_time_seconds", "From first step to first token.", requestBuckets),
		decode:       add("vllm:request_decode_time_seconds", "From the first token to the last.", requestBuckets),
		promptTokens: add("vllm:request_prompt_tokens", "Prompt tokens of a finished request.", lengths),
		outputTokens: add("vllm:request_generation_tokens", "Output tokens of a finished request.", lengths),
	}
}

// Request times one output, for the goroutine that reads it.
type Request struct {
	*histograms
	arrived, first, latest time.Time
}

// Request starts timing an output that was asked for at this time.
func (m *Metrics) Request(arrived time.Time) *Request {
	return &Request{histograms: &m.requests, arrived: arrived}
}

// Observe takes each delta as it comes, and the time of the request's first step.
func (r *Request) Observe(delta engine.Delta, scheduled time.Time) {
	now := time.Now()
	if r.first.IsZero() {
		r.first = now
		r.firstToken.Observe(now.Sub(r.arrived).Seconds())
	} else {
		r.betweenChunks.Observe(now.Sub(r.latest).Seconds())
	}
	r.latest = now
	if delta.Finish == "" {
		return
	}
	decoding := now.Sub(r.first).Seconds()
	r.queue.Observe(scheduled.Sub(r.arrived).Seconds())
	r.prefill.Observe(r.first.Sub(scheduled).Seconds())
	r.decode.Observe(decoding)
	r.whole.Observe(now.Sub(r.arrived).Seconds())
	r.promptTokens.Observe(float64(delta.Usage.PromptTokens))
	r.outputTokens.Observe(float64(delta.Usage.CompletionTokens))
	if later := delta.Usage.CompletionTokens - 1; later > 0 {
		r.perToken.Observe(decoding / float64(later))
	}
}
