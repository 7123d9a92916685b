package engine

import (
	"errors"
	"math"
	"slices"
	"testing"

	"hunch/engine/internal/memory"
	"hunch/internal/device"
	"hunch/internal/model/modeltest"
)

func penalised(r Request) Request {
	r.RepetitionPenalty, r.PresencePenalty, r.FrequencyPenalty = new(1.3), 0.4, 0.3
	return r
}

// adjustedRequests has a request for each way of changing logits, and one that changes none.
func adjustedRequests() []Request {
	r := each(7, func(i int) Request { return greedy(randomPrompt(i, 6+5*i), 30) })
	r[0] = penalised(r[0])
	r[1].FrequencyPenalty, r[1].RepetitionPenalty = -0.3, new(0.8)
	r[2].LogitBias = map[int32]float64{7: 6, 8: 5, 9: -100}
	// The bias and the prompt name ids that are not allowed.
	r[3] = penalised(r[3])
	r[3].AllowedTokens, r[3].LogitBias = spell("abcdefa"), map[int32]float64{'z': 100, 'a': 1}
	r[4].StopTokens, r[4].MinTokens, r[4].LogitBias = []int32{11}, 17, map[int32]float64{11: 100}
	r[5].Seed, r[5].Temperature, r[5].PresencePenalty = new(int64(3)), new(1.0), 2
	return r
}

func TestAdjustedOutputFollowsTheDefinitions(t *testing.T) {
	o, requests := tiny(t), adjustedRequests()
	o.Speculation.LookupMin = 1
	reference, j := newOracle(t, o), newJudge(t, o)
	want := generate(t, mustOpen(t, o), requests...)
	for i, output := range want {
		for n, token := range output.Tokens {
			if gap := reference.shortfalls(requests[i], output.Tokens[:n], token)[0]; gap > max(nearTie(o), 1e-4) {
				t.Fatalf("token %d of request %d is %v short of the best", n, i, gap)
			}
		}
	}
	if len(want[4].Tokens) != 18 {
		t.Errorf("with 17 tokens at least, the output is %v", want[4].Tokens)
	}
	try := func(t *testing.T, proposer string) {
		for _, length := range []int{1, 6} {
			e := mustOpen(t, o.drafting(proposer, length))
			got := generate(t, e, requests...)
			j.requireEqual(t, requests, got, want)
			requireAccepted(t, got...)
			// The draft model is under the same adjustments.
			if s := e.Stats().Speculation; proposer == o.Model && exact && s.RejectedDrafts > 0 {
				t.Errorf("the target as its own draft: %+v", s)
			}
		}
	}
	try(t, "ngram")
	try(t, o.Model)
	eachDrafter(t, try)
}

func TestABannedWordOfACycleNeverAppears(t *testing.T) {
	e := mustOpen(t, Options{Model: cycles(t, modeltest.Options{})}.drafting("ngram", 4))
	r := recite(phrase, 40)
	r.LogitBias = map[int32]float64{'4': -100, '5': 1}
	got := generate(t, e, r)[0]
	requireOutput(t, got, recital("1235", 40), recital("1235", 40), FinishLength)
	requireAccepted(t, got)
}

func TestTheCheckpointsRepetitionPenaltyIsTheDefault(t *testing.T) {
	o := tiny(t)
	modeltest.WriteJSON(t, o.Model, "generation_config.json", map[string]any{"repetition_penalty": 3})
	o.Device = "cpu"
	requests := slices.Repeat([]Request{greedy(randomPrompt(0, 100), 30)}, 3)
	requests[1].RepetitionPenalty, requests[2].RepetitionPenalty = new(3.0), new(1.0)
	got := generate(t, mustOpen(t, o), requests...)
	if !slices.Equal(got[0].Tokens, got[1].Tokens) || slices.Equal(got[0].Tokens, got[2].Tokens) {
		t.Errorf("the outputs are %+v", got)
	}
}

// requireLogprobs checks the positions of a text from the given one on.
func requireLogprobs(t *testing.T, reference *oracle, text []int32, from, top int, got []Logprobs) {
	t.Helper()
	if len(got) != len(text)-from {
		t.Fatalf("%d log-probabilities for %d tokens", len(got), len(text)-from)
	}
	tolerance := 1e-4
	if !exact {
		tolerance = nearTie(Options{})
	}
	for i, p := range got {
		logits, sum := reference.after(text[:from+i]), 0.0
		for _, logit := range logits {
			sum += math.Exp(float64(logit))
		}
		sorted := slices.Sorted(slices.Values(logits))
		near := func(logprob float64, logit float32) bool {
			return math.Abs(logprob-float64(logit)+math.Log(sum)) <= tolerance
		}
		right := p.Token == text[from+i] && len(p.Top) == top &&
			near(p.Logprob, logits[p.Token]) && near(p.Logprob, sorted[len(sorted)-p.Rank])
		for n, other := range p.Top {
			right = right && near(other.Logprob, logits[other.Token]) && near(other.Logprob, sorted[len(sorted)-1-n])
		}
		if !right {
			t.Fatalf("position %d, with token %d, has %+v", from+i, text[from+i], p)
		}
	}
}

func TestLogprobsAreTheTargetsOwn(t *testing.T) {
	base, requests := tiny(t), adjustedRequests()
	base.Speculation.LookupMin = 1
	requests[6].Temperature = new(1.0) // verified by rejection
	for i := range requests {
		requests[i].Logprobs, requests[i].PromptLogprobs = new(i%3*2), new(i%2*3)
		requests[i].MaxTokens = 20
	}
	requests[1].Logprobs, requests[2].PromptLogprobs = nil, nil
	cramped := base.drafting(tinyDraft(t), 3)
	cramped.MaxNumBatchedTokens, cramped.BlockSize, cramped.NumBlocks = 9, 16, 6
	sliced := base.drafting("ngram", 3)
	sliced.MaxNumSeqs = 4
	requests[0].Prompt = randomPrompt(0, 2*memory.MinLogitRows+3)
	reference := newOracle(t, base)
	ample := base.drafting(tinyDraft(t), 4)
	for name, o := range map[string]Options{"ample": ample, "cramped": cramped, "sliced": sliced} {
		t.Run(name, func(t *testing.T) {
			e := mustOpen(t, o)
			// The second time, the prompts are in the prefix cache.
			generate(t, e, requests...)
			got := overcommit(t, e, requests...)
			if requireAccepted(t, got...); o.NumBlocks > 0 && e.Stats().Preemptions == 0 {
				t.Error("nobody was preempted")
			}
			for i, r := range requests {
				text := slices.Concat(r.Prompt, got[i].Tokens)
				if r.Logprobs == nil && got[i].Logprobs != nil ||
					r.PromptLogprobs == nil && got[i].PromptLogprobs != nil {
					t.Errorf("request %d got what it did not ask for: %+v", i, got[i])
				}
				if r.Logprobs != nil {
					requireLogprobs(t, reference, text, len(r.Prompt), *r.Logprobs, got[i].Logprobs)
				}
				if r.PromptLogprobs != nil {
					requireLogprobs(t, reference, r.Prompt, 1, *r.PromptLogprobs, got[i].PromptLogprobs)
				}
			}
		})
	}
}

func TestLogprobsEndWithTheOutput(t *testing.T) {
	e := mustOpen(t, Options{Model: cycles(t, modeltest.Options{})}.drafting("ngram", 8))
	for i, output := range generate(t, e, each(10, func(i int) Request {
		r := recite(alphabet, 40)
		r.Stop, r.Logprobs = []string{alphabet[i:][:2]}, new(0)
		return r
	})...) {
		if n := len(output.Logprobs); n != i+2 || output.Logprobs[n-1].Token != int32(alphabet[i+1]) {
			t.Errorf("request %d: %+v", i, output)
		}
	}
}

// spoiler makes the prompt's log-probabilities come out as they do for logits that are not finite.
type spoiler struct{ device.Device }

func (s spoiler) Rank(op device.Rank) {
	if s.Device.Rank(op); op.Rows[0].Top == 0 {
		s.Write(op.Out, 0, device.Bytes([]device.Ranked{{ID: device.Invalid}}))
	}
}

func TestNonFiniteLogitsInAPromptFailItsRequest(t *testing.T) {
	o := Options{Model: cycles(t, modeltest.Options{}), MaxNumBatchedTokens: 16}
	e := mustOpen(t, o, func(dev device.Device) device.Device { return spoiler{dev} })
	r := recite(phrase, 5)
	r.PromptLogprobs = new(0)
	if got, err := submit(t.Context(), t, e, r).Collect(); !errors.Is(err, errNonFinite) || len(got.Tokens) > 0 {
		t.Errorf("the request gave %+v and %v", got, err)
	}
	requireOutput(t, generate(t, e, recite(phrase, 5))[0], phrase, phrase, FinishLength)
}
