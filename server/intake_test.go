package server_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"hunch/server"
)

// padded returns a request to /tokenize of exactly this many bytes, which is whole only with its last.
func padded(bytes int) string {
	const request = `{"prompt":"Q"}`
	return strings.Repeat(" ", bytes-len(request)) + request
}

func TestBodiesAroundTheSizeOfEachLane(t *testing.T) {
	const limit = 5 << 20
	for protocol, start := range protocols {
		s := startSite(t, tinyModel(t), server.Options{MaxBodyBytes: limit}, start)
		for _, size := range []int{16 << 10, 256 << 10, 4 << 20, limit - 1} {
			for _, body := range []string{padded(size), padded(size + 1)} {
				what := fmt.Sprint(len(body), " bytes over ", protocol)
				expect(t, what, s.tokenize(t, body).Tokens, spell("Q"))
				expect(t, what+" with no length", s.tokenize(t, strings.NewReader(body)).Tokens, spell("Q"))
			}
		}
		for _, body := range []any{padded(limit + 1), strings.NewReader(padded(limit + 1))} {
			s.post(t, "/tokenize", body).expectError(t, http.StatusRequestEntityTooLarge, "", "--max-body-bytes")
		}
	}
}

// upload is a request to /tokenize that goes straight to a handler, so that no socket hides what has been read.
type upload struct {
	body  *io.PipeWriter
	begun chan struct{} // closed once the handler has read the first byte
	reply chan *httptest.ResponseRecorder
}

func startUpload(t *testing.T, handler http.Handler, size, httpVersion int) upload {
	source, body := io.Pipe()
	t.Cleanup(func() { body.Close() })
	request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/tokenize", source)
	request.ContentLength, request.ProtoMajor = int64(size), httpVersion
	u := upload{body, make(chan struct{}), make(chan *httptest.ResponseRecorder, 1)}
	go func() {
		reply := httptest.NewRecorder()
		handler.ServeHTTP(reply, request)
		u.reply <- reply
	}()
	go func() {
		if _, err := io.WriteString(body, " "); err == nil {
			close(u.begun)
		}
	}()
	return u
}

func (u upload) finish(t *testing.T, size int) (status int) {
	t.Helper()
	<-u.begun
	_, err := io.WriteString(u.body, padded(size-1))
	check(t, err)
	u.body.Close()
	return (<-u.reply).Code
}

func TestABodyWaitsOnlyForOthersOfItsSize(t *testing.T) {
	const large = server.DefaultMaxBodyBytes
	handler := server.New(newSite(t, tinyModel(t), server.Options{}).engine, server.Options{})
	first, second := startUpload(t, handler, large, 1), startUpload(t, handler, large, 1)
	<-first.begun
	<-second.begun

	refused := <-startUpload(t, handler, large, 2).reply
	expect(t, "a third over HTTP/2, which cannot wait", []any{refused.Code, refused.Header().Get("Retry-After")},
		[]any{http.StatusTooManyRequests, "1"})
	third := startUpload(t, handler, large, 1)
	for _, size := range []int{100, 100 << 10, 4 << 20} {
		expect(t, fmt.Sprint(size, " bytes"), startUpload(t, handler, size, 1).finish(t, size), http.StatusOK)
	}
	select {
	case <-third.begun:
		t.Error("a third large body is being read")
	case <-time.After(50 * time.Millisecond):
	}

	first.body.CloseWithError(io.ErrUnexpectedEOF)
	expect(t, "the third, once the first has failed", third.finish(t, large), http.StatusOK)
}

func TestLimitOfJSONValues(t *testing.T) {
	const limit = 200_000
	s := newSite(t, tinyModel(t), server.Options{})
	zeros := func(values int) string { return "[" + strings.Repeat("0,", values-2) + "0]" }
	withMetadata := func(values int) string { return `{"prompt":"Q","metadata":` + zeros(values) + `}` }
	s.post(t, completions, withMetadata(limit-1)).reply(t, http.StatusOK)
	s.post(t, completions, withMetadata(limit)).expectError(t, http.StatusBadRequest, "metadata", "200000 JSON values")

	// The limit comes before the zeros are found to be no messages or tools.
	for _, field := range []string{"messages", "tools"} {
		s.post(t, chats, fmt.Sprintf(`{%q:%s}`, field, zeros(limit+1))).
			expectError(t, http.StatusBadRequest, field, "JSON values")
	}
	call := fields{"function": fields{"name": "f", "arguments": `{"a":` + zeros(limit) + "}"}}
	s.post(t, chats, fields{"messages": []fields{{"role": "assistant", "tool_calls": []fields{call}}}}).
		expectError(t, http.StatusBadRequest, "messages[0].tool_calls[0].function.arguments", "JSON values")
	// Token ids do not count.
	s.post(t, completions, `{"truncate_prompt_tokens":1,"prompt":`+zeros(2*limit)+`}`).reply(t, http.StatusOK)
}

func TestTextFarOverTheContextIsNotCountedToItsEnd(t *testing.T) {
	s := newSite(t, tinyModel(t), server.Options{})
	long := strings.Repeat("Q ", 10_000)
	words := []string{"maximum context length is 256", "more than 512"}
	s.post(t, completions, fields{"prompt": long}).expectError(t, http.StatusBadRequest, "prompt", words...)
	s.post(t, chats, fields{"messages": userSays(long)}).expectError(t, http.StatusBadRequest, "messages", words...)
	s.post(t, completions, fields{"prompt": "Q", "prediction": fields{"type": "content", "content": long}}).
		expectError(t, http.StatusBadRequest, "prediction", words...)

	expect(t, "/tokenize, which counts all", s.tokenize(t, fields{"prompt": long}).Count, len(long))
	truncated := s.whole(t, completions, fields{"prompt": long + "Z", "truncate_prompt_tokens": 3})
	expect(t, "a truncated prompt", truncated.Prompt, spell("Q Z"))
}

// leaving is the context of a client that leaves when it has been asked about a thousand times.
type leaving struct {
	context.Context
	asked atomic.Int64
}

func (c *leaving) Err() error {
	if c.asked.Add(1) > 1000 {
		return context.Canceled
	}
	return nil
}

func TestRenderingAndTokenizingEndWithTheClient(t *testing.T) {
	handler := server.New(newSite(t, tinyModel(t), server.Options{}).engine, server.Options{})
	chat := slices.Repeat(userSays("Q"), 10_000)
	for _, body := range []fields{{"prompt": strings.Repeat("Q ", 10_000)}, {"messages": chat}} {
		ctx, reply := &leaving{Context: t.Context()}, httptest.NewRecorder()
		source := strings.NewReader(encode(t, body))
		handler.ServeHTTP(reply, httptest.NewRequestWithContext(ctx, http.MethodPost, "/tokenize", source))
		expect(t, "status", reply.Code, http.StatusServiceUnavailable)
		expect(t, "the work ended there", ctx.asked.Load() < 1010, true)
	}
}
