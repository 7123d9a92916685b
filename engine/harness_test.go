package engine

import (
	"context"
	"errors"
	"io"
	"log"
	"math/rand/v2"
	"testing"
	"unicode/utf8"

	"hunch/internal/device"
	"hunch/internal/model/modeltest"
	"hunch/kernels"
)

// exact is set where a row's arithmetic does not depend on its batch, so that equal outputs allow no near-tie.
var exact = modeltest.DeviceName() == "cpu"

// draftLengths is the sweep that puts an event on every position of a run. Opening a GPU is slow, and the host's part
// is the same there.
func draftLengths() []int {
	if testing.Short() {
		return []int{5}
	}
	if exact {
		return []int{1, 2, 3, 4, 5, 6, 7, 8}
	}
	return []int{1, 5, 8}
}

// TestMain keeps a GPU open throughout: making its context anew would take most of each test's time.
func TestMain(m *testing.M) {
	dev, err := kernels.Open(kernels.Options{Device: modeltest.DeviceName()})
	if err != nil {
		log.Fatalf("HUNCH_TEST_DEVICE is %s: %v", modeltest.DeviceName(), err)
	}
	defer dev.Close()
	m.Run()
}

// wrapper changes a device's behaviour.
type wrapper func(device.Device) device.Device

// only is a back end that opens nothing but dev.
func only(dev device.Device) backend {
	return backend{open: func(kernels.Options) (device.Device, error) { return dev, nil }}
}

func wrapped(wrappers ...wrapper) backend {
	return backend{open: func(o kernels.Options) (device.Device, error) {
		dev, err := kernels.Open(o)
		for i := 0; err == nil && i < len(wrappers); i++ {
			dev = wrappers[i](dev)
		}
		return dev, err
	}}
}

// tryOpen opens an engine on the test device, unless the options name another.
func tryOpen(t testing.TB, o Options, wrappers ...wrapper) (*Engine, error) {
	t.Helper()
	if o.Device == "" {
		o.Device = modeltest.DeviceName()
	}
	if o.Seed == nil {
		o.Seed = new(int64(1))
	}
	if o.MaxNumSeqs == 0 {
		o.MaxNumSeqs = 16
	}
	e, err := open(t.Context(), o, wrapped(wrappers...))
	if err == nil {
		t.Cleanup(func() {
			if err := e.Close(); err != nil {
				t.Errorf("closing: %v", err)
			}
		})
	}
	return e, err
}

func mustOpen(t testing.TB, o Options, wrappers ...wrapper) *Engine {
	t.Helper()
	e, err := tryOpen(t, o, wrappers...)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func (o Options) drafting(proposer string, tokens int) Options {
	o.Speculation.Model, o.Speculation.Tokens, o.Speculation.Policy = proposer, tokens, "fixed"
	return o
}

func submit(ctx context.Context, t testing.TB, e *Engine, r Request) *Stream {
	t.Helper()
	stream, err := e.Generate(ctx, r)
	if err != nil {
		t.Fatal(err)
	}
	return stream
}

// generate runs requests at once, and checks what must hold after any: the counters add up to the outputs, and every
// block has returned.
func generate(t testing.TB, e *Engine, requests ...Request) []Delta {
	t.Helper()
	before := e.Stats()
	sequences := make([]*sequence, len(requests))
	for i, r := range requests {
		sequences[i] = must(e.newSequence(r))(t)
	}
	// All arrive before the same step, so that batches do not depend on how goroutines are scheduled.
	e.mailbox.mu.Lock()
	e.mailbox.arrivals = append(e.mailbox.arrivals, sequences...)
	failure := e.mailbox.err
	e.mailbox.mu.Unlock()
	if signal(e.mailbox.wake); failure != nil {
		t.Fatal(failure)
	}
	outputs := make([]Delta, len(requests))
	for i, seq := range sequences {
		outputs[i] = join(t, seq.stream)
	}

	after := e.Stats()
	counted := Usage{
		PromptTokens:     int(after.PromptTokens - before.PromptTokens),
		CachedTokens:     int(after.PrefixHits - before.PrefixHits),
		CompletionTokens: int(after.GenerationTokens - before.GenerationTokens),
		DraftTokens:      int(after.Speculation.DraftTokens - before.Speculation.DraftTokens),
		AcceptedTokens:   int(after.Speculation.AcceptedTokens - before.Speculation.AcceptedTokens),
	}
	predicted, earlier := after.Speculation.Prediction, before.Speculation.Prediction
	used := total(outputs)
	counted.AcceptedPredictionTokens = used.AcceptedPredictionTokens
	counted.RejectedPredictionTokens = int(predicted.DraftTokens-earlier.DraftTokens) - used.AcceptedPredictionTokens
	if counted != used {
		t.Errorf("the counters gained %+v, and the outputs used %+v", counted, used)
	}
	requireIdle(t, after)
	requireSums(t, after.Speculation)
	return outputs
}

// requireSums checks that each division of the speculation counters adds up to its whole.
func requireSums(t testing.TB, s SpeculationStats) {
	t.Helper()
	whole := ProposerStats{s.Drafts, s.DraftTokens, s.AcceptedTokens, s.RejectedDrafts}
	var byProposer ProposerStats
	for _, p := range []ProposerStats{s.Model, s.Lookup, s.Prediction} {
		byProposer.Drafts += p.Drafts
		byProposer.DraftTokens += p.DraftTokens
		byProposer.AcceptedTokens += p.AcceptedTokens
		byProposer.RejectedDrafts += p.RejectedDrafts
	}
	var drafts, tokens uint64
	for i, count := range s.Lengths[1:] {
		drafts, tokens = drafts+count, tokens+count*uint64(i+1)
	}
	u := s.Undrafted
	reasons := u.Load + u.LowAcceptance + u.Memory + u.Switch + u.NoMatch + u.Length + u.CatchUp + u.Timing
	if byProposer != whole || drafts != s.Drafts || tokens != s.DraftTokens || reasons != s.Lengths[0] {
		t.Errorf("the counters do not add up: %+v", s)
	}
}

func requireIdle(t testing.TB, s Stats) {
	t.Helper()
	if s.Running != 0 || s.Waiting != 0 || s.CacheUsage != 0 {
		t.Errorf("%d running, %d waiting and %v of the cache in use after the last request",
			s.Running, s.Waiting, s.CacheUsage)
	}
}

// join reads a stream delta by delta.
func join(t testing.TB, stream *Stream) (whole Delta) {
	t.Helper()
	for {
		delta, err := stream.Next()
		if errors.Is(err, io.EOF) && whole.Finish != "" {
			return whole
		}
		if err != nil || whole.Finish != "" || !utf8.ValidString(delta.Text) {
			t.Fatalf("after %+v came %+v and the error %v", whole, delta, err)
		}
		whole.Tokens, whole.Text = append(whole.Tokens, delta.Tokens...), whole.Text+delta.Text
		whole.Finish, whole.Usage, whole.Steps = delta.Finish, delta.Usage, append(whole.Steps, delta.Steps...)
		whole.Logprobs = append(whole.Logprobs, delta.Logprobs...)
		whole.PromptLogprobs = append(whole.PromptLogprobs, delta.PromptLogprobs...)
		if whole.Usage.CompletionTokens != len(whole.Tokens) {
			t.Fatalf("usage is %+v after %d tokens", whole.Usage, len(whole.Tokens))
		}
	}
}

func total(outputs []Delta) (sum Usage) {
	for _, output := range outputs {
		sum.PromptTokens += output.Usage.PromptTokens
		sum.CompletionTokens += output.Usage.CompletionTokens
		sum.CachedTokens += output.Usage.CachedTokens
		sum.DraftTokens += output.Usage.DraftTokens
		sum.AcceptedTokens += output.Usage.AcceptedTokens
		sum.AcceptedPredictionTokens += output.Usage.AcceptedPredictionTokens
		sum.RejectedPredictionTokens += output.Usage.RejectedPredictionTokens
	}
	return sum
}

func requireAccepted(t testing.TB, outputs ...Delta) {
	t.Helper()
	if used := total(outputs); used.AcceptedTokens == 0 {
		t.Errorf("no draft was accepted: %+v", used)
	}
}

func randomPrompt(seed, length int) []int32 {
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	prompt := make([]int32, length)
	for i := range prompt {
		prompt[i] = random.Int32N(modeltest.StartID)
	}
	return prompt
}

func greedy(prompt []int32, tokens int) Request {
	return Request{Prompt: prompt, MaxTokens: tokens, Temperature: new(0.0), IgnoreEOS: true}
}

// seeded samples with every filter where outputs are exact. Elsewhere rounding also moves a filter's edge, which the
// scores of two tokens cannot prove.
func seeded(prompt []int32, tokens int, seed int64) Request {
	r := Request{Prompt: prompt, MaxTokens: tokens, Temperature: new(0.8), Seed: &seed, IgnoreEOS: true}
	if exact {
		r.TopK, r.TopP, r.MinP = new(40), new(0.95), new(0.01)
	}
	return r
}

// mixed is greedy and seeded requests in turn, of different lengths.
func mixed(count, tokens int) []Request {
	requests := make([]Request, count)
	for i := range requests {
		prompt := randomPrompt(i, 3+7*i%40)
		if requests[i] = greedy(prompt, tokens+i%5); i%2 == 1 {
			requests[i] = seeded(prompt, tokens+i%5, int64(i))
		}
	}
	return requests
}
