package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/spf13/pflag"

	"hunch/engine"
)

// engineFlags are the flags that configure an engine. The engine checks their values.
type engineFlags struct {
	parsed engine.Options

	seed                int64
	generationConfig    string
	syntheticAcceptance float64
	noSpeculation       bool
	prefixCaching       bool
}

func (f *engineFlags) add(groups *flagGroups) {
	o, s := &f.parsed, &f.parsed.Speculation

	set := groups.add("Model")
	set.StringVar(&o.Model, "model", "", "a checkpoint's folder or Hugging Face name; may be given as the argument")
	set.StringVar(&o.Revision, "revision", "", "branch, tag or commit of the model (default main)")
	set.StringVar(&o.DownloadDir, "download-dir", "", "folder for downloads (default: the Hugging Face cache)")
	set.StringVar(&o.Tokenizer, "tokenizer", "", "a checkpoint whose tokenizer and chat template replace the model's")
	set.StringVar(&o.ChatTemplate, "chat-template", "", "a Jinja chat template, as a file or as its text")
	set.StringVar(&f.generationConfig, "generation-config", "auto",
		"auto applies the checkpoint's sampling defaults; vllm does not")
	set.Int64Var(&f.seed, "seed", 0, "makes requests without a seed repeat from run to run")
	set.IntVar(&o.MaxLogprobs, "max-logprobs", engine.DefaultMaxLogprobs, "most alternatives to a token in a reply")

	set = groups.add("Speculation")
	set.StringVar(&s.Model, "speculative-model", "",
		"a draft model or MLP speculator, or ngram for lookup in the prompt and output")
	set.IntVar(&s.Tokens, "num-speculative-tokens", 0, fmt.Sprintf("longest draft (default %d; %d under fixed)",
		engine.DefaultAdaptiveTokens, engine.DefaultSpeculativeTokens))
	set.StringVar(&s.Policy, "speculative-policy", "adaptive",
		"adaptive chooses each draft's proposer and length; fixed always drafts the full length")
	set.StringVar(&s.Quantization, "speculative-model-quantization", "", "int4 quantises the draft model while loading")
	set.Var((*tokenCount)(&s.MaxModelLen), "speculative-max-model-len",
		"length from which a request goes on without drafts (default: the draft's context)")
	set.IntVar(&s.DisableByBatchSize, "speculative-disable-by-batch-size", 0,
		"number of running requests from which nothing is drafted (default: none)")
	set.IntVar(&s.LookupMin, "ngram-prompt-lookup-min", 0,
		fmt.Sprintf("shortest match that lookup takes (default %d)", engine.DefaultLookupMin))
	set.IntVar(&s.LookupMax, "ngram-prompt-lookup-max", 0,
		fmt.Sprintf("longest n-gram that lookup indexes; 0 turns lookup off (default %d)", engine.DefaultLookupMax))
	set.BoolVar(&f.noSpeculation, "no-speculation", false, "load and run no proposer, whatever other flags say")

	set = groups.add("Device and memory")
	set.StringVar(&o.Device, "device", "auto", "cuda, cpu, or auto: cuda in a CUDA build")
	addParallelFlags(set, o)
	set.Float64Var(&o.GPUMemoryUtilization, "gpu-memory-utilization", engine.DefaultGPUMemoryUtilization,
		"share of the GPU's memory to use")
	set.StringVar(&o.KVCacheDType, "kv-cache-dtype", "auto",
		"auto (16 bits), fp8 or fp8_e4m3, or fp8_values (16-bit keys)")
	set.Var((*tokenCount)(&o.MaxModelLen), "max-model-len",
		"most tokens in a prompt and its output (default: the model's context, as far as the cache holds it)")
	set.IntVar(&o.MaxNumSeqs, "max-num-seqs", engine.DefaultMaxNumSeqs, "most requests that run at once")
	o.MaxNumBatchedTokens = engine.DefaultMaxNumBatchedTokens
	set.Var((*tokenCount)(&o.MaxNumBatchedTokens), "max-num-batched-tokens", "most tokens in one step, drafts included")
	set.IntVar(&o.BlockSize, "block-size", 0, "tokens in a cache block, a multiple of 16 (default: the least waste)")
	set.IntVar(&o.NumBlocks, "num-gpu-blocks-override", 0, "number of cache blocks (default: from the memory)")
	set.BoolVar(&f.prefixCaching, "enable-prefix-caching", true, "let prompts share the cache of a common beginning")
	set.BoolVar(&o.NoPrefixCaching, "no-enable-prefix-caching", false, "turn that off")
	set.Var((*seconds)(&o.StepTimeout), "step-timeout",
		"time after which a step counts as stuck and the server exits (default: 60 on a GPU, 3600 on the CPU)")

	set = groups.add("Measuring without weights")
	set.StringVar(&o.LoadFormat, "load-format", "auto", "auto, safetensors, or dummy for random weights")
	set.BoolVar(&o.SkipTokenizerInit, "skip-tokenizer-init", false, "load no tokenizer: take and give token ids")
	set.Float64Var(&f.syntheticAcceptance, "synthetic-acceptance", 0,
		"accept each drafted token with this probability; needs --load-format dummy")
}

func (f *engineFlags) options(set *pflag.FlagSet) (engine.Options, error) {
	o := f.parsed
	s := &o.Speculation
	o.IgnoreGenerationConfig = f.generationConfig == "vllm"
	o.NoPrefixCaching = o.NoPrefixCaching || !f.prefixCaching
	if set.Changed("seed") {
		o.Seed = &f.seed
	}
	if set.Changed("synthetic-acceptance") {
		s.SyntheticAcceptance = &f.syntheticAcceptance
	}
	s.NoLookup = set.Changed("ngram-prompt-lookup-max") && s.LookupMax == 0
	if slices.Contains(int4Methods, s.Quantization) {
		s.Quantization = "" // The checkpoint says so itself.
	}

	var err error
	switch {
	case f.generationConfig != "auto" && !o.IgnoreGenerationConfig:
		err = fmt.Errorf("--generation-config %q is not supported: use auto or vllm", f.generationConfig)
	case f.noSpeculation:
		s.Model = ""
	case set.Changed("num-speculative-tokens") && s.Tokens == 0:
		err = errors.New("--num-speculative-tokens is 0: give at least 1, or to draft nothing pass --no-speculation")
	}
	return o, cmp.Or(err, requirePositive(set, "max-model-len", "max-num-seqs", "max-num-batched-tokens",
		"gpu-memory-utilization", "block-size", "num-gpu-blocks-override", "speculative-max-model-len",
		"speculative-disable-by-batch-size", "ngram-prompt-lookup-min", "max-logprobs", "step-timeout"))
}

// tokenCount also reads vLLM's suffixes, which count in powers of 1,000 in lower case and of 1,024 in upper case.
type tokenCount int

func (c *tokenCount) Type() string   { return "tokens" }
func (c *tokenCount) String() string { return strconv.Itoa(int(*c)) }

func (c *tokenCount) Set(text string) error {
	last := max(len(text)-1, 0)
	unit, hasUnit := map[string]float64{"k": 1e3, "K": 1 << 10, "m": 1e6, "M": 1 << 20}[text[last:]]
	if hasUnit {
		text = text[:last]
	}
	count, err := strconv.ParseFloat(text, 64)
	count *= max(unit, 1)
	if err != nil || !(math.Abs(count) <= math.MaxInt32) || !hasUnit && count != math.Trunc(count) {
		return errors.New("it must be a whole number, such as 32768 or 32K")
	}
	*c = tokenCount(math.Round(count))
	return nil
}
