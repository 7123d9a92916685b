package engine

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log"
	"math/rand/v2"
	"slices"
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
	return openOn(t.Context(), t, o, wrapped(wrappers...))
}

func openOn(ctx context.Context, t testing.TB, o Options, on backend) (*Engine, error) {
	t.Helper()
	o.Device, o.Seed = cmp.Or(o.Device, modeltest.DeviceName()), cmp.Or(o.Seed, new(int64(1)))
	o.MaxNumSeqs = cmp.Or(o.MaxNumSeqs, 16)
	if !o.Speculation.enabled() {
		// Timing the model would take longer than most tests, and make their drafts depend on the machine.
		o.Speculation.Policy = cmp.Or(o.Speculation.Policy, "fixed")
	}
	e, err := open(ctx, o, on)
	if err == nil {
		t.Cleanup(func() {
			healthy := e.Err() == nil
			if err := e.Close(); err != nil && healthy {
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

func (e *Engine) jobOf(r Request) (*job, error) {
	j, err := e.newJob(r, [][]int32{r.Prompt}, 1)
	if err != nil {
		return nil, err
	}
	return j, j.compile(context.Background())
}

// sender is generate or one of its kin.
type sender func(t testing.TB, e *Engine, requests ...Request) []Delta

func generate(t testing.TB, e *Engine, requests ...Request) []Delta {
	t.Helper()
	jobs := make([]*job, len(requests))
	for i, r := range requests {
		jobs[i] = must(e.jobOf(r))(t)
	}
	return run(t, e, jobs...)
}

// overcommit is generate for an engine that has been led to expect short outputs. It admits more than its cache can
// hold, and has to preempt.
func overcommit(t testing.TB, e *Engine, requests ...Request) []Delta {
	t.Helper()
	short := greedy([]int32{0}, 12)
	short.SpeculativeTokens = new(0)
	generate(t, e, openEnded(slices.Repeat([]Request{short}, 4*len(requests)))...)
	return generate(t, e, openEnded(requests)...)
}

// openEnded returns requests that might end before their length, but never do.
func openEnded(requests []Request) []Request {
	requests = slices.Clone(requests)
	for i := range requests {
		requests[i].Stop = []string{"no model says this"}
	}
	return requests
}

// run returns the outputs of some jobs' choices, and checks what must hold after any: the counters add up to the
// outputs, and every block has returned. All arrive before the same step, so that batches do not depend on how
// goroutines are scheduled.
func run(t testing.TB, e *Engine, jobs ...*job) (outputs []Delta) {
	t.Helper()
	before := e.Stats()
	if err := e.mailbox.submit(t.Context(), jobs...); err != nil {
		t.Fatal(err)
	}
	for _, j := range jobs {
		for _, stream := range j.streams() {
			outputs = append(outputs, join(t, stream))
		}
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
	counted.AcceptedPredictionTokens = int(predicted.AcceptedTokens - earlier.AcceptedTokens)
	counted.RejectedPredictionTokens = int(predicted.DraftTokens-earlier.DraftTokens) - counted.AcceptedPredictionTokens
	used := total(outputs)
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
	for _, p := range []ProposerStats{s.Model, s.Lookup, s.Prediction, s.Grammar, s.Suffix} {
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
	if byProposer != whole || drafts != s.Drafts || tokens != s.DraftTokens || reasons != s.Lengths[0] ||
		s.EmittedTokens != s.Drafts+s.AcceptedTokens {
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
		if u := whole.Usage; u.CompletionTokens != len(whole.Tokens) || u.AcceptedTokens >= u.CompletionTokens {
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
