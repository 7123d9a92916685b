package proposer_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"hunch/engine"
	"hunch/internal/device"
	"hunch/internal/model"
	"hunch/internal/model/modeltest"
	"hunch/proposer"
)

// This file is a whole kind of drafter. Its checkpoint is a folder with a file named parrot, and it drafts the last
// token again, up to three times.
func init() {
	proposer.Register(func(dir string, _ proposer.Target) (proposer.Design, error) {
		if found, err := filepath.Glob(filepath.Join(dir, "parrot")); found == nil {
			return nil, err
		}
		return &parrot{}, nil
	})
}

type parrot struct {
	device device.Device
	slots  device.Buffer
}

// Needs asks for a cache, which the parrot never fills, so that it is lent blocks and has to catch up.
func (*parrot) Needs(device.Device, proposer.Settings) proposer.Needs {
	return proposer.Needs{TokenBytes: 256, Longest: 3}
}

func (p *parrot) Load(
	_ context.Context, dev device.Device, _ proposer.Settings, _ model.Source, _ model.Progress,
) (proposer.Drafter, error) {
	p.device = dev
	return p, nil
}

func (p *parrot) Bind(b proposer.Binding) error {
	p.slots = b.Slots
	return nil
}

func (p *parrot) Propose(jobs []proposer.Job) {
	for _, job := range jobs {
		if drafts := slices.Repeat([]int32{job.Text.At(job.Text.Len() - 1)}, job.Drafts); len(drafts) > 0 {
			p.device.Write(p.slots, 4*int64(job.Slot+job.Count), device.Bytes(drafts))
		}
	}
}

func TestAToyDrafterRunsThroughTheEngine(t *testing.T) {
	toy := t.TempDir()
	for _, name := range []string{"parrot", "config.json"} {
		if err := os.WriteFile(filepath.Join(toy, name), []byte("{}"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	o := engine.Options{Model: modeltest.Write(t, "llama", modeltest.Options{}), Device: "cpu", MaxNumSeqs: 4}
	want, _ := generate(t, o)
	for _, policy := range []string{"fixed", "adaptive"} {
		o.Speculation = engine.Speculation{Model: toy, Policy: policy, NoLookup: true}
		got, stats := generate(t, o)
		if !slices.Equal(got.Tokens, want.Tokens) {
			t.Errorf("%s: the output is %v, want %v", policy, got.Tokens, want.Tokens)
		}
		at := 0
		for _, step := range got.Steps {
			repeats := 0
			for repeats < step.Drafted && got.Tokens[at+repeats] == got.Tokens[at-1] {
				repeats++
			}
			if at += step.Tokens; step.Accepted != repeats || step.Drafted > 3 {
				t.Errorf("%s: %+v, where the text repeats %d times", policy, step, repeats)
			}
		}
		// Whether the governor finds it worth using depends on this machine, but it always tries.
		m := stats.Speculation.Model
		if m.Drafts == 0 || policy == "fixed" && min(m.AcceptedTokens, m.RejectedDrafts) == 0 {
			t.Errorf("%s: %+v", policy, m)
		}
	}
}

// generate samples from two tokens, so that the parrot is often right.
func generate(t *testing.T, o engine.Options) (engine.Delta, engine.Stats) {
	e, err := engine.Open(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	defer e.Close()
	stream, err := e.Generate(t.Context(), engine.Request{
		Prompt: []int32{1, 2, 3, 4, 5}, MaxTokens: 200, AllowedTokens: []int32{40, 41},
		Temperature: new(5.0), Seed: new(int64(1)), Trace: true,
	})
	if err != nil {
		t.Fatal(err)
	}
	output, err := stream.Collect()
	if err != nil {
		t.Fatal(err)
	}
	return output, e.Stats()
}
