package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"hunch/cmd/hunch/internal/bench"
	"hunch/cmd/hunch/internal/bench/dataset"
)

type benchOfflineFlags struct {
	benchEngineFlags
	batch, iterations int
}

func newBenchOfflineCommand(output *benchOutput) *cobra.Command {
	f := &benchOfflineFlags{benchEngineFlags: benchEngineFlags{output: output}}
	cmd := &cobra.Command{
		Use:   "offline [MODEL]",
		Short: "Run the engine in this process, and divide the time of its steps",
		Long: `Run the engine in this process. The time of its steps is divided into proposing, scoring, verifying and
the host.

It takes every flag of "hunch serve". It times batches one after another, unless --num-prompts, --request-rate or
--max-concurrency is given, or --dataset-name without --batch-size: then it measures throughput.`,
		Example: `  hunch bench offline MODEL --speculative-model DRAFT --input-len 128 --output-len 512 --batch-size 1
  hunch bench offline MODEL --speculative-model ngram --dataset-name builtin --category edit --trace steps.json`,
		RunE: f.run,
	}
	set := cmd.Flags()
	set.IntVar(&f.batch, "batch-size", 8, "requests in a batch")
	set.IntVar(&f.iterations, "num-iters", 3, "batches to time")
	f.workload.add(set, dataset.Random, 64, "requests of a throughput run")
	output.add(set, false)
	set.StringVar(&output.Trace, "trace", "", "write the steps to this `file`, for ui.perfetto.dev")
	markUnsaved(set, "trace")
	f.addServeFlags(cmd)
	return cmd
}

// batchSize is 0 for a throughput run.
func (f *benchOfflineFlags) batchSize(set *pflag.FlagSet) (int, error) {
	batches := set.Changed("batch-size") || set.Changed("num-iters")
	stream := set.Changed("num-prompts") || set.Changed("request-rate") || set.Changed("max-concurrency")
	switch {
	case batches && stream:
		return 0, errors.New("--batch-size and --num-iters time whole batches, so they do not go with --num-prompts, " +
			"--request-rate or --max-concurrency")
	case stream || !batches && set.Changed("dataset-name"):
		return 0, nil
	case f.batch < 1 || f.iterations < 1 || f.batch > maxCount/f.iterations:
		return 0, fmt.Errorf("--batch-size and --num-iters must be at least 1, and make at most %d requests", maxCount)
	}
	return f.batch, nil
}

func (f *benchOfflineFlags) run(cmd *cobra.Command, args []string) error {
	batch, batchErr := f.batchSize(cmd.Flags())
	inProcess, err := f.settle(cmd, args)
	if err = cmp.Or(batchErr, err, f.output.prepare(cmd)); err != nil {
		return err
	}
	if batch > 0 {
		inProcess.Data.Count = batch * f.iterations
	}
	return bench.Offline{InProcess: inProcess, Batch: batch}.Run(cmd.Context(), newResult(cmd), &f.output.Output)
}
