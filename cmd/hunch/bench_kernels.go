package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"hunch/cmd/hunch/internal/bench/kernels"
	"hunch/internal/device"
)

// kernelFlags are the flags of `hunch bench kernels`.
type kernelFlags struct {
	only, rows, decodes, prefills, queryRows []string
	device, cacheType, jsonPath              string
	activationType                           string
	portable, invariant, baseline            bool
	terabytes, teraflops                     float64
}

func newBenchKernelsCommand() *cobra.Command {
	var f kernelFlags
	cmd := &cobra.Command{
		Use:   "kernels MODEL",
		Short: "Time each operation on a model's shapes",
		Long: `Time each operation on a model's shapes. Only its config.json is read.

Times are medians over replayed graphs, on random data that no cache holds. A product includes what is fused to it
(rotation, activation or norm), and runs on the padded rows that serving would use. "linear" is the four products of
every layer. The limit is the larger of bytes over the peak bandwidth and operations over the peak rate, which is
twice the 16-bit one for FP8 arithmetic. "16-bit" is the same operation with 16-bit weights, which on CUDA is cuBLAS.`,
		Example: `  hunch bench kernels testdata/shapes/llama-3.3-70b-awq --json kernels.json
  hunch bench kernels testdata/shapes/llama-3.2-3b-awq --only linear --rows 1-8,16 --baseline=false`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return f.run(cmd, args[0]) },
	}
	set := cmd.Flags()
	set.SortFlags = false
	set.StringSliceVar(&f.only, "only", kernels.Operations, "operations to time")
	set.StringSliceVar(&f.rows, "rows", []string{"1", "6", "16", "32", "64", "128", "256", "2048"},
		"rows of products, as N, FIRST-LAST or FIRST-LAST/STEP; the head and sampling take those up to 256")
	set.StringSliceVar(&f.decodes, "decode", []string{"1x1024", "100x1088", "1x32768"}, "decodes, as SEQUENCESxTOKENS")
	set.StringSliceVar(&f.queryRows, "query-rows", []string{"1", "6"}, "new tokens of each sequence of a decode")
	set.StringSliceVar(&f.prefills, "prefill", []string{"8x1024", "1x8192"}, "prefills, as SEQUENCESxTOKENS")
	set.StringVar(&f.cacheType, "kv-cache-dtype", "fp8_e4m3", "auto (16 bits), or fp8 or fp8_e4m3")
	set.StringVar(&f.activationType, "activation-dtype", "auto", "auto, or fp8 for FP8 arithmetic in the products")
	set.BoolVar(&f.baseline, "baseline", true, "also time quantised products with 16-bit weights")
	set.StringVar(&f.device, "device", "auto", "cuda, cpu, or auto: cuda in a CUDA build")
	set.BoolVar(&f.portable, "portable-kernels", false, "run the sm_80 kernels, also on a later GPU")
	set.BoolVar(&f.invariant, "deterministic", false, "run the kernels of hunch serve --deterministic")
	set.Float64Var(&f.terabytes, "peak-bandwidth", 0, "the device's TB/s (default: known for the H100 SXM)")
	set.Float64Var(&f.teraflops, "peak-tflops", 0, "the device's 16-bit TFLOP/s (default: known for the H100 SXM)")
	cmd.MarkFlagsRequiredTogether("peak-bandwidth", "peak-tflops")
	set.StringVar(&f.jsonPath, "json", "", "also save the results in this file")
	return cmd
}

func (f *kernelFlags) run(cmd *cobra.Command, name string) error {
	options, err := f.options()
	if err != nil {
		return err
	}
	return kernels.Benchmark{
		Options: options, Model: name, Device: f.device, Portable: f.portable, Invariant: f.invariant, JSON: f.jsonPath,
	}.Run(cmd.Context(), cmd.OutOrStdout(), cmd.ErrOrStderr())
}

func (f *kernelFlags) options() (kernels.Options, error) {
	o := kernels.Options{
		Operations: f.only, Baseline: f.baseline, FP8Inputs: f.activationType == "fp8",
		Peak: kernels.Peak{BytesPerSecond: f.terabytes * 1e12, FLOPsPerSecond: f.teraflops * 1e12},
	}
	var errs [7]error
	o.Rows, errs[0] = parseCounts("--rows", f.rows)
	o.QueryRows, errs[1] = parseCounts("--query-rows", f.queryRows)
	o.Decodes, errs[2] = parseLoads("--decode", f.decodes)
	o.Prefills, errs[3] = parseLoads("--prefill", f.prefills)
	switch f.cacheType {
	case "auto":
		o.CacheType = device.F16
	case "fp8", "fp8_e4m3":
		o.CacheType = device.FP8
	default:
		errs[4] = fmt.Errorf("--kv-cache-dtype %q is unknown: use auto, fp8 or fp8_e4m3", f.cacheType)
	}
	if !(f.terabytes >= 0 && f.teraflops >= 0) {
		errs[5] = errors.New("--peak-bandwidth and --peak-tflops must be positive")
	}
	if f.activationType != "auto" && !o.FP8Inputs {
		errs[6] = fmt.Errorf("--activation-dtype %q is unknown: use auto or fp8", f.activationType)
	}
	if err := errors.Join(errs[:]...); err != nil {
		return o, err
	}
	return o, o.Check()
}

// maxCount only catches nonsense, before it sizes a list or a buffer.
const maxCount = 1 << 20

// scanCounts reports whether text is exactly the format, with a number from 1 to maxCount for each %d.
func scanCounts(text, format string, counts ...*int) bool {
	targets, values := make([]any, len(counts)), make([]any, len(counts))
	for i, count := range counts {
		targets[i] = count
	}
	_, err := fmt.Sscanf(text, format, targets...)
	for i, count := range counts {
		if values[i] = *count; *count < 1 || *count > maxCount {
			return false
		}
	}
	return err == nil && fmt.Sprintf(format, values...) == text
}

func parseCounts(flag string, items []string) (counts []int, err error) {
	for _, item := range items {
		first, last, step := 0, 0, 1
		if scanCounts(item, "%d", &first) {
			last = first
		} else if !scanCounts(item, "%d-%d", &first, &last) && !scanCounts(item, "%d-%d/%d", &first, &last, &step) ||
			last < first {
			return nil, fmt.Errorf("%s has %q: give numbers from 1 to %d, or ranges such as 1-256 or 8-256/8",
				flag, item, maxCount)
		}
		for count := first; count <= last; count += step {
			counts = append(counts, count)
		}
	}
	return counts, nil
}

func parseLoads(flag string, items []string) ([]kernels.Load, error) {
	loads := make([]kernels.Load, len(items))
	for i, item := range items {
		l := &loads[i]
		if !scanCounts(strings.ToLower(item), "%dx%d", &l.Sequences, &l.Tokens) || l.Sequences*l.Tokens > 16*maxCount {
			return nil, fmt.Errorf("%s has %q: give SEQUENCESxTOKENS, such as 100x1088, of at most %d tokens in all",
				flag, item, 16*maxCount)
		}
	}
	return loads, nil
}
