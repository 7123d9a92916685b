package metrics

import (
	"context"
	"math"
	"time"

	"github.com/rs/zerolog"

	"hunch/engine"
)

// Log writes a line of throughput and acceptance for each interval in which the source took a step, until ctx ends.
func Log(ctx context.Context, source Source, logger zerolog.Logger, interval time.Duration) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	before, since := source.Stats(), time.Now()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		after, now := source.Stats(), time.Now()
		if after.Steps != before.Steps {
			logInterval(logger, source.Info(), before, after, now.Sub(since).Seconds())
		}
		before, since = after, now
	}
}

func logInterval(logger zerolog.Logger, info engine.Info, before, after engine.Stats, seconds float64) {
	line := logger.Info().
		Float64("prompt_tokens_per_s", rounded(float64(after.PromptTokens-before.PromptTokens)/seconds)).
		Float64("output_tokens_per_s", rounded(float64(after.GenerationTokens-before.GenerationTokens)/seconds)).
		Int("running", after.Running).
		Int("waiting", after.Waiting).
		Float64("cache_usage", rounded(after.CacheUsage))

	drafted := engine.SpeculationStats{
		Drafts:         after.Speculation.Drafts - before.Speculation.Drafts,
		DraftTokens:    after.Speculation.DraftTokens - before.Speculation.DraftTokens,
		AcceptedTokens: after.Speculation.AcceptedTokens - before.Speculation.AcceptedTokens,
		RejectedDrafts: after.Speculation.RejectedDrafts - before.Speculation.RejectedDrafts,
	}
	// "Acceptance" has two meanings in common use, so each key says which it is.
	if drafted.DraftTokens > 0 {
		line.Float64("acceptance_length", rounded(drafted.AcceptanceLength())).
			Float64("acceptance_per_token", rounded(drafted.AcceptanceRate())).
			Float64("accepted_share_of_drafted", rounded(float64(drafted.AcceptedTokens)/float64(drafted.DraftTokens)))
	}
	if info.DummyWeights {
		line.Bool("dummy_weights", true)
	}
	if info.SyntheticAcceptance != nil {
		line.Float64("synthetic_acceptance", *info.SyntheticAcceptance)
	}
	line.Msg("throughput")
}

func rounded(x float64) float64 { return math.Round(x*100) / 100 }
