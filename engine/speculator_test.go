package engine

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"hunch/internal/model/modeltest"
)

// fewTokens narrows requests to three ids, so that any draft is often right.
func fewTokens(requests []Request) []Request {
	for i := range requests {
		requests[i].AllowedTokens, requests[i].Trace = []int32{40, 41, 42}, true
	}
	return requests
}

func TestASpeculatorKeepsTheOutput(t *testing.T) {
	o := tiny(t)
	requests := append(mixed(8, 30), fewTokens(mixed(8, 40))...)
	want, j := generate(t, mustOpen(t, o), requests...), newJudge(t, o)
	for _, c := range []struct {
		tied                 bool
		policy, quantization string
	}{{false, "fixed", ""}, {true, "fixed", "int4"}, {true, "adaptive", ""}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			drafting := o.drafting(modeltest.WriteSpeculator(t, c.tied, modeltest.Options{}), 5)
			drafting.Speculation.Policy, drafting.Speculation.Quantization = c.policy, c.quantization
			drafting.Speculation.NoLookup = true
			e := mustOpen(t, drafting, priced(cheapDraft))
			j.requireEqual(t, requests, generate(t, e, requests...), want)
			s := e.Stats().Speculation
			drafted := s.Model.AcceptedTokens > 0 && s.Model.RejectedDrafts > 0 && s.Lengths[modeltest.Stages] > 0
			if !drafted || s.Lengths[modeltest.Stages+1] > 0 {
				t.Errorf("want drafts of %d tokens, accepted and not: %+v", modeltest.Stages, s)
			}
		})
	}
}

// Only acceptance shows a wrong state, because verification repairs the text. From the right one this speculator drafts
// the latest token again, so the output says how many drafts each step must have accepted.
func TestASpeculatorGetsTheStateOfTheLastAcceptedToken(t *testing.T) {
	for name, blocks := range map[string]int{"ample pool": 0, "after preemption": 20} {
		t.Run(name, func(t *testing.T) {
			o := tiny(t).drafting(modeltest.WriteEchoSpeculator(t), modeltest.Stages)
			o.BlockSize, o.NumBlocks, o.MaxNumBatchedTokens = 16, blocks, 32
			e := mustOpen(t, o)
			var requests []Request
			for i := range 6 {
				requests = append(requests, greedy(randomPrompt(i, 9+11*i), 130))
			}
			steps, wrong := 0, 0
			for _, output := range overcommit(t, e, fewTokens(requests)...) {
				at := 0
				for _, step := range output.Steps {
					repeats := 0
					for repeats < step.Drafted && output.Tokens[at+repeats] == output.Tokens[at-1] {
						repeats++
					}
					if steps++; step.Accepted != repeats {
						wrong++
					}
					at += step.Tokens
				}
			}
			s := e.Stats()
			// Where sums are not exact, a near-tie can fall the other way.
			if exact && wrong > 0 || 50*wrong > steps {
				t.Errorf("%d of %d steps accepted other drafts than the text implies", wrong, steps)
			}
			m := s.Speculation.Model
			if m.AcceptedTokens < 50 || m.RejectedDrafts < 50 || (s.Preemptions > 0) != (blocks > 0) {
				t.Errorf("%d preemptions; %+v", s.Preemptions, m)
			}
		})
	}
}

func TestASpeculatorForAnotherModelIsRefused(t *testing.T) {
	o := Options{Model: modeltest.Write(t, "qwen2", modeltest.Options{})}
	_, err := tryOpen(t, o.drafting(modeltest.WriteSpeculator(t, false, modeltest.Options{}), 3))
	requireError(t, err, "--speculative-model", "emb_dim is 128", "hidden_size of --model is 256")
}

func TestADraftMayComeFromAnotherMaker(t *testing.T) {
	o := Options{Model: modeltest.Write(t, "llama-awq32", modeltest.Options{Padding: 8}), KVCacheDType: "fp8"}
	requests := append(mixed(4, 20), fewTokens(mixed(4, 20))...)
	want, j := generate(t, mustOpen(t, o), requests...), newJudge(t, o)
	for name, padding := range map[string]int{"opt": 0, "qwen2-gptq-v2": 64, "mistral": 3} {
		t.Run(name, func(t *testing.T) {
			draft := modeltest.Write(t, name, modeltest.Options{Padding: padding})
			path := filepath.Join(draft, "tokenizer.json")
			renamed := bytes.ReplaceAll(must(os.ReadFile(path))(t), []byte("|end|"), []byte("|stop|"))
			if err := os.WriteFile(path, renamed, 0o600); err != nil {
				t.Fatal(err)
			}
			got := generate(t, mustOpen(t, o.drafting(draft, 3)), requests...)
			j.requireEqual(t, requests, got, want)
			requireAccepted(t, got...)
		})
	}
}
