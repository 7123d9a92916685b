// Package metrics publishes an engine's statistics, to Prometheus and to the log.
package metrics

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"hunch/engine"
)

// Source is the part of an [engine.Engine] that is published.
type Source interface {
	Info() engine.Info
	Stats() engine.Stats
	SpeculationEnabled() bool
}

// Metrics is the handler of /metrics. It serves the source's series, the requests' and those of the process.
type Metrics struct {
	http.Handler
	requests  histograms
	exchanges exchanges
	output    *output
}

// New labels the series with modelName.
func New(source Source, modelName string) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector())
	registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	// A name can be a path, and a path need not be UTF-8 as a label must.
	labels := prometheus.Labels{"model_name": strings.ToValidUTF8(modelName, "\uFFFD"), "engine": "0"}
	labelled := prometheus.WrapRegistererWith(labels, registry)
	given := new(output)
	labelled.MustRegister(collector{source, given})
	return &Metrics{
		Handler:   promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
		requests:  newHistograms(labelled, source.Info().MaxModelLen),
		exchanges: newExchanges(registry),
		output:    given,
	}
}

// collector takes one snapshot a scrape, so the series agree with each other and cost the step loop nothing.
//
// Series under vllm: have vLLM's names and meanings, for its dashboards and tools. Ours must go under hunch_, because
// those tools match names by substring and add up what they find.
type collector struct {
	source Source
	output *output
}

func (c collector) Describe(out chan<- *prometheus.Desc) { prometheus.DescribeByCollect(c, out) }

func (c collector) Collect(out chan<- prometheus.Metric) {
	s, stats := scrape{out}, c.source.Stats()
	stats.GenerationTokens = c.output.delivered(stats.GenerationTokens)
	s.settings(c.source.Info())
	s.load(stats)
	s.finished(stats.Finished)
	s.speculation(stats.Speculation)
	s.choices(stats.Speculation, c.source.SpeculationEnabled())
	s.times(stats.Time)
}

type scrape struct{ out chan<- prometheus.Metric }

func (s scrape) settings(info engine.Info) {
	s.gauge("vllm:cache_config_info", "The cache's settings, as labels.", 1, prometheus.Labels{
		"block_size":            strconv.Itoa(info.BlockSize),
		"cache_dtype":           info.KVCacheDType,
		"enable_prefix_caching": map[bool]string{true: "True", false: "False"}[info.PrefixCaching],
		"num_gpu_blocks":        strconv.Itoa(info.NumBlocks),
	})
	s.gauge("hunch_dummy_weights", "1 if the weights are random.", oneIf(info.DummyWeights), nil)
	if info.SyntheticAcceptance != nil {
		s.gauge("hunch_synthetic_acceptance", "The probability that replaces the verdict on drafts.",
			*info.SyntheticAcceptance, nil)
	}
}

func (s scrape) load(stats engine.Stats) {
	s.gauge("vllm:num_requests_running", "Requests that hold cache blocks.", float64(stats.Running), nil)
	s.gauge("vllm:num_requests_waiting", "Requests that are new or were preempted.", float64(stats.Waiting), nil)
	s.gauge("vllm:kv_cache_usage_perc", "Share of cache blocks in use, from 0 to 1.", stats.CacheUsage, nil)
	s.gauge("vllm:gpu_cache_usage_perc", "The older name of vllm:kv_cache_usage_perc.", stats.CacheUsage, nil)
	s.counter("vllm:prompt_tokens_total", "Prompt tokens read.", stats.PromptTokens, nil)
	s.counter("vllm:generation_tokens_total", "Output tokens given.", stats.GenerationTokens, nil)
	s.counter("vllm:num_preemptions_total", "Times that a request lost its cache blocks.", stats.Preemptions, nil)
	s.counter("vllm:prefix_cache_queries_total", "Prompt tokens looked for in the cache.", stats.PrefixQueries, nil)
	s.counter("vllm:prefix_cache_hits_total", "Prompt tokens found in the cache.", stats.PrefixHits, nil)
	s.counter("hunch_steps_total", "Steps of the engine.", stats.Steps, nil)
}

func (s scrape) finished(stats engine.FinishedStats) {
	for reason, count := range map[string]uint64{"stop": stats.Stop, "length": stats.Length, "abort": stats.Abort} {
		s.counter("vllm:request_success_total", "Requests that ended without an error.", count,
			prometheus.Labels{"finished_reason": reason})
	}
	for reason, count := range map[string]uint64{"non_finite": stats.NonFinite, "engine": stats.Error} {
		s.counter("hunch_request_failure_total", "Requests that ended with an error.", count,
			prometheus.Labels{"reason": reason})
	}
}

func (s scrape) speculation(stats engine.SpeculationStats) {
	const prefix = "vllm:spec_decode_"
	s.counter(prefix+"num_drafts_total", "Drafts: one request's run of drafted tokens in one step.", stats.Drafts, nil)
	s.counter(prefix+"num_draft_tokens_total", "Tokens drafted.", stats.DraftTokens, nil)
	s.counter(prefix+"num_accepted_tokens_total", "Drafted tokens that passed verification and reached the output.",
		stats.AcceptedTokens, nil)
	for position, count := range stats.AcceptedPerPosition {
		s.counter(prefix+"num_accepted_tokens_per_pos_total", "Accepted tokens by their position in the draft.", count,
			prometheus.Labels{"position": strconv.Itoa(position)})
	}
	s.counter(prefix+"num_emitted_tokens_total", "Output tokens from steps that had a draft.", stats.EmittedTokens, nil)
	s.gauge(prefix+"draft_acceptance_rate",
		"Acceptance per token since start-up: accepted / (accepted + drafts that ended in a rejection).",
		stats.AcceptanceRate(), nil)
	s.gauge(prefix+"efficiency", "Emitted / (drafted tokens + drafts) since start-up.", stats.Efficiency(), nil)
}

func (s scrape) gauge(name, help string, value float64, labels prometheus.Labels) {
	s.send(name, help, prometheus.GaugeValue, value, labels)
}

func (s scrape) counter(name, help string, count uint64, labels prometheus.Labels) {
	s.send(name, help, prometheus.CounterValue, float64(count), labels)
}

func (s scrape) send(name, help string, kind prometheus.ValueType, value float64, labels prometheus.Labels) {
	s.out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), kind, value)
}
