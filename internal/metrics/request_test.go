package metrics_test

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"hunch/engine"
)

func TestRequestHistograms(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMetrics(engine.Info{MaxModelLen: 256}, engine.Stats{})
		// After 1.5 seconds in the queue, five tokens come in chunks of 1, 3 and 1, at 4, 5 and 7 seconds.
		request, scheduled := m.Request(time.Now()), time.Now().Add(1500*time.Millisecond)
		for _, chunk := range []struct {
			seconds time.Duration
			tokens  int
			finish  engine.FinishReason
		}{{4, 1, ""}, {1, 4, ""}, {2, 5, engine.FinishStop}} {
			time.Sleep(chunk.seconds * time.Second)
			usage := engine.Usage{PromptTokens: 30, CompletionTokens: chunk.tokens}
			request.Observe(engine.Delta{Finish: chunk.finish, Usage: usage}, scheduled)
		}

		got, _ := scrape(t, m, true)
		got = slices.DeleteFunc(got, func(series string) bool { return strings.Contains(series, "_bucket") })
		var want []string
		for _, h := range [][3]string{
			{"e2e_request_latency_seconds", "7", "1"},
			{"inter_token_latency_seconds", "3", "2"},
			{"request_decode_time_seconds", "3", "1"},
			{"request_generation_tokens", "5", "1"},
			{"request_prefill_time_seconds", "2.5", "1"},
			{"request_prompt_tokens", "30", "1"},
			{"request_queue_time_seconds", "1.5", "1"},
			{"request_time_per_output_token_seconds", "0.75", "1"},
			{"time_to_first_token_seconds", "4", "1"},
		} {
			want = append(want, "vllm:"+h[0]+"_sum "+h[1], "vllm:"+h[0]+"_count "+h[2])
		}
		if !slices.Equal(got, want) {
			t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
	})
}
