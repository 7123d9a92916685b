package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"hunch/cmd/hunch/internal/bench"
	"hunch/cmd/hunch/internal/bench/dataset"
	"hunch/cmd/hunch/internal/bench/load"
)

// workloadFlags say what is asked, how it arrives and what is worked out. They have vLLM's names.
type workloadFlags struct {
	bench.Workload
	set *pflag.FlagSet

	outputLen   string
	ownLens     map[string]*int // by kind of data
	topP        float64
	topK        int
	percentiles []string
	goodput     []string
}

// add defines --dataset-name and --num-prompts with the given defaults.
func (f *workloadFlags) add(set *pflag.FlagSet, kind string, prompts int, promptsUsage string) {
	f.set, set.SortFlags = set, false
	d := &f.Data
	set.StringVar(&d.Kind, "dataset-name", kind,
		"random, builtin, sharegpt, instructcoder (or hf), spec_bench or custom")
	set.StringVar(&d.Path, "dataset-path", "", "a JSON or JSON Lines file, or a Hugging Face data set as NAME[:FILE]")
	set.StringVar(&d.Category, "category", "", "keep only this category; builtin has chat, summary and edit")
	set.StringVar(&d.Category, "spec-bench-category", "", "the same as --category")
	set.IntVar(&d.Count, "num-prompts", prompts, promptsUsage)
	set.IntVar(&d.Warmups, "num-warmups", 1, "short requests to send first, untimed")
	set.IntVar(&d.InputLen, "input-len", 1024, "tokens in a random prompt")
	set.IntVar(&d.InputLen, "random-input-len", 1024, "the same as --input-len")
	set.IntVar(&d.PrefixLen, "random-prefix-len", 0, "further tokens that all random prompts begin with")
	set.Float64Var(&d.RangeRatio, "random-range-ratio", 0, "share by which random lengths vary either way")
	set.StringVar(&f.outputLen, "output-len", "", "most tokens in a reply, or eos for no limit (default: the data's)")
	f.ownLens = map[string]*int{}
	for _, own := range [][2]string{
		{dataset.Random, "random"}, {dataset.ShareGPT, "sharegpt"}, {dataset.InstructCoder, "hf"},
		{dataset.SpecBench, "spec-bench"}, {dataset.Custom, "custom"},
	} {
		f.ownLens[own[0]] = set.Int(own[1]+"-output-len", 0, "--output-len for "+own[0]+" data")
	}

	set.BoolVar(&f.Sampling.IgnoreEOS, "ignore-eos", false, "go on past end tokens (default: only with random data)")
	set.Float64Var(&f.Sampling.Temperature, "temperature", 0, "0 is greedy")
	set.Float64Var(&f.topP, "top-p", 0, "(default: the model's)")
	set.IntVar(&f.topK, "top-k", 0, "(default: the model's)")

	set.Float64Var(&f.Plan.Rate, "request-rate", math.Inf(1), "requests a second; inf sends all at once")
	set.Float64Var(&f.Plan.Burstiness, "burstiness", 1, "1 is Poisson arrivals; less is burstier, more is steadier")
	set.IntVar(&f.Plan.Concurrency, "max-concurrency", 0, "most requests in flight (default: no limit)")
	set.StringSliceVar(&f.percentiles, "metric-percentiles", []string{"99"}, "percentiles of each latency")
	set.StringSliceVar(&f.goodput, "goodput", nil, "most milliseconds of a good request, as ttft:500,tpot:50,e2el:9000")
	set.String("percentile-metrics", "", "no effect: every latency is shown")
	markUnsaved(set, "percentile-metrics")
	for _, alias := range [][2]string{{"random-input-len", "input-len"}, {"spec-bench-category", "category"}} {
		set.Lookup(alias[0]).Value = forward{set.Lookup(alias[0]).Value, set, alias[1]}
		markUnsaved(set, alias[0])
	}
}

// forward makes a flag another name of one that is saved.
type forward struct {
	pflag.Value
	set *pflag.FlagSet
	to  string
}

func (f forward) Set(value string) error { return f.set.Set(f.to, value) }

// settle checks the flags, and works out what they leave open.
func (f *workloadFlags) settle(seed int64) error {
	f.Data.Seed, f.Plan.Seed = seed, seed
	if f.set.Changed("top-p") {
		f.Sampling.TopP = &f.topP
	}
	if f.set.Changed("top-k") {
		f.Sampling.TopK = &f.topK
	}
	return cmp.Or(f.checkNumbers(), f.settleData(), f.settleLength(), f.settleMeasures())
}

func (f *workloadFlags) checkNumbers() error {
	d := f.Data
	counts := map[string]int{
		"num-prompts": d.Count, "num-warmups": d.Warmups, "input-len": d.InputLen, "random-prefix-len": d.PrefixLen,
		"max-concurrency": f.Plan.Concurrency,
	}
	for name, count := range counts {
		if count < 0 || count > maxCount {
			return fmt.Errorf("--%s is %d: it must be from 0 to %d", name, count, maxCount)
		}
	}
	switch {
	case !(f.Plan.Rate >= 1e-3):
		return fmt.Errorf("--request-rate is %v: it must be at least 0.001, or inf", f.Plan.Rate)
	case !(f.Plan.Burstiness > 0):
		return fmt.Errorf("--burstiness is %v: it must be above 0", f.Plan.Burstiness)
	case !(d.RangeRatio >= 0 && d.RangeRatio < 1):
		return fmt.Errorf("--random-range-ratio is %v: it must be from 0 to below 1", d.RangeRatio)
	}
	return requirePositive(f.set, "num-prompts", "input-len", "max-concurrency")
}

var dataKinds = map[string]bool{ // whether it is read from a file
	dataset.Random: false, dataset.Builtin: false,
	dataset.ShareGPT: true, dataset.InstructCoder: true, dataset.SpecBench: true, dataset.Custom: true,
}

func (f *workloadFlags) settleData() error {
	d := &f.Data
	if d.Kind == "hf" {
		if !strings.Contains(strings.ToLower(d.Path), "instructcoder") {
			return errors.New("--dataset-name hf is only for likaixin/InstructCoder: for other data, name its form")
		}
		d.Kind = dataset.InstructCoder
	}
	switch fromFile, known := dataKinds[d.Kind]; {
	case !known:
		return fmt.Errorf("--dataset-name %q is unknown: use %s", d.Kind, f.set.Lookup("dataset-name").Usage)
	case fromFile && d.Path == "":
		return fmt.Errorf("--dataset-name %s needs --dataset-path", d.Kind)
	case !fromFile && d.Path != "":
		return fmt.Errorf("--dataset-path is given, but %s data reads no file: add --dataset-name", d.Kind)
	case d.Kind == dataset.Random && d.Category != "":
		return errors.New("--category is given, but random data has none: add --dataset-name builtin")
	}
	for _, name := range []string{"input-len", "random-prefix-len", "random-range-ratio"} {
		if d.Kind != dataset.Random && f.set.Changed(name) {
			return fmt.Errorf("--%s is only for --dataset-name random, and the data is %s", name, d.Kind)
		}
	}
	return nil
}

// settleLength never lets a length that was given go unused.
func (f *workloadFlags) settleLength() (err error) {
	d := &f.Data
	for kind, length := range f.ownLens {
		if *length != 0 && (kind != d.Kind || *length < 0 || *length > maxCount) {
			return fmt.Errorf("an output length of %d for %s data does not suit this %s data: use --output-len",
				*length, kind, d.Kind)
		} else if kind == d.Kind {
			d.OutputLen = *length
		}
	}
	switch {
	case f.outputLen == "eos" && f.Sampling.IgnoreEOS:
		return errors.New("--output-len eos and --ignore-eos contradict each other: leave one out")
	case f.outputLen == "eos":
		d.OutputLen = dataset.UntilEOS
	case f.outputLen != "" && !scanCounts(f.outputLen, "%d", &d.OutputLen):
		return fmt.Errorf("--output-len is %q: give a number from 1 to %d, or eos", f.outputLen, maxCount)
	case d.Kind == dataset.Random:
		return setIfOpen(f.set, "ignore-eos", "true")
	}
	return nil
}

func (f *workloadFlags) settleMeasures() error {
	for _, text := range f.percentiles {
		p, err := strconv.ParseFloat(text, 64)
		if err != nil || !(p >= 0 && p <= 100) {
			return fmt.Errorf("--metric-percentiles has %q: give numbers from 0 to 100", text)
		}
		f.Measures.Percentiles = append(f.Measures.Percentiles, p)
	}
	f.Measures.Goodput = map[string]float64{}
	for _, text := range f.goodput {
		name, value, _ := strings.Cut(text, ":")
		most, err := strconv.ParseFloat(value, 64)
		if err != nil || !(most >= 0) || name != load.TTFT && name != load.TPOT && name != load.E2EL {
			return fmt.Errorf("--goodput has %q: give ttft, tpot or e2el with milliseconds, such as ttft:500", text)
		}
		f.Measures.Goodput[name] = most
	}
	return nil
}
