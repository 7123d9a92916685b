package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"hunch/cmd/hunch/internal/bench/dataset"
	"hunch/cmd/hunch/internal/bench/load"
	"hunch/cmd/hunch/internal/bench/result"
	"hunch/engine"
	"hunch/internal/hub"
)

// benchEngineFlags are what the benchmarks that run an engine have in common.
type benchEngineFlags struct {
	serve    *serveFlags
	workload workloadFlags
	output   *benchOutput
	options  engine.Options
}

// addServeFlags takes every flag of `hunch serve`, so that its command line or --config can be measured as it is.
func (f *benchEngineFlags) addServeFlags(cmd *cobra.Command) {
	scratch := &cobra.Command{}
	scratch.SetGlobalNormalizationFunc(normalizeFlag)
	f.serve = addServeFlags(scratch)

	var ofEngine flagGroups
	new(engineFlags).add(&ofEngine)
	scratch.Flags().VisitAll(func(flag *pflag.Flag) {
		flag.Hidden = true
		if !slices.ContainsFunc(ofEngine, func(g flagGroup) bool { return g.set.Lookup(flag.Name) != nil }) {
			markUnsaved(scratch.Flags(), flag.Name)
		}
	})
	markUnsaved(scratch.Flags(), "download-dir")
	cmd.Flags().AddFlagSet(scratch.Flags())
}

func (f *benchEngineFlags) settle(cmd *cobra.Command, args []string) error {
	s, err := f.serve.settings(args)
	if err != nil {
		return err
	}
	if f.options = s.engine; f.options.Seed == nil {
		f.options.Seed = new(int64)
	}
	f.options.Logger, f.options.Progress = newLogger(cmd.ErrOrStderr())
	return f.workload.settle(*f.options.Seed)
}

// open loads the models and the data, and warms up. The caller closes the engine.
func (f *benchEngineFlags) open(cmd *cobra.Command, r *result.Result, trace bool) (*load.Engine, dataset.Set, error) {
	data, err := f.workload.locate(cmd)
	if err != nil {
		return nil, dataset.Set{}, err
	}
	e, err := load.OpenEngine(cmd.Context(), f.options, trace)
	if err != nil {
		return nil, dataset.Set{}, err
	}
	e.Sampling, e.Measures = f.workload.sampling, f.workload.measures
	f.describe(cmd, e.Info(), r)
	data.Tokenizer, data.Vocabulary, data.Context = e.Tokenizer(), e.Info().Vocabulary, e.Info().MaxModelLen
	set, err := draw(data, r)
	if err == nil {
		warm := e.Measure(cmd.Context(), load.Work{Requests: set.Warmups, Plan: load.AtOnce(0)})
		for cause := range warm.Errors {
			err = fmt.Errorf("a warm-up request failed, so nothing was measured: %s", cause)
		}
	}
	if err != nil {
		return nil, set, errors.Join(err, e.Close())
	}
	return e, set, nil
}

// describe records what the options came to.
func (f *benchEngineFlags) describe(cmd *cobra.Command, info engine.Info, r *result.Result) {
	revision := func(name, asked string) string {
		dir, err := hub.Resolve(cmd.Context(), name,
			hub.Options{Revision: asked, CacheDir: f.options.DownloadDir, SkipWeights: true})
		if err != nil || !isCommit(filepath.Base(dir)) {
			return "unknown: a folder"
		}
		return filepath.Base(dir)
	}
	r.Setup["model"], r.Setup["model.revision"] = info.Model, revision(info.Model, f.options.Revision)
	if draft := info.SpeculativeModel; draft != "" {
		r.Setup["draft"], r.Setup["engine.longest-draft"] = draft, strconv.Itoa(info.SpeculativeTokens)
		if draft != "ngram" {
			r.Setup["draft.revision"] = revision(draft, "")
		}
	}
	r.Setup["engine.device"], r.Setup["engine.max-model-len"] = info.Device, strconv.Itoa(info.MaxModelLen)
	r.Setup["engine.cache"] = fmt.Sprintf("%s, %d blocks of %d tokens",
		info.KVCacheDType, info.NumBlocks, info.BlockSize)
	noteSynthetic(r, info.DummyWeights, info.SyntheticAcceptance)
}
