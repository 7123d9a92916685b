package memory

import (
	"cmp"
	"errors"
	"fmt"
	"sort"
	"strings"

	"hunch/internal/device"
)

// New plans from configurations alone. If the job will not fit, the error names flag values under which it does.
func New(dev device.Device, job Job) (*Plan, error) {
	p, err := divide(dev, job)
	if refusal, ok := errors.AsType[*fitError](err); ok {
		if flags := (adviser{dev, job, p.leastBlocks()}).advise(); len(flags) > 0 {
			refusal.remedy = "it fits with " + strings.Join(flags, ", or with ")
		}
	}
	return p, err
}

// fitError says that the memory is too small.
type fitError struct{ sizes, remedy string }

func (e *fitError) Error() string { return e.sizes + ": " + e.remedy }

func (p *Plan) refusal(taken int64, needed, fit int) error {
	cache := int64(needed) * p.Block.Bytes
	available := fmt.Sprintf("%v of memory are free", Size(p.free))
	remedy := "use a smaller or int4 model, or lower --max-num-seqs or --max-num-batched-tokens"
	if p.Holds(fit) > 0 {
		remedy = fmt.Sprintf("lower --max-model-len to %d, or --max-num-seqs, or use an fp8 cache", p.Holds(fit))
	}
	if p.Holds(fit) > 0 && p.NumBlocks > fit {
		remedy = fmt.Sprintf("lower --num-gpu-blocks-override to %d", fit)
	}
	switch {
	case p.Allowance == p.free:
	case p.dev.Info().OwnMemory:
		available = fmt.Sprintf("--gpu-memory-utilization %v of %v leaves %v",
			p.GPUMemoryUtilization, Size(p.Total), Size(p.Allowance))
		remedy = "raise that, or " + remedy
	default:
		available += fmt.Sprintf(", for %d ranks that need that each", p.Ranks)
	}
	sizes := fmt.Sprintf("the model does not fit: it needs %v (weights %v, draft weights %v, working memory %v, "+
		"cache for %d tokens %v), and %s", Size(taken+p.Graphs+cache), Size(p.Weights), Size(p.DraftWeights),
		Size(taken+p.Graphs-p.Weights-p.DraftWeights), p.Holds(needed), Size(cache), available)
	return &fitError{sizes, remedy}
}

// adviser plans again with one flag changed.
type adviser struct {
	dev         device.Device
	job         Job
	leastBlocks int
}

// fits does not count a context that shrinks below any use.
func (a adviser) fits(change func(j *Job)) bool {
	const usefulContext = 2048
	change(&a.job)
	p, err := divide(a.dev, a.job)
	return err == nil && p.Context >= cmp.Or(a.job.MaxModelLen, min(a.job.Target.Context, usefulContext))
}

// advise prefers one flag, then one with a larger share of the GPU, and offers more GPUs besides.
func (a adviser) advise() []string {
	const fullShare, mostRanks = 0.95, 8
	flags := a.remedies()
	if !a.dev.Info().OwnMemory {
		return flags
	}
	if fuller := a; len(flags) == 0 && a.job.GPUMemoryUtilization < fullShare {
		fuller.job.GPUMemoryUtilization = fullShare
		for _, flag := range fuller.remedies() {
			flags = append(flags, fmt.Sprintf("--gpu-memory-utilization %v %s", fullShare, flag))
		}
	}
	for ranks := a.job.Ranks + 1; ranks <= mostRanks; ranks++ {
		share, err := a.job.Target.Share(0, ranks)
		if err == nil && a.fits(func(j *Job) { j.Target, j.Ranks = share, ranks }) {
			return append(flags, fmt.Sprintf("--tensor-parallel-size %d", ranks))
		}
	}
	return flags
}

// remedies lists each flag that is enough alone, at the value nearest to the one given.
func (a adviser) remedies() (flags []string) {
	// largest adds the largest value from first to last that fits, given that all below one that fits do.
	largest := func(first, last int, spell func(int) string, set func(j *Job, value int)) {
		fitting := sort.Search(max(last-first+1, 0), func(i int) bool {
			return !a.fits(func(j *Job) { set(j, first+i) })
		})
		if fitting > 0 {
			flags = append(flags, spell(first+fitting-1))
		}
	}
	count := func(flag string) func(int) string {
		return func(value int) string { return fmt.Sprintf("%s %d", flag, value) }
	}
	try := func(flag string, change func(j *Job)) {
		if a.fits(change) {
			flags = append(flags, flag)
		}
	}

	const fewestBatchedTokens, leastSparePercent = 256, 2
	largest(2, a.job.MaxModelLen, count("--max-model-len"), func(j *Job, n int) { j.MaxModelLen = n })
	largest(a.leastBlocks, a.job.NumBlocks, count("--num-gpu-blocks-override"), func(j *Job, n int) { j.NumBlocks = n })
	largest(leastSparePercent, 100, func(spare int) string {
		return fmt.Sprintf("--gpu-memory-utilization %v", float64(100-spare)/100)
	}, func(j *Job, spare int) { j.GPUMemoryUtilization = float64(100-spare) / 100 })
	try("--kv-cache-dtype fp8_e4m3", func(j *Job) { j.Cache, j.Target.WideKeys = device.FP8, false })
	largest(1, a.job.MaxNumSeqs, count("--max-num-seqs"), func(j *Job, n int) { j.MaxNumSeqs = n })
	largest(fewestBatchedTokens, a.job.MaxNumBatchedTokens, count("--max-num-batched-tokens"),
		func(j *Job, n int) { j.MaxNumBatchedTokens = n })
	try("--speculative-model-quantization int4", func(j *Job) { j.Int4Drafter = true })
	try("--no-speculation", func(j *Job) { j.Drafter, j.DraftTokens = nil, 0 })
	return flags
}
