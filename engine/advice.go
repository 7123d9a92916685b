package engine

import (
	"cmp"
	"errors"
	"fmt"
	"sort"
	"strings"

	"hunch/internal/device"
	"hunch/internal/model"
)

// fitError says that the memory is too small.
type fitError struct{ sizes, remedy string }

func (e *fitError) Error() string { return e.sizes + ": " + e.remedy }

// planOrAdvise is planMemory, whose refusal names the flag values under which it succeeds.
func planOrAdvise(dev device.Device, gpu bool, o Options, c checkpoints) (*memoryPlan, error) {
	p, err := planMemory(dev, gpu, o, c)
	if refusal, ok := errors.AsType[*fitError](err); ok {
		if flags := (adviser{dev, gpu, o, c}).advise(); len(flags) > 0 {
			refusal.remedy = "it fits with " + strings.Join(flags, ", or with ")
		}
	}
	return p, err
}

// adviser plans again with one flag changed.
type adviser struct {
	dev     device.Device
	gpu     bool
	options Options
	read    checkpoints
}

// fits does not count a context that shrinks below any use.
func (a adviser) fits(change func(o *Options, c *checkpoints)) bool {
	const usefulContext = 2048
	change(&a.options, &a.read)
	p, err := planMemory(a.dev, a.gpu, a.options, a.read)
	return err == nil && p.context >= cmp.Or(a.options.MaxModelLen, min(a.read.target.config.Context, usefulContext))
}

// advise prefers one flag, then one with a larger share of the GPU, and offers more GPUs besides.
func (a adviser) advise() []string {
	const fullShare = 0.95
	flags := a.remedies()
	if fuller := a; len(flags) == 0 && a.gpu && a.options.GPUMemoryUtilization < fullShare {
		fuller.options.GPUMemoryUtilization = fullShare
		for _, flag := range fuller.remedies() {
			flags = append(flags, fmt.Sprintf("--gpu-memory-utilization %v %s", fullShare, flag))
		}
	}
	const mostRanks = 8
	for ranks := a.options.rankCount() + 1; a.gpu && ranks <= mostRanks; ranks++ {
		target := *a.read.target
		if target.divide(Options{TensorParallelSize: ranks}) == nil &&
			a.fits(func(_ *Options, c *checkpoints) { c.target = &target }) {
			return append(flags, fmt.Sprintf("--tensor-parallel-size %d", ranks))
		}
	}
	return flags
}

// remedies lists each flag that is enough alone, at the value nearest to the one given.
func (a adviser) remedies() (flags []string) {
	o := a.options
	// largest adds the largest value from first to last that fits, given that all below one that fits do.
	largest := func(first, last int, spell func(int) string, set func(o *Options, value int)) {
		fitting := sort.Search(max(last-first+1, 0), func(i int) bool {
			return !a.fits(func(o *Options, _ *checkpoints) { set(o, first+i) })
		})
		if fitting > 0 {
			flags = append(flags, spell(first+fitting-1))
		}
	}
	count := func(flag string) func(int) string {
		return func(value int) string { return fmt.Sprintf("%s %d", flag, value) }
	}
	try := func(flag string, change func(o *Options, c *checkpoints)) {
		if a.fits(change) {
			flags = append(flags, flag)
		}
	}

	const fewestBatchedTokens, leastSparePercent = 256, 2
	largest(2, o.MaxModelLen, count("--max-model-len"), func(o *Options, n int) { o.MaxModelLen = n })
	largest(max(blocksFor(o.MaxModelLen, a.blockTokens()), 1), o.NumBlocks, count("--num-gpu-blocks-override"),
		func(o *Options, n int) { o.NumBlocks = n })
	largest(leastSparePercent, 100, func(spare int) string {
		return fmt.Sprintf("--gpu-memory-utilization %v", float64(100-spare)/100)
	}, func(o *Options, spare int) { o.GPUMemoryUtilization = float64(100-spare) / 100 })
	try("--kv-cache-dtype fp8_e4m3", func(o *Options, _ *checkpoints) { o.KVCacheDType = "fp8_e4m3" })
	largest(1, o.MaxNumSeqs, count("--max-num-seqs"), func(o *Options, n int) { o.MaxNumSeqs = n })
	largest(fewestBatchedTokens, o.MaxNumBatchedTokens, count("--max-num-batched-tokens"),
		func(o *Options, n int) { o.MaxNumBatchedTokens = n })
	try("--speculative-model-quantization int4", quantizeProposer)
	try("--no-speculation", func(o *Options, c *checkpoints) {
		o.Speculation, c.draft, c.speculator = Speculation{}, nil, nil
	})
	return flags
}

func (a adviser) blockTokens() int {
	p, _ := planMemory(a.dev, a.gpu, a.options, a.read) // a plan that does not fit has its layout
	return p.block.tokens
}

func quantizeProposer(_ *Options, c *checkpoints) {
	all := model.Quantize{Layers: true, Head: true}
	if c.draft != nil {
		c.draft = new(*c.draft)
		c.draft.config.Quantize = all
	} else if c.speculator != nil {
		c.speculator = new(*c.speculator)
		c.speculator.config.Quantize = all
	}
}
