package server_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"hunch/engine"
	"hunch/server"
)

func (s site) awaitAborted(t *testing.T, requests uint64) {
	t.Helper()
	s.await(t, "every request is aborted and the cache is free", func(stats engine.Stats) bool {
		return stats.Finished == engine.FinishedStats{Abort: requests} &&
			stats.Running+stats.Waiting == 0 && stats.CacheUsage == 0
	})
}

func TestClientLeaves(t *testing.T) {
	for _, stream := range []bool{true, false} {
		t.Run(fmt.Sprint("stream=", stream), func(t *testing.T) {
			s := newSite(t, longModel(t, 1), server.Options{})
			request := with(endless, fields{"stream": stream})

			reading := s.begin(t, with(request, fields{"prompt": make([]int, longContext-1), "max_tokens": 1}))
			s.await(t, "the prompt is being read", func(stats engine.Stats) bool { return stats.CacheUsage > 0 })
			reading.Close()
			s.awaitAborted(t, 1)

			decoding := s.begin(t, request)
			s.await(t, "tokens are being drawn", func(stats engine.Stats) bool { return stats.GenerationTokens > 1 })
			queued := s.begin(t, request)
			s.await(t, "a request is queued", func(stats engine.Stats) bool { return stats.Waiting == 1 })
			queued.Close()
			s.await(t, "the queue is empty", func(stats engine.Stats) bool { return stats.Waiting == 0 })
			expect(t, "running", s.engine.Stats().Running, 1)
			decoding.Close()
			s.awaitAborted(t, 3)
		})
	}
}

// stall begins an endless stream that nobody reads. Its chunks are made large, so that they soon fill the socket.
func stall(t *testing.T, timeout time.Duration) site {
	t.Helper()
	names := []string{strings.Repeat("m", 1<<20)}
	s := newSite(t, longModel(t, 2), server.Options{ModelNames: names, ClientTimeout: timeout})
	s.begin(t, endless)
	return s
}

func TestClientThatStopsReadingHoldsUpNobody(t *testing.T) {
	s := stall(t, time.Hour)
	s.await(t, "far more is drawn than a socket holds", func(stats engine.Stats) bool {
		return stats.GenerationTokens > 500
	})
	expect(t, "another request's tokens", len(s.whole(t, completions, greedy).Tokens), 24)
	expect(t, "running", s.engine.Stats().Running, 1)
}

func TestClientThatStopsReadingIsDropped(t *testing.T) {
	stall(t, 500*time.Millisecond).awaitAborted(t, 1)
}

// timedWriter notes the most bytes that were written under one deadline, and any that had none.
type timedWriter struct {
	*httptest.ResponseRecorder
	deadline             time.Time
	since, most, untimed int
}

func (w *timedWriter) SetWriteDeadline(deadline time.Time) error {
	w.deadline, w.since = deadline, 0
	return nil
}

func (w *timedWriter) Write(data []byte) (int, error) {
	if w.deadline.IsZero() {
		w.untimed += len(data)
	}
	w.since += len(data)
	w.most = max(w.most, w.since)
	return w.ResponseRecorder.Write(data)
}

func TestTheTimeoutIsForEachPartOfAReply(t *testing.T) {
	options := server.Options{ModelNames: []string{strings.Repeat("m", 1<<20)}}
	handler := server.New(newSite(t, tinyModel(t), server.Options{}).engine, options)
	body := encode(t, fields{"prompt": make([]int, 200), "n": 4, "prompt_logprobs": 20, "max_tokens": 1})
	w := &timedWriter{ResponseRecorder: httptest.NewRecorder()}
	handler.ServeHTTP(w, httptest.NewRequest(http.MethodPost, completions, strings.NewReader(body)))

	expect(t, "positions of the last choice", len(decode[reply](t, w.Body.String()).Choices[3].PromptLogprobs), 200)
	expect(t, "the most bytes under one deadline, and those under none", []int{w.most, w.untimed}, []int{64 << 10, 0})
}

func TestClientThatStopsSendingIsDropped(t *testing.T) {
	s := newSite(t, tinyModel(t), server.Options{ClientTimeout: 500 * time.Millisecond})
	responseOn(t, s.dial(t, `{"prompt":`, 100)).expectError(t, http.StatusRequestTimeout, "", "500ms")
}

func TestTimeInTheQueueIsNotTheClients(t *testing.T) {
	const timeout = 500 * time.Millisecond
	for protocol, start := range protocols {
		s := startSite(t, longModel(t, 1), server.Options{ClientTimeout: timeout}, start)
		ctx, cancel := context.WithCancel(t.Context())
		if _, err := s.engine.Generate(ctx, engine.Request{Prompt: []int32{1}, IgnoreEOS: true}); err != nil {
			t.Fatal(err)
		}
		queued := s.post(t, completions, with(greedy, fields{"stream": true}))
		time.Sleep(timeout * 3 / 2)
		cancel()
		expect(t, "finish over "+protocol, join(queued.chunks(t)...).Finish, "length")
	}
}

func TestClosedEngine(t *testing.T) {
	s := newSite(t, longModel(t, 1), server.Options{})
	open := s.post(t, completions, endless)
	if err := s.engine.Close(); err != nil {
		t.Fatal(err)
	}
	chunks := open.chunks(t)
	chunks[len(chunks)-1].expectError(t, http.StatusServiceUnavailable, "", "shutting down")
	s.post(t, completions, endless).expectError(t, http.StatusServiceUnavailable, "", "shutting down")
	s.send(t, http.MethodGet, "/health", "").expectError(t, http.StatusServiceUnavailable, "")
}
