package metrics

import (
	"context"
	"math"
	"strconv"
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

	if info.SpeculativeModel != "" {
		logAcceptance(line, before.Speculation, after.Speculation)
		logChoices(line, before.Speculation, after.Speculation)
		logTimes(line, before.Time, after.Time)
	}
	if info.DummyWeights {
		line.Bool("dummy_weights", true)
	}
	if info.SyntheticAcceptance != nil {
		line.Float64("synthetic_acceptance", *info.SyntheticAcceptance)
	}
	line.Msg("throughput")
}

// logAcceptance says in each key which it means, because "acceptance" has two meanings in common use.
func logAcceptance(line *zerolog.Event, before, after engine.SpeculationStats) {
	all := engine.SpeculationStats{
		Drafts:         after.Drafts - before.Drafts,
		DraftTokens:    after.DraftTokens - before.DraftTokens,
		AcceptedTokens: after.AcceptedTokens - before.AcceptedTokens,
		RejectedDrafts: after.RejectedDrafts - before.RejectedDrafts,
	}
	if all.DraftTokens == 0 {
		return
	}
	line.Float64("acceptance_length", rounded(all.AcceptanceLength())).
		Float64("acceptance_per_token", rounded(all.AcceptanceRate())).
		Float64("accepted_share_of_drafted", rounded(float64(all.AcceptedTokens)/float64(all.DraftTokens)))

	earlier := proposers(before)
	for i, p := range proposers(after) {
		p.value.AcceptedTokens -= earlier[i].value.AcceptedTokens
		p.value.RejectedDrafts -= earlier[i].value.RejectedDrafts
		if p.value.Drafts != earlier[i].value.Drafts {
			line.Float64(p.name+"_acceptance_per_token", rounded(p.value.AcceptanceRate()))
		}
	}
}

// logChoices counts the decode steps of requests by their draft's length, and those without one by the reason.
func logChoices(line *zerolog.Event, before, after engine.SpeculationStats) {
	lengths := zerolog.Dict()
	for length, count := range after.Lengths {
		if count -= before.Lengths[length]; count > 0 {
			lengths.Uint64(strconv.Itoa(length), count)
		}
	}
	undrafted, earlier := zerolog.Dict(), reasons(before.Undrafted)
	for i, reason := range reasons(after.Undrafted) {
		if count := reason.value - earlier[i].value; count > 0 {
			undrafted.Uint64(reason.name, count)
		}
	}
	line.Dict("draft_lengths", lengths).Dict("undrafted", undrafted)
}

func logTimes(line *zerolog.Event, before, after engine.StepTimes) {
	spent := engine.StepTimes{
		Propose: after.Propose - before.Propose, Score: after.Score - before.Score,
		Verify: after.Verify - before.Verify, Plain: after.Plain - before.Plain,
	}
	for _, phase := range phases(spent) {
		line.Float64(phase.name+"_s", rounded(phase.value.Seconds()))
	}
	if gain := spent.EstimatedGain(); gain > 0 {
		line.Float64("estimated_gain", rounded(gain))
	}
}

func rounded(x float64) float64 { return math.Round(x*100) / 100 }
