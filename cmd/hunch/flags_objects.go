package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"hunch/cmd/hunch/internal/cmdline"
	"hunch/cmd/hunch/internal/foreign"
)

// speculativeKeys gives the flag for each key of --speculative-config, except method.
var speculativeKeys = map[string]string{
	"model":                      "speculative-model",
	"revision":                   "speculative-revision",
	"num_speculative_tokens":     "num-speculative-tokens",
	"prompt_lookup_max":          "ngram-prompt-lookup-max",
	"prompt_lookup_min":          "ngram-prompt-lookup-min",
	"quantization":               "speculative-model-quantization",
	"max_model_len":              "speculative-max-model-len",
	"disable_by_batch_size":      "speculative-disable-by-batch-size",
	"draft_tensor_parallel_size": "speculative-draft-tensor-parallel-size",

	"suffix_decoding_corpus_tokens": "suffix-decoding-corpus-tokens",
}

var reasoningKeys = map[string]string{"reasoning_parser": "reasoning-parser"}

// objectFlags are vLLM's JSON objects whose keys stand for other flags.
type objectFlags struct{ speculative, structured, reasoning cmdline.Object }

func (f *objectFlags) add(set *pflag.FlagSet) {
	set.Var(&f.speculative, "speculative-config", "the speculation flags as vLLM's object")
	set.Var(&f.structured, "structured-outputs-config", "its key reasoning_parser is --reasoning-parser")
	set.Var(&f.reasoning, "reasoning-config", "the same")
}

// apply sets the flags that are still open, and returns a line for the log about each other key.
func (f *objectFlags) apply(set *pflag.FlagSet) (notes []string, err error) {
	speculative := f.speculative.Fields()
	if err := foldMethod(speculative); err != nil {
		return nil, fmt.Errorf("--speculative-config: %w", err)
	}
	for _, object := range []struct {
		name   string
		fields map[string]json.RawMessage
		flags  map[string]string
	}{
		{"speculative-config", speculative, speculativeKeys},
		{"structured-outputs-config", f.structured.Fields(), reasoningKeys},
		{"reasoning-config", f.reasoning.Fields(), reasoningKeys},
	} {
		others := map[string]json.RawMessage{}
		for _, key := range slices.Sorted(maps.Keys(object.fields)) {
			switch flag, value := object.flags[key], cmdline.Word(object.fields[key]); {
			case value == "":
			case flag == "":
				others[key] = object.fields[key]
			default:
				if err := setIfOpen(set, flag, value); err != nil {
					return nil, fmt.Errorf("--%s: %s: %w", object.name, key, err)
				}
			}
		}
		more, err := foreign.Serve.CheckKeys(object.name, others)
		if notes = append(notes, more...); err != nil {
			return nil, err
		}
	}
	return notes, nil
}

// check is for after every source has been applied.
func (f *objectFlags) check(set *pflag.FlagSet) error {
	if f.speculative.JSON() != nil && !set.Changed("speculative-model") {
		return errors.New(`--speculative-config: model is missing: give a draft checkpoint, or "method": "ngram"`)
	}
	return nil
}

// foldMethod leaves the model to say what drafts.
func foldMethod(fields map[string]json.RawMessage) error {
	method, model := cmdline.Word(fields["method"]), cmdline.Word(fields["model"])
	delete(fields, "method")
	// This is vLLM's other way to keep replies apart.
	if cmdline.Word(fields["suffix_decoding_max_cached_requests"]) == "0" {
		fields["suffix_decoding_corpus_tokens"] = json.RawMessage("0")
		delete(fields, "suffix_decoding_max_cached_requests")
	}
	if strings.HasSuffix(method, "_mtp") { // vLLM once had a name for each family
		method = "mtp"
	}
	switch method {
	case "", "draft_model", "eagle3", "dflash", "dspark", "mlp_speculator":
	case "ngram", "[ngram]", "ngram_gpu", "suffix", "mtp":
		name := strings.Trim(strings.TrimSuffix(method, "_gpu"), "[]")
		if model != "" && strings.Trim(model, "[]") != name {
			return fmt.Errorf("the method %s uses no model, and %s is given: leave one out", name, model)
		}
		fields["model"] = strconv.AppendQuote(nil, name)
	default:
		return fmt.Errorf("the method %s is not supported: use draft_model, eagle3, dflash, dspark, mlp_speculator, "+
			"mtp, ngram or suffix", method)
	}
	return nil
}
