package site

import (
	"fmt"
	"net/http"
	"sync"
)

// gate lets requests through to the API between loading and draining. Before and after it answers 503, so that probes
// get a reply for as long as the process lives.
type gate struct {
	mu       sync.RWMutex
	api      http.Handler // nil while loading
	draining bool
	admitted sync.WaitGroup
}

// Open lets requests through to api.
func (g *gate) Open(api http.Handler) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.api = api
}

// Drain admits no more requests, and returns a channel that is closed when those that were admitted have ended.
func (g *gate) Drain() <-chan struct{} {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.draining = true
	drained := make(chan struct{})
	go func() {
		g.admitted.Wait()
		close(drained)
	}()
	return drained
}

func (g *gate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	g.mu.RLock()
	api, draining := g.api, g.draining
	if !draining {
		g.admitted.Add(1)
		defer g.admitted.Done()
	}
	g.mu.RUnlock()

	switch {
	case r.URL.Path == "/live":
		skipBody(w, r)
	case api == nil:
		unavailable(w, r, "the model is loading")
	case draining && r.URL.Path != "/metrics":
		unavailable(w, r, "the server is shutting down")
	default:
		api.ServeHTTP(w, r)
	}
}

// skipBody keeps net/http from waiting for a body that may never be sent.
func skipBody(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength != 0 {
		w.Header().Set("Connection", "close")
	}
}

func unavailable(w http.ResponseWriter, r *http.Request, why string) {
	skipBody(w, r)
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Retry-After", "5")
	w.WriteHeader(http.StatusServiceUnavailable)
	// With the outer type, Anthropic's clients read it as well as OpenAI's.
	const form = `{"type":"error","error":{"message":%q,"type":"ServiceUnavailableError","param":null,"code":503}}`
	fmt.Fprintf(w, form+"\n", why)
}
