package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/mitchellh/go-homedir"
	"github.com/spf13/pflag"

	"hunch/cmd/hunch/internal/cmdline"
	"hunch/cmd/hunch/internal/foreign"
	"hunch/engine"
)

// These are vLLM's names for the formats that load, and for its ways to read the same weights.
var (
	storedMethods = []string{
		"awq", "awq_marlin", "auto_awq", "gptq", "gptq_marlin", "auto_gptq", "compressed-tensors", "modelopt",
	}
	otherLoaders = []string{"hf", "pt", "npcache", "mistral", "fastsafetensors", "instanttensor", "runai_streamer"}
)

// engineFlags are the flags that configure an engine. The engine checks their values.
type engineFlags struct {
	parsed engine.Options

	seed                int64
	generationConfig    string
	syntheticAcceptance float64
	noSpeculation       bool
	prefixCaching       bool
	context             contextLength

	configOverrides, generationOverrides, chatVariables cmdline.Object
}

func (f *engineFlags) add(groups *flagGroups) {
	o, s := &f.parsed, &f.parsed.Speculation

	set := groups.add("Model")
	set.StringVar(&o.Model, "model", "", "a checkpoint's folder or Hugging Face name; may be given as the argument")
	set.StringVar(&o.Revision, "revision", "", "branch, tag or commit of the model (default main)")
	set.StringVar(&o.DownloadDir, "download-dir", "", "folder for downloads (default: the Hugging Face cache)")
	addHubToken(set)
	set.StringVar(&o.Tokenizer, "tokenizer", "", "a checkpoint whose tokenizer and chat template replace the model's")
	set.StringVar(&o.TokenizerRevision, "tokenizer-revision", "", "branch, tag or commit of the tokenizer")
	set.StringVar(&o.ChatTemplate, "chat-template", "", "a Jinja chat template, as a file or as its text")
	set.Var(&f.chatVariables, "default-chat-template-kwargs", "its variables, unless a request sets them")
	set.Var(&f.configOverrides, "hf-overrides", "keys that replace those of the model's config.json")
	set.StringVar(&f.generationConfig, "generation-config", "auto",
		"sampling defaults: auto for the checkpoint's, vllm for none, or a folder with others")
	set.Var(&f.generationOverrides, "override-generation-config", "sampling defaults that win over those")
	set.Int64Var(&f.seed, "seed", 0, "makes requests without a seed repeat from run to run")
	set.BoolVar(&o.Deterministic, "deterministic", false,
		"on a GPU too, a greedy or seeded request gets the same bits under any load and with any drafts "+
			"(default: $VLLM_BATCH_INVARIANT)")
	set.IntVar(&o.MaxLogprobs, "max-logprobs", engine.DefaultMaxLogprobs,
		"most alternatives to a token in a reply; -1 is 1024")

	set = groups.add("Speculation")
	set.StringVar(&s.Model, "speculative-model", "",
		"a draft model, an EAGLE-3, DFlash or DSpark head, or an MLP speculator; mtp for the model's own drafter; "+
			"ngram for lookup in the prompt and output; suffix for earlier replies too")
	set.StringVar(&s.Revision, "speculative-revision", "", "branch, tag or commit of the draft (default main)")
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
	set.Var((*tokenCount)(&s.SuffixTokens), "suffix-decoding-corpus-tokens",
		fmt.Sprintf("tokens of earlier replies to draft from (default 0; %d under suffix)", engine.DefaultSuffixTokens))
	set.BoolVar(&f.noSpeculation, "no-speculation", false, "load and run no proposer, whatever other flags say")

	set = groups.add("Device and memory")
	set.StringVar(&o.Device, "device", "auto", "cuda, cpu, or auto: cuda in a CUDA build")
	addParallelFlags(set, o)
	set.Float64Var(&o.GPUMemoryUtilization, "gpu-memory-utilization", engine.DefaultGPUMemoryUtilization,
		"share of the GPU's memory to use")
	set.StringVar(&o.Quantization, "quantization", "",
		"fp8 rounds a 16-bit model's weights while loading (default: the checkpoint's format)")
	set.StringVar(&o.ActivationDType, "activation-dtype", "auto",
		"auto, or fp8: faster prompts and full batches for 4-bit and FP8 weights, at a small cost in quality")
	set.StringVar(&o.KVCacheDType, "kv-cache-dtype", "auto",
		"auto (16 bits), fp8 or fp8_e4m3, or fp8_values (16-bit keys)")
	set.Var((*byteTotal)(&o.CacheBytes), "kv-cache-memory-bytes",
		"most bytes of cache on a GPU (default: all the rest)")
	set.Var(&f.context, "max-model-len",
		"most tokens in a prompt and its output (default auto: the model's context, as far as the cache holds it)")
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

// addHubToken passes the token on in the environment, where every download looks. Bare, the flag asks for the default.
func addHubToken(set *pflag.FlagSet) {
	set.Func("hf-token", "the hub's `token` (default: $HF_TOKEN, or the saved login)", func(token string) error {
		if _, err := strconv.ParseBool(token); err == nil || token == "" {
			return nil
		}
		return cmp.Or(os.Setenv("HF_TOKEN", token), os.Unsetenv("HF_HUB_DISABLE_IMPLICIT_TOKEN"))
	})
	set.Lookup("hf-token").NoOptDefVal = "true"
}

// options also returns a line for the log about each value that only vLLM tells from the default.
func (f *engineFlags) options(set *pflag.FlagSet) (o engine.Options, notes []string, err error) {
	o = f.parsed
	s := &o.Speculation
	o.MaxModelLen = int(f.context.tokens)
	o.ConfigOverrides, o.ChatVariables = f.configOverrides.JSON(), f.chatVariables.JSON()
	o.NoPrefixCaching = o.NoPrefixCaching || !f.prefixCaching
	if set.Changed("seed") {
		o.Seed = &f.seed
	}
	if set.Changed("synthetic-acceptance") {
		s.SyntheticAcceptance = &f.syntheticAcceptance
	}
	s.NoLookup = set.Changed("ngram-prompt-lookup-max") && s.LookupMax == 0
	if s.Model == "suffix" && set.Changed("suffix-decoding-corpus-tokens") && s.SuffixTokens == 0 {
		s.Model = "ngram" // To the engine 0 is the default.
	}
	if slices.Contains(storedMethods, s.Quantization) {
		s.Quantization = "" // The checkpoint says so itself.
	}
	notes, err = f.fillSampling(&o)
	notes = append(notes, dropTuning(&o)...)
	if value := strings.TrimSpace(os.Getenv("VLLM_BATCH_INVARIANT")); value != "" && !set.Changed("deterministic") {
		var bad error
		if o.Deterministic, bad = strconv.ParseBool(value); bad != nil {
			err = fmt.Errorf("VLLM_BATCH_INVARIANT is %q: set it to 1 or 0", value)
		}
	}

	switch {
	case f.noSpeculation:
		s.Model, s.SuffixTokens = "", 0
	case set.Changed("num-speculative-tokens") && s.Tokens == 0:
		err = errors.New("--num-speculative-tokens is 0: give at least 1, or to draft nothing pass --no-speculation")
	}
	if o.MaxLogprobs != -1 {
		err = cmp.Or(err, requirePositive(set, "max-logprobs"))
	}
	return o, notes, cmp.Or(err, requirePositive(set, "max-model-len", "max-num-seqs", "max-num-batched-tokens",
		"gpu-memory-utilization", "kv-cache-memory-bytes", "block-size", "num-gpu-blocks-override",
		"speculative-max-model-len", "speculative-disable-by-batch-size", "ngram-prompt-lookup-min", "step-timeout"))
}

func (f *engineFlags) fillSampling(o *engine.Options) (notes []string, err error) {
	switch f.generationConfig {
	case "auto":
	case "vllm":
		o.IgnoreGenerationConfig = true
	default:
		if o.GenerationConfig, err = homedir.Expand(f.generationConfig); err != nil {
			return nil, fmt.Errorf("--generation-config: %w", err)
		}
	}
	o.GenerationOverrides = f.generationOverrides.JSON()
	others := f.generationOverrides.Fields()
	for _, key := range []string{"temperature", "top_k", "top_p", "min_p", "repetition_penalty", "max_new_tokens"} {
		delete(others, key)
	}
	return foreign.Serve.CheckKeys("override-generation-config", others)
}

// dropTuning puts the default in place of values that make no difference to any answer.
func dropTuning(o *engine.Options) (notes []string) {
	note := func(flag string, value any, reason string) {
		notes = append(notes, fmt.Sprintf("--%s %v has no effect: %s", flag, value, reason))
	}
	if slices.Contains(otherLoaders, o.LoadFormat) {
		note("load-format", o.LoadFormat, "Hunch has one loader, for Hugging Face's files")
		o.LoadFormat = "auto"
	}
	if method := strings.ToLower(o.Quantization); slices.Contains(storedMethods, method) || method == "none" {
		note("quantization", o.Quantization, "the format is read from the checkpoint")
		o.Quantization = ""
	}
	if o.KVCacheDType == "float16" || o.KVCacheDType == "bfloat16" {
		note("kv-cache-dtype", o.KVCacheDType, "a cache of 16 bits is always float16")
		o.KVCacheDType = "auto"
	}
	if o.BlockSize == 1 || o.BlockSize == 8 {
		note("block-size", o.BlockSize, "a block has a multiple of 16 tokens")
		o.BlockSize = 0
	}
	return notes
}
