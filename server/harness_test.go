package server_test

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http/httptest"
	"reflect"
	"sync"
	"testing"
	"time"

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

var greedy = fields{"prompt": "Q", "temperature": 0, "max_tokens": 24, "ignore_eos": true}

func expect[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %#v\nwant %#v", what, got, want)
	}
}

// spell gives the tiny tokenizer's ids for text that has none of its merges, with ^ and $ for the special tokens.
func spell(text string) []int32 {
	ids := make([]int32, len(text))
	for i, b := range []byte(text) {
		ids[i] = int32(b)
		if special, ok := map[byte]int32{'^': modeltest.StartID, '$': modeltest.EndID}[b]; ok {
			ids[i] = special
		}
	}
	return ids
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// together runs a function on several goroutines, and waits for them.
func together(count int, run func(i int)) {
	var all sync.WaitGroup
	for i := range count {
		all.Go(func() { run(i) })
	}
	all.Wait()
}

// site is a real engine behind a real listener on loopback.
type site struct {
	caller
	engine *engine.Engine
}

// tinyModel has a context of 256 tokens.
func tinyModel(t testing.TB) engine.Options {
	t.Helper()
	return engine.Options{Model: modeltest.Write(t, "llama", modeltest.Options{}), MaxModelLen: 256, MaxNumSeqs: 8}
}

// longContext takes the tiny model minutes to fill, so a request for all of it ends only if something ends it.
const longContext = 100_000

var endless = with(greedy, fields{"max_tokens": longContext - 1, "stream": true})

func longModel(t testing.TB, sequences int) engine.Options {
	t.Helper()
	dir := modeltest.Write(t, "llama", modeltest.Options{Context: longContext})
	return engine.Options{Model: dir, MaxNumSeqs: sequences, MaxNumBatchedTokens: 16}
}

// withDraft adds a draft that is right most of the time.
func withDraft(t testing.TB, o engine.Options, tokens int) engine.Options {
	t.Helper()
	draft := modeltest.WriteDraft(t, "llama", modeltest.Options{})
	o.Speculation = engine.Speculation{Model: draft, Tokens: tokens, Policy: "fixed"}
	return o
}

func newSite(t testing.TB, options engine.Options, apiOptions server.Options) site {
	t.Helper()
	return startSite(t, options, apiOptions, (*httptest.Server).Start)
}

func startSite(t testing.TB, options engine.Options, apiOptions server.Options, start func(*httptest.Server)) site {
	t.Helper()
	options.Device = cmp.Or(options.Device, modeltest.DeviceName())
	if s := &options.Speculation; s.Model == "" {
		s.Policy = cmp.Or(s.Policy, "fixed") // timing the model would take longer than most tests
	}
	e, err := engine.Open(t.Context(), options)
	check(t, err)
	web := httptest.NewUnstartedServer(server.New(e, apiOptions))
	start(web)
	t.Cleanup(func() {
		if err := e.Close(); err != nil {
			t.Error(err)
		}
		web.Close()
	})
	return site{caller{web.URL, web.Client()}, e}
}

// overHTTP2 is a way for startSite to start.
func overHTTP2(web *httptest.Server) {
	web.EnableHTTP2 = true
	web.StartTLS()
}

var protocols = map[string]func(*httptest.Server){"HTTP/1.1": (*httptest.Server).StartTLS, "HTTP/2": overHTTP2}

// encode leaves a string as it is, for bodies that json.Marshal cannot make.
func encode(t testing.TB, body any) string {
	t.Helper()
	if text, ok := body.(string); ok {
		return text
	}
	data, err := json.Marshal(body)
	check(t, err)
	return string(data)
}

func decode[T any](t testing.TB, data string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(data), &value); err != nil {
		t.Fatalf("%v in %q", err, data)
	}
	return value
}

// await polls the engine's statistics. Its limit is there to end a hang, not to time anything.
func (s site) await(t testing.TB, what string, holds func(engine.Stats) bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(s.engine.Stats()); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting until %s: %+v", what, s.engine.Stats())
		}
	}
}
