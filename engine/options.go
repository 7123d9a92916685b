package engine

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/rs/zerolog"

	"hunch/internal/device"
	"hunch/internal/model"
)

// What the zero values of [Options] and [Speculation] stand for.
const (
	DefaultMaxNumSeqs           = 256
	DefaultMaxNumBatchedTokens  = 2048
	DefaultGPUMemoryUtilization = 0.9
	DefaultSpeculativeTokens    = 5  // under the fixed policy
	DefaultAdaptiveTokens       = 16 // under the adaptive policy
	DefaultMaxLogprobs          = 20
	DefaultLookupMin            = 2
	DefaultSuffixTokens         = 1 << 20 // where the proposer is "suffix"
	DefaultLookupMax            = 4
)

// Memory grows with each of these, and no use repays more.
const (
	maxLogprobs          = 1024
	maxSpeculativeTokens = 64
	// maxSuffixTokens take 2 GiB.
	maxSuffixTokens = 1 << 26
	maxLookup       = 64
)

// Options configure an [Engine]. Only Model is required. Errors name a field by the flag of `hunch serve` that sets
// it.
type Options struct {
	// Model is a checkpoint's folder or its Hugging Face name.
	Model string
	// Revision is a branch, tag or commit of Model. The default is main.
	Revision string
	// DownloadDir replaces the Hugging Face cache folder that the environment names.
	DownloadDir string
	// Tokenizer is a checkpoint whose tokenizer and chat template replace Model's.
	Tokenizer string
	// TokenizerRevision is a branch, tag or commit of Tokenizer, or of Model if that is empty.
	TokenizerRevision string
	// ChatTemplate is a Jinja template that replaces the checkpoint's, as a file's path or as its own text.
	ChatTemplate string
	// ChatVariables is a JSON object of variables for the template, over which each of [Chat.Variables] wins.
	ChatVariables json.RawMessage
	// IgnoreGenerationConfig leaves out the sampling defaults of generation_config.json. Its end tokens still hold.
	IgnoreGenerationConfig bool
	// GenerationConfig is a folder whose generation_config.json replaces Model's, and GenerationOverrides a JSON object
	// of sampling defaults that win over any file's. A max_new_tokens in either also bounds requests that ask for more.
	GenerationConfig    string
	GenerationOverrides json.RawMessage
	// ConfigOverrides is a JSON object whose keys replace those of Model's config.json. A draft model keeps its own.
	ConfigOverrides json.RawMessage
	// Device is "auto" (the default), "cuda" or "cpu".
	Device string
	// TensorParallelSize is the number of ranks that the model is divided among. The default is 1. With CUDA, rank i
	// takes GPU i, and each but the first runs in a copy of this program that package engine takes over before main.
	// A draft model is on rank 0 alone.
	TensorParallelSize int
	// RanksShareGPU puts all ranks on the first GPU. It is far slower than one rank, and is for tests.
	RanksShareGPU bool
	// LoadFormat is "auto" (the default), "safetensors", or "dummy" for random weights.
	LoadFormat string
	// SkipTokenizerInit loads no tokenizer: requests take and give token ids only.
	SkipTokenizerInit bool

	// Quantization is empty, or "fp8" to round a 16-bit Model's layers to FP8 while loading them.
	Quantization string
	// ActivationDType is "auto" (the default), or "fp8" for FP8 arithmetic in the layers of a quantised Model and draft
	// model. That is faster for many tokens, and changes the output a little. Under "auto" only weights that are meant
	// for it get it, and only where it is faster.
	ActivationDType string
	// KVCacheDType is "auto" (the default) for 16 bits, "fp8" or "fp8_e4m3", or "fp8_values" for 16-bit keys with FP8
	// values.
	KVCacheDType string
	// MaxModelLen bounds a request's prompt and output together. The default is the model's own context, or as much of
	// it as the cache holds.
	MaxModelLen int
	// MaxNumSeqs bounds the requests that run at once. Others wait.
	MaxNumSeqs int
	// MaxNumBatchedTokens bounds the tokens of one step, drafts included. Longer prompts are read in chunks.
	MaxNumBatchedTokens int
	// GPUMemoryUtilization is the share of a GPU's memory that the process may use, in (0, 1].
	GPUMemoryUtilization float64
	// BlockSize is the number of the model's tokens in a cache block, a multiple of 16. The default wastes the least
	// memory.
	BlockSize int
	// NumBlocks overrides the number of cache blocks, which the model shares with its draft model.
	NumBlocks int
	// CacheBytes, if set, bounds the cache of each rank, which otherwise takes all that GPUMemoryUtilization leaves.
	CacheBytes int64
	// NoPrefixCaching keeps requests from using what others computed for the same beginning.
	NoPrefixCaching bool

	// MaxLogprobs bounds the alternatives that a request may ask for at each position. -1 is as many as can be.
	MaxLogprobs int
	// Seed, if set, makes the seeds that are given to requests without one repeat from run to run.
	Seed *int64
	// Deterministic makes the tokens and log-probabilities of a greedy or seeded request follow from that request
	// alone, bit for bit, for one build, kind of device, model, precision and number of ranks. It costs a GPU some
	// speed. The CPU always works so.
	Deterministic bool
	// Speculation drafts only the tokens that a format forces, unless its Model is set.
	Speculation Speculation

	// StepTimeout is how long a step may take before the engine fails. The default is a minute on a GPU, and an hour on
	// a CPU.
	StepTimeout time.Duration
	// OnStep, if set, is called in each step before its tokens are sent. The engine waits for it.
	OnStep func(StepReport)
	// Logger gets start-up and failure messages. The zero value discards them.
	Logger zerolog.Logger
	// Progress, if set, gets progress bars for downloads.
	Progress io.Writer
}

// Speculation configures how tokens are drafted. It never changes the distribution of the output, unless
// SyntheticAcceptance is set.
type Speculation struct {
	// Model is "ngram" or "[ngram]" for lookup in the prompt and output, "suffix" for that and lookup in earlier
	// replies, "mtp" for the drafter in the model's own checkpoint, or else the folder or name of a draft model, a head
	// such as EAGLE-3, or an MLP speculator.
	Model string
	// Revision is a branch, tag or commit of Model. The default is main.
	Revision string
	// Tokens is the most that are drafted for one request in one step.
	Tokens int
	// MaxModelLen is the length from which a request goes on without drafts. The default is the draft's own context.
	MaxModelLen int
	// Policy chooses the drafts. "adaptive" (the default) gives each request at each step the proposer and the length,
	// from 0 up, that make the engine fastest; beside a draft model it also uses lookup. "fixed" drafts the full length
	// with Model alone, wherever there is room. Without a Model, it applies to the tokens that a format forces.
	Policy string
	// RoomForFixed makes an engine with the adaptive policy reserve logits for as many drafts as the fixed one makes,
	// so that [Engine.Tune] can compare the two under any load. Otherwise a step has room for three drafts a request.
	RoomForFixed bool
	// LookupMin is the shortest match that lookup takes, and LookupMax the longest n-gram that it indexes. A match that
	// is found is followed back further than that.
	LookupMin, LookupMax int
	// SuffixTokens of the latest replies are remembered, at 32 bytes each, and drafted from wherever lookup is. They
	// are shared only by requests with the same [Request.Tenant] and [Request.CacheSalt]. The default is none, unless
	// Model is "suffix".
	SuffixTokens int
	// NoLookup leaves all drafts to the draft model.
	NoLookup bool
	// Quantization is empty, or "int4" to quantise the draft model's 16-bit matrices while loading it. In an AWQ
	// checkpoint that is only the head.
	Quantization string
	// DisableByBatchSize, if set, is the number of running requests from which nothing is drafted.
	DisableByBatchSize int
	// SyntheticAcceptance, if set, replaces the verdict on drafts: each is accepted with this probability until the
	// first rejection. It is for measuring speed, and needs dummy weights.
	SyntheticAcceptance *float64
}

func (s Speculation) enabled() bool  { return s.Model != "" }
func (s Speculation) ngram() bool    { return s.Model == "ngram" || s.Model == "[ngram]" }
func (s Speculation) copies() bool   { return s.ngram() || s.Model == "suffix" }
func (s Speculation) own() bool      { return s.Model == "mtp" }
func (s Speculation) drafter() bool  { return s.enabled() && !s.copies() }
func (s Speculation) adaptive() bool { return s.enabled() && s.Policy == "adaptive" }

// lookup reports whether lookup drafts. The output of dummy weights loops, so beside a draft model with synthetic
// acceptance its free matches would flatter every measurement.
func (s Speculation) lookup() bool {
	return s.copies() || s.adaptive() && !s.NoLookup && s.SyntheticAcceptance == nil
}

// governed reports whether the governor chooses the drafts. Without a proposer there are still those that a format
// forces, unless there is no tokenizer and so no format.
func (o Options) governed() bool {
	return o.Speculation.Policy == "adaptive" && (o.Speculation.enabled() || !o.SkipTokenizerInit)
}

func (o Options) dummy() bool { return o.LoadFormat == "dummy" }

func (o Options) wideKeys() bool { return o.KVCacheDType == "fp8_values" }

func (o Options) overrides() model.Overrides {
	return model.Overrides{Config: o.ConfigOverrides, GenerationDir: o.GenerationConfig}
}

func (o Options) cacheType() device.DType {
	if o.KVCacheDType == "auto" {
		return device.F16
	}
	return device.FP8
}

func (o Options) withDefaults() Options {
	o.LoadFormat = cmp.Or(o.LoadFormat, "auto")
	o.KVCacheDType = cmp.Or(o.KVCacheDType, "auto")
	o.MaxNumSeqs = cmp.Or(o.MaxNumSeqs, DefaultMaxNumSeqs)
	o.MaxNumBatchedTokens = cmp.Or(o.MaxNumBatchedTokens, DefaultMaxNumBatchedTokens)
	o.MaxLogprobs = cmp.Or(o.MaxLogprobs, DefaultMaxLogprobs)
	if o.MaxLogprobs == -1 {
		o.MaxLogprobs = maxLogprobs
	}
	o.GPUMemoryUtilization = cmp.Or(o.GPUMemoryUtilization, DefaultGPUMemoryUtilization)

	s := &o.Speculation
	s.Policy = cmp.Or(s.Policy, "adaptive")
	s.LookupMax = cmp.Or(s.LookupMax, max(DefaultLookupMax, s.LookupMin))
	s.LookupMin = cmp.Or(s.LookupMin, min(DefaultLookupMin, s.LookupMax))
	if s.Model == "suffix" {
		s.SuffixTokens = cmp.Or(s.SuffixTokens, DefaultSuffixTokens)
	}
	switch {
	case s.adaptive():
		s.Tokens = cmp.Or(s.Tokens, DefaultAdaptiveTokens)
	case s.enabled():
		s.Tokens = cmp.Or(s.Tokens, DefaultSpeculativeTokens)
	default:
		s.Tokens = min(s.Tokens, 0)
	}
	return o
}

// check takes options whose defaults are filled in.
func (o Options) check() error {
	for _, count := range []struct {
		flag  string
		value int
	}{
		{"--max-model-len", o.MaxModelLen},
		{"--max-num-seqs", o.MaxNumSeqs},
		{"--max-num-batched-tokens", o.MaxNumBatchedTokens},
		{"--block-size", o.BlockSize},
		{"--num-gpu-blocks-override", o.NumBlocks},
		{"--num-speculative-tokens", o.Speculation.Tokens},
		{"--speculative-max-model-len", o.Speculation.MaxModelLen},
		{"--speculative-disable-by-batch-size", o.Speculation.DisableByBatchSize},
		{"--ngram-prompt-lookup-max", o.Speculation.LookupMax},
		{"--ngram-prompt-lookup-min", o.Speculation.LookupMin},
	} {
		const largest = 1 << 24 // keeps every product of these and a size in bytes within int64
		if count.value < 0 || count.value > largest {
			return fmt.Errorf("%s is %d: it must be from 1 to %d", count.flag, count.value, largest)
		}
	}
	switch {
	case o.Model == "":
		return errors.New("--model is missing: give a checkpoint's folder or its Hugging Face name")
	case o.LoadFormat != "auto" && o.LoadFormat != "safetensors" && !o.dummy():
		return fmt.Errorf("--load-format %q is unknown: use auto, safetensors or dummy", o.LoadFormat)
	case o.KVCacheDType != "auto" && o.KVCacheDType != "fp8" && o.KVCacheDType != "fp8_e4m3" && !o.wideKeys():
		return fmt.Errorf("--kv-cache-dtype %q is not supported: use auto, fp8_e4m3 or fp8_values", o.KVCacheDType)
	case !(o.GPUMemoryUtilization > 0 && o.GPUMemoryUtilization <= 1):
		return fmt.Errorf("--gpu-memory-utilization is %v: it must be above 0 and at most 1", o.GPUMemoryUtilization)
	case o.MaxLogprobs < 0 || o.MaxLogprobs > maxLogprobs:
		return fmt.Errorf("--max-logprobs is %d: it must be from 1 to %d", o.MaxLogprobs, maxLogprobs)
	case o.CacheBytes < 0:
		return fmt.Errorf("--kv-cache-memory-bytes is %d: it must be above 0", o.CacheBytes)
	case o.StepTimeout < 0:
		return fmt.Errorf("--step-timeout is %v: it must be above 0", o.StepTimeout)
	case o.MaxModelLen == 1:
		return errors.New("--max-model-len is 1: it must be at least 2, for a token of prompt and one of output")
	case o.BlockSize%device.TileTokens != 0:
		return fmt.Errorf("--block-size is %d: it must be a multiple of %d", o.BlockSize, device.TileTokens)
	}
	return cmp.Or(o.checkPrecision(), o.checkRanks(), o.Speculation.check(o.dummy()))
}

func (s Speculation) check(dummyWeights bool) error {
	switch {
	case s.Policy != "adaptive" && s.Policy != "fixed":
		return fmt.Errorf("--speculative-policy %q is unknown: use adaptive or fixed", s.Policy)
	case s.Quantization != "" && s.Quantization != "int4":
		return fmt.Errorf("--speculative-model-quantization %q is not supported: use int4, or leave it out",
			s.Quantization)
	case s.own() && s.Revision != "":
		return errors.New("--speculative-revision does not apply to mtp, which is a part of --model: use --revision")
	case s.NoLookup && s.copies():
		return errors.New("--ngram-prompt-lookup-max is 0, which turns off the only proposer: raise it, or give " +
			"--speculative-model a draft model")
	case s.Tokens > maxSpeculativeTokens:
		return fmt.Errorf("--num-speculative-tokens is %d: it must be at most %d", s.Tokens, maxSpeculativeTokens)
	case s.SuffixTokens < 0 || s.SuffixTokens > maxSuffixTokens:
		return fmt.Errorf("--suffix-decoding-corpus-tokens is %d: it must be from 0 to %d",
			s.SuffixTokens, maxSuffixTokens)
	case s.SuffixTokens > 0 && !s.lookup():
		return errors.New("--suffix-decoding-corpus-tokens needs lookup: give --speculative-model suffix, or a draft " +
			"model with the adaptive policy and real acceptance")
	case s.LookupMax > maxLookup:
		return fmt.Errorf("--ngram-prompt-lookup-max is %d: it must be at most %d", s.LookupMax, maxLookup)
	case s.LookupMin > s.LookupMax:
		return fmt.Errorf("--ngram-prompt-lookup-min is %d: it must be at most --ngram-prompt-lookup-max, %d",
			s.LookupMin, s.LookupMax)
	case s.SyntheticAcceptance == nil:
		return nil
	case !(*s.SyntheticAcceptance >= 0 && *s.SyntheticAcceptance <= 1):
		return fmt.Errorf("--synthetic-acceptance is %v: it must be from 0 to 1", *s.SyntheticAcceptance)
	case !dummyWeights:
		return errors.New("--synthetic-acceptance would corrupt a real model's output: it needs --load-format dummy")
	}
	return nil
}
