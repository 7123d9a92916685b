package engine

import (
	"math"
	"strconv"
	"strings"
	"testing"

	"hunch/engine/internal/memory"
	"hunch/internal/device"
	"hunch/internal/model/modeltest"
)

func TestThePlanIsWithinThreePercentOfTheStart(t *testing.T) {
	for name, proposer := range map[string]string{
		"dflash": tinyFlash(t, "dflash", nil), "dspark": tinyFlash(t, "dspark", nil),
		"pard":  tinyPard(t),
		"draft": tinyDraft(t), "speculator": modeltest.WriteSpeculator(t, false, modeltest.Options{}),
		"eagle": tinyEagle(t), "eagle without a table": modeltest.WriteHead(t, "original", modeltest.Options{}),
	} {
		t.Run(name, func(t *testing.T) {
			o := tiny(t).drafting(proposer, 3)
			o.Device, o.MaxNumSeqs = modeltest.DeviceName(), 16
			plan := must(PlanMemory(t.Context(), o, PlanOptions{}))(t)
			meter := &meteredDevice{}
			info := mustOpen(t, o, func(dev device.Device) device.Device { meter.Device = dev; return meter }).Info()
			if plan.MaxModelLen != info.MaxModelLen || plan.CacheTokens != info.NumBlocks*info.BlockSize {
				t.Errorf("planned %+v, and started %+v", plan, info)
			}
			planned := plan.Weights + plan.DraftWeights + plan.Working + plan.Cache
			if modeltest.DeviceName() != "cpu" {
				planned -= memory.MinGraphBytes // the driver allocates for graphs, past the meter
			}
			if off := math.Abs(float64(meter.bytes)/float64(planned) - 1); off > 0.03 {
				t.Errorf("planned %d bytes, and allocated %d", planned, meter.bytes)
			}
		})
	}
}

// meteredDevice adds up what is allocated through it.
type meteredDevice struct {
	device.Device
	bytes int64
}

func (d *meteredDevice) Reserve(l device.Limits) error {
	d.bytes += d.ScratchBytes(l)
	return d.Device.Reserve(l)
}

func (d *meteredDevice) Alloc(bytes int64) (device.Buffer, error) {
	d.bytes += bytes
	return d.Device.Alloc(bytes)
}

func (d *meteredDevice) NewMatrix(parts ...device.HostMatrix) (device.Matrix, error) {
	return d.count(d.Device.NewMatrix(parts...))
}

func (d *meteredDevice) NewGatedMatrix(gate, up device.HostMatrix) (device.Matrix, error) {
	return d.count(d.Device.NewGatedMatrix(gate, up))
}

func (d *meteredDevice) NewStack(s device.StackShape) (device.Stack, error) {
	d.bytes += d.StackBytes(s)
	return d.Device.NewStack(s)
}

func (d *meteredDevice) count(m device.Matrix, err error) (device.Matrix, error) {
	if err == nil {
		d.bytes += d.MatrixBytes(m.Shape())
	}
	return m, err
}

func TestThePlanForACardIsWhatFillsIt(t *testing.T) {
	const total = 8 << 30
	o, card := shapes(t), newCard(h100, total)
	plan := must(planOn(t.Context(), o, PlanOptions{}, only(card)))(t)
	if card.allocated != 0 {
		t.Errorf("planning allocated %d bytes", card.allocated)
	}
	e := must(open(t.Context(), o, only(card)))(t)
	defer e.Close()
	if info := e.Info(); plan.NumBlocks != info.NumBlocks || plan.FullSequences != plan.CacheTokens/info.MaxModelLen ||
		plan.Allowed-plan.Weights-plan.DraftWeights-plan.Working-plan.Cache >= plan.Cache/int64(plan.NumBlocks) {
		t.Errorf("planned %+v, and started %+v", plan, info)
	}
}

func mainJob() Options {
	o := Options{Model: "../testdata/shapes/llama-3.3-70b-awq", KVCacheDType: "fp8", MaxModelLen: 32768}
	o.GPUMemoryUtilization = 0.8
	return o.drafting("../testdata/shapes/llama-3.2-3b-awq", 5)
}

// The figures are from the log of a start on an H100, whose memory nvidia-smi gives as 81,559 MiB.
func TestThePlanForAnAbsentH100IsWithinThreePercentOfItsStart(t *testing.T) {
	plan := must(PlanMemory(t.Context(), mainJob(), PlanOptions{GPUMemory: 81559 << 20}))(t)
	if off := math.Abs(float64(plan.CacheTokens)/134464 - 1); off > 0.03 || plan.FullSequences != 4 {
		t.Errorf("the cache is %.1f%% off: %+v", 100*off, plan)
	}
}

// With the governor a step of 256 requests has up to 768 drafts, where a fixed length of 16 would fill its 2,048 rows.
func TestOnlyLogitsThatAStepCanReachArePlanned(t *testing.T) {
	o, card := mainJob().adaptively(16), PlanOptions{GPUMemory: 81559 << 20}
	governed := must(PlanMemory(t.Context(), o, card))(t)
	o.Speculation.RoomForFixed = true
	const rows = (2048 - 256 - 768) + (2048 - 768) // the target's and the draft model's
	if saved := must(PlanMemory(t.Context(), o, card))(t).Working - governed.Working; saved < rows*128256*4 {
		t.Errorf("%d bytes are saved", saved)
	}
}

func TestFewSequencesKeepThePrefixCache(t *testing.T) {
	o := tiny(t)
	o.Device = "cpu"
	many := must(PlanMemory(t.Context(), o, PlanOptions{}))(t)
	o.MaxNumSeqs = 2
	if few := must(PlanMemory(t.Context(), o, PlanOptions{}))(t); few.CacheTokens < many.CacheTokens*9/10 {
		t.Errorf("the cache holds %d tokens, and %d with more sequences", few.CacheTokens, many.CacheTokens)
	}
}

func TestARefusalNamesTwoFlagsWhereOneIsNotEnough(t *testing.T) {
	o, card := mainJob(), PlanOptions{GPUMemory: 48 << 30}
	_, err := PlanMemory(t.Context(), o, card)
	requireError(t, err, "it fits with --gpu-memory-utilization 0.95 --max-model-len ", "--tensor-parallel-size 2")
	_, length, _ := strings.Cut(err.Error(), "--max-model-len ")
	length, _, _ = strings.Cut(length, ",")
	o.GPUMemoryUtilization, o.MaxModelLen = 0.95, must(strconv.Atoi(length))(t)
	must(PlanMemory(t.Context(), o, card))(t)
}

// Each value that a refusal names must fit, and the next one beyond it must not.
func TestARefusalNamesTheValuesThatFit(t *testing.T) {
	base := mainJob()
	base.KVCacheDType, base.GPUMemoryUtilization = "auto", 0.85
	plan := func(o Options) error {
		_, err := planOn(t.Context(), o, PlanOptions{}, only(newCard(h100, 60<<30)))
		return err
	}
	setters := map[string]func(o *Options, value float64, beyond int){
		"--max-model-len":          func(o *Options, v float64, beyond int) { o.MaxModelLen = int(v) + beyond },
		"--max-num-seqs":           func(o *Options, v float64, beyond int) { o.MaxNumSeqs = int(v) + beyond },
		"--max-num-batched-tokens": func(o *Options, v float64, beyond int) { o.MaxNumBatchedTokens = int(v) + beyond },
		"--tensor-parallel-size":   func(o *Options, v float64, beyond int) { o.TensorParallelSize = int(v) - beyond },
		"--gpu-memory-utilization": func(o *Options, v float64, beyond int) {
			o.GPUMemoryUtilization = v - float64(beyond)/100
		},
		"--no-speculation": func(o *Options, _ float64, beyond int) {
			o.Speculation.Model = []string{"", o.Speculation.Model}[beyond]
		},
		"--kv-cache-dtype": func(o *Options, _ float64, beyond int) {
			o.KVCacheDType = []string{"fp8", "auto"}[beyond]
		},
	}
	err := plan(base)
	requireError(t, err, "does not fit", "it fits with")
	_, advice, _ := strings.Cut(err.Error(), "it fits with ")
	remedies := strings.Split(advice, ", or with ")
	if len(remedies) != len(setters) {
		t.Fatalf("want a value for each of %d flags: %v", len(setters), err)
	}
	for _, remedy := range remedies {
		flag, text, _ := strings.Cut(remedy, " ")
		value, _ := strconv.ParseFloat(text, 64)
		for beyond := range 2 {
			o := base
			setters[flag](&o, value, beyond)
			if err := plan(o); (err == nil) != (beyond == 0) {
				t.Errorf("%d beyond %s: %v", beyond, remedy, err)
			}
		}
	}
}
