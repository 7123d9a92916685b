package model

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"path/filepath"

	"hunch/internal/device"
)

// SpeculatorConfig describes an MLP speculator. It has no attention and no cache: stage 0 starts from the target's last
// hidden state, and each stage takes the token that came before, and predicts the next.
//
//	state ─ projection ─ + ─ norm ─ GELU ─┬─ next state
//	token ─── table ─────┘                └─ head ─ logits
type SpeculatorConfig struct {
	Hidden, Inner, Vocabulary int // the widths of the target's state, of the stages' own, and of the logits
	Stages                    int
	// Tied stages share their weights, but for the first projection.
	Tied bool
	// NormsInput norms the target's state first.
	NormsInput bool
	Type       device.DType
	// Quantize is not in the folder: the caller may set it, before it asks for sizes.
	Quantize Quantize
}

const speculatorType = "mlp_speculator"

// IsSpeculator reports whether a folder is for [ReadSpeculatorConfig], and not for [ReadConfig].
func IsSpeculator(dir string) bool {
	file, _, err := Overrides{}.readCommonFields(filepath.Join(dir, "config.json"))
	return err == nil && file.ModelType == speculatorType
}

// ReadSpeculatorConfig reads the config.json of a speculator.
func ReadSpeculatorConfig(dir string) (c SpeculatorConfig, err error) {
	path := filepath.Join(dir, "config.json")
	common, text, err := Overrides{}.readCommonFields(path)
	if err != nil {
		return c, err
	}
	f := struct {
		Hidden     int  `json:"emb_dim"`
		Inner      int  `json:"inner_dim"`
		Vocabulary int  `json:"vocab_size"`
		Stages     int  `json:"n_predict"`
		Tied       bool `json:"tie_weights"`
		NormsInput bool `json:"scale_input"`
	}{Hidden: 4096, Vocabulary: 32000, Stages: 3}
	err = decode(text, &f)
	c = SpeculatorConfig{
		Hidden: f.Hidden, Inner: cmp.Or(f.Inner, f.Hidden), Vocabulary: f.Vocabulary, Stages: f.Stages,
		Tied: f.Tied, NormsInput: f.NormsInput,
	}
	var typeErr error
	c.Type, typeErr = common.weightType()
	if err := cmp.Or(err, typeErr, checkWidth("emb_dim", c.Hidden), checkWidth("inner_dim", c.Inner),
		checkCount("vocab_size", c.Vocabulary, mostIDs), checkCount("n_predict", c.Stages, mostParts)); err != nil {
		return c, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

// stage is the weights of one prediction.
type stage struct {
	projection, table, head device.Matrix
	norm                    device.Norm
}

// inventory lists the weights that are not shared with an earlier stage.
func (c SpeculatorConfig) inventory(stages []stage) inventory {
	const normEpsilon = 1e-6
	v := inventory{body: "speculator.", aliases: map[string]string{}, tiedBy: "tie_weights"}
	name := func(kind string, i int) string { return fmt.Sprintf("speculator.%s.%d", kind, i) }
	matrix := func(kind string, i, in, out int) matrixPart {
		shape := device.MatrixShape{In: in, Out: out, Type: c.Type}
		return matrixPart{module: name(kind, i), MatrixShape: shape, vocabulary: kind != "proj"}
	}
	for i := range stages {
		s, in := &stages[i], c.Inner
		if i == 0 {
			in = c.Hidden
		}
		if c.Tied && i > 1 {
			v.aliases[name("proj", i)] = name("proj", 1)
		} else {
			v.addMatrix(&s.projection, c.Quantize.Layers, matrix("proj", i, in, c.Inner))
		}
		if c.Tied && i > 0 {
			for _, kind := range []string{"emb", "ln", "head"} {
				v.aliases[name(kind, i)] = name(kind, 0)
			}
			continue
		}
		v.addMatrix(&s.table, false, matrix("emb", i, c.Inner, c.Vocabulary))
		v.addBiasedNorm(&s.norm, name("ln", i), c.Inner, normEpsilon)
		v.addMatrix(&s.head, c.Quantize.Head, matrix("head", i, c.Inner, c.Vocabulary))
	}
	return v
}

// Limits is what the speculator needs of a device. LogitRows depends on the caller's batches, and is left 0.
func (c SpeculatorConfig) Limits() device.Limits {
	return c.inventory(make([]stage, c.Stages)).limits()
}

// WeightBytes is the device memory that LoadSpeculator takes for parameters.
func (c SpeculatorConfig) WeightBytes(dev device.Device) int64 {
	return c.inventory(make([]stage, c.Stages)).bytes(dev)
}

// ActivationBytes is the device memory that LoadSpeculator takes for the states of up to maxRows sequences.
func (c SpeculatorConfig) ActivationBytes(info device.Info, maxRows int) int64 {
	return 2 * int64(maxRows*c.Inner*info.Activation.Size())
}

// Speculator is an MLP speculator on a device. Like the device, it belongs to one goroutine.
type Speculator struct {
	config SpeculatorConfig
	dev    device.Device
	stages []stage
	// The stages write to these in turn: activation [rows, inner].
	states [2]device.Buffer
	// ascending is 0, 1, 2, …
	ascending []int32
}

// LoadSpeculator is [Load] for a speculator. Options.MaxRows is the most sequences of one Predict.
func LoadSpeculator(
	ctx context.Context, dev device.Device, c SpeculatorConfig, source Source, opts Options,
) (_ *Speculator, err error) {
	s := &Speculator{config: c, dev: dev, stages: make([]stage, c.Stages), ascending: make([]int32, opts.MaxRows)}
	if err := c.inventory(s.stages).load(ctx, dev, source, opts.Progress); err != nil {
		return nil, err
	}
	for i := 1; c.Tied && i < c.Stages; i++ {
		projection := s.stages[1].projection
		s.stages[i] = s.stages[0]
		s.stages[i].projection = projection
	}
	for i := range s.states {
		if s.states[i], err = dev.Alloc(c.ActivationBytes(dev.Info(), opts.MaxRows) / 2); err != nil {
			return nil, fmt.Errorf("allocating states for %d sequences: %w", opts.MaxRows, err)
		}
	}
	for i := range s.ascending {
		s.ascending[i] = int32(i)
	}
	return s, dev.Sync()
}

// Stages is the longest draft.
func (s *Speculator) Stages() int { return len(s.stages) }

// Prediction is one stage's work for some sequences.
type Prediction struct {
	Stage int
	// Sequence i has its state in row Rows[i] of States, and its latest token at Tokens[Slots[i]].
	States, Tokens device.Buffer
	Rows, Slots    []int32
	// Its logits go to row First + i of Logits.
	Logits device.Buffer
	First  int
}

// Predict enqueues a stage, and returns the states for the next one, where sequence i has row i.
func (s *Speculator) Predict(p Prediction) (states device.Buffer) {
	c, stage := s.config, s.stages[p.Stage]
	// These weights leave the target's state half of the last stage's variance. The norm takes out their common factor.
	stateWeight := math.Pow(0.5, 0.5/float64(c.Stages))
	tokenWeight := math.Sqrt((1 - stateWeight*stateWeight) * float64(c.Inner) / 2)
	op := device.Extend{
		In: p.States, Rows: p.Rows, Slots: p.Slots, Tokens: p.Tokens, Weight: stage.projection, Table: stage.table,
		TableScale: device.Scale(tokenWeight / stateWeight), Norm: stage.norm, Out: s.states[p.Stage%2],
	}
	if p.Stage == 0 && c.NormsInput {
		op.NormsInput, op.InScale = true, 1/math.Sqrt2
	}
	s.dev.Extend(op)
	rows := s.ascending[:len(p.Rows)]
	s.dev.Head(device.Head{In: op.Out, Rows: rows, Weight: stage.head, Out: p.Logits, First: p.First})
	return op.Out
}
