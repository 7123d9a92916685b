package load

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"hunch/cmd/hunch/internal/bench/dataset"
)

const ms = time.Millisecond

// scripted answers a request, in memory, with the lines that a script gives for it. A duration is a pause, and an
// integer first is the status. Under synctest every pause is exact.
type scripted func(body map[string]any) []any

func (script scripted) RoundTrip(r *http.Request) (*http.Response, error) {
	var body map[string]any
	_ = json.NewDecoder(r.Body).Decode(&body)
	steps, status := script(body), http.StatusOK
	if code, ok := steps[0].(int); ok {
		steps, status = steps[1:], code
	}
	from, to := io.Pipe()
	go func() {
		defer func() { to.CloseWithError(r.Context().Err()) }()
		for _, step := range steps {
			if pause, ok := step.(time.Duration); !ok {
				fmt.Fprint(to, step, "\r\n\r\n")
			} else {
				select {
				case <-time.After(pause):
				case <-r.Context().Done():
					return
				}
			}
		}
	}()
	return &http.Response{StatusCode: status, Body: from}, nil
}

func (script scripted) server() Server {
	return Server{
		Client: &http.Client{Transport: script}, URL: &url.URL{Scheme: "http", Host: "scripted"}, Timeout: time.Minute,
	}
}

const text, done = `data: {"choices":[{"text":"abc","finish_reason":null}]}`, "data: [DONE]"

func finish(reason string) string {
	return `data:{"choices":[{"text":"","finish_reason":"` + reason + `"}]}`
}

func usage(output int) string {
	return fmt.Sprintf(`data: {"choices":[],"usage":{"prompt_tokens":10,"completion_tokens":%d}}`, output)
}

// numbered requests ask for 1, 2, 3... tokens, by which a script knows them.
func numbered(count int) []dataset.Request {
	requests := make([]dataset.Request, count)
	for i := range requests {
		requests[i].MaxTokens = i + 1
	}
	return requests
}

func byNumber(scripts ...[]any) scripted {
	return func(body map[string]any) []any { return scripts[int(body["max_tokens"].(float64))-1] }
}

func TestArithmeticAgainstAScriptedServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := byNumber(
			// 7 tokens in 3 chunks: TTFT 100, TPOT 60 / 6, ends at 160.
			[]any{100 * ms, text, ": comment", 20 * ms, text, 40 * ms, finish("length"), usage(7), done},
			// The role alone is no token. 5 tokens in 2 chunks: TTFT 300, TPOT 120 / 4, ends at 420.
			[]any{`data: {"choices":[{"delta":{"role":"assistant","content":""}}]}`, 300 * ms,
				`data: {"choices":[{"delta":{"content":"a"}}]}`, 120 * ms, finish("stop"), usage(5), done},
			// Sent at 160, and fails at 200 after some output.
			[]any{10 * ms, text, 30 * ms, `data: {"error":{"message":"out of memory"}}`},
			// Sent at 200. One token: TTFT 200 and no TPOT. Its usage comes late, at 500.
			[]any{200 * ms, finish("stop"), 100 * ms, usage(1), done},
		).server()
		outcomes := Run(t.Context(), server.Complete, numbered(4), AtOnce(2), nil)
		measures := Measures{Percentiles: []float64{75}, Goodput: map[string]float64{TTFT: 200, TPOT: 20}}
		got := measures.Sum(outcomes, Span(outcomes))

		for name, want := range map[string]Spread{
			TTFT: {"mean": 200, "median": 200, "p75": 250, "max": 300, "std": math.Sqrt(20000.0 / 3)},
			TPOT: {"mean": 20, "median": 20, "p75": 25, "max": 30, "std": 10},
			ITL:  {"mean": 60, "median": 40, "p75": 80, "max": 120, "std": math.Sqrt(5600.0 / 3)},
			E2EL: {"mean": 260, "median": 200, "p75": 310, "max": 420, "std": math.Sqrt(39200.0 / 3)},
			Wait: {"mean": 200.0 / 3, "median": 0, "p75": 100, "max": 200, "std": math.Sqrt(80000.0 / 9)},
		} {
			for key, value := range want {
				if have, ok := got.Latency[name][key]; !ok || !(math.Abs(have-value) < 1e-9) {
					t.Errorf("%s %s is %g, want %g", key, name, have, value)
				}
			}
		}
		want := Figures{
			Duration: 0.5, Completed: 3, Failed: 1, Errors: map[string]int{"the stream failed: out of memory": 1},
			InputTokens: 30, OutputTokens: 13, Finishes: map[string]int{"length": 1, "stop": 2},
			InputLens: []int{10, 10, 10}, OutputLens: []int{7, 5, 1},
			RequestThroughput: 6, Goodput: new(4.0), OutputThroughput: 26, TotalThroughput: 86,
		}
		if got.Latency = nil; !reflect.DeepEqual(got, want) {
			t.Errorf("got  %+v\nwant %+v", got, want)
		}
	})
}

func TestEveryBadReplyIsAFailure(t *testing.T) {
	for want, script := range map[string][]any{
		"status 400: too long":     {400, `{"error":{"message":"too long"}}`},
		"status 401: bad key ***":  {401, `{"error":"bad key sk-secret"}`},
		"status 502: <html> down":  {502, "<html>\n\x1bdown"},
		"without a finish_reason":  {text, usage(1), done},
		"had no usage":             {text, finish("stop"), done},
		"the finish_reason abort":  {text, finish("abort"), usage(1)},
		"not a chunk of the API":   {"data: {"},
		"no end within --timeout":  {text, time.Hour},
		"ended without a finish_r": {`{"choices":[{"text":"not streamed","finish_reason":"stop"}]}`},
	} {
		synctest.Test(t, func(t *testing.T) {
			server := byNumber(script).server()
			server.APIKey = "sk-secret"
			_, err := server.Complete(t.Context(), numbered(1)[0], func() {})
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("error %v, want one with %q", err, want)
			}
		})
	}
}

func TestRequestsSayWhatWasAsked(t *testing.T) {
	const streamed = `"stream":true,"stream_options":{"include_usage":true},`
	var got []byte
	server := scripted(func(body map[string]any) []any {
		got, _ = json.Marshal(body)
		return []any{done}
	}).server()
	for want, change := range map[string]func(*Server, *dataset.Request){
		`{"max_tokens":9,"model":"m","prompt":[1,2],` + streamed +
			`"temperature":0}`: func(*Server, *dataset.Request) {},
		`{"ignore_eos":true,"messages":[{"content":"hi","role":"user"}],"model":"m",` + streamed +
			`"temperature":0.8,"top_k":0,"top_p":0.9}`: func(s *Server, r *dataset.Request) {
			s.Chat, s.Sampling, r.MaxTokens = true, Sampling{0.8, new(0.9), new(0), true}, 0
		},
	} {
		s, r := server, dataset.Request{Text: "hi", IDs: []int32{1, 2}, MaxTokens: 9}
		s.Model = "m"
		change(&s, &r)
		if _, _ = s.Complete(t.Context(), r, func() {}); string(got) != want {
			t.Errorf("sent %s\nwant %s", got, want)
		}
	}
}

func TestAKeptConnectionThatIsClosedIsNoFailure(t *testing.T) {
	var used sync.Map
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, again := used.LoadOrStore(r.RemoteAddr, true); again {
			panic(http.ErrAbortHandler)
		}
		fmt.Fprint(w, finish("stop"), "\n\n", usage(1), "\n\n")
	}))
	defer web.Close()
	address, _ := url.Parse(web.URL)
	server := Server{Client: NewClient(false), URL: address, Timeout: time.Minute}
	outcomes := Run(t.Context(), server.Complete, numbered(4), AtOnce(1), nil)
	if f := (Measures{}).Sum(outcomes, time.Second); f.Completed != 4 {
		t.Errorf("failures: %v", f.Errors)
	}
}

func TestAnInterruptedRunKeepsWhatHadEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		quick, slow := []any{100 * ms, finish("stop"), usage(1)}, []any{text, 10 * time.Second}
		ctx, cancel := context.WithTimeout(t.Context(), 1500*ms)
		defer cancel()
		even := Plan{Rate: 1, Burstiness: math.Inf(1)}
		outcomes := Run(ctx, byNumber(slow, quick, quick).server().Complete, numbered(3), even, nil)
		if len(outcomes) != 1 || outcomes[0].Err != nil || outcomes[0].Sent != time.Second ||
			Span(outcomes) != 1100*ms {
			t.Errorf("got %+v, want only the second request", outcomes)
		}
	})
}

// The gaps of a gamma distribution of shape k have a variance of 1/k times their squared mean.
func TestArrivalsHaveTheirRateAndBurstiness(t *testing.T) {
	const gaps, rate = 100_000, 4
	for _, burstiness := range []float64{0.25, 1, 5} {
		due := Plan{Rate: rate, Burstiness: burstiness}.arrivals(gaps + 1)
		squares := 0.0
		for i := range gaps {
			squares += math.Pow((due[i+1]-due[i]).Seconds()*rate-1, 2)
		}
		if ratio := squares / gaps * burstiness; !(math.Abs(ratio-1) < 0.08) || !slices.IsSorted(due) ||
			due[gaps] != gaps/rate*time.Second {
			t.Errorf("burstiness %g: %.3f of the variance, and the last at %v", burstiness, ratio, due[gaps])
		}
	}
}

func TestAcceptanceComesFromTheCountersThatGrew(t *testing.T) {
	scrape := func(drafts, drafted, first, second int) Metrics {
		page := fmt.Sprintf(`# TYPE vllm:spec_decode_num_drafts_total counter
vllm:spec_decode_num_drafts_total{engine="0"} %d
vllm:spec_decode_num_drafts_total{engine="1"} %[1]d
vllm:spec_decode_num_draft_tokens_total{model_name="a b}"} %d
vllm:spec_decode_num_accepted_tokens_total %d
vllm:spec_decode_num_accepted_tokens_per_pos_total{position="1"} %d
vllm:spec_decode_num_accepted_tokens_per_pos_total{position="0"} %d
`, drafts, drafted, first+second, second, first)
		web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, page)
		}))
		defer web.Close()
		address, _ := url.Parse(web.URL)
		return Server{Client: web.Client(), URL: address}.Metrics(t.Context())
	}
	before := scrape(1, 7, 2, 1)
	got, phases := scrape(11, 47, 17, 6).Since(before)
	want := &Acceptance{
		Drafts: 20, Drafted: 40, Accepted: 20, Percent: 50, Length: 2, ByPosition: []float64{0.75, 0.25},
	}
	if !reflect.DeepEqual(got, want) || phases != nil {
		t.Errorf("got %+v and %+v, want %+v", got, phases, want)
	}
	if got, _ := before.Since(before); got != nil {
		t.Errorf("without drafts: %+v", got)
	}
}

// BenchmarkThousandStreams has a server in the same process send 1,000 streams a chunk every 25 ms, by the clock. A
// client that keeps up sees a TPOT of 25 ms.
func BenchmarkThousandStreams(b *testing.B) {
	const streams, chunks, gap = 1000, 200, 25 * ms
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		start := time.Now()
		for i := 1; i < chunks; i++ {
			fmt.Fprint(w, text, "\n\n")
			w.(http.Flusher).Flush()
			time.Sleep(time.Until(start.Add(time.Duration(i) * gap)))
		}
		fmt.Fprint(w, finish("length"), "\n\n", usage(chunks), "\n\n")
	}))
	defer web.Close()
	address, _ := url.Parse(web.URL)
	server := Server{Client: NewClient(false), URL: address, Timeout: time.Minute}
	for b.Loop() {
		outcomes := Run(b.Context(), server.Complete, numbered(streams), AtOnce(0), nil)
		f := Measures{Percentiles: []float64{99}}.Sum(outcomes, Span(outcomes))
		if f.Failed > 0 {
			b.Fatal(f.Errors)
		}
		b.ReportMetric(f.Latency[TPOT]["mean"], "tpot-ms")
		b.ReportMetric(f.Latency[ITL]["p99"], "p99-itl-ms")
		b.ReportMetric(f.OutputThroughput, "chunks/s")
	}
}
