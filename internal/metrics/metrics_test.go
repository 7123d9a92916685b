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

func (s *script) SpeculationEnabled() bool { return s.info.SpeculativeModel != "" }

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
	Steps: 50, PromptTokens: 700, GenerationTokens: 90, Preemptions: 6, PrefixQueries: 600, PrefixHits: 64,
	Finished: engine.FinishedStats{Stop: 11, Length: 12, Abort: 13, NonFinite: 14, Error: 15},
	Speculation: engine.SpeculationStats{
		Drafts: 10, DraftTokens: 30, AcceptedTokens: 19, AcceptedPerPosition: []uint64{8, 6, 5},
		RejectedDrafts: 5, EmittedTokens: 28, CatchUpTokens: 44,
		Lengths: []uint64{36, 0, 0, 10},
		Undrafted: engine.UndraftedStats{
			Load: 1, LowAcceptance: 2, Memory: 3, Switch: 4, NoMatch: 5, Length: 6, CatchUp: 7, Timing: 8,
		},
		Model:  engine.ProposerStats{Drafts: 7, DraftTokens: 21, AcceptedTokens: 12, RejectedDrafts: 4},
		Lookup: engine.ProposerStats{Drafts: 3, DraftTokens: 9, AcceptedTokens: 7, RejectedDrafts: 1},
	},
	Time: engine.StepTimes{
		Propose: 1500 * time.Millisecond, Score: 6 * time.Second, Verify: time.Second / 2, Plain: 10 * time.Second,
	},
}

var idle = engine.Stats{
	Speculation: engine.SpeculationStats{AcceptedPerPosition: make([]uint64, 3), Lengths: make([]uint64, 4)},
}

// modelName needs escaping, and is not UTF-8.
const modelName = "a\"b\xff"

func newMetrics(info engine.Info, stats engine.Stats) *metrics.Metrics {
	return metrics.New(&script{info, []engine.Stats{stats}}, modelName)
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
	info := engine.Info{KVCacheDType: "fp8_e4m3", BlockSize: 16, NumBlocks: 99, SpeculativeModel: "draft"}
	want := []string{
		`hunch_draft_catch_up_tokens_total 44`,
		`hunch_draft_length_total length="0" 36`,
		`hunch_draft_length_total length="1" 0`,
		`hunch_draft_length_total length="2" 0`,
		`hunch_draft_length_total length="3" 10`,
		`hunch_dummy_weights 0`,
		`hunch_estimated_gain 1.25`,
		`hunch_plain_seconds_total 10`,
		`hunch_proposer_accepted_tokens_total proposer="grammar" 0`,
		`hunch_proposer_accepted_tokens_total proposer="lookup" 7`,
		`hunch_proposer_accepted_tokens_total proposer="model" 12`,
		`hunch_proposer_accepted_tokens_total proposer="prediction" 0`,
		`hunch_proposer_accepted_tokens_total proposer="suffix" 0`,
		`hunch_proposer_draft_tokens_total proposer="grammar" 0`,
		`hunch_proposer_draft_tokens_total proposer="lookup" 9`,
		`hunch_proposer_draft_tokens_total proposer="model" 21`,
		`hunch_proposer_draft_tokens_total proposer="prediction" 0`,
		`hunch_proposer_draft_tokens_total proposer="suffix" 0`,
		`hunch_proposer_drafts_total proposer="grammar" 0`,
		`hunch_proposer_drafts_total proposer="lookup" 3`,
		`hunch_proposer_drafts_total proposer="model" 7`,
		`hunch_proposer_drafts_total proposer="prediction" 0`,
		`hunch_proposer_drafts_total proposer="suffix" 0`,
		`hunch_proposer_rejected_drafts_total proposer="grammar" 0`,
		`hunch_proposer_rejected_drafts_total proposer="lookup" 1`,
		`hunch_proposer_rejected_drafts_total proposer="model" 4`,
		`hunch_proposer_rejected_drafts_total proposer="prediction" 0`,
		`hunch_proposer_rejected_drafts_total proposer="suffix" 0`,
		`hunch_request_failure_total reason="engine" 15`,
		`hunch_request_failure_total reason="non_finite" 14`,
		`hunch_speculation_enabled 1`,
		`hunch_step_seconds_total phase="propose" 1.5`,
		`hunch_step_seconds_total phase="score" 6`,
		`hunch_step_seconds_total phase="verify" 0.5`,
		`hunch_steps_total 50`,
		`hunch_undrafted_total reason="catch_up" 7`,
		`hunch_undrafted_total reason="length" 6`,
		`hunch_undrafted_total reason="load" 1`,
		`hunch_undrafted_total reason="low_acceptance" 2`,
		`hunch_undrafted_total reason="memory" 3`,
		`hunch_undrafted_total reason="no_match" 5`,
		`hunch_undrafted_total reason="switch" 4`,
		`hunch_undrafted_total reason="timing" 8`,
		`vllm:cache_config_info block_size="16" cache_dtype="fp8_e4m3" ` +
			`enable_prefix_caching="False" num_gpu_blocks="99" 1`,
		`vllm:generation_tokens_total 90`,
		`vllm:gpu_cache_usage_perc 0.25`,
		`vllm:kv_cache_usage_perc 0.25`,
		`vllm:num_preemptions_total 6`,
		`vllm:num_requests_running 3`,
		`vllm:num_requests_waiting 4`,
		`vllm:prefix_cache_hits_total 64`,
		`vllm:prefix_cache_queries_total 600`,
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

	atStart, _ := scrape(t, newMetrics(info, idle), false)
	if len(atStart) != len(want) || strings.Contains(strings.Join(atStart, ""), "NaN") {
		t.Errorf("at start-up a series is missing or NaN:\n%s", strings.Join(atStart, "\n"))
	}
}

func TestLogCoversEachBusyInterval(t *testing.T) {
	later := busy
	later.Steps, later.GenerationTokens, later.Running = 60, 100, 1
	later.Speculation.Lengths, later.Speculation.Undrafted.Load = []uint64{46, 0, 0, 10}, 11
	later.Time.Score, later.Time.Plain = 8*time.Second, 12*time.Second
	const (
		first = `{"level":"info","prompt_tokens_per_s":70,"output_tokens_per_s":9,` +
			`"running":3,"waiting":4,"cache_usage":0.25,`
		second = `{"level":"info","prompt_tokens_per_s":0,"output_tokens_per_s":1,` +
			`"running":1,"waiting":4,"cache_usage":0.25,`

		firstDrafts = `"acceptance_length":2.9,"acceptance_per_token":0.79,"accepted_share_of_drafted":0.63,` +
			`"model_acceptance_per_token":0.75,"lookup_acceptance_per_token":0.88,"draft_lengths":{"0":36,"3":10},` +
			`"undrafted":{"load":1,"low_acceptance":2,"memory":3,"switch":4,"no_match":5,"length":6,` +
			`"catch_up":7,"timing":8},` +
			`"propose_s":1.5,"score_s":6,"verify_s":0.5,"estimated_gain":1.25,`
		secondDrafts = `"draft_lengths":{"0":10},"undrafted":{"load":10},` +
			`"propose_s":0,"score_s":2,"verify_s":0,"estimated_gain":1,`
		marks = `"dummy_weights":true,"synthetic_acceptance":0.72,`
		end   = `"message":"throughput"}` + "\n"
	)
	for want, info := range map[string]engine.Info{
		first + end + second + end: {},
		first + firstDrafts + marks + end + second + secondDrafts + marks + end: {
			SpeculativeModel: "draft", DummyWeights: true, SyntheticAcceptance: new(0.72),
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			var out bytes.Buffer
			var logging sync.WaitGroup
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			source := &script{info, []engine.Stats{idle, idle, busy, busy, later}}
			logging.Go(func() { metrics.Log(ctx, source, zerolog.New(&out), 10*time.Second) })
			logging.Wait()

			if out.String() != want {
				t.Errorf("got:\n%swant:\n%s", &out, want)
			}
		})
	}
}
