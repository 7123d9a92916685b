package main

import (
	"cmp"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"hunch/cmd/hunch/internal/bench"
	"hunch/cmd/hunch/internal/bench/result"
)

// benchmarks make the commands whose results can be saved and run again.
var benchmarks = map[string]func(*benchOutput) *cobra.Command{
	result.Serve: newBenchServeCommand, result.Offline: newBenchOfflineCommand, result.Sweep: newBenchSweepCommand,
}

func newBenchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "bench", Short: "Measure speed, and whether speculation pays", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	for _, create := range benchmarks {
		cmd.AddCommand(create(&benchOutput{}))
	}
	cmd.AddCommand(newBenchKernelsCommand(), newBenchShowCommand(), newBenchCompareCommand(), newBenchRerunCommand())
	return cmd
}

// benchOutput is where a result goes. Its flags are no settings, so a saved result never decides what is written.
type benchOutput struct {
	bench.Output
	save, noProgress bool
	dir, label       string
}

func (o *benchOutput) addDrawings(set *pflag.FlagSet, plot bool) {
	set.StringVar(&o.Report, "report", "", "write a self-contained HTML page to this `file`")
	markUnsaved(set, "report")
	if plot {
		set.StringVar(&o.Plot, "plot", "", "write a sweep's speed-ups to this SVG `file`")
		markUnsaved(set, "plot")
	}
}

func (o *benchOutput) add(set *pflag.FlagSet, plot bool) {
	set.BoolVar(&o.save, "save-result", false, "save the result as JSON, under a name with the time")
	set.StringVar(&o.JSON, "result-filename", "", "save the result in this `file`")
	set.StringVar(&o.dir, "result-dir", "", "the `folder` of the saved result")
	set.BoolVar(&o.noProgress, "disable-tqdm", false, "show no progress bar")
	markUnsaved(set, "save-result", "result-filename", "result-dir", "disable-tqdm")
	o.addDrawings(set, plot)
}

// prepare settles the result's path, and checks that every file can be written.
func (o *benchOutput) prepare(cmd *cobra.Command) error {
	if o.JSON == "" && (o.save || o.Append || o.dir != "") {
		o.JSON = cmp.Or(o.label, cmd.Name()) + time.Now().Format("-20060102-150405.json")
	}
	if o.JSON != "" && !filepath.IsAbs(o.JSON) {
		o.JSON = filepath.Join(o.dir, o.JSON)
	}
	o.Stdout, o.Stderr = cmd.OutOrStdout(), cmd.ErrOrStderr()
	o.ProgressBar = !o.noProgress && isTerminal(o.Stderr)
	return o.Prepare()
}

func newBenchShowCommand() *cobra.Command {
	var output benchOutput
	cmd := &cobra.Command{
		Use: "show RESULT.json", Short: "Print a saved result, or draw it", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			r, err := result.Read(args[0])
			if err = cmp.Or(err, output.prepare(cmd)); err != nil {
				return err
			}
			return output.Show(r)
		},
	}
	output.addDrawings(cmd.Flags(), true)
	return cmd
}

func newBenchCompareCommand() *cobra.Command {
	return &cobra.Command{
		Use: "compare A.json B.json", Short: "Compare two results, and list every setting that differs",
		Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			a, errA := result.Read(args[0])
			b, errB := result.Read(args[1])
			if err := cmp.Or(errA, errB); err != nil {
				return err
			}
			result.Compare(cmd.OutOrStdout(), a, b)
			return nil
		},
	}
}
