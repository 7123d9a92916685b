package server_test

import (
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"hunch/engine"
	"hunch/internal/model/modeltest"
	"hunch/server"
)

const (
	completions = "/v1/completions"
	chats       = "/v1/chat/completions"
)

type fields = map[string]any

// with returns base with some fields replaced.
func with(base, changes fields) fields {
	merged := maps.Clone(base)
	maps.Copy(merged, changes)
	return merged
}

func userSays(text string) []fields { return []fields{{"role": "user", "content": text}} }

// reply is the wire format, written apart from the server's own types.
type reply struct {
	ID, Object, Model string
	Created           int64
	Fingerprint       string `json:"system_fingerprint"`
	Choices           []choice
	Usage             *usage
	PromptLogprobs    []map[int32]fields `json:"prompt_logprobs"`
	Metrics           struct {
		Speculation fields `json:"speculative_decoding"`
	}
	Error *struct {
		Message, Type string
		Param         *string
		Code          int
	}
}

type choice struct {
	Index          int
	Logprobs       logprobs
	PromptLogprobs []map[int32]fields `json:"prompt_logprobs"`
	Steps          []fields
	Text           string
	Message, Delta message
	FinishReason   string  `json:"finish_reason"`
	TokenIDs       []int32 `json:"token_ids"`
	PromptTokenIDs []int32 `json:"prompt_token_ids"`
}

type message struct {
	Role, Content string
	Reasoning     string `json:"reasoning_content"`
	Calls         []struct {
		Function struct{ Name, Arguments string }
	} `json:"tool_calls"`
}

type usage struct {
	Prompt     int `json:"prompt_tokens"`
	Completion int `json:"completion_tokens"`
	Total      int `json:"total_tokens"`
}

// outcome is what a request yields, whichever route and form it took.
type outcome struct {
	Text, Reasoning, Calls, Finish string
	Logprobs                       logprobs
	Steps                          []fields
	Prompt, Tokens                 []int32
	Usage                          usage
}

func join(replies ...reply) outcome {
	var o outcome
	for _, r := range replies {
		for _, c := range r.Choices {
			o.Text += c.Text + c.Message.Content + c.Delta.Content
			o.Reasoning += c.Message.Reasoning + c.Delta.Reasoning
			for _, call := range append(c.Message.Calls, c.Delta.Calls...) {
				o.Calls += call.Function.Name + call.Function.Arguments
			}
			o.Steps = append(o.Steps, c.Steps...)
			o.Logprobs.add(c.Logprobs)
			o.Finish += c.FinishReason
			o.Prompt, o.Tokens = append(o.Prompt, c.PromptTokenIDs...), append(o.Tokens, c.TokenIDs...)
		}
		if r.Usage != nil {
			o.Usage = *r.Usage
		}
	}
	return o
}

// site is a real engine behind a real listener on loopback.
type site struct {
	*httptest.Server
	engine *engine.Engine
}

// tinyModel has a context of 256 tokens.
func tinyModel(t *testing.T) engine.Options {
	t.Helper()
	return engine.Options{Model: modeltest.Write(t, "llama", modeltest.Options{}), MaxModelLen: 256, MaxNumSeqs: 8}
}

// withDraft adds a draft that is right most of the time.
func withDraft(t *testing.T, o engine.Options, tokens int) engine.Options {
	t.Helper()
	draft := modeltest.WriteDraft(t, "llama", modeltest.Options{})
	o.Speculation = engine.Speculation{Model: draft, Tokens: tokens, Policy: "fixed"}
	return o
}

func newSite(t *testing.T, options engine.Options, apiOptions server.Options) site {
	t.Helper()
	s := unstartedSite(t, options, apiOptions)
	s.Start()
	return s
}

func unstartedSite(t *testing.T, options engine.Options, apiOptions server.Options) site {
	t.Helper()
	options.Device = modeltest.DeviceName()
	e, err := engine.Open(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	s := site{httptest.NewUnstartedServer(server.New(e, apiOptions)), e}
	t.Cleanup(func() {
		if err := e.Close(); err != nil {
			t.Error(err)
		}
		s.Close()
	})
	return s
}

// encode leaves a string as it is, for bodies that json.Marshal cannot make.
func encode(t *testing.T, body any) string {
	t.Helper()
	if text, ok := body.(string); ok {
		return text
	}
	data, err := json.Marshal(body)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func decode[T any](t *testing.T, data string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(data), &value); err != nil {
		t.Fatalf("%v in %q", err, data)
	}
	return value
}

// response has its body open until the test ends.
type response struct {
	status int
	header http.Header
	body   io.ReadCloser
}

// send takes headers as names and values in turn.
func (s site) send(t *testing.T, method, path string, body any, headers ...string) response {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, s.URL+path, strings.NewReader(encode(t, body)))
	if err != nil {
		t.Fatal(err)
	}
	for header := range slices.Chunk(headers, 2) {
		request.Header.Set(header[0], header[1])
	}
	request.Host = request.Header.Get("Host")
	r, err := s.Client().Do(request)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.Body.Close() })
	return response{r.StatusCode, r.Header, r.Body}
}

// text reads a response that must have this status and content type.
func (r response) text(t *testing.T, status int, contentType string) string {
	t.Helper()
	data, err := io.ReadAll(r.body)
	if err != nil {
		t.Fatal(err)
	}
	if got := r.header.Get("Content-Type"); r.status != status || !strings.HasPrefix(got, contentType) {
		t.Fatalf("got %d as %q, want %d as %q: %.300s", r.status, got, status, contentType, data)
	}
	return string(data)
}

func (r response) reply(t *testing.T, status int) reply {
	t.Helper()
	return decode[reply](t, r.text(t, status, "application/json"))
}

// chunks reads a stream that must hold nothing but data events, and end in [DONE].
func (r response) chunks(t *testing.T) []reply {
	t.Helper()
	events, done := strings.CutSuffix(r.text(t, http.StatusOK, "text/event-stream"), "\n\ndata: [DONE]\n\n")
	if !done {
		t.Fatalf("the stream does not end in [DONE]: %q", events[max(0, len(events)-300):])
	}
	var chunks []reply
	for event := range strings.SplitSeq(events, "\n\n") {
		data, ok := strings.CutPrefix(event, "data: ")
		if !ok {
			t.Fatalf("not a data event: %q", event)
		}
		chunks = append(chunks, decode[reply](t, data))
	}
	return chunks
}

func (s site) post(t *testing.T, path string, body any) response {
	t.Helper()
	return s.send(t, http.MethodPost, path, body)
}

func (s site) whole(t *testing.T, path string, body fields) outcome {
	t.Helper()
	return join(s.post(t, path, with(body, fields{"return_token_ids": true})).reply(t, http.StatusOK))
}

func (s site) streamed(t *testing.T, path string, body fields) outcome {
	t.Helper()
	body = with(body, fields{"return_token_ids": true, "stream": true, "stream_options": fields{"include_usage": true}})
	return join(s.post(t, path, body).chunks(t)...)
}

// metrics returns each series of /metrics, summed over its labels.
func (s site) metrics(t *testing.T) map[string]float64 {
	t.Helper()
	text := s.send(t, http.MethodGet, "/metrics", "").text(t, http.StatusOK, "text/plain")
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	sums := map[string]float64{}
	for name, family := range families {
		for _, m := range family.GetMetric() {
			sums[name] += m.GetCounter().GetValue() + m.GetGauge().GetValue() + m.GetHistogram().GetSampleSum()
		}
	}
	return sums
}

// await polls the engine's statistics. Its limit is there to end a hang, not to time anything.
func (s site) await(t *testing.T, what string, holds func(engine.Stats) bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(s.engine.Stats()); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting until %s: %+v", what, s.engine.Stats())
		}
	}
}
