package main

import (
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"hunch/cmd/hunch/internal/bench"
)

// benchEngineFlags are what the benchmarks that run an engine have in common.
type benchEngineFlags struct {
	serve    *serveFlags
	workload workloadFlags
	output   *benchOutput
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
	markUnsaved(scratch.Flags(), "download-dir", "hf-token")
	cmd.Flags().AddFlagSet(scratch.Flags())
}

func (f *benchEngineFlags) settle(cmd *cobra.Command, args []string) (bench.InProcess, error) {
	s, err := f.serve.settings(args)
	if err != nil {
		return bench.InProcess{}, err
	}
	if s.engine.Seed == nil {
		s.engine.Seed = new(int64)
	}
	s.engine = s.loggedEngine(cmd.ErrOrStderr())
	err = f.workload.settle(*s.engine.Seed)
	return bench.InProcess{Workload: f.workload.Workload, Engine: s.engine}, err
}
