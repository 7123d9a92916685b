package openai

import (
	"encoding/json"
	"time"

	"hunch/engine"
	"hunch/server/internal/wire"
)

// speculation is a request's figures under vLLM's keys, and the times beside them. Its steps are those with a draft.
type speculation struct {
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
	return json.Marshal(float64(time.Duration(m).Microseconds()) / 1000)
}

// newSpeculation returns nil unless the server reports these figures.
func (d *Dialect) newSpeculation() *speculation {
	if !d.ReportSpeculation {
		return nil
	}
	longest := d.Info.SpeculativeTokens
	s := &speculation{AcceptanceLength: 1, Histogram: make([]int, longest+1), LongestDraft: longest}
	if d.ReportSteps {
		s.PerStepAccepted, s.PerStepDrafted = []int{}, []int{}
	}
	return s
}

// add does nothing to a nil s.
func (s *speculation) add(steps []engine.Step) {
	if s == nil {
		return
	}
	for _, step := range steps {
		s.Propose += milliseconds(step.Propose)
		s.Score += milliseconds(step.Score)
		s.Verify += milliseconds(step.Verify)
		if step.Drafted > 0 {
			s.addDraft(step)
		}
	}
}

func (s *speculation) addDraft(step engine.Step) {
	s.Steps++
	s.Histogram[step.Accepted]++
	s.Accepted += step.Accepted
	s.Drafted += step.Drafted
	s.AcceptanceLength = 1 + float64(s.Accepted)/float64(s.Steps)
	s.AcceptedShare = float64(s.Accepted) / float64(s.Drafted)
	if s.PerStepAccepted != nil {
		s.PerStepAccepted = append(s.PerStepAccepted, step.Accepted)
		s.PerStepDrafted = append(s.PerStepDrafted, step.Drafted)
	}
}

// steps shows a client which parts of an output came from drafts. A step's tokens are spelt in two parts, each on its
// own: those that were drafted, and the model's after them.
func (r *reply) steps(out *wire.Encoder, delta engine.Delta) {
	tokens := delta.Tokens
	spellNext := func(count int) string {
		// The engine's own tokens fail only without a tokenizer, where no reply has text.
		options := engine.DecodeOptions{KeepSpecialTokens: r.keepSpecialTokens, Continuation: true}
		text, _ := r.Engine.Decode(tokens[:count], options)
		tokens = tokens[count:]
		return text
	}
	wire.ListOf(out, delta.Steps, func(step engine.Step) {
		fromDraft := min(step.Accepted, step.Tokens)
		out.Object(func() {
			out.Name("drafted").Int(step.Drafted)
			out.Name("accepted").Int(step.Accepted)
			out.Name("draft_text").String(spellNext(fromDraft))
			out.Name("own_text").String(spellNext(step.Tokens - fromDraft))
		})
	})
}
