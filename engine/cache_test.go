package engine

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"testing"

	"hunch/internal/device"
	"hunch/internal/model"
	"hunch/internal/model/modeltest"
)

// watcher shows a test every batch after the warm-up. Tiny models tell the target from its draft by their layers.
type watcher struct {
	device.Device
	see func(b device.Batch, target bool)
}

func (w *watcher) wrap(dev device.Device) device.Device { w.Device = dev; return w }

func (w *watcher) SetBatch(b device.Batch) {
	if w.see != nil {
		w.see(b, b.Cache.Layers == modeltest.Layers)
	}
	w.Device.SetBatch(b)
}

func TestPromptsAroundTheChunkSize(t *testing.T) { eachDrafter(t, tryPromptsAroundTheChunkSize) }

func tryPromptsAroundTheChunkSize(t *testing.T, drafter string) {
	const chunk = 24
	o := tiny(t)
	requests := mixed(3, 50)
	for _, length := range []int{chunk - 1, chunk, chunk + 1, 2*chunk + 1} {
		requests = append(requests, greedy(randomPrompt(length, length), 64))
	}
	want, j := generate(t, mustOpen(t, o), fewTokens(requests)...), newJudge(t, o)
	o.MaxNumBatchedTokens = chunk
	observes := model.HeadKind(drafter) != ""
	for _, length := range draftLengths() {
		var w watcher
		e := mustOpen(t, o.drafting(drafter, length), w.wrap)
		w.see = func(b device.Batch, _ bool) {
			if b.LiveRows() > chunk {
				t.Errorf("with %d drafts, a pass has %d rows", length, b.LiveRows())
			}
		}
		got := generate(t, e, requests...)
		j.requireEqual(t, requests, got, want)
		requireAccepted(t, got[3:]...)

		for _, r := range requests[3:] {
			read, observed := 0, device.Sequence{}
			w.see = func(b device.Batch, target bool) {
				// An observer follows each of the target's passes with the same rows.
				s := b.Sequences[0]
				if observing := observes && s.Start == observed.Start && s.Count == observed.Count; target {
					read, observed = s.Start+s.Count, s
				} else if read < len(r.Prompt) && !observing {
					t.Errorf("the drafter ran after %d of a prompt's %d tokens", read, len(r.Prompt))
				}
			}
			r.MaxTokens = 4
			generate(t, e, r)
		}
	}
}

func TestAPoolForTwoServesSix(t *testing.T) { eachDrafter(t, tryAPoolForTwo) }

func tryAPoolForTwo(t *testing.T, drafter string) {
	o := tiny(t)
	requests := each(6, func(i int) Request { return penalised(seeded(randomPrompt(i, 10), 54, int64(i))) })
	want := generate(t, mustOpen(t, o), fewTokens(requests)...)
	o.BlockSize, o.NumBlocks = 16, 2*4
	e := mustOpen(t, o.drafting(drafter, 4))
	for _, send := range []sender{generate, overcommit} {
		if s := e.Stats(); s.Preemptions > 0 {
			t.Errorf("outputs of known length led to %d preemptions", s.Preemptions)
		}
		got := send(t, e, requests...)
		newJudge(t, o).requireEqual(t, requests, got, want)
		requireAccepted(t, got...)
	}
	if e.Stats().Preemptions == 0 {
		t.Error("nobody was preempted")
	}
}

func TestTheDraftsPagesGoBeforeAnyoneIsPreempted(t *testing.T) {
	o := tiny(t)
	requests := each(4, func(i int) Request { return seeded(randomPrompt(i, 10), 86, int64(i)) })
	want := generate(t, mustOpen(t, o), requests...)
	// The target alone fills the pool in the end.
	o.BlockSize, o.NumBlocks = 16, 4*6
	e := mustOpen(t, o.drafting(tinyDraft(t), 4))
	got := generate(t, e, requests...)
	newJudge(t, o).requireEqual(t, requests, got, want)
	for _, output := range got {
		requireAccepted(t, output)
	}
	if s := e.Stats(); s.Preemptions > 0 {
		t.Errorf("%d preemptions", s.Preemptions)
	}
}

func TestARequestOutgrowsItsDraft(t *testing.T) {
	const context = 32
	o := tiny(t)
	requests := []Request{greedy(randomPrompt(0, 5), 60), seeded(randomPrompt(1, context), 20, 1)}
	want := generate(t, mustOpen(t, o), requests...)
	bounded := o.drafting(tinyDraft(t), 5)
	bounded.Speculation.MaxModelLen = context
	for name, o := range map[string]Options{
		"its own context": o.drafting(modeltest.WriteDraft(t, "llama", modeltest.Options{Context: context}), 5),
		"the option":      bounded,
	} {
		t.Run(name, func(t *testing.T) {
			var w watcher
			e := mustOpen(t, o, w.wrap)
			w.see = func(b device.Batch, target bool) {
				for _, s := range b.Sequences {
					if !target && s.Start+s.Count > context {
						t.Errorf("the draft model read up to position %d", s.Start+s.Count)
					}
				}
			}
			got := generate(t, e, requests...)
			newJudge(t, o).requireEqual(t, requests, got, want)
			if requireAccepted(t, got[0]); got[1].Usage.DraftTokens > 0 {
				t.Errorf("a prompt as long as the draft's context had drafts: %+v", got[1].Usage)
			}
		})
	}
}

func TestPaddingIDsAreNeverDrawn(t *testing.T) {
	requests := mixed(4, 30)
	hot := Request{Prompt: randomPrompt(9, 4), MaxTokens: 150, Temperature: new(50.0), IgnoreEOS: true}
	for _, padding := range [][2]int{{64, 0}, {32, 192}} {
		t.Run(fmt.Sprint(padding), func(t *testing.T) {
			o := Options{Model: modeltest.Write(t, "llama", modeltest.Options{Padding: padding[0]})}
			e := mustOpen(t, o.drafting(modeltest.WriteDraft(t, "llama", modeltest.Options{Padding: padding[1]}), 3))
			got := generate(t, e, append(requests, hot)...)
			newJudge(t, o).requireEqual(t, requests, got, generate(t, mustOpen(t, o), requests...))
			for _, output := range got {
				requireAccepted(t, output)
				if id := slices.Max(output.Tokens); id >= modeltest.Vocabulary {
					t.Errorf("the id %d was drawn", id)
				}
			}
		})
	}
}

// sealed fails a test if memory is allocated once the engine is ready.
type sealed struct {
	device.Device
	t testing.TB
}

func (s *sealed) Alloc(bytes int64) (device.Buffer, error) {
	if s.t != nil {
		s.t.Errorf("%d bytes were allocated after the start", bytes)
	}
	return s.Device.Alloc(bytes)
}

func TestEverySlotFullAtTheLongestDraft(t *testing.T) { eachDrafter(t, fillEverySlot) }

func fillEverySlot(t *testing.T, drafter string) {
	const sequences, length = 8, 12
	ownLongest := map[string]int{"speculator": 3, "DFlash": 3, "DSpark": 8}
	o := tiny(t).drafting(drafter, length)
	o.MaxNumSeqs = sequences
	var w watcher
	var memory sealed
	e := mustOpen(t, o, w.wrap, func(dev device.Device) device.Device { memory.Device = dev; return &memory })
	most := 0
	memory.t, w.see = t, func(b device.Batch, target bool) {
		if target {
			most = max(most, b.LiveRows())
		}
	}
	generate(t, e, each(2*sequences, func(i int) Request {
		return Request{Prompt: randomPrompt(i, 2), MaxTokens: 40, TopP: new(0.9), IgnoreEOS: true}
	})...)
	if longest := cmp.Or(ownLongest[path.Base(t.Name())], length); most != sequences*(longest+1) {
		t.Errorf("the largest pass had %d rows", most)
	}
}
