package server

import (
	"time"

	"hunch/engine"
)

// MetricsDetail is how much a reply says about its speculation.
type MetricsDetail int

// DetailedMetrics adds each step's counts to the summary.
const (
	NoMetrics MetricsDetail = iota
	SummaryMetrics
	DetailedMetrics
)

type requestMetrics struct {
	Speculation speculationMetrics `json:"speculative_decoding"`
}

// speculationMetrics has vLLM's keys, and the times beside them. Its steps are those that had a draft.
type speculationMetrics struct {
	AcceptanceLength float64 `json:"mean_acceptance_length"`
	// AcceptedShare is accepted over drafted tokens.
	AcceptedShare float64 `json:"draft_acceptance_rate"`
	// Histogram[n] counts the steps in which n tokens were accepted.
	Histogram       []int `json:"acceptance_histogram"`
	Steps           int   `json:"num_spec_steps"`
	Accepted        int   `json:"num_accepted_draft_tokens"`
	Drafted         int   `json:"num_draft_tokens"`
	LongestDraft    int   `json:"num_spec_tokens"`
	PerStepAccepted []int `json:"per_step_accepted,omitzero"`
	PerStepDrafted  []int `json:"per_step_drafted,omitzero"`

	// The times are of every step that gave the request a token, whole, although other requests shared it.
	Propose milliseconds `json:"propose_ms"`
	Score   milliseconds `json:"score_ms"`
	Verify  milliseconds `json:"verify_ms"`
}

type milliseconds time.Duration

func (m milliseconds) MarshalJSON() ([]byte, error) {
	return encode(float64(time.Duration(m).Microseconds()) / 1000), nil
}

// newRequestMetrics returns nil under NoMetrics.
func newRequestMetrics(detail MetricsDetail, longestDraft int) *requestMetrics {
	if detail == NoMetrics {
		return nil
	}
	m := speculationMetrics{AcceptanceLength: 1, Histogram: make([]int, longestDraft+1), LongestDraft: longestDraft}
	if detail == DetailedMetrics {
		m.PerStepAccepted, m.PerStepDrafted = []int{}, []int{}
	}
	return &requestMetrics{m}
}

func (m *speculationMetrics) add(step engine.Step) {
	m.Propose += milliseconds(step.Propose)
	m.Score += milliseconds(step.Score)
	m.Verify += milliseconds(step.Verify)
	if step.Drafted == 0 {
		return
	}
	m.Steps++
	m.Histogram[step.Accepted]++
	m.Accepted += step.Accepted
	m.Drafted += step.Drafted
	m.AcceptanceLength = 1 + float64(m.Accepted)/float64(m.Steps)
	m.AcceptedShare = float64(m.Accepted) / float64(m.Drafted)
	if m.PerStepAccepted != nil {
		m.PerStepAccepted = append(m.PerStepAccepted, step.Accepted)
		m.PerStepDrafted = append(m.PerStepDrafted, step.Drafted)
	}
}

// step shows a client which part of an output came from a draft.
type step struct {
	Drafted  int `json:"drafted"`
	Accepted int `json:"accepted"`
	// The step's tokens are spelt in two parts, each on its own: those that were drafted, and the model's after them.
	DraftText string `json:"draft_text"`
	OwnText   string `json:"own_text"`
}

func (g *generation) spellSteps(delta engine.Delta) (steps []step) {
	spell := func(tokens []int32) string {
		// The engine's own tokens fail only without a tokenizer, where no reply has text.
		options := engine.DecodeOptions{KeepSpecialTokens: g.job.KeepSpecialTokens, Continuation: true}
		text, _ := g.server.engine.Decode(tokens, options)
		return text
	}
	tokens := delta.Tokens
	for _, s := range delta.Steps {
		fromDraft := min(s.Accepted, s.Tokens)
		steps = append(steps, step{s.Drafted, s.Accepted, spell(tokens[:fromDraft]), spell(tokens[fromDraft:s.Tokens])})
		tokens = tokens[s.Tokens:]
	}
	return steps
}
