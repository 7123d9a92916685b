package engine

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"hunch/internal/device"
	"hunch/internal/model/modeltest"
)

func (o Options) adaptively(tokens int) Options {
	o.Speculation.Policy, o.Speculation.Tokens = "adaptive", tokens
	return o
}

// pricedDevice computes on a real device and takes its times from a simulated card, so that a test of the governor
// does not depend on the machine's speed. The target is the model that runs first.
type pricedDevice struct {
	device.Device
	clock *card
}

// cheapDraft has its knee at about 100 rows.
var cheapDraft = speeds{
	target: speed{pass: []point{{1, 20}, {100, 21}, {2048, 400}}},
	draft:  speed{pass: []point{{1, 0.5}, {2048, 2}}},
}

func priced(s speeds) wrapper {
	return func(dev device.Device) device.Device {
		clock := newCard(s, 0)
		clock.targetLayers = 0
		return pricedDevice{dev, clock}
	}
}

func (p pricedDevice) SetBatch(b device.Batch) {
	if p.clock.targetLayers == 0 {
		p.clock.targetLayers = b.Cache.Layers
	}
	p.clock.SetBatch(b)
	p.Device.SetBatch(b)
}

func (p pricedDevice) Mark()                           { p.clock.Mark() }
func (p pricedDevice) Laps(laps []time.Duration) error { return p.clock.Laps(laps) }

// erratic reports nonsense for times, so that the governor decides all sorts of things.
type erratic struct {
	device.Device
	random *rand.Rand
}

func (erratic) Mark() {}

func (e erratic) Laps(laps []time.Duration) error {
	for i := range laps {
		laps[i] = time.Duration(e.random.Int64N(3) << e.random.IntN(34))
	}
	return nil
}

func TestOutputDoesNotDependOnTheGovernor(t *testing.T) {
	o := tiny(t)
	o.Speculation.LookupMin = 1
	requests := mixed(16, 40)
	want, j := generate(t, mustOpen(t, o), requests...), newJudge(t, o)
	for i := range len(requests) / 2 {
		requests[i].Prediction = slices.Concat(want[i].Tokens[:12], randomPrompt(i, i), want[i].Tokens[15:])
	}
	for _, proposer := range []string{"ngram", tinyDraft(t)} {
		o = o.drafting(proposer, 0).adaptively(6)
		e := mustOpen(t, o, priced(cheapDraft))
		j.requireEqual(t, requests, generate(t, e, requests...), want)
		s := e.Stats().Speculation
		if min(s.Model.AcceptedTokens+s.Lookup.AcceptedTokens, s.Prediction.AcceptedTokens, s.RejectedDrafts) == 0 {
			t.Errorf("a proposer was never accepted, or none rejected: %+v", s)
		}
	}
	lengths := map[uint64]bool{}
	for seed := range uint64(4) {
		random := rand.New(rand.NewPCG(seed, 0))
		e := mustOpen(t, o, func(dev device.Device) device.Device { return erratic{dev, random} })
		j.requireEqual(t, requests, generate(t, e, requests...), want)
		lengths[e.Stats().Speculation.DraftTokens] = true
	}
	if len(lengths) < 2 {
		t.Errorf("other times led to no other drafts: %v", lengths)
	}
}

// Until ratings have proved to be worth it, the draft model draws no token that the target does not verify.
func TestEveryDrawnDraftIsVerified(t *testing.T) {
	var count drawCounter
	o := tiny(t).drafting(tinyDraft(t), 0).adaptively(6)
	e := mustOpen(t, o, count.wrap, priced(cheapDraft))
	count.drawn, count.checked = 0, 0
	generate(t, e, each(30, func(i int) Request {
		return Request{Prompt: randomPrompt(i, 5), MaxTokens: 30, IgnoreEOS: true}
	})...)
	drafted := int(e.Stats().Speculation.Model.DraftTokens)
	if drafted == 0 || count.drawn != drafted || count.checked != drafted {
		t.Errorf("%d tokens were drafted, %d drawn and %d checked", drafted, count.drawn, count.checked)
	}
}

type drawCounter struct {
	device.Device
	drawn, checked int
}

func (d *drawCounter) wrap(dev device.Device) device.Device { d.Device = dev; return d }

func (d *drawCounter) Sample(op device.Sample) {
	if d.checked += len(op.Checks); op.DraftLogits.Buffer == nil {
		d.drawn += len(op.Draws)
	}
	d.Device.Sample(op)
}

// deepCycles is the scripted model with a draft that knows the same cycles and has fewer layers.
func deepCycles(t testing.TB) Options {
	return Options{Model: cycles(t, modeltest.Options{Layers: 2})}.drafting(cycles(t, modeltest.Options{}), 0)
}

func TestLookupTakesAConfidentMatchAndTheModelTheRest(t *testing.T) {
	o := deepCycles(t).adaptively(8)
	// The first round of the alphabet is new, and later ones repeat it.
	r := Request{Prompt: spell("A"), MaxTokens: 200, Temperature: new(0.0)}
	text := recital(alphabet, 201)[1:]
	e := mustOpen(t, o, priced(h100))
	requireOutput(t, generate(t, e, r)[0], text, text, FinishLength)
	s := e.Stats().Speculation
	if s.Model.AcceptedTokens < 10 || s.Lookup.AcceptedTokens < 120 || s.RejectedDrafts > 0 {
		t.Errorf("%+v", s)
	}

	o.Speculation.NoLookup = true
	dummy := deepCycles(t).adaptively(8)
	dummy.LoadFormat, dummy.Speculation.SyntheticAcceptance = "dummy", new(0.9)
	for _, o := range []Options{o, dummy} {
		e := mustOpen(t, o, priced(h100))
		r := recite(alphabet, 60)
		r.IgnoreEOS, r.Prediction = true, r.Prompt
		generate(t, e, r)
		if s := e.Stats().Speculation; s.Drafts == 0 || s.Model.Drafts != s.Drafts {
			t.Errorf("with lookup off: %+v", s)
		}
	}
}

func TestAPredictionIsFoundAgainAfterEdits(t *testing.T) {
	o := tiny(t)
	o.Device = "cpu"
	r := seeded(randomPrompt(0, 8), 120, 5)
	r.Temperature, r.TopK, r.TopP, r.MinP = new(3.0), nil, nil, nil
	want := generate(t, mustOpen(t, o), r)[0].Tokens
	e := mustOpen(t, o.drafting("ngram", 4))
	for name, c := range map[string]struct {
		prediction []int32
		// A run of five has four drafts; an edit costs the two tokens of a new match and what it changed.
		accepted, rejected int
	}{
		"exact":       {want, 95, 0},
		"replacement": {slices.Concat(want[:41], []int32{1, 2, 3}, want[44:]), 90, 4},
		"insertion":   {slices.Concat(want[:41], want[51:]), 85, 4},
		"deletion":    {slices.Concat(want[:41], randomPrompt(1, 50), want[41:]), 92, 4},
		"too short":   {want[:23], 18, 0},
	} {
		r.Prediction = c.prediction
		got := generate(t, e, r)[0]
		if u := got.Usage; !slices.Equal(got.Tokens, want) || u.RejectedPredictionTokens != c.rejected ||
			u.AcceptedPredictionTokens < c.accepted || u.AcceptedPredictionTokens > c.accepted+2 {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestTheSwitchActsAtTheNextStep(t *testing.T) {
	dir := cycles(t, modeltest.Options{})
	e, steps := openGated(t, Options{Model: dir}.drafting(dir, 3))
	r := recite(alphabet, 1+4+4+1+1+4+4)
	r.Trace = true
	stream := submit(t.Context(), t, e, r)
	for _, enabled := range []bool{false, true} {
		steps.allow(2)
		steps.hold()
		if err := e.SetSpeculation(enabled); err != nil || e.SpeculationEnabled() != enabled {
			t.Fatalf("after setting %v it is %v: %v", enabled, e.SpeculationEnabled(), err)
		}
	}
	steps.open()
	got := join(t, stream)
	requireOutput(t, got, recital(alphabet, r.MaxTokens), recital(alphabet, r.MaxTokens), FinishLength)
	var drafted []int
	var took StepTimes
	for _, step := range got.Steps {
		drafted = append(drafted, step.Drafted)
		took.add(StepTimes{Propose: step.Propose, Score: step.Score, Verify: step.Verify})
		if step.Accepted != step.Drafted || step.Tokens != step.Drafted+1 || step.Score <= 0 {
			t.Errorf("a step is %+v", step)
		}
	}
	s := e.Stats()
	if !slices.Equal(drafted, []int{0, 3, 3, 0, 0, 3, 3}) || s.Speculation.Undrafted != (UndraftedStats{Switch: 2}) {
		t.Errorf("the drafts were %v: %+v", drafted, s.Speculation)
	}
	if took != s.Time || s.Speculation.CatchUpTokens != uint64(len(r.Prompt)+1-2)+2 {
		t.Errorf("the steps took %+v: %+v", took, s)
	}
	if stream.Scheduled().IsZero() {
		t.Error("the request was never scheduled")
	}
}

func TestTheSwitchNeedsAProposer(t *testing.T) {
	e := mustOpen(t, Options{Model: cycles(t, modeltest.Options{}), Device: "cpu"})
	requireField(t, e.SetSpeculation(true), "enabled")
	if err := e.SetSpeculation(false); err != nil || e.SpeculationEnabled() {
		t.Errorf("it is %v: %v", e.SpeculationEnabled(), err)
	}
}

func TestARequestLowersItsOwnBound(t *testing.T) {
	o := deepCycles(t)
	for _, o := range []Options{o.drafting(o.Speculation.Model, 4), o.adaptively(4)} {
		bounds := []int{0, 2, 100}
		outputs := generate(t, mustOpen(t, o, priced(cheapDraft)), each(len(bounds), func(i int) Request {
			r := recite(phrase, 40)
			r.SpeculativeTokens, r.Trace = &bounds[i], true
			return r
		})...)
		for i, output := range outputs {
			longest := slices.MaxFunc(output.Steps, func(a, b Step) int { return a.Drafted - b.Drafted }).Drafted
			if longest != min(bounds[i], 4) || output.Text != strings.Repeat(phrase, 8) {
				t.Errorf("%s with a bound of %d: %+v", o.Speculation.Policy, bounds[i], output)
			}
		}
	}
}

func TestUndraftedStepsSayWhy(t *testing.T) {
	fresh := Request{Prompt: spell("A"), MaxTokens: 15, Temperature: new(0.0)}
	lookup := Options{Model: cycles(t, modeltest.Options{})}.drafting("ngram", 0).adaptively(4)
	crowded, full, useless := deepCycles(t).adaptively(4), deepCycles(t).adaptively(4), deepCycles(t).adaptively(4)
	crowded.Speculation.DisableByBatchSize = 1
	full.BlockSize, full.NumBlocks = 16, 1
	useless.Speculation.Model, useless.Speculation.NoLookup = scripted(t, modeltest.Options{}, spell("#!")), true
	for _, c := range []struct {
		options Options
		request Request
		reason  func(UndraftedStats) uint64
	}{
		{lookup, fresh, func(u UndraftedStats) uint64 { return u.NoMatch }},
		{crowded, fresh, func(u UndraftedStats) uint64 { return u.Load }},
		{full, fresh, func(u UndraftedStats) uint64 { return u.Memory }},
		{useless, recite(phrase, 200), func(u UndraftedStats) uint64 { return u.LowAcceptance }},
	} {
		e := mustOpen(t, c.options, priced(desktop))
		generate(t, e, c.request)
		if s := e.Stats().Speculation; c.reason(s.Undrafted) < uint64(c.request.MaxTokens*3/4) {
			t.Errorf("%+v", s)
		}
	}
}

func TestAModelQuantisedIsItsOwnDraft(t *testing.T) {
	o := tiny(t)
	requests := mixed(4, 40)
	want := generate(t, mustOpen(t, o), requests...)
	o = o.drafting(o.Model, 3)
	o.Speculation.Quantization = "int4"
	e := mustOpen(t, o)
	newJudge(t, o).requireEqual(t, requests, generate(t, e, requests...), want)
	// Unquantised, it is accepted over 98% of the time.
	if rate := e.Stats().Speculation.AcceptanceRate(); rate < 0.3 || rate > 0.98 {
		t.Errorf("acceptance is %v", rate)
	}
}
