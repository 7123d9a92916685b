package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"hunch/cmd/hunch/internal/bench"
	"hunch/cmd/hunch/internal/bench/dataset"
	"hunch/cmd/hunch/internal/bench/result"
	"hunch/engine"
)

type benchSweepFlags struct {
	benchEngineFlags
	concurrencies, rates, seqs, lengths []string
	repeats, fewest                     int

	axis   result.Axis
	values []float64
}

func newBenchSweepCommand(output *benchOutput) *cobra.Command {
	f := &benchSweepFlags{benchEngineFlags: benchEngineFlags{output: output}}
	cmd := &cobra.Command{
		Use:   "sweep [MODEL]",
		Short: "Find out under which loads speculation pays",
		Long: `Find out under which loads speculation pays. The models load once. The same requests then run with
speculation off, adaptive and at fixed lengths, in turns, each time with nothing in the prefix cache.

It takes every flag of "hunch serve".`,
		Example: `  hunch bench sweep MODEL --speculative-model DRAFT --concurrencies 1,8,32,128 --report sweep.html
  hunch bench sweep MODEL --speculative-model ngram --category edit --request-rates 1,4,16 --lengths 5`,
		RunE: f.run,
	}
	set := cmd.Flags()
	set.StringSliceVar(&f.concurrencies, "concurrencies", []string{"1", "4", "16"}, "values of --max-concurrency")
	set.StringSliceVar(&f.rates, "request-rates", nil, "values of --request-rate, in place of those")
	set.StringSliceVar(&f.seqs, "max-num-seqs-values", nil, "values of --max-num-seqs, in place of those")
	set.StringSliceVar(&f.lengths, "lengths", []string{"1", "3", "5"}, `fixed draft lengths; "" for none`)
	set.IntVar(&f.repeats, "repeats", 3, "runs of each variant at each value")
	set.IntVar(&f.fewest, "min-prompts", 8, "fewest requests in a run at a low concurrency")
	f.workload.add(set, dataset.Builtin, 0,
		fmt.Sprintf("requests in every run (default: one wave of the concurrency; on other axes %d)", usualPrompts))
	output.add(set, true)
	f.addServeFlags(cmd)
	return cmd
}

const usualPrompts = 64

func (f *benchSweepFlags) settleAxis(set *pflag.FlagSet) error {
	flags := map[result.Axis]string{
		result.Concurrency: "concurrencies", result.Rate: "request-rates", result.MaxNumSeqs: "max-num-seqs-values",
	}
	for axis, flag := range flags {
		if set.Changed(flag) && f.axis != "" {
			return errors.New("give only one of --concurrencies, --request-rates and --max-num-seqs-values")
		} else if set.Changed(flag) {
			f.axis = axis
		}
	}
	f.axis = cmp.Or(f.axis, result.Concurrency)
	if f.axis != result.MaxNumSeqs && set.Changed(string(f.axis)) {
		return fmt.Errorf("--%s is what the sweep varies: give its values with --%s", f.axis, flags[f.axis])
	}
	texts, _ := set.GetStringSlice(flags[f.axis]) // which it is
	for _, text := range texts {
		value, err := strconv.ParseFloat(text, 64)
		if err != nil || !(value >= 1e-3 && value <= maxCount) || f.axis != result.Rate && value != math.Trunc(value) {
			return fmt.Errorf("--%s has %q, which is no value of --%s", flags[f.axis], text, f.axis)
		}
		f.values = append(f.values, value)
	}
	slices.Sort(f.values)
	if f.values = slices.Compact(f.values); len(f.values) == 0 {
		return fmt.Errorf("--%s is empty: give at least one value", flags[f.axis])
	}
	return nil
}

// plan checks what the sweep itself is given.
func (f *benchSweepFlags) plan(inProcess bench.InProcess) (bench.Sweep, error) {
	if f.axis == result.MaxNumSeqs {
		inProcess.Engine.MaxNumSeqs = int(slices.Max(f.values))
	}
	lengths, err := parseCounts("--lengths", f.lengths)
	slices.Sort(lengths)
	plan := bench.Sweep{InProcess: inProcess, Axis: f.axis, Lengths: slices.Compact(lengths), Repeats: f.repeats}
	for _, at := range f.values {
		plan.Points = append(plan.Points, bench.Point{At: at, Requests: f.prompts(at)})
	}
	s := inProcess.Engine.Speculation
	switch longest := cmp.Or(s.Tokens, engine.DefaultAdaptiveTokens); {
	case s.Model == "":
		err = errors.New("a sweep needs a proposer: give --speculative-model a draft model, or ngram")
	case s.Policy != "adaptive":
		err = errors.New("a sweep runs every policy itself: leave out --speculative-policy")
	case len(plan.Lengths) > 0 && slices.Max(plan.Lengths) > longest:
		err = fmt.Errorf("--lengths goes above the longest draft of %d: change it or --num-speculative-tokens", longest)
	case min(f.repeats, f.fewest) < 1 || max(f.repeats, f.fewest) > maxCount:
		err = fmt.Errorf("--repeats and --min-prompts must be from 1 to %d", maxCount)
	}
	return plan, err
}

// prompts is the number of requests in a run at one value.
func (f *benchSweepFlags) prompts(at float64) int {
	switch given := f.workload.Data.Count; {
	case given > 0:
		return given
	case f.axis == result.Concurrency:
		return max(int(at), f.fewest)
	case f.axis == result.MaxNumSeqs:
		return max(int(slices.Max(f.values)), usualPrompts)
	}
	return usualPrompts
}

func (f *benchSweepFlags) run(cmd *cobra.Command, args []string) error {
	inProcess, err := f.settle(cmd, args)
	if err = cmp.Or(err, f.settleAxis(cmd.Flags()), f.output.prepare(cmd)); err != nil {
		return err
	}
	sweep, err := f.plan(inProcess)
	if err != nil {
		return err
	}
	return sweep.Run(cmd.Context(), newResult(cmd), &f.output.Output)
}
