package main

import (
	"reflect"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"hunch/engine"
)

// parse reads a command line as a subcommand of the real root does.
func parse(t *testing.T, line string) (options engine.Options) {
	t.Helper()
	probe := &cobra.Command{Use: "probe"}
	flags := addEngineFlags(probe.Flags())
	probe.RunE = func(_ *cobra.Command, args []string) (err error) {
		options, err = flags.options(args)
		return err
	}
	root := newRootCommand()
	root.AddCommand(probe)
	root.SetArgs(strings.Fields("probe " + line))
	if err := root.Execute(); err != nil {
		t.Fatal(err)
	}
	return options
}

func TestEveryFlagReachesTheEngineInEverySpelling(t *testing.T) {
	settings := [][2]string{
		{"revision", "v2"}, {"device", "cpu"}, {"seed", "0"}, {"load-format", "dummy"},
		{"kv-cache-dtype", "fp8_e4m3"}, {"max-model-len", "32768"}, {"max-num-seqs", "200"},
		{"max-num-batched-tokens", "512"}, {"gpu-memory-utilization", "0.8"}, {"block-size", "32"},
		{"num-gpu-blocks-override", "77"}, {"speculative-model", "[ngram]"}, {"num-speculative-tokens", "3"},
		{"speculative-policy", "other"}, {"speculative-max-model-len", "1000"}, {"ngram-prompt-lookup-min", "1"},
		{"ngram-prompt-lookup-max", "6"}, {"synthetic-acceptance", "0"},
	}
	want := engine.Options{
		Model: "m", Revision: "v2", Device: "cpu", Seed: new(int64(0)), LoadFormat: "dummy", SkipTokenizerInit: true,
		KVCacheDType: "fp8_e4m3", MaxModelLen: 32768, MaxNumSeqs: 200, MaxNumBatchedTokens: 512,
		GPUMemoryUtilization: 0.8, BlockSize: 32, NumBlocks: 77,
		Speculation: engine.Speculation{
			Model: "[ngram]", Tokens: 3, Policy: "other", MaxModelLen: 1000, LookupMin: 1, LookupMax: 6,
			SyntheticAcceptance: new(0.0),
		},
	}
	for _, style := range []struct{ line, dash, equals string }{
		{"m --skip-tokenizer-init", "-", " "},
		{"--skip-tokenizer-init --model=m", "-", "="},
		{"--skip_tokenizer_init --model m", "_", " "},
	} {
		line := style.line
		for _, setting := range settings {
			line += " --" + strings.ReplaceAll(setting[0], "-", style.dash) + style.equals + setting[1]
		}
		if got := parse(t, line); !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\n got %+v\nwant %+v", line, got, want)
		}
	}
}

func TestAbsentIsNotZero(t *testing.T) {
	if o := parse(t, "m"); o.Seed != nil || o.Speculation.SyntheticAcceptance != nil || o.Speculation.Model != "" {
		t.Errorf("got %+v", o)
	}
}

func TestNoSpeculationWins(t *testing.T) {
	if o := parse(t, "m --no-speculation --speculative-model draft"); o.Speculation.Model != "" {
		t.Errorf("the draft model is still %q", o.Speculation.Model)
	}
}
