package engine

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"hunch/engine/internal/memory"
	"hunch/internal/model/modeltest"
)

func TestBadOptionsNameTheirFlag(t *testing.T) {
	base := tiny(t)
	base.Device = "cpu"
	for flag, spoil := range map[string]func(*Options){
		"--model is missing":          func(o *Options) { o.Model = "" },
		"--device":                    func(o *Options) { o.Device = "tpu" },
		"--load-format":               func(o *Options) { o.LoadFormat = "gguf" },
		"--kv-cache-dtype":            func(o *Options) { o.KVCacheDType = "fp8_e5m2" },
		"--max-model-len is 1:":       func(o *Options) { o.MaxModelLen = 1 },
		"--max-model-len is 2049":     func(o *Options) { o.MaxModelLen = 2049 },
		"--max-num-seqs":              func(o *Options) { o.MaxNumSeqs = -1 },
		"--max-num-batched-tokens":    func(o *Options) { o.MaxNumBatchedTokens = math.MaxInt },
		"--gpu-memory-utilization":    func(o *Options) { o.GPUMemoryUtilization = math.NaN() },
		"--block-size":                func(o *Options) { o.BlockSize = 24 },
		"--num-gpu-blocks-override 2": func(o *Options) { o.NumBlocks, o.MaxModelLen = 2, 1000 },
		"--kv-cache-memory-bytes is":  func(o *Options) { o.CacheBytes = -1 },
		"--kv-cache-memory-bytes 9":   func(o *Options) { o.CacheBytes = 9 },
		"--generation-config":         func(o *Options) { o.GenerationConfig = t.TempDir() },
		"config: it must be a JSON":   func(o *Options) { o.GenerationOverrides = []byte(`{"top_k": "all"}`) },
		"config: top_p":               func(o *Options) { o.GenerationOverrides = []byte(`{"top_p": 2}`) },
		"config: repetition_penalty":  func(o *Options) { o.GenerationOverrides = []byte(`{"repetition_penalty": 0}`) },
		"config: max_new_tokens":      func(o *Options) { o.GenerationOverrides = []byte(`{"max_new_tokens": -1}`) },
		"kwargs: it must be a JSON":   func(o *Options) { o.ChatVariables = []byte(`[]`) },
		"kwargs: tools comes from":    func(o *Options) { o.ChatVariables = []byte(`{"tools": []}`) },
		"with --hf-overrides":         func(o *Options) { o.ConfigOverrides = []byte(`{"rope_theta": 0.5}`) },
		"--speculative-model":         func(o *Options) { o.Speculation.Model = t.TempDir() },
		"--speculative-policy":        func(o *Options) { o.Speculation.Policy = "lucky" },
		"--speculative-model-quant":   func(o *Options) { o.Speculation.Quantization = "int2" },
		"the only proposer":           func(o *Options) { o.Speculation = Speculation{Model: "ngram", NoLookup: true} },
		"--num-speculative-tokens":    func(o *Options) { *o = o.drafting("ngram", 65) },
		"--ngram-prompt-lookup-min":   func(o *Options) { o.Speculation.LookupMin, o.Speculation.LookupMax = 5, 4 },
		"--ngram-prompt-lookup-max":   func(o *Options) { o.Speculation.LookupMax = 65 },
		"--synthetic-acceptance is":   func(o *Options) { o.Speculation.SyntheticAcceptance = new(1.5) },
		"needs --load-format dummy":   func(o *Options) { o.Speculation.SyntheticAcceptance = new(0.5) },

		`--quantization "int8"`:        func(o *Options) { o.Quantization = "int8" },
		`--activation-dtype "int8"`:    func(o *Options) { o.ActivationDType = "int8" },
		"--activation-dtype fp8 needs": func(o *Options) { o.ActivationDType = "fp8" },
	} {
		o := base
		spoil(&o)
		_, err := tryOpen(t, o)
		requireError(t, err, flag)
	}
}

func TestADraftWithAnotherTokenizerIsRefused(t *testing.T) {
	o := tiny(t).drafting(tinyDraft(t), 3)
	o.Device = "cpu"
	path := filepath.Join(o.Speculation.Model, "tokenizer.json")
	swapped := strings.NewReplacer(`"X":88`, `"X":89`, `"Y":89`, `"Y":88`).Replace(string(must(os.ReadFile(path))(t)))
	if err := os.WriteFile(path, []byte(swapped), 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := tryOpen(t, o)
	requireError(t, err, "--speculative-model", "tokenizer is not that of --model")
}

// The shapes' folders hold no weights, so the refusal has to come before they are looked for.
func TestAModelThatDoesNotFitIsRefusedWithItsSizes(t *testing.T) {
	o := Options{Model: "../testdata/shapes/llama-3.3-70b-awq", SkipTokenizerInit: true, MaxModelLen: 32768}
	_, err := open(t.Context(), o, only(newCard(h100, 24<<30)))
	requireError(t, err, "does not fit", "weights 37.", "cache for 32768 tokens 10.00 GiB",
		"--gpu-memory-utilization 0.9")
}

func TestAGPUIsFilledToItsShareAndNoFurther(t *testing.T) {
	const total = 8 << 30
	for _, share := range []float64{0.5, 0.9} {
		o, card := shapes(t), newCard(h100, total)
		o.GPUMemoryUtilization = share
		e := must(open(t.Context(), o, only(card)))(t)
		if left := share*total - float64(card.allocated); left < 0 || left > 2*memory.MinGraphBytes {
			t.Errorf("%v of a share of %v is left", memory.Size(left), share)
		}
		if err := e.Close(); err != nil {
			t.Error(err)
		}
	}
}

func TestAContextThatWasNotAskedForShrinksToTheCache(t *testing.T) {
	e := mustOpen(t, Options{Model: cycles(t, modeltest.Options{}), BlockSize: 16, NumBlocks: 4})
	requireRefusal(t, e, recite(alphabet, 1), "prompt", "maximum context length is 64")
	requireOutput(t, generate(t, e, recite(phrase, 0))[0], recital(phrase, 24), recital(phrase, 24), FinishLength)
}
