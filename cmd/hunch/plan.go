package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"hunch/engine"
)

// planFlags make `hunch serve` print its memory plan and exit.
type planFlags struct {
	set       *pflag.FlagSet
	dryRun    bool
	gpuMemory byteCount
}

func (f *planFlags) add(groups *flagGroups) {
	set := groups.add("Planning")
	set.BoolVar(&f.dryRun, "dry-run", false, "read only configurations, print how the memory would be used, and exit")
	set.Var(sizeOrShare{&f.gpuMemory, f.set}, "gpu-memory",
		"with --dry-run, plan for a GPU that is not there, such as 40GiB")
}

func (f *planFlags) run(ctx context.Context, options engine.Options, out io.Writer) error {
	if !f.dryRun {
		return errors.New("--gpu-memory only plans: add --dry-run, or limit a real GPU with --gpu-memory-utilization")
	}
	plan, err := engine.PlanMemory(ctx, options, engine.PlanOptions{GPUMemory: int64(f.gpuMemory)})
	if err != nil {
		return err
	}
	_, err = io.WriteString(out, describePlan(plan, options))
	return err
}

func describePlan(p engine.Plan, o engine.Options) string {
	var text strings.Builder
	line := func(what string, bytes int64, note string) {
		fmt.Fprintln(&text, strings.TrimSpace(fmt.Sprintf("%-14s %8.2f GiB  %s", what, float64(bytes)/(1<<30), note)))
	}
	if o.TensorParallelSize > 1 {
		p.Device += fmt.Sprintf(", the first of %d ranks", o.TensorParallelSize)
	}
	line("Memory", p.Total, p.Device)
	line("Allowed", p.Allowed, "")
	line("Weights", p.Weights, o.Model)
	if p.DraftWeights > 0 {
		line("Draft weights", p.DraftWeights, o.Speculation.Model)
	}
	line("Working memory", p.Working, "scratch, activations, logits and graphs")
	line("Cache", p.Cache, fmt.Sprintf("%d tokens in %d blocks", p.CacheTokens, p.NumBlocks))
	if o.TensorParallelSize > 1 {
		text.WriteString("\nEach other rank\n")
		line("Weights", p.Weights, "")
		line("Working memory", p.OtherWorking, "")
		line("Cache", p.OtherCache, "")
	}
	fmt.Fprintf(&text, "\nSequences at the full length of %d tokens: %d", p.MaxModelLen, p.FullSequences)
	if p.FullDraftingSequences != p.FullSequences {
		fmt.Fprintf(&text, ", or %d with the draft's cache", p.FullDraftingSequences)
	}
	if p.SlidingSaves > 0 {
		fmt.Fprintf(&text, "\nEach takes %.2f GiB, and would take %.2f GiB if sliding layers kept all tokens",
			float64(p.SequenceCache)/(1<<30), float64(p.SequenceCache+p.SlidingSaves)/(1<<30))
	}
	if p.SequenceState > 0 {
		fmt.Fprintf(&text, "\nEach takes %.2f GiB, of which its recurrent state is %.2f GiB at any length",
			float64(p.SequenceCache)/(1<<30), float64(p.SequenceState)/(1<<30))
	}
	return text.String() + "\n"
}

// sizeOrShare also takes a share, since to vLLM --gpu-memory is short for --gpu-memory-utilization.
type sizeOrShare struct {
	*byteCount
	set *pflag.FlagSet
}

func (s sizeOrShare) Set(text string) error {
	if share, err := strconv.ParseFloat(text, 64); err == nil && share > 0 && share <= 1 {
		return s.set.Set("gpu-memory-utilization", text)
	}
	return s.byteCount.Set(text)
}

// byteCount is a size with its unit.
type byteCount int64

func (c *byteCount) Type() string   { return "size" }
func (c *byteCount) String() string { return strconv.FormatInt(int64(*c), 10) }

func (c *byteCount) Set(text string) error {
	const largest = 1 << 50
	for unit, bytes := range map[string]float64{"GiB": 1 << 30, "MiB": 1 << 20, "GB": 1e9, "MB": 1e6} {
		digits, hasUnit := strings.CutSuffix(text, unit)
		count, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
		if count *= bytes; hasUnit && err == nil && count >= 1 && count <= largest {
			*c = byteCount(count)
			return nil
		}
	}
	return errors.New("it must be a positive size in GiB, MiB, GB or MB, such as 40GiB")
}
