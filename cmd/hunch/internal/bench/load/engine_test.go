package load

import (
	"testing"

	"hunch/cmd/hunch/internal/bench/dataset"
	"hunch/engine"
	"hunch/internal/model/modeltest"
)

func TestOnlyRequestsOfOneRunAndLapShareAPrefix(t *testing.T) {
	e, err := OpenEngine(t.Context(), engine.Options{
		Model: modeltest.Write(t, "llama", modeltest.Options{}), Device: "cpu", MaxModelLen: 128, BlockSize: 32,
	}, false)
	if err != nil {
		t.Fatal(err)
	}
	defer e.Close()
	first := dataset.Request{IDs: make([]int32, 70), MaxTokens: 1}
	again := dataset.Request{IDs: first.IDs, MaxTokens: 1, Lap: 1}
	for _, c := range []struct {
		requests []dataset.Request
		hits     uint64
	}{{[]dataset.Request{first, again}, 0}, {[]dataset.Request{first}, 0}, {[]dataset.Request{first, first}, 64}} {
		f := e.Measure(t.Context(), Work{Requests: c.requests, Plan: AtOnce(0), Batch: 1})
		if hits := e.Stats().PrefixHits; hits != c.hits || f.Completed != len(c.requests) {
			t.Errorf("%d of %d requests completed with %d hits, want %d", f.Completed, len(c.requests), hits, c.hits)
		}
	}
}
