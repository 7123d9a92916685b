package server_test

import (
	"net/http"
	"strings"
	"testing"

	"hunch/server"
)

// With drafts of 3 that are always right, the steps give: 1 | 2 3 4 5 | 6 and the end token, within a draft of three.
// That draft counts up to 6, and the end token as the model's own.
var (
	sixWords = []string{"ONE ", "TWO ", "THREE ", "FOUR ", "FIVE ", "SIX "}
	recite   = fields{"prompt": "\n", "temperature": 0, "max_tokens": 100}
)

func TestReturnSteps(t *testing.T) {
	s := newSite(t, ownDraft(parrot(t, sixWords...), 3), server.Options{})
	want := []fields{
		{"drafted": 0.0, "accepted": 0.0, "draft_text": "", "own_text": "ONE "},
		{"drafted": 3.0, "accepted": 3.0, "draft_text": "TWO THREE FOUR ", "own_text": "FIVE "},
		{"drafted": 1.0, "accepted": 1.0, "draft_text": "SIX ", "own_text": ""},
	}
	request := with(recite, fields{"return_steps": true})
	expect(t, "whole", s.whole(t, completions, request).Steps, want)
	expect(t, "streamed", s.streamed(t, completions, request).Steps, want)
	expect(t, "unasked", s.whole(t, completions, recite).Steps, nil)
}

func TestRequestMetrics(t *testing.T) {
	// The draft forgets the fourth word: 1 | 2 3 4 | 5 6 and the end token.
	options := ownDraft(parrot(t, sixWords...), 3)
	options.Speculation.Model = forgetfulParrot(t, 3, sixWords...).Model
	summary := fields{
		"mean_acceptance_length": 3.0, "draft_acceptance_rate": 4.0 / 5,
		"acceptance_histogram": []any{0.0, 0.0, 2.0, 0.0},
		"num_spec_steps":       2.0, "num_accepted_draft_tokens": 4.0, "num_draft_tokens": 5.0, "num_spec_tokens": 3.0,
	}
	for detail, want := range map[server.MetricsDetail]fields{
		server.NoMetrics:      nil,
		server.SummaryMetrics: summary,
		server.DetailedMetrics: with(summary, fields{
			"per_step_accepted": []any{2.0, 2.0}, "per_step_drafted": []any{3.0, 2.0},
		}),
	} {
		s := newSite(t, options, server.Options{RequestMetrics: detail})
		streamed := with(recite, fields{"stream": true, "stream_options": fields{"include_usage": true}})
		chunks := s.post(t, completions, streamed).chunks(t)
		expect(t, "text", join(chunks...).Text, strings.Join(sixWords, ""))
		for _, r := range []reply{chunks[len(chunks)-1], s.post(t, completions, recite).reply(t, http.StatusOK)} {
			got := r.Metrics.Speculation
			for _, key := range []string{"propose_ms", "score_ms", "verify_ms"} {
				spent, _ := got[key].(float64)
				expect(t, key+" is counted", spent > 0, detail != server.NoMetrics)
				delete(got, key)
			}
			expect(t, "metrics", got, want)
		}
	}
}
