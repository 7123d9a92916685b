// Package kernels measures Hunch's kernels through the device seam, so what it times is what serving runs.
package kernels

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"hunch/internal/device"
	"hunch/internal/model"
)

// The operations that can be timed. Linear is the four products together.
const (
	Linear  = "linear"
	QKV     = "qkv"
	Output  = "output"
	GateUp  = "gate-up"
	Down    = "down"
	Decode  = "decode"
	Prefill = "prefill"
	Head    = "head"
	Sample  = "sample"
)

// Operations lists them in the order in which they run.
var Operations = []string{Linear, QKV, Output, GateUp, Down, Decode, Prefill, Head, Sample}

// Load is some sequences of one length.
type Load struct{ Sequences, Tokens int }

func (l Load) String() string { return fmt.Sprintf("%dx%d", l.Sequences, l.Tokens) }

// Options say what to time.
type Options struct {
	Operations []string
	// Rows are the live rows of products. The head and sampling take those up to maxLogitRows.
	Rows []int
	// Decodes are timed with each number of QueryRows, which are the last of a sequence's tokens.
	Decodes, Prefills []Load
	QueryRows         []int
	CacheType         device.DType
	// FP8Inputs is --activation-dtype fp8.
	FP8Inputs bool
	// Baseline also times each quantised product with 16-bit weights.
	Baseline bool
	Peak     Peak
}

const (
	maxLogitRows = 256
	// blockTokens is the engine's smallest default.
	blockTokens = 2 * device.TileTokens
	// coldBytes is how much other data is read before the same bytes are read again: three times an H100's L2.
	coldBytes = 150 << 20
)

func (o Options) wants(operations ...string) bool {
	return slices.ContainsFunc(operations, func(name string) bool { return slices.Contains(o.Operations, name) })
}

// Check reports what Time would refuse.
func (o Options) Check() error {
	for _, name := range o.Operations {
		if !slices.Contains(Operations, name) {
			return fmt.Errorf("there is no operation %q: choose from %s", name, strings.Join(Operations, ", "))
		}
	}
	if len(o.Rows) == 0 || len(o.QueryRows) == 0 {
		return errors.New("the lists of rows and of query rows must not be empty")
	}
	for _, l := range o.Decodes {
		if most := slices.Max(o.QueryRows); l.Tokens < most {
			return fmt.Errorf("the decode %v is shorter than its %d query rows", l, most)
		}
	}
	return nil
}

// Time times operations on the shapes of a model, and reports each result as soon as it has it. The device must be
// fresh.
func Time(ctx context.Context, dev device.Device, c model.Config, o Options, report func(Result)) error {
	if err := o.Check(); err != nil {
		return err
	}
	b := &bench{
		ctx: ctx, dev: dev, info: dev.Info(), config: c.On(dev.Info(), o.FP8Inputs), options: o, report: report,
		weights: model.NewRandom(1), random: rand.New(rand.NewPCG(1, 2)),
	}
	b.err = dev.Reserve(b.limits())
	for _, section := range []func(){b.linear, b.attention, b.head, b.sample} {
		if b.err == nil {
			section()
		}
	}
	return b.err
}

// bench is one run. Like a device it keeps its first failure, after which it measures nothing.
type bench struct {
	ctx     context.Context
	dev     device.Device
	info    device.Info
	config  model.Config
	options Options
	report  func(Result)

	weights *model.Random
	random  *rand.Rand
	normals map[device.DType][]byte
	err     error
}

func (b *bench) fail(err error) bool {
	if b.err == nil {
		b.err = err
	}
	return b.err != nil
}

func (b *bench) limits() device.Limits {
	rows := slices.Max(b.options.Rows)
	blocks := blocksFor(rows)
	for _, c := range b.attentionCases() {
		rows, blocks = max(rows, c.Sequences*c.queryRows), max(blocks, c.blocks())
	}
	l := b.config.Limits(b.info, max(rows, fillRows))
	l.Blocks, l.LogitRows, l.Width = max(blocks, maxLogitRows), maxLogitRows, max(l.Width, fillInputs)
	return l
}

// padded is the rows that serving runs for some live ones.
func (b *bench) padded(live int) int { return model.Bucket(live, b.info.GraphRows) }

func (b *bench) emit(r Result) {
	if b.err == nil {
		peak := b.options.Peak
		if r.FP8 {
			peak.FLOPsPerSecond *= 2
		}
		r.LimitSeconds = peak.seconds(r.Bytes, r.FLOPs)
		b.report(r)
	}
}

// coldCopies is how many copies of something must take turns for none to stay in a cache.
func coldCopies(bytes int64, most int) int {
	return min(1+int((coldBytes+bytes-1)/bytes), most)
}

func blocksFor(tokens int) int { return (tokens + blockTokens - 1) / blockTokens }
