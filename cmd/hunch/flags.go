package main

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"hunch/cmd/hunch/internal/foreign"
)

// serveFlags are all flags of `hunch serve`.
type serveFlags struct {
	set    *pflag.FlagSet
	engine engineFlags
	server serverFlags

	configPath string
	objects    objectFlags
}

// notInVLLM are Hunch's own flags, and those that it keeps from vLLM's older releases.
var notInVLLM = []string{
	"speculative-model", "speculative-revision", "num-speculative-tokens", "speculative-policy",
	"speculative-model-quantization", "speculative-max-model-len", "speculative-disable-by-batch-size",
	"ngram-prompt-lookup-min", "ngram-prompt-lookup-max", "no-speculation", draftRanksFlag, "synthetic-acceptance",
	"device", "ranks-share-gpu", "step-timeout", "dry-run", "gpu-memory", "profiling-port", "admin-api-key",
	"max-body-bytes", "max-choices", "max-stop-strings", "client-timeout", "suffix-decoding-corpus-tokens",
}

// addServeFlags gives a command those flags, with its own ones after the engine's.
func addServeFlags(cmd *cobra.Command, own ...func(*flagGroups)) *serveFlags {
	f := &serveFlags{set: cmd.Flags()}
	var groups flagGroups
	f.engine.add(&groups)
	for _, add := range own {
		add(&groups)
	}
	f.server.add(&groups)
	files := groups.add("Settings as data (flags win)")
	files.StringVar(&f.configPath, "config", "", "a YAML or JSON file of flags and their values")
	f.objects.add(files)
	groups.attach(cmd)
	addForeignFlags(cmd, foreign.Serve)
	markYielding(f.set, notInVLLM...)
	return f
}

// settings returns what the arguments, the flags and the files that they name ask for.
func (f *serveFlags) settings(args []string) (s settings, err error) {
	if err := f.takeModel(args); err != nil {
		return s, err
	}
	// Each source fills in only what the ones before it left open.
	if _, err := f.objects.apply(f.set); err != nil {
		return s, err
	}
	if err := applyConfigFile(f.set, f.configPath); err != nil {
		return s, err
	}
	keyNotes, err := f.objects.apply(f.set)
	if err = cmp.Or(err, f.objects.check(f.set)); err != nil {
		return s, err
	}

	foreignNotes, foreignErr := foreign.Serve.Check(f.set)
	options, engineNotes, engineErr := f.engine.options(f.set)
	parallelNotes, parallelErr := checkParallelFlags(f.set, options)
	s.engine, s.notes = options, slices.Concat(foreignNotes, keyNotes, engineNotes, parallelNotes)
	serverErr := f.server.fill(f.set, &s)
	return s, cmp.Or(foreignErr, engineErr, serverErr, parallelErr)
}

func (f *serveFlags) takeModel(args []string) error {
	switch named := f.engine.parsed.Model; {
	case len(args) == 0:
		return nil
	case len(args) > 1:
		return fmt.Errorf("%q is not a flag, and the model is already given as %q", args[1], args[0])
	case named != "" && named != args[0]:
		return fmt.Errorf("the model is given twice, as %q and as --model %q: give one", args[0], named)
	}
	return f.set.Set("model", args[0])
}

// requirePositive catches what the options cannot: there 0 is the default, which someone who wrote 0 did not mean.
func requirePositive(set *pflag.FlagSet, names ...string) error {
	for _, name := range names {
		flag := set.Lookup(name)
		if value := flag.Value.String(); flag.Changed && (value == "0" || value[0] == '-') {
			return fmt.Errorf("--%s is %s: give a positive value, or leave it out for the default", name, value)
		}
	}
	return nil
}
