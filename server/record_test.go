package server_test

import (
	"context"
	"math"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/rs/zerolog"
	"go.opentelemetry.io/otel/codes"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"hunch/engine"
	"hunch/server"
)

// recorded calls the handler itself: a request is recorded after its client has the reply, but before that returns.
type recorded struct {
	handler http.Handler
	engine  *engine.Engine
	log     *strings.Builder
	spans   *tracetest.InMemoryExporter
}

func newRecorded(t *testing.T, model engine.Options, o server.Options) recorded {
	t.Helper()
	r := recorded{log: new(strings.Builder), spans: tracetest.NewInMemoryExporter()}
	r.engine = newSite(t, model, o).engine
	o.Logger, o.TracerProvider = zerolog.New(r.log), sdk.NewTracerProvider(sdk.WithSyncer(r.spans))
	r.handler = server.New(r.engine, o)
	return r
}

func (r recorded) call(t *testing.T, method, path string, body any, header http.Header) string {
	t.Helper()
	request, reply := httptest.NewRequest(method, path, strings.NewReader(encode(t, body))), httptest.NewRecorder()
	request.Header = header
	r.handler.ServeHTTP(reply, request)
	return reply.Body.String()
}

// lines returns those of the access log, without what no test can know.
func (r recorded) lines(t *testing.T) (lines []fields) {
	t.Helper()
	for text := range strings.Lines(r.log.String()) {
		line := decode[fields](t, text)
		expect(t, "it took time", line["seconds"].(float64) > 0, true)
		for _, key := range []string{"seconds", "level", "message", "client", "method"} {
			delete(line, key)
		}
		lines = append(lines, line)
	}
	return lines
}

func TestHTTPSeriesHaveBoundedLabels(t *testing.T) {
	r := newRecorded(t, tinyModel(t), server.Options{ModelNames: []string{"a/b"}})
	sent := len(r.call(t, http.MethodPost, completions, greedy, nil))
	sent += len(r.call(t, http.MethodPost, completions, "{", nil))
	for _, made := range []string{"ONE", "TWO"} {
		r.call(t, made, "/"+made, "", nil)
		r.call(t, http.MethodGet, "/v1/models/"+made, "", nil)
		r.call(t, http.MethodGet, "/health", "", nil)
	}
	var totals []string
	series := r.call(t, http.MethodGet, "/metrics", "", nil)
	for line := range strings.SplitSeq(series, "\n") {
		if rest, isTotal := strings.CutPrefix(line, "http_requests_total"); isTotal {
			totals = append(totals, rest)
		}
	}
	expect(t, "totals", totals, []string{
		`{code="200",handler="/v1/completions",method="POST",status="2xx"} 1`,
		`{code="400",handler="/v1/completions",method="POST",status="4xx"} 1`,
		`{code="404",handler="/v1/models/{id}",method="GET",status="4xx"} 2`,
		`{code="404",handler="none",method="other",status="4xx"} 2`,
	})
	for name, want := range map[string]int{
		`http_request_size_bytes_sum{handler="/v1/completions"}`:                       len(encode(t, greedy)) + 1,
		`http_response_size_bytes_sum{handler="/v1/completions"}`:                      sent,
		`http_request_duration_seconds_count{handler="/v1/completions",method="POST"}`: 2,
		`http_request_duration_highr_seconds_count`:                                    6,
	} {
		expect(t, name, strings.Contains(series, name+" "+strconv.Itoa(want)+"\n"), true)
	}
	expect(t, "the log, which was not asked for", r.log.String(), "")
}

func TestTheAccessLogHasNoPromptOrKey(t *testing.T) {
	r := newRecorded(t, tinyModel(t), server.Options{AccessLog: true, APIKeys: []string{"SECRET"}})
	key := http.Header{authorization: {"Bearer SECRET"}}
	r.call(t, http.MethodPost, completions+"?key=SECRET", with(greedy, fields{"prompt": "SECRET"}),
		http.Header{authorization: {"Bearer SECRET"}, "X-Request-Id": {"abc"}})
	r.call(t, http.MethodPost, chats, fields{"messages": []fields{{"role": "SECRET"}}}, key)
	r.call(t, http.MethodPost, chats, "", http.Header{authorization: {"Bearer SECRET2"}})
	r.call(t, http.MethodGet, "/a%0Ab", "", nil)
	r.call(t, http.MethodGet, "/ping", "", nil)
	expect(t, "lines", r.lines(t), []fields{
		{
			"path": completions, "status": 200.0, "id": "abc",
			"prompt_tokens": float64(len("SECRET")), "cached_tokens": 0.0, "output_tokens": 24.0,
		},
		{"path": chats, "status": 400.0, "param": "messages[0].role"},
		{"path": chats, "status": 401.0},
		{"path": "/a\nb", "status": 404.0},
	})
	expect(t, "in a span", strings.Contains(encode(t, r.spans.GetSpans()), "SECRET"), false)
}

// interrupted does something at the reply's first byte.
type interrupted struct {
	*httptest.ResponseRecorder
	by func()
}

func (w interrupted) Write(data []byte) (int, error) {
	w.by()
	return w.ResponseRecorder.Write(data)
}

func TestARequestThatEndsEarlyIsRecordedSo(t *testing.T) {
	r := newRecorded(t, longModel(t, 2), server.Options{AccessLog: true})
	ctx, leave := context.WithCancel(t.Context())
	for _, c := range []struct {
		ctx       context.Context
		interrupt func()
	}{{ctx, leave}, {ctx, leave}, {t.Context(), func() { _ = r.engine.Close() }}} {
		body := strings.NewReader(encode(t, endless))
		r.handler.ServeHTTP(interrupted{httptest.NewRecorder(), c.interrupt},
			httptest.NewRequestWithContext(c.ctx, http.MethodPost, completions, body))
	}
	var got [][]any
	for i, line := range r.lines(t) {
		got = append(got, []any{line["status"], line["stream_status"], r.spans.GetSpans()[i].Status.Code})
	}
	expect(t, "left in a stream, left before it, and shut down", got, [][]any{
		{200.0, 499.0, codes.Unset}, {499.0, nil, codes.Unset}, {200.0, 503.0, codes.Error},
	})
}

func TestASpanContinuesTheCallersTrace(t *testing.T) {
	const traceID, parentID = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
	r := newRecorded(t, tinyModel(t), server.Options{ModelNames: []string{"tiny"}})
	r.call(t, http.MethodPost, completions, with(greedy, fields{"n": 2, "top_p": 0.5}),
		http.Header{"Traceparent": {"00-" + traceID + "-" + parentID + "-01"}, "X-Request-Id": {"a\xff"}})
	r.call(t, http.MethodPost, completions, greedy,
		http.Header{"Traceparent": {"00-" + traceID + "-" + parentID + "-00"}})
	r.call(t, http.MethodPost, completions, "{", http.Header{"Traceparent": {"nonsense"}})

	spans := r.spans.GetSpans()
	if len(spans) != 2 {
		t.Fatalf("%d spans of two requests that were to be sampled", len(spans))
	}
	served, refused := spans[0], spans[1]
	expect(t, "served", []any{served.Name, served.SpanKind, served.SpanContext.TraceID().String(),
		served.Parent.SpanID().String()}, []any{"llm_request", trace.SpanKindServer, traceID, parentID})
	expect(t, "refused", []any{refused.Name, refused.Parent.IsValid()}, []any{completions, false})

	got, seconds := fields{}, map[string]float64{}
	for _, a := range served.Attributes {
		if name, isTime := strings.CutPrefix(string(a.Key), "gen_ai.latency."); isTime {
			seconds[name] = a.Value.AsFloat64()
		} else {
			got[string(a.Key)] = a.Value.AsInterface()
		}
	}
	expect(t, "attributes", encode(t, got), encode(t, fields{
		"http.route": completions, "http.response.status_code": 200,
		"gen_ai.request.id": "a\uFFFD", "gen_ai.response.model": "tiny", "gen_ai.request.n": 2,
		"gen_ai.request.max_tokens": 24, "gen_ai.request.temperature": 0, "gen_ai.request.top_p": 0.5,
		"gen_ai.usage.prompt_tokens": 1, "gen_ai.usage.completion_tokens": 48,
		"gen_ai.usage.cache_read.input_tokens": 0, "hunch.draft_tokens": 0, "hunch.accepted_tokens": 0,
	}))
	expect(t, "e2e", seconds["e2e"], served.EndTime.Sub(served.StartTime).Seconds())
	for whole, parts := range map[string][2]string{
		"time_to_first_token":     {"time_in_queue", "time_in_model_prefill"},
		"time_in_model_inference": {"time_in_model_prefill", "time_in_model_decode"},
		"e2e":                     {"time_in_queue", "time_in_model_inference"},
	} {
		a, b := seconds[parts[0]], seconds[parts[1]]
		if a <= 0 || b <= 0 || math.Abs(a+b-seconds[whole]) > 1e-9 {
			t.Errorf("%s is not the sum of %v in %v", whole, parts, seconds)
		}
	}
}
