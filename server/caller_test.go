package server_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// caller sends requests to one server.
type caller struct {
	url    string
	client *http.Client
}

type response struct {
	status int
	header http.Header
	body   io.ReadCloser
}

// do takes headers as names and values in turn. The caller closes the response's body.
func (c caller) do(ctx context.Context, method, path string, body io.Reader, headers ...string) (response, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.url+path, body)
	if err != nil {
		return response{}, err
	}
	for header := range slices.Chunk(headers, 2) {
		request.Header.Set(header[0], header[1])
	}
	request.Host = request.Header.Get("Host")
	r, err := c.client.Do(request) //nolint:bodyclose // It is returned.
	if err != nil {
		return response{}, err
	}
	return response{r.StatusCode, r.Header, r.Body}, nil
}

// send is do for a request that must get a response, whose body stays open until the test ends. A body that is a
// reader is sent with no length.
func (c caller) send(t testing.TB, method, path string, body any, headers ...string) response {
	t.Helper()
	source, isReader := body.(io.Reader)
	if isReader {
		source = io.MultiReader(source)
	} else {
		source = strings.NewReader(encode(t, body))
	}
	r, err := c.do(t.Context(), method, path, source, headers...)
	check(t, err)
	t.Cleanup(func() { r.body.Close() })
	return r
}

// text reads a response that must have this status and content type.
func (r response) text(t testing.TB, status int, contentType string) string {
	t.Helper()
	data, err := io.ReadAll(r.body)
	check(t, err)
	if got := r.header.Get("Content-Type"); r.status != status || !strings.HasPrefix(got, contentType) {
		t.Fatalf("got %d as %q, want %d as %q: %.300s", r.status, got, status, contentType, data)
	}
	return string(data)
}

func (r response) reply(t testing.TB, status int) reply {
	t.Helper()
	return decode[reply](t, r.text(t, status, "application/json"))
}

// chunks reads a stream that must hold nothing but data events, and end in [DONE].
func (r response) chunks(t testing.TB) []reply {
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

func (c caller) post(t testing.TB, path string, body any) response {
	t.Helper()
	return c.send(t, http.MethodPost, path, body)
}

func (c caller) whole(t testing.TB, path string, body fields) outcome {
	t.Helper()
	return join(c.post(t, path, with(body, fields{"return_token_ids": true})).reply(t, http.StatusOK))
}

func (c caller) streamed(t testing.TB, path string, body fields) outcome {
	t.Helper()
	body = with(body, fields{"return_token_ids": true, "stream": true, "stream_options": fields{"include_usage": true}})
	return join(c.post(t, path, body).chunks(t)...)
}

// metrics returns each series of /metrics, summed over its labels.
func (c caller) metrics(t testing.TB) map[string]float64 {
	t.Helper()
	text := c.send(t, http.MethodGet, "/metrics", "").text(t, http.StatusOK, "text/plain")
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(text))
	check(t, err)
	sums := map[string]float64{}
	for name, family := range families {
		for _, m := range family.GetMetric() {
			sums[name] += m.GetCounter().GetValue() + m.GetGauge().GetValue() + m.GetHistogram().GetSampleSum()
		}
	}
	return sums
}

func (r response) expectError(t testing.TB, status int, param string, words ...string) {
	t.Helper()
	r.reply(t, status).expectError(t, status, param, words...)
}

func (r reply) expectError(t testing.TB, status int, param string, words ...string) {
	t.Helper()
	if r.Error == nil {
		t.Fatalf("no error in %+v", r)
	}
	if got := r.Error.Param; (got == nil) != (param == "") || got != nil && *got != param {
		t.Errorf("param is %s, want %q: %s", encode(t, got), param, r.Error.Message)
	}
	if r.Error.Code != status || !strings.HasSuffix(r.Error.Type, "Error") {
		t.Errorf("code %d and type %q for status %d", r.Error.Code, r.Error.Type, status)
	}
	for _, word := range words {
		if !strings.Contains(r.Error.Message, word) {
			t.Errorf("%q is not in the message %q", word, r.Error.Message)
		}
	}
}

// dial sends a completion whose body is declared to have length bytes, and reads nothing.
func (c caller) dial(t testing.TB, body string, length int) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(c.url, "http://"))
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	_, err = fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: test\r\nContent-Length: %d\r\n\r\n", completions, length)
	check(t, err)
	_, err = io.WriteString(conn, body)
	check(t, err)
	return conn
}

func (c caller) begin(t testing.TB, request fields) net.Conn {
	t.Helper()
	body := encode(t, request)
	return c.dial(t, body, len(body))
}

// responseOn waits for the response to what dial or begin sent.
func responseOn(t testing.TB, conn net.Conn) response {
	t.Helper()
	r, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // dial closes the connection.
	check(t, err)
	return response{r.StatusCode, r.Header, r.Body}
}

// slowly pauses before each read, and takes no more than some bytes in one.
type slowly struct {
	io.ReadCloser
	bytes int
	pause time.Duration
}

func (s slowly) Read(p []byte) (int, error) {
	time.Sleep(s.pause)
	return s.ReadCloser.Read(p[:min(len(p), s.bytes)])
}
