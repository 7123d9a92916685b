package metrics

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"hunch/engine"
)

// named is a value with its label, which is also its key in the log.
type named[T any] struct {
	name  string
	value T
}

func proposers(s engine.SpeculationStats) []named[engine.ProposerStats] {
	return []named[engine.ProposerStats]{
		{"model", s.Model}, {"lookup", s.Lookup}, {"prediction", s.Prediction}, {"grammar", s.Grammar},
		{"suffix", s.Suffix},
	}
}

func reasons(u engine.UndraftedStats) []named[uint64] {
	return []named[uint64]{
		{"load", u.Load}, {"low_acceptance", u.LowAcceptance}, {"memory", u.Memory}, {"switch", u.Switch},
		{"no_match", u.NoMatch}, {"length", u.Length}, {"catch_up", u.CatchUp}, {"timing", u.Timing},
	}
}

func phases(t engine.StepTimes) []named[time.Duration] {
	return []named[time.Duration]{{"propose", t.Propose}, {"score", t.Score}, {"verify", t.Verify}}
}

// choices are what the policy decided, and why.
func (s scrape) choices(stats engine.SpeculationStats, enabled bool) {
	s.gauge("hunch_speculation_enabled", "1 if there is a proposer and it is switched on.", oneIf(enabled), nil)
	for length, count := range stats.Lengths {
		s.counter("hunch_draft_length_total", "Decode steps of requests, by the length of their draft.", count,
			prometheus.Labels{"length": strconv.Itoa(length)})
	}
	for _, reason := range reasons(stats.Undrafted) {
		s.counter("hunch_undrafted_total", "Decode steps of requests without a draft, by the reason.", reason.value,
			prometheus.Labels{"reason": reason.name})
	}
	for _, p := range proposers(stats) {
		const prefix = "hunch_proposer_"
		labels := prometheus.Labels{"proposer": p.name}
		s.counter(prefix+"drafts_total", "Drafts by proposer.", p.value.Drafts, labels)
		s.counter(prefix+"draft_tokens_total", "Drafted tokens by proposer.", p.value.DraftTokens, labels)
		s.counter(prefix+"accepted_tokens_total", "Accepted tokens by proposer.", p.value.AcceptedTokens, labels)
		s.counter(prefix+"rejected_drafts_total", "Drafts that ended in a rejection.", p.value.RejectedDrafts, labels)
	}
	s.counter("hunch_draft_catch_up_tokens_total", "Tokens that the draft model read to catch up with requests.",
		stats.CatchUpTokens, nil)
}

func (s scrape) times(times engine.StepTimes) {
	for _, phase := range phases(times) {
		s.send("hunch_step_seconds_total", "The device's time in steps, by phase.", prometheus.CounterValue,
			phase.value.Seconds(), prometheus.Labels{"phase": phase.name})
	}
	s.send("hunch_plain_seconds_total", "An estimate of the time that the same work would take without speculation.",
		prometheus.CounterValue, times.Plain.Seconds(), nil)
	s.gauge("hunch_estimated_gain", "Plain seconds over step seconds since start-up; 0 if unknown.",
		times.EstimatedGain(), nil)
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
