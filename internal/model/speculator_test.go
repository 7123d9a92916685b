package model

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"hunch/internal/device"
	"hunch/internal/model/modeltest"
)

// expectedSpeculator is what scripts/speculator_reference.py computed. A stage has a token and a row for each sequence.
type expectedSpeculator struct {
	Tied   bool
	Digest string
	Stages []struct {
		Tokens []int32
		Rows   []expectedRow
	}
}

func TestSpeculatorsEqualTheirMakers(t *testing.T) {
	for _, want := range readExpected[[]expectedSpeculator](t, testdata+"speculators.json") {
		t.Run(fmt.Sprintf("tied %v", want.Tied), func(t *testing.T) {
			dir := modeltest.WriteSpeculator(t, want.Tied, modeltest.Options{})
			if got := digest(t, dir); got != want.Digest {
				t.Fatalf("the tensors have digest %s, but the reference's had %s", got, want.Digest)
			}
			checkSpeculator(t, dir, want)
		})
		t.Run(fmt.Sprintf("tied %v, stored otherwise", want.Tied), func(t *testing.T) {
			checkSpeculator(t, modeltest.WriteSpeculator(t, want.Tied, modeltest.Options{Edit: func(all tensors) {
				for _, name := range slices.Collect(maps.Keys(all)) {
					bare := strings.TrimPrefix(name, "speculator.")
					all[bare] = all[name]
					delete(all, name)
					if want.Tied && bare != "proj.0.weight" {
						all[strings.NewReplacer("0", "2", "1", "2").Replace(bare)] = all[bare]
					}
				}
			}}), want)
		})
	}
}

func checkSpeculator(t *testing.T, dir string, want expectedSpeculator) {
	t.Helper()
	c, sequences := must(ReadSpeculatorConfig(dir))(t), len(want.Stages[0].Tokens)
	dev := &countingDevice{Device: modeltest.OpenDevice(t)}
	limits := c.Limits().Union(device.Limits{Rows: 1, Blocks: 1, QueryWidth: 64, LogitRows: sequences})
	if err := dev.Reserve(limits); err != nil {
		t.Fatal(err)
	}
	s := must(LoadSpeculator(t.Context(), dev, c, Checkpoint(dir), Options{MaxRows: sequences}))(t)
	if plan := c.WeightBytes(dev) + c.ActivationBytes(dev.Info(), sequences); dev.bytes != plan {
		t.Errorf("took %d bytes of a planned %d", dev.bytes, plan)
	}

	states, logits := modeltest.States(sequences, dev.Info().Activation), make([]float32, sequences*c.Vocabulary)
	p := Prediction{
		States: must(dev.Alloc(int64(len(states))))(t), Tokens: must(dev.Alloc(4 * int64(sequences)))(t),
		Logits: must(dev.Alloc(4 * int64(len(logits))))(t),
	}
	dev.Write(p.States, 0, states)
	bound := readBounds(t)["tiny"][dev.Info().Activation.String()][device.F16.String()]
	// Sequences run out of order, and one drops out after each stage.
	p.Slots = []int32{3, 0, 4, 1, 2}
	p.Rows = p.Slots
	for i, stage := range want.Stages {
		dev.Write(p.Tokens, 0, device.Bytes(stage.Tokens))
		p.Stage = i
		p.States = s.Predict(p)
		if err := dev.Read(device.Bytes(logits), p.Logits, 0); err != nil {
			t.Fatal(err)
		}
		var d differences
		for row, sequence := range p.Slots {
			d.add(logits[row*c.Vocabulary:][:c.Vocabulary], stage.Rows[sequence], bound)
		}
		if !d.within(bound) {
			t.Errorf("stage %d: %+v is outside %+v", i, d, bound)
		}
		p.Slots = p.Slots[1:]
		p.Rows = []int32{1, 2, 3, 4}[:len(p.Slots)]
	}
}

func TestSpeculatorsThatCannotServeAreNamed(t *testing.T) {
	dev := reservedDevice(t)
	for want, config := range map[string]object{
		"inner_dim is 100":               {"inner_dim": 100},
		"n_predict is 0":                 {"n_predict": 0},
		"lacks tensor speculator.proj.3": {"n_predict": 4},
		"unexpected tensor":              {"n_predict": 2},
		"set tie_weights to false":       {"tie_weights": true},
	} {
		dir := modeltest.WriteSpeculator(t, false, modeltest.Options{Config: config})
		c, err := ReadSpeculatorConfig(dir)
		if err == nil {
			_, err = LoadSpeculator(t.Context(), dev, c, Checkpoint(dir), Options{MaxRows: 1})
		}
		wantError(t, err, dir, want)
	}
	_, err := ReadConfig(modeltest.WriteSpeculator(t, false, modeltest.Options{}))
	wantError(t, err, "can only draft")
}
