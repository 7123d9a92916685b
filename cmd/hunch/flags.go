package main

import (
	"errors"
	"fmt"

	"github.com/spf13/pflag"

	"hunch/engine"
)

// engineFlags are the flags that configure an engine. The engine checks their values.
type engineFlags struct {
	set    *pflag.FlagSet
	parsed engine.Options

	seed                int64
	syntheticAcceptance float64
	noSpeculation       bool
}

func addEngineFlags(set *pflag.FlagSet) *engineFlags {
	f := &engineFlags{set: set}
	o, s := &f.parsed, &f.parsed.Speculation

	set.StringVar(&o.Model, "model", "", "a checkpoint's folder or Hugging Face name; may be given as the argument")
	set.StringVar(&o.Revision, "revision", "", "branch, tag or commit of the model (default main)")
	set.StringVar(&o.Device, "device", "auto", "cuda, cpu, or auto: cuda in a CUDA build")
	set.Int64Var(&f.seed, "seed", 0, "makes requests without a seed repeat from run to run")

	set.StringVar(&o.KVCacheDType, "kv-cache-dtype", "auto", "auto (16 bits), or fp8 or fp8_e4m3")
	set.IntVar(&o.MaxModelLen, "max-model-len", 0,
		"most tokens in a prompt and its output (default: the model's context, as far as the cache holds it)")
	set.IntVar(&o.MaxNumSeqs, "max-num-seqs", engine.DefaultMaxNumSeqs, "most requests that run at once")
	set.IntVar(&o.MaxNumBatchedTokens, "max-num-batched-tokens", engine.DefaultMaxNumBatchedTokens,
		"most tokens in one step, drafts included")
	set.Float64Var(&o.GPUMemoryUtilization, "gpu-memory-utilization", engine.DefaultGPUMemoryUtilization,
		"share of the GPU's memory to use")
	set.IntVar(&o.BlockSize, "block-size", 0, "tokens in a cache block, a multiple of 16 (default: the least waste)")
	set.IntVar(&o.NumBlocks, "num-gpu-blocks-override", 0, "number of cache blocks (default: from the memory)")

	set.StringVar(&s.Model, "speculative-model", "",
		"a draft checkpoint's folder or name, or ngram for lookup in the prompt and output")
	set.IntVar(&s.Tokens, "num-speculative-tokens", engine.DefaultSpeculativeTokens, "longest draft")
	set.StringVar(&s.Policy, "speculative-policy", "fixed", "fixed drafts the full length wherever there is room")
	set.IntVar(&s.MaxModelLen, "speculative-max-model-len", 0,
		"length from which a request goes on without drafts (default: the draft's context)")
	set.IntVar(&s.LookupMin, "ngram-prompt-lookup-min", 0,
		fmt.Sprintf("shortest match that lookup takes (default %d)", engine.DefaultLookupMin))
	set.IntVar(&s.LookupMax, "ngram-prompt-lookup-max", 0,
		fmt.Sprintf("longest match that lookup tries (default %d)", engine.DefaultLookupMax))
	set.BoolVar(&f.noSpeculation, "no-speculation", false, "load and run no proposer, whatever other flags say")

	set.StringVar(&o.LoadFormat, "load-format", "auto", "auto, safetensors, or dummy for random weights")
	set.BoolVar(&o.SkipTokenizerInit, "skip-tokenizer-init", false, "load no tokenizer: take and give token ids")
	set.Float64Var(&f.syntheticAcceptance, "synthetic-acceptance", 0,
		"accept each drafted token with this probability, to measure speed; needs --load-format dummy")
	return f
}

// options returns what the flags and the positional arguments ask for.
func (f *engineFlags) options(args []string) (engine.Options, error) {
	o := f.parsed
	switch {
	case len(args) > 1:
		return o, fmt.Errorf("%q is not a flag, and the model is already given as %q", args[1], args[0])
	case len(args) == 1 && o.Model != "" && o.Model != args[0]:
		return o, fmt.Errorf("the model is given twice, as %q and as --model %q: give one", args[0], o.Model)
	case len(args) == 1:
		o.Model = args[0]
	}
	if f.set.Changed("seed") {
		o.Seed = &f.seed
	}
	if f.set.Changed("synthetic-acceptance") {
		o.Speculation.SyntheticAcceptance = &f.syntheticAcceptance
	}
	if f.noSpeculation {
		o.Speculation.Model = ""
	}
	return o, f.refuseZeros()
}

// refuseZeros catches what the engine cannot: it reads 0 as its default, which is not what someone who wrote 0 meant.
func (f *engineFlags) refuseZeros() error {
	if f.parsed.Speculation.Tokens == 0 && !f.noSpeculation {
		return errors.New("--num-speculative-tokens is 0: it must be at least 1; to draft nothing, pass --no-speculation")
	}
	for _, name := range []string{
		"max-model-len", "max-num-seqs", "max-num-batched-tokens", "gpu-memory-utilization", "block-size",
		"num-gpu-blocks-override", "speculative-max-model-len", "ngram-prompt-lookup-min", "ngram-prompt-lookup-max",
	} {
		if flag := f.set.Lookup(name); flag.Changed && flag.Value.String() == "0" {
			return fmt.Errorf("--%s is 0: give a positive value, or leave it out for the default", name)
		}
	}
	return nil
}
