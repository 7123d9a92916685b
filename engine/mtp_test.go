package engine

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"hunch/internal/model/modeltest"
)

// scripts/mtp_reference.py computed the drafts.
func TestMTPDraftsEqualTheirMakers(t *testing.T) {
	const requests = 6
	for i, name := range []string{"qwen3_5", "qwen3_5-fp8-blocks", "qwen3_5-moe", "qwen3-next-awq"} {
		m := readJSON[makers](t, "../testdata/mtp/"+name+".json")
		for j, c := range circumstances {
			if i > 0 && j > 0 {
				break
			}
			// A state is saved some tokens before a prompt ends: here after one block.
			if c.name == "after prefix hits" {
				c.happened = func(s Stats) bool { return s.PrefixHits == (requests-1)*16 }
			}
			t.Run(name+" "+c.name, func(t *testing.T) {
				o, spy := recurrentModel(t, name, modeltest.Options{}), m.eavesdrop(requests)
				o = o.drafting("mtp", makersDrafts)
				o.BlockSize = 16
				if c.set(&o); o.NumBlocks > 0 {
					o.NumBlocks += 2 * stateBlocks(t, o)
				}
				// The reference keeps activations wide, where Hopper would round those of an FP8 checkpoint.
				e := mustOpen(t, o, poison, new(fp8Card).wrap, spy.wrap)
				m.compare(t, "mtp", spy, c.send(t, e, m.requests(requests)...))
				if s := e.Stats(); c.happened != nil && !c.happened(s) {
					t.Errorf("that did not happen: %+v", s)
				}
			})
		}
	}
}

// stateBlocks is the number that a sequence's state takes, and 0 without recurrent layers.
func stateBlocks(t testing.TB, o Options) int {
	t.Helper()
	o.Device, o.NumBlocks = "cpu", 0
	plan := must(PlanMemory(t.Context(), o, PlanOptions{}))(t)
	return int(plan.SequenceState / (plan.Cache / int64(plan.NumBlocks)))
}

func TestAQuantisedMTPLayerStillDrafts(t *testing.T) {
	for _, tied := range []bool{false, true} {
		o := recurrentModel(t, "qwen3_5", modeltest.Options{Shape: object{"tie_word_embeddings": tied}})
		o, requests := o.drafting("mtp", 2), fewTokens(mixed(8, 40))
		want := generate(t, mustOpen(t, o), requests...)
		o.Speculation.Quantization = "int4"
		got := generate(t, mustOpen(t, o, poison), requests...)
		newJudge(t, o).requireEqual(t, requests, got, want)
		if a, b := total(got), total(want); 10*a.AcceptedTokens < 8*b.AcceptedTokens {
			t.Errorf("in int4 it used %+v, and as it is %+v", a, b)
		}
	}
}

func without(prefix string) modeltest.Options {
	return modeltest.Options{Edit: func(all map[string]modeltest.Tensor) {
		maps.DeleteFunc(all, func(name string, _ modeltest.Tensor) bool { return strings.HasPrefix(name, prefix) })
	}}
}

func TestMTPIsRefusedWhereThereIsNone(t *testing.T) {
	revised := tinyRecurrent(t)
	revised.Speculation.Revision = "v2"
	for want, o := range map[string]Options{
		"stripped of its MTP layer, the tensors mtp.*": recurrentModel(t, "qwen3_5", without("mtp.")),
		"lacks tensor mtp.fc.weight":                   recurrentModel(t, "qwen3_5", without("mtp.fc")),
		`model_type "llama" has no MTP layer`:          tiny(t),
		"--speculative-revision":                       revised,
	} {
		_, err := tryOpen(t, o.drafting("mtp", 2))
		requireError(t, err, "mtp", want)
	}
}

func TestStartUpNamesADrafterThatIsNotInUse(t *testing.T) {
	whole := tinyRecurrent(t)
	for _, c := range []struct {
		options Options
		said    bool
	}{
		{whole, true}, {whole.drafting("ngram", 2), true}, {whole.drafting("mtp", 2), false},
		{recurrentModel(t, "qwen3_5", without("mtp.")), false},
	} {
		var log bytes.Buffer
		c.options.Logger = zerolog.New(&log)
		if mustOpen(t, c.options); strings.Contains(log.String(), "give --speculative-model mtp") != c.said {
			t.Errorf("with %+v the log is %s", c.options.Speculation, &log)
		}
	}
}

// An output that ends inside an accepted run leaves a state ahead of its text, which no later prompt may find.
func TestMTPEndsOutputsAsWithoutIt(t *testing.T) {
	for _, cache := range []string{"auto", "fp8"} {
		o := tinyRecurrent(t)
		o.MaxModelLen, o.BlockSize, o.KVCacheDType = 80, 16, cache
		requests := fewTokens(each(24, func(i int) Request {
			r := greedy(randomPrompt(0, o.MaxModelLen-1-i), 0)
			if i >= 12 {
				r.StopTokens, r.MinTokens = []int32{41, 42}, i-12
			}
			return r
		}))
		e := mustOpen(t, o.drafting("mtp", 8), poison)
		o.NoPrefixCaching = true
		plain := mustOpen(t, o)
		try := func() []Delta {
			got := generate(t, e, requests...)
			newJudge(t, o).requireEqual(t, requests, got, generate(t, plain, requests...))
			requireAccepted(t, got...)
			return got
		}
		for i, output := range try() {
			text := slices.Concat(requests[i].Prompt, output.Tokens)
			requests[i].Prompt, requests[i].MinTokens = text[:min(len(text), o.MaxModelLen-4)], 0
		}
		if used := total(try()); used.CachedTokens == 0 {
			t.Errorf("the second turns used %+v", used)
		}
	}
}
