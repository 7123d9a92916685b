package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// foreignFlag is a flag of vLLM that sets nothing here. Where Hunch does what it asks anyway, or it makes no difference
// to any answer, that is logged. Otherwise it is refused.
type foreignFlag struct {
	name     string
	isSwitch bool
	// harmless lists the values that are taken. nil is all.
	harmless []string
	// reason says why it has no effect, or what is lacking.
	reason string
}

var (
	onlyOff = []string{"false"}
	onlyOne = []string{"1"}
	none    = []string{}
	// int4Methods are vLLM's names for the formats that load.
	int4Methods = []string{"awq", "awq_marlin", "gptq", "gptq_marlin", "compressed-tensors"}
)

const (
	oneProcess     = "Hunch is one process for each GPU"
	tensorOnly     = "Hunch has only tensor parallelism"
	noLoRA         = "Hunch has no LoRA adapters"
	alwaysChunked  = "prompts are always read in chunks of --max-num-batched-tokens"
	noRequestLines = "requests are never logged"
)

var foreignFlags = []foreignFlag{
	{"dtype", false, []string{"auto", "half", "float16", "bfloat16"}, "the device fixes the precision"},
	{"quantization", false, int4Methods, "the format is read from the checkpoint"},
	{"pipeline-parallel-size", false, onlyOne, tensorOnly},
	{"data-parallel-size", false, onlyOne, tensorOnly},
	{"enable-chunked-prefill", true, []string{"true"}, alwaysChunked},
	{"no-enable-chunked-prefill", true, onlyOff, alwaysChunked},
	{"enable-lora", true, onlyOff, noLoRA},
	{"lora-modules", false, none, noLoRA},
	{"cpu-offload-gb", false, []string{"0"}, "all weights stay on the device"},
	{"swap-space", false, nil, "a preempted request is computed again"},
	{"disable-log-requests", true, nil, noRequestLines},
	{"disable-uvicorn-access-log", true, nil, noRequestLines},
	{"disable-frontend-multiprocessing", true, nil, oneProcess},
	{"distributed-executor-backend", false, nil, oneProcess},
	{"use-v2-block-manager", true, nil, "there is one block manager"},
	{"trust-remote-code", true, nil, "a checkpoint's code is never run"},
	{"enforce-eager", true, nil, "CUDA graphs are always used"},
}

func (f foreignFlag) usage() string {
	switch {
	case f.harmless == nil || f.isSwitch && f.takes("true"):
		return "no effect: " + f.reason
	case f.isSwitch || len(f.harmless) == 0:
		return "refused: " + f.reason
	}
	return fmt.Sprintf("only %s: %s", strings.Join(f.harmless, ", "), f.reason)
}

func (f foreignFlag) takes(value string) bool {
	return f.harmless == nil || slices.Contains(f.harmless, value)
}

func addForeignFlags(set *pflag.FlagSet) {
	for _, f := range foreignFlags {
		if f.isSwitch {
			set.Bool(f.name, false, f.usage())
		} else {
			set.String(f.name, "", f.usage())
		}
	}
}

// checkForeignFlags returns a line for the log about each one that was given.
func checkForeignFlags(set *pflag.FlagSet) (notes []string, err error) {
	for _, f := range foreignFlags {
		switch value := set.Lookup(f.name).Value.String(); {
		case !set.Changed(f.name):
		case f.takes(value):
			notes = append(notes, fmt.Sprintf("--%s has no effect: %s", f.name, f.reason))
		default:
			return nil, fmt.Errorf("--%s=%s is not supported: %s; leave it out", f.name, value, f.reason)
		}
	}
	return notes, nil
}
