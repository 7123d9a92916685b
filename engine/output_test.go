package engine

import (
	"fmt"
	"strings"
	"testing"

	"hunch/internal/model/modeltest"
)

// TestEndsOfOutputs holds every way of drafting to the same known outputs, with each event at every position of a run.
func TestEndsOfOutputs(t *testing.T) {
	o := Options{Model: cycles(t, modeltest.Options{}), MaxModelLen: 256}
	// This draft ends the alphabet early, and so proposes end tokens that the target rejects.
	draft := scripted(t, modeltest.Options{},
		cycle(phrase), spell("ABCDEFGHIJKL$"), spell("MNOPA"), spell(sentence), cycle(accented))
	engines := map[string]Options{"off": o}
	for _, length := range draftLengths() {
		engines[fmt.Sprint("lookup ", length)] = o.drafting("ngram", length)
		engines[fmt.Sprint("suffix ", length)] = o.drafting("suffix", length)
		engines[fmt.Sprint("draft ", length)] = o.drafting(draft, length)
	}
	for name, o := range engines {
		t.Run(name, func(t *testing.T) {
			e := mustOpen(t, o)
			for name, ending := range map[string]func(*testing.T, *Engine) []Delta{
				"max tokens":         endsAtMaxTokens,
				"context":            endsAtTheContext,
				"stop string":        endsAtAStopString,
				"end token":          endsAtAnEndToken,
				"rejected end token": outlivesARejectedEndToken,
				"half a stop string": flushesHalfAStopString,
				"min tokens":         outlastsMinTokens,
				"split character":    cutsACharacter,
			} {
				t.Run(name, func(t *testing.T) {
					if outputs := ending(t, e); o.Speculation.enabled() {
						requireAccepted(t, outputs...)
					}
				})
			}
		})
	}
}

func each(count int, request func(i int) Request) []Request {
	requests := make([]Request, count)
	for i := range requests {
		requests[i] = request(i)
	}
	return requests
}

func endsAtMaxTokens(t *testing.T, e *Engine) []Delta {
	outputs := generate(t, e, each(12, func(i int) Request { return recite(phrase, i+1) })...)
	for i, output := range outputs {
		requireOutput(t, output, recital(phrase, i+1), recital(phrase, i+1), FinishLength)
	}
	return outputs
}

func endsAtTheContext(t *testing.T, e *Engine) (outputs []Delta) {
	text := recital(phrase, 257)
	for length := 249; length <= 257; length++ {
		r := Request{Prompt: spell(text[:length]), Temperature: new(0.0)}
		if length >= 256 {
			requireRefusal(t, e, r, "prompt", "maximum context length", "256", fmt.Sprint(length))
			continue
		}
		output := generate(t, e, r)[0]
		requireOutput(t, output, text[length:256], text[length:256], FinishLength)
		outputs = append(outputs, output)
	}
	return outputs
}

func endsAtAStopString(t *testing.T, e *Engine) []Delta {
	requests := each(24, func(i int) Request {
		r := recite(alphabet, 40)
		r.Stop, r.IncludeStop = []string{"BCX", alphabet[i/2:][:3]}, i%2 == 1
		return r
	})
	outputs := generate(t, e, requests...)
	for i, output := range outputs {
		requireOutput(t, output, alphabet[:i/2+3], alphabet[:i/2+3*(i%2)], FinishStop)
	}
	return outputs
}

func endsAtAnEndToken(t *testing.T, e *Engine) []Delta {
	// The output begins ever closer to the end token.
	outputs := generate(t, e, each(len(sentence), func(i int) Request {
		r := recite(sentence, 40)
		r.Prompt = append(r.Prompt, spell(sentence[:i])...)
		return r
	})...)
	for i, output := range outputs {
		requireOutput(t, output, sentence[i:], strings.TrimSuffix(sentence[i:], "$"), FinishStop)
	}

	ignoring, keeping := recite(sentence, 20), recite(sentence, 14)
	own, last := recite(alphabet, 20), recite(sentence, 13)
	ignoring.IgnoreEOS, keeping.IgnoreEOS, keeping.KeepSpecialTokens = true, true, true
	own.StopTokens, own.IgnoreEOS = spell("ZG"), true
	more := generate(t, e, ignoring, keeping, own, last)
	requireOutput(t, more[0], recital(sentence, 20), "abcdefghijklabcdefg", FinishLength)
	requireOutput(t, more[1], recital(sentence, 14), "abcdefghijkl<|end|>a", FinishLength)
	requireOutput(t, more[2], "ABCDEFG", "ABCDEF", FinishStop)
	requireOutput(t, more[3], sentence, "abcdefghijkl", FinishStop)
	return outputs
}

func outlivesARejectedEndToken(t *testing.T, e *Engine) []Delta {
	outputs := generate(t, e, each(10, func(i int) Request {
		return Request{Prompt: spell("ABCDEFGHIJKL$" + alphabet[:i+1]), MaxTokens: 15 - i, Temperature: new(0.0)}
	})...)
	for i, output := range outputs {
		requireOutput(t, output, alphabet[i+1:], alphabet[i+1:], FinishLength)
	}
	if used := total(outputs); used.DraftTokens > 0 && used.AcceptedTokens == used.DraftTokens {
		t.Errorf("no end token was rejected: %+v", used)
	}
	return outputs
}

func flushesHalfAStopString(t *testing.T, e *Engine) []Delta {
	outputs := generate(t, e, each(12, func(i int) Request {
		r := recite(alphabet, i+2)
		r.Stop = []string{alphabet[i:][:4]}
		return r
	})...)
	for i, output := range outputs {
		requireOutput(t, output, alphabet[:i+2], alphabet[:i+2], FinishLength)
	}
	return outputs
}

func outlastsMinTokens(t *testing.T, e *Engine) []Delta {
	// "23" is complete after 3, 8 and 13 tokens.
	outputs := generate(t, e, each(12, func(i int) Request {
		r := recite(phrase, 40)
		r.Stop, r.MinTokens = []string{"23"}, i+1
		return r
	})...)
	for i, output := range outputs {
		end := 3 + 5*((i+3)/5)
		requireOutput(t, output, recital(phrase, end), recital(phrase, end-2), FinishStop)
	}
	// The end token is the thirteenth. Where it is banned, the bias picks what stands in for it.
	for minTokens, want := range map[int]string{12: sentence, 13: "abcdefghijkla" + sentence[1:]} {
		r := recite(sentence, 40)
		r.MinTokens, r.LogitBias = minTokens, map[int32]float64{'a': 1}
		requireOutput(t, generate(t, e, r)[0], want, strings.TrimSuffix(want, "$"), FinishStop)
	}
	return outputs
}

func cutsACharacter(t *testing.T, e *Engine) []Delta {
	outputs := generate(t, e, each(2*len(accented), func(i int) Request { return recite(accented, i+1) })...)
	for i, output := range outputs {
		bytes := recital(accented, i+1)
		requireOutput(t, output, bytes, strings.ToValidUTF8(bytes, "\uFFFD"), FinishLength)
	}
	return outputs
}

// The model is its own draft, so each draft of 8 passes whole, wherever in it the output ends.
func TestOnlyDeliveredTokensAreCounted(t *testing.T) {
	dir := cycles(t, modeltest.Options{})
	e := mustOpen(t, Options{Model: dir}.drafting(dir, 8))
	// The prefill gives one token, and a step up to nine. Each step's last is not counted as a draft.
	for length, accepted := range map[int]int{1: 0, 2: 0, 3: 1, 9: 7, 10: 8, 11: 8, 12: 9} {
		byToken, byString := recite(alphabet, 40), recite(alphabet, 40)
		byToken.StopTokens, byString.Stop = spell(alphabet[length-1:length]), []string{alphabet[length-1 : length]}
		byToken.Trace, byString.Trace = true, true
		for _, got := range generate(t, e, byToken, byString) {
			var sum Step
			for _, s := range got.Steps {
				sum.Tokens += s.Tokens
				sum.Drafted, sum.Accepted = sum.Drafted+s.Drafted, sum.Accepted+s.Accepted
			}
			u := got.Usage
			if u.CompletionTokens != length || u.DraftTokens != accepted || u.AcceptedTokens != accepted ||
				sum != (Step{Tokens: length, Drafted: accepted, Accepted: accepted}) {
				t.Errorf("%d tokens should count %d drafts: %+v", length, accepted, got)
			}
		}
	}
	if s := e.Stats().Speculation; s.AcceptanceRate() != 1 {
		t.Errorf("an end counted as a rejection: %+v", s)
	}
}

func TestEveryEndIDIsHonoured(t *testing.T) {
	// The tokenizer's configuration has a third one.
	dir := cycles(t, modeltest.Options{Config: map[string]any{"eos_token_id": 'D'}})
	modeltest.WriteJSON(t, dir, "generation_config.json", map[string]any{"eos_token_id": []int32{'3', 'Z'}})
	e := mustOpen(t, Options{Model: dir, Device: "cpu"})
	outputs := generate(t, e, recite(alphabet, 20), recite(phrase, 20), recite(sentence, 20))
	requireOutput(t, outputs[0], "ABCD", "ABC", FinishStop)
	requireOutput(t, outputs[1], "123", "12", FinishStop)
	requireOutput(t, outputs[2], sentence, "abcdefghijkl", FinishStop)
}

func TestStreamsHoldBackOnlyAPossibleStop(t *testing.T) {
	e, steps := openGated(t, Options{Model: cycles(t, modeltest.Options{})})
	r := recite(alphabet, 7)
	r.Stop = []string{"BCDX", "FGH"}
	stream := submit(t.Context(), t, e, r)
	for i, want := range []string{"A", "", "", "", "BCDE", "", "FG"} {
		steps.allow(1)
		if got := must(stream.Next())(t); got.Text != want || len(got.Tokens) != 1 {
			t.Errorf("delta %d is %+v, want the text %q", i, got, want)
		}
	}
}
