package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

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
	save                    bool
	dir, file, report, plot string
	noProgress              bool
	// result is set once there is one.
	result *result.Result
}

func (o *benchOutput) addDrawings(set *pflag.FlagSet, plot bool) {
	set.StringVar(&o.report, "report", "", "write a self-contained HTML page to this `file`")
	markUnsaved(set, "report")
	if plot {
		set.StringVar(&o.plot, "plot", "", "write a sweep's speed-ups to this SVG `file`")
		markUnsaved(set, "plot")
	}
}

func (o *benchOutput) add(set *pflag.FlagSet, plot bool) {
	set.BoolVar(&o.save, "save-result", false, "save the result as JSON, under a name with the time")
	set.StringVar(&o.file, "result-filename", "", "save the result in this `file`")
	set.StringVar(&o.dir, "result-dir", "", "the `folder` of the saved result")
	set.BoolVar(&o.noProgress, "disable-tqdm", false, "show no progress bar")
	markUnsaved(set, "save-result", "result-filename", "result-dir", "disable-tqdm")
	o.addDrawings(set, plot)
}

// prepare finds a file that cannot be written before the benchmark has taken its time.
func (o *benchOutput) prepare(cmd *cobra.Command, more ...string) error {
	if o.file == "" && (o.save || o.dir != "") {
		o.file = cmd.Name() + time.Now().Format("-20060102-150405.json")
	}
	if o.file != "" && !filepath.IsAbs(o.file) {
		o.file = filepath.Join(o.dir, o.file)
	}
	for _, path := range append(more, o.file, o.report, o.plot) {
		if path == "" {
			continue
		}
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return err
		}
		_, missing := os.Lstat(path)
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o666)
		if err != nil {
			return err
		}
		if file.Close(); missing != nil {
			os.Remove(path)
		}
	}
	return nil
}

// writeOutput does nothing without a path.
func writeOutput(cmd *cobra.Command, path string, content func() ([]byte, error)) error {
	if path == "" {
		return nil
	}
	data, err := content()
	if err == nil {
		err = os.WriteFile(path, data, 0o666)
	}
	if err == nil {
		cmd.PrintErrln("Wrote", path)
	}
	return err
}

// show prints a result and writes its files.
func (o *benchOutput) show(cmd *cobra.Command, r result.Result) error {
	r.Print(cmd.OutOrStdout())
	return errors.Join(writeOutput(cmd, o.file, r.Encode), writeOutput(cmd, o.report, r.Report),
		writeOutput(cmd, o.plot, r.Plot))
}

// finish shows a fresh result, and fails unless every request has succeeded.
func (o *benchOutput) finish(cmd *cobra.Command, r result.Result) error {
	r.Interrupted, o.result = cmd.Context().Err() != nil, &r
	var verdict error
	if failed, _ := r.Failures(); failed > 0 {
		verdict = fmt.Errorf("%d of the requests failed", failed)
	} else if r.Interrupted {
		verdict = errors.New("interrupted")
	}
	return cmp.Or(o.show(cmd, r), verdict)
}

// progress counts requests on a terminal. Its bar goes with stop.
func (o *benchOutput) progress(out io.Writer, total int) (ended, stop func()) {
	if o.noProgress || !isTerminal(out) {
		return nil, func() {}
	}
	screen := mpb.New(mpb.WithOutput(out), mpb.WithWidth(60))
	bar := screen.AddBar(int64(total), mpb.BarRemoveOnComplete(),
		mpb.PrependDecorators(decor.CountersNoUnit("%d of %d requests ")),
		mpb.AppendDecorators(decor.Elapsed(decor.ET_STYLE_MMSS)))
	return bar.Increment, func() {
		bar.Abort(true)
		screen.Wait()
	}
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
			return output.show(cmd, r)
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
