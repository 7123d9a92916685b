package engine

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"hunch/internal/device"
	"hunch/internal/model/modeltest"
)

// fp8Card claims other FP8 arithmetic than its device has, and counts the matrices that ask for it.
type fp8Card struct {
	device.Device
	rows     int
	pays     bool
	rounding int
}

func (c *fp8Card) wrap(dev device.Device) device.Device {
	c.Device = dev
	return c
}

func (c *fp8Card) Info() device.Info {
	info := c.Device.Info()
	info.Name, info.FP8Rows, info.FP8Pays = "this card", c.rows, c.pays
	return info
}

func (c *fp8Card) NewGatedMatrix(gate, up device.HostMatrix) (device.Matrix, error) {
	if gate.FP8Inputs {
		c.rounding++
	}
	return c.Device.NewGatedMatrix(gate, up)
}

func TestWhichLayersGetFP8Arithmetic(t *testing.T) {
	const int4, w8a8, w8a16 = "llama-awq32", "llama-modelopt", "llama-modelopt-blocks"
	for _, c := range []struct {
		model, draft, activations, quantization, draftQuantization string
		pays                                                       bool
		// The target has three layers, and the draft two.
		layers    int
		suggested bool
	}{
		{model: int4},
		{model: int4, pays: true, suggested: true},
		{model: int4, pays: true, activations: "fp8", layers: 3},
		{model: int4, draft: int4, activations: "fp8", layers: 5},
		{model: int4, draft: "llama", activations: "fp8", layers: 3},
		{model: int4, draft: "llama", draftQuantization: "int4", activations: "fp8", layers: 5},
		{model: w8a8},
		{model: w8a8, draft: int4, quantization: "fp8", pays: true, layers: 3},
		{model: w8a16, pays: true, suggested: true},
		{model: "llama", draft: w8a8, pays: true, layers: 2},
		{model: "llama", quantization: "fp8"},
		{model: "llama", draft: "llama", quantization: "fp8", pays: true, layers: 3},
	} {
		var log bytes.Buffer
		o := Options{
			Model: modeltest.Write(t, c.model, modeltest.Options{}), Device: "cpu", MaxModelLen: 64,
			ActivationDType: c.activations, Quantization: c.quantization, Logger: zerolog.New(&log),
		}
		if o.Speculation.Quantization = c.draftQuantization; c.draft != "" {
			o = o.drafting(modeltest.WriteDraft(t, c.draft, modeltest.Options{}), 2)
		}
		card := &fp8Card{rows: 1, pays: c.pays}
		reported := mustOpen(t, o, card.wrap).Info().ActivationDType
		if card.rounding != c.layers || (reported == "fp8_e4m3") != (c.layers >= 3) ||
			strings.Contains(log.String(), "--activation-dtype fp8") != c.suggested {
			t.Errorf("%+v: %d layers round, activations are %s, and the log is\n%s", c, card.rounding, reported, &log)
		}
	}
}

func TestFP8IsRefusedWhereItCannotWork(t *testing.T) {
	o := Options{Model: modeltest.Write(t, "llama-awq32", modeltest.Options{}), Device: "cpu", ActivationDType: "fp8"}
	_, openErr := tryOpen(t, o, new(fp8Card).wrap)
	_, planErr := planOn(t.Context(), o, PlanOptions{}, wrapped(new(fp8Card).wrap))
	o.ActivationDType, o.Quantization = "", "fp8"
	_, quantizationErr := tryOpen(t, o)
	for err, want := range map[error]string{
		openErr:         "--activation-dtype fp8 needs a Hopper GPU, such as an H100, and this card",
		planErr:         "--activation-dtype fp8 needs a Hopper GPU",
		quantizationErr: "--quantization fp8 is for 16",
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error is %v, want one with %q", err, want)
		}
	}
}

// Llama 3.1 8B has 6.98 billion weights in its layers, and 1.05 billion in its table and head.
func TestFP8WeightsArePlannedAtOneByte(t *testing.T) {
	const want = 6.98e9 + 2*1.05e9
	stored := Options{Model: "../testdata/shapes/llama-3.1-8b-fp8", Device: "cpu", MaxModelLen: 64}
	rounded := stored
	rounded.Quantization, rounded.ConfigOverrides = "fp8", []byte(`{"quantization_config": null}`)
	for _, o := range []Options{stored, rounded} {
		plan := must(planOn(t.Context(), o, PlanOptions{}, wrapped(roomy)))(t)
		if share := float64(plan.Weights) / want; share < 0.995 || share > 1.005 {
			t.Errorf("the weights take %d bytes", plan.Weights)
		}
	}
}

type roomyDevice struct{ device.Device }

func roomy(dev device.Device) device.Device { return roomyDevice{dev} }

func (roomyDevice) Capacity() (free, total int64, err error) { return 1 << 36, 1 << 36, nil }

// Ranks round the same weights, so only the order of sums differs from one rank.
func TestRanksRoundWeightsAlike(t *testing.T) {
	o := Options{Model: divisible(t, "llama", 2), Device: "cpu", Quantization: "fp8"}
	request := greedy(randomPrompt(1, 30), 1)
	request.PromptLogprobs = new(1)
	requests := []Request{request}
	want := generate(t, mustOpen(t, o), requests...)
	j := &judge{nearTie: 0.01, oracle: func() *oracle { return newOracle(t, o) }}
	j.requireEqual(t, requests, generate(t, must(openDivided(t.Context(), t, o, 3, nil))(t), requests...), want)
}

// A rank scales a row by the part that it has, so the output is not that of one rank. It is that of the same ranks
// whatever the drafts and the chunks.
func TestRanksKeepTheirOutputInFP8Arithmetic(t *testing.T) {
	o := Options{Model: divisible(t, "llama-awq32", 3), Device: "cpu", ActivationDType: "fp8"}
	requests := mixed(4, 20)
	want := generate(t, must(openDivided(t.Context(), t, o, 2, nil))(t), requests...)
	o = o.drafting(divisible(t, "llama-awq32", 2), 4)
	o.MaxNumBatchedTokens = 24
	got := generate(t, must(openDivided(t.Context(), t, o, 2, inProcesses))(t), requests...)
	for i := range requests {
		if !slices.Equal(got[i].Tokens, want[i].Tokens) {
			t.Errorf("request %d has %v, want %v", i, got[i].Tokens, want[i].Tokens)
		}
	}
	requireAccepted(t, got...)
}
