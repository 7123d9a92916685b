package engine

import (
	"encoding/json"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"hunch/internal/model/modeltest"
)

func evaluated(t *testing.T) Options {
	o := tiny(t)
	o.Device, o.MaxModelLen, o.MaxNumBatchedTokens = modeltest.DeviceName(), 50, 32
	return o
}

func TestEvaluateEqualsTransformers(t *testing.T) {
	var want struct { // from scripts/model_reference.py
		Text                  string
		Tokens                int
		Perplexities          [2]float64
		Divergence, Agreement float64
	}
	if err := json.Unmarshal(must(os.ReadFile("../testdata/quality.json"))(t), &want); err != nil {
		t.Fatal(err)
	}
	o := evaluated(t)
	fp8 := o
	fp8.KVCacheDType, fp8.MaxNumBatchedTokens = "fp8", 20
	got := must(Evaluate(t.Context(), o, Evaluation{Text: want.Text, Against: &fp8}))(t)
	if got.Tokens != want.Tokens || got.Window != 50 {
		t.Fatalf("%+v, want %d tokens", got, want.Tokens)
	}
	// A difference in the last bit moves some FP8 codes, and with F16 activations many.
	for name, c := range map[string]struct{ got, want, exactly, otherwise float64 }{
		"perplexity":     {got.Perplexity, want.Perplexities[0], 1e-4, 2e-3},
		"FP8 perplexity": {got.Against.Perplexity, want.Perplexities[1], 2e-3, 1e-2},
		"divergence":     {got.Against.KLDivergence, want.Divergence, 0.03, 0.2},
		"agreement":      {got.Against.Top1Agreement, want.Agreement, 0.01, 0.06},
	} {
		if off := math.Abs(c.got/c.want - 1); !(off <= c.otherwise) || exact && off > c.exactly {
			t.Errorf("the %s is %v, want %v", name, c.got, c.want)
		}
	}

	alone := must(Evaluate(t.Context(), o, Evaluation{Text: want.Text + "MORE", MaxTokens: len(want.Text)}))(t)
	if got.Against = nil; alone != got {
		t.Errorf("without a comparison it is %+v, and with one %+v", alone, got)
	}
}

func TestFP8KeysAreWarnedOfAndCanBeLeftOut(t *testing.T) {
	text, divergences := strings.Repeat("THE QUICK BROWN FOX ", 10), map[string]float64{}
	for cache, warns := range map[string]bool{"fp8": true, "fp8_values": false} {
		var log strings.Builder
		o := evaluated(t)
		other := o
		other.KVCacheDType, other.Logger = cache, zerolog.New(&log)
		got := must(Evaluate(t.Context(), o, Evaluation{Text: text, Against: &other}))(t)
		divergences[cache] = got.Against.KLDivergence
		if strings.Contains(log.String(), "FP8 keys can cost") != warns {
			t.Errorf("%s logs %s", cache, &log)
		}
	}
	if values := divergences["fp8_values"]; !(values > 0 && values < divergences["fp8"]/2) {
		t.Errorf("the divergences from a 16-bit cache are %v", divergences)
	}
}

func TestEvaluateRefusesWhatItCannotScore(t *testing.T) {
	o := evaluated(t)
	shorter, unknown, skipping := o, o, o
	shorter.MaxModelLen, unknown.KVCacheDType, skipping.SkipTokenizerInit = 2, "int2", true
	for want, evaluation := range map[string]Evaluation{
		"no token to predict":         {Text: "A"},
		"other tokens or windows":     {Text: "ABCD", Against: &shorter},
		"--against: --kv-cache-dtype": {Text: "ABCD", Against: &unknown},
		"--skip-tokenizer-init":       {Text: "ABCD", Against: &skipping},
	} {
		_, err := Evaluate(t.Context(), o, evaluation)
		requireError(t, err, want)
	}
}
