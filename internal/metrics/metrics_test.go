package metrics_test

import (
	"bytes"
	"context"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"hunch/engine"
	"hunch/internal/metrics"
)

// script is a source that reports the next of its snapshots each time, and then stays at the last.
type script struct {
	info      engine.Info
	snapshots []engine.Stats
}

func (s *script) Info() engine.Info { return s.info }

func (s *script) Stats() engine.Stats {
	next := s.snapshots[0]
	if len(s.snapshots) > 1 {
		s.snapshots = s.snapshots[1:]
	}
	return next
}

// busy has ten drafts of three tokens: 2 were rejected at once, 2 after one token, 1 after two, and 5 never.
var busy = engine.Stats{
	Running: 3, Waiting: 4, CacheUsage: 0.25,
	Steps: 50, PromptTokens: 700, GenerationTokens: 90, Preemptions: 6,
	Finished: engine.FinishedStats{Stop: 11, Length: 12, Abort: 13, NonFinite: 14, Error: 15},
	Speculation: engine.SpeculationStats{
		Drafts: 10, DraftTokens: 30, AcceptedTokens: 19, AcceptedPerPosition: []uint64{8, 6, 5},
		RejectedDrafts: 5, EmittedTokens: 28,
	},
}

func newMetrics(info engine.Info, stats engine.Stats) *metrics.Metrics {
	return metrics.New(&script{info, []engine.Stats{stats}}, "a\"b\xff")
}

var histogramSeries = regexp.MustCompile(`^\S+_(bucket|sum|count)\b`)

// scrape returns the histograms' series or the others, without the two labels that all must have.
func scrape(t *testing.T, m *metrics.Metrics, histograms bool) (series []string, text string) {
	t.Helper()
	recorder := httptest.NewRecorder()
	m.ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	const engineLabel, modelLabel = `engine="0"`, "model_name=\"a\\\"b\uFFFD\""
	for line := range strings.Lines(recorder.Body.String()) {
		if !strings.HasPrefix(line, "vllm:") && !strings.HasPrefix(line, "hunch_") ||
			histogramSeries.MatchString(line) != histograms {
			continue
		}
		if !strings.Contains(line, engineLabel) || !strings.Contains(line, modelLabel) {
			t.Errorf("a label is missing from %s", line)
		}
		line = strings.NewReplacer(engineLabel, "", modelLabel, "", ",", " ", "{", " ", "}", " ").Replace(line)
		series = append(series, strings.Join(strings.Fields(line), " "))
	}
	return series, recorder.Body.String()
}

func TestSeries(t *testing.T) {
	info := engine.Info{KVCacheDType: "fp8_e4m3", BlockSize: 16, NumBlocks: 99}
	want := []string{
		`hunch_dummy_weights 0`,
		`hunch_request_failure_total reason="engine" 15`,
		`hunch_request_failure_total reason="non_finite" 14`,
		`hunch_steps_total 50`,
		`vllm:cache_config_info block_size="16" cache_dtype="fp8_e4m3" num_gpu_blocks="99" 1`,
		`vllm:generation_tokens_total 90`,
		`vllm:gpu_cache_usage_perc 0.25`,
		`vllm:kv_cache_usage_perc 0.25`,
		`vllm:num_preemptions_total 6`,
		`vllm:num_requests_running 3`,
		`vllm:num_requests_waiting 4`,
		`vllm:prompt_tokens_total 700`,
		`vllm:request_success_total finished_reason="abort" 13`,
		`vllm:request_success_total finished_reason="length" 12`,
		`vllm:request_success_total finished_reason="stop" 11`,
		`vllm:spec_decode_draft_acceptance_rate 0.7916666666666666`, // 19 / (19 + 5)
		`vllm:spec_decode_efficiency 0.7`,                           // 28 / (30 + 10)
		`vllm:spec_decode_num_accepted_tokens_per_pos_total position="0" 8`,
		`vllm:spec_decode_num_accepted_tokens_per_pos_total position="1" 6`,
		`vllm:spec_decode_num_accepted_tokens_per_pos_total position="2" 5`,
		`vllm:spec_decode_num_accepted_tokens_total 19`,
		`vllm:spec_decode_num_draft_tokens_total 30`,
		`vllm:spec_decode_num_drafts_total 10`,
		`vllm:spec_decode_num_emitted_tokens_total 28`,
	}
	got, text := scrape(t, newMetrics(info, busy), false)
	if !slices.Equal(got, want) {
		t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
	for _, line := range want {
		name, kind := strings.Fields(line)[0], "gauge"
		if strings.HasSuffix(name, "_total") {
			kind = "counter"
		}
		if !strings.Contains(text, "# TYPE "+name+" "+kind+"\n") {
			t.Errorf("%s is not a %s", name, kind)
		}
	}

	idle := engine.Stats{Speculation: engine.SpeculationStats{AcceptedPerPosition: make([]uint64, 3)}}
	atStart, _ := scrape(t, newMetrics(info, idle), false)
	if len(atStart) != len(want) || strings.Contains(strings.Join(atStart, ""), "NaN") {
		t.Errorf("at start-up a series is missing or NaN:\n%s", strings.Join(atStart, "\n"))
	}
}

func TestLogCoversEachBusyInterval(t *testing.T) {
	later := busy
	later.Steps, later.GenerationTokens, later.Running = 60, 100, 1
	const (
		first = `{"level":"info","prompt_tokens_per_s":70,"output_tokens_per_s":9,"running":3,"waiting":4,` +
			`"cache_usage":0.25,"acceptance_length":2.9,"acceptance_per_token":0.79,"accepted_share_of_drafted":0.63,`
		second = `{"level":"info","prompt_tokens_per_s":0,"output_tokens_per_s":1,"running":1,"waiting":4,` +
			`"cache_usage":0.25,`
	)
	for marks, info := range map[string]engine.Info{
		``: {},
		`"dummy_weights":true,"synthetic_acceptance":0.72,`: {DummyWeights: true, SyntheticAcceptance: new(0.72)},
	} {
		synctest.Test(t, func(t *testing.T) {
			var out bytes.Buffer
			var logging sync.WaitGroup
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			source := &script{info, []engine.Stats{{}, {}, busy, busy, later}}
			logging.Go(func() { metrics.Log(ctx, source, zerolog.New(&out), 10*time.Second) })
			logging.Wait()

			end := marks + `"message":"throughput"}` + "\n"
			if want := first + end + second + end; out.String() != want {
				t.Errorf("got:\n%swant:\n%s", &out, want)
			}
		})
	}
}
