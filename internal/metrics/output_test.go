package metrics_test

import (
	"fmt"
	"slices"
	"testing"

	"hunch/engine"
	"hunch/internal/metrics"
)

func TestWithheldTokensAreLeftOutButTheCounterNeverFalls(t *testing.T) {
	source := &script{snapshots: []engine.Stats{{}}}
	m := metrics.New(source, modelName)
	for _, c := range []struct{ drawn, withhold, want int }{{10, 2, 8}, {10, 3, 8}, {20, 0, 15}} {
		source.snapshots[0].GenerationTokens = uint64(c.drawn)
		m.Withhold(c.withhold)
		want := fmt.Sprint("vllm:generation_tokens_total ", c.want)
		if series, _ := scrape(t, m, false); !slices.Contains(series, want) {
			t.Errorf("after %+v there is no %q in %q", c, want, series)
		}
	}
}
