package engine

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"hunch/internal/device"
	"hunch/internal/grammar"
	"hunch/internal/model/modeltest"
)

// pattern is a format with a reference that owes nothing to package grammar.
type pattern struct {
	*Format
	whole *regexp.Regexp
	// example fits, and one of its ends completes any text that can be completed.
	example string
}

var patterns []pattern

func newPattern(source, example string) pattern {
	p := pattern{RegexFormat(source), regexp.MustCompile(`^(?:` + source + `)$`), example}
	patterns = append(patterns, p)
	return p
}

var (
	record = newPattern(`(then [a-t]{2,5} is [0-9]{1,2}, ){2}so on`, "then aa is 1, then aa is 1, so on")
	chant  = newPattern(`([a-z]th|[\x00-\x60])+`, "ath")
	// Its third token may be "t" or "th", of which one is drafted.
	refrain = newPattern(`[\x00-\x7f]-th[\x00-\x7f]+`, "a-tha")
)

// tokenText spells a token of the test models.
func tokenText(id int32) string {
	const letters = "etaoinsh"
	if id < 256 {
		return string([]byte{byte(id)})
	}
	return string([]byte{letters[(id-256)/8], letters[(id-256)%8]})
}

// formatBans reports whether a request's format bans a token after some output.
func formatBans(r Request, output []int32, id int32) bool {
	if r.Format == nil {
		return false
	}
	p := patterns[slices.IndexFunc(patterns, func(p pattern) bool { return p.Format == r.Format })]
	var text string
	for _, token := range output {
		text += tokenText(token)
	}
	goesOn := func(id int32) bool {
		for cut := 0; id < modeltest.StartID && cut <= len(p.example); cut++ {
			if p.whole.MatchString(text + tokenText(id) + p.example[cut:]) {
				return true
			}
		}
		return false
	}
	if id != modeltest.EndID {
		return !goesOn(id)
	}
	for other := int32(0); r.IgnoreEOS && other < 256; other++ {
		if goesOn(other) {
			return true
		}
	}
	return !p.whole.MatchString(text)
}

func held(r Request, p pattern) Request {
	r.Format = p.Format
	return r
}

func undrafted(requests []Request) []Request {
	requests = slices.Clone(requests)
	for i := range requests {
		requests[i].SpeculativeTokens = new(0)
	}
	return requests
}

func TestEachTokenWinsItsDrawAmongThoseOfItsFormat(t *testing.T) {
	o := tiny(t)
	sampled := Request{Prompt: randomPrompt(2, 7), MaxTokens: 60, Temperature: new(1.5), Seed: new(int64(3))}
	requests := []Request{held(greedy(randomPrompt(1, 5), 60), record), held(penalised(sampled), record)}
	reference := newOracle(t, o)
	for i, output := range generate(t, mustOpen(t, o), requests...) {
		if output.Finish != FinishStop || !record.whole.MatchString(output.Text) {
			t.Errorf("request %d gave %+v", i, output)
		}
		for n, token := range output.Tokens {
			if gap := reference.shortfalls(requests[i], output.Tokens[:n], token)[0]; gap > max(nearTie(o), 1e-4) {
				t.Fatalf("token %d of request %d is %v short of the best", n, i, gap)
			}
		}
	}
}

func TestEveryProposerKeepsTheOutputOfAFormat(t *testing.T) {
	o := tiny(t)
	o.Speculation.LookupMin = 1
	requests := mixed(9, 50)
	for i := range requests[:8] {
		requests[i] = held(requests[i], []pattern{record, chant}[i/2%2])
		requests[i].Logprobs = new(1)
	}
	want, j := generate(t, mustOpen(t, o), undrafted(requests)...), newJudge(t, o)
	if used := total(want); used.DraftTokens > 0 {
		t.Fatalf("requests that wanted no drafts had some: %+v", used)
	}
	speculator := modeltest.WriteSpeculator(t, false, modeltest.Options{})
	for name, c := range map[string]struct {
		Options
		forced, others bool // which must have been accepted
	}{
		"none":       {o, true, false},
		"adaptive":   {o.adaptively(0), true, false},
		"lookup":     {o.drafting("ngram", 4), true, true},
		"suffix":     {o.drafting("suffix", 4), true, true},
		"draft":      {o.drafting(tinyDraft(t), 4), false, true},
		"speculator": {o.drafting(speculator, 3), false, false},
		"governed":   {o.drafting(tinyDraft(t), 4).adaptively(4), true, true},
	} {
		t.Run(name, func(t *testing.T) {
			c.BlockSize, c.NumBlocks = 16, 24
			e := mustOpen(t, c.Options, priced(cheapDraft))
			got := overcommit(t, e, requests...)
			j.requireEqual(t, requests, got, want)
			for i := 0; exact && i < len(got); i++ {
				if !slices.EqualFunc(got[i].Logprobs, want[i].Logprobs, j.near) {
					t.Errorf("log-probabilities %d:\n got %v\nwant %v", i, got[i].Logprobs, want[i].Logprobs)
				}
			}
			s := e.Stats()
			forced := s.Speculation.Grammar.AcceptedTokens
			others := uint64(total(got[:8]).AcceptedTokens) - forced
			unaccepted := c.forced && forced == 0 || c.others && others == 0
			if unaccepted || s.Preemptions == 0 || s.Speculation.RejectedDrafts == 0 {
				t.Errorf("too little happened to tell: %+v", s)
			}
		})
	}
}

func TestSampledOutputHasTheMaskedDistribution(t *testing.T) {
	o := poorlyDrafted(t)
	t.Run("drawn drafts", func(t *testing.T) {
		newSampling(t, o, held(Request{}, chant), 2, manyOutputs).require(t, mustOpen(t, o), false, generate)
	})
	t.Run("forced drafts", func(t *testing.T) {
		o.Speculation = Speculation{}
		o.MaxNumSeqs = 128 // leaves rows for them
		// Only two of its four draws are wide.
		newSampling(t, o, held(Request{}, refrain), 2, manyOutputs/6).require(t, mustOpen(t, o), false, generate)
	})
}

func TestLogprobsAreThoseBeforeTheMask(t *testing.T) {
	e := mustOpen(t, tiny(t))
	free := greedy(randomPrompt(0, 5), 1)
	free.Logprobs = new(3)
	outputs := generate(t, e, free, held(free, record))
	got, want := outputs[1].Logprobs[0], outputs[0].Logprobs[0]
	if got.Rank == 1 || got.Top[0].Token != want.Top[0].Token {
		t.Errorf("got %+v with the format, and %+v without", got, want)
	}
}

func TestForcedTextTakesFewStepsWithoutAProposer(t *testing.T) {
	e := mustOpen(t, Options{Model: cycles(t, modeltest.Options{})})
	r := Request{Prompt: spell("P"), Format: ChoiceFormat([]string{alphabet}), Temperature: new(0.0), Trace: true}
	output := generate(t, e, r)[0]
	requireOutput(t, output, alphabet+"$", alphabet, FinishStop)
	// The prompt's step gives a token, and the others their drafts and one more.
	if len(output.Steps) != 3 || output.Usage.AcceptedTokens != forcedTokens+6 {
		t.Errorf("the steps were %+v", output.Steps)
	}
}

// The format has nothing but the model's text, so every draft is right and only its rows can make it lose.
func TestForcedDraftsAreMadeOnlyWhereTheyPayWithoutAProposer(t *testing.T) {
	o := Options{Model: cycles(t, modeltest.Options{})}.adaptively(0)
	r := Request{Prompt: spell("P"), Format: ChoiceFormat([]string{alphabet}), Temperature: new(0.0)}
	dearRows := speeds{target: speed{pass: []point{{1, 20}, {4, 21}, {5, 400}, {2048, 200_000}}}}
	for _, c := range []struct {
		speeds
		streams int
		pays    bool
	}{{cheapDraft, 4, true}, {dearRows, 1, true}, {dearRows, 4, false}} {
		e := mustOpen(t, o, priced(c.speeds))
		outputs := generate(t, e, slices.Repeat([]Request{r}, c.streams)...)
		for _, output := range outputs {
			requireOutput(t, output, alphabet+"$", alphabet, FinishStop)
		}
		if drafted := total(outputs).DraftTokens; (drafted > 0) != c.pays {
			t.Errorf("%d streams at the prices %v had %d drafted tokens", c.streams, c.target.pass, drafted)
		}
	}
}

func TestEndsOfOutputsWithAFormat(t *testing.T) {
	o := Options{Model: cycles(t, modeltest.Options{})}
	atLeast := func(tokens int) func(*Request) { return func(r *Request) { r.MinTokens = tokens } }
	for _, o := range []Options{o, o.drafting("ngram", 5), o.drafting(o.Model, 5)} {
		e := mustOpen(t, o)
		for name, c := range map[string]struct {
			cycle, pattern string
			change         func(*Request)
			text           string
			finish         FinishReason
		}{
			"the model ends it":    {sentence, `[a-l]+`, nil, "abcdefghijkl", FinishStop},
			"the format ends it":   {alphabet, `[A-Z]{4}`, nil, "ABCD", FinishStop},
			"the end is too early": {sentence, `[a-l]{12}!`, nil, "abcdefghijkl!", FinishStop},
			"it is cut":            {alphabet, `[A-Z]{30}`, nil, recital(alphabet, 20), FinishLength},
			"a split character":    {accented, `<é€😀>`, nil, accented, FinishStop},
			"min tokens goes on":   {sentence, `[a-l]{12}!?`, atLeast(13), "abcdefghijkl!", FinishStop},
			"min tokens is met":    {sentence, `[a-l]{12}!?`, atLeast(12), "abcdefghijkl", FinishStop},
			"min tokens gives way": {alphabet, `AB`, atLeast(9), "AB", FinishStop},
			"ignore eos": {
				sentence, `[a-l]{12}!{0,2}`, func(r *Request) { r.IgnoreEOS = true }, "abcdefghijkl!!", FinishStop,
			},
			"a stop that fits": {alphabet, `[A-Z]*`, func(r *Request) { r.Stop = []string{"CD"} }, "AB", FinishStop},
			"a stop that would break it": {
				phrase, `[1-5]{4,}`, func(r *Request) { r.Stop = []string{"451"} }, "12345123", FinishStop,
			},
			"a stop that just fits": {
				phrase, `[1-5]{3,}`, func(r *Request) { r.Stop = []string{"451"} }, "123", FinishStop,
			},
			"a stop token": {alphabet, `[A-Z]+`, func(r *Request) { r.StopTokens = spell("E") }, "ABCD", FinishStop},
		} {
			r := recite(c.cycle, 20)
			if r.Format = RegexFormat(c.pattern); c.change != nil {
				c.change(&r)
			}
			if got := generate(t, e, r)[0]; got.Text != c.text || got.Finish != c.finish {
				t.Errorf("%s, with %q: got %+v, want %q", name, o.Speculation.Model, got, c.text)
			}
		}
	}
}

func TestFormatsThatAreRefused(t *testing.T) {
	o := tiny(t)
	e, r := mustOpen(t, o), greedy([]int32{0}, 5)
	with := func(f *Format) Request {
		r := r
		r.Format = f
		return r
	}
	requireRefusal(t, e, with(RegexFormat(`(a`)), "response_format")
	requireRefusal(t, e, with(RegexFormat(`a^b`)), "response_format", "no text")
	requireRefusal(t, e, with(ChoiceFormat(nil)), "response_format", "empty")
	requireRefusal(t, e, with(ChoiceFormat([]string{"a", "\xff"})), "response_format", "choice 1", "UTF-8")
	own := grammar.NewFormat(func() (*grammar.Rule, error) { return nil, refuse("tools", "tools[1] is wrong") })
	requireRefusal(t, e, with(own), "tools", "tools[1] is wrong")
	listed := held(r, record)
	listed.AllowedTokens = spell("t")
	requireRefusal(t, e, listed, "allowed_token_ids", "structured output")

	o.SkipTokenizerInit = true
	requireRefusal(t, mustOpen(t, o), held(r, record), "response_format", "--skip-tokenizer-init")
	o = synthetic(t, 0.5)
	o.SkipTokenizerInit = false
	requireRefusal(t, mustOpen(t, o), held(r, record), "response_format", "synthetic")
}

func TestAFormatThatCannotGoOnFailsAlone(t *testing.T) {
	e := mustOpen(t, Options{Model: cycles(t, modeltest.Options{}), MaxModelLen: 512})
	blocked, costly := recite(alphabet, 20), recite(alphabet, 300)
	blocked.Format, blocked.StopTokens = RegexFormat(`ABC!`), spell("!")
	// Every letter so far could be any of many in the pattern, and whether a text is left takes a search each time.
	costly.Format = RegexFormat(`AB(C|D)(?=.*A.{12}$)(?=.*B.{13}$)(?=.*C.{14}$).*|ABCD`)
	for want, r := range map[string]Request{"stop_token_ids": blocked, "too long": costly} {
		stream, err := e.Generate(t.Context(), r)
		neighbour := submit(t.Context(), t, e, held(recite(phrase, 20), chant))
		for err == nil {
			_, err = stream.Next()
		}
		if bad, ok := errors.AsType[*RequestError](err); !ok || !strings.Contains(bad.Message, want) {
			t.Errorf("the error is %v, want one about %q", err, want)
		}
		requireOutput(t, join(t, neighbour), recital(phrase, 20), recital(phrase, 20), FinishLength)
	}
}

func TestNewFormatsTakeTurnsAndKnownOnesDoNotWait(t *testing.T) {
	e, known := mustOpen(t, tiny(t)), held(greedy([]int32{0}, 2), chant)
	generate(t, e, known)
	var slow sync.WaitGroup
	reading, proceed := make(chan struct{}), make(chan struct{})
	for i := range grammar.Compilers {
		r := known
		r.Format = grammar.NewFormat(func() (*grammar.Rule, error) {
			reading <- struct{}{}
			<-proceed
			return grammar.Text("a"), nil
		}, "slow", fmt.Sprint(i))
		slow.Go(func() {
			if _, err := e.Generate(t.Context(), r); err != nil {
				t.Error(err)
			}
		})
		<-reading
	}
	join(t, submit(t.Context(), t, e, known))
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if _, err := e.Generate(ctx, held(known, record)); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a further format did not wait: %v", err)
	}
	close(proceed)
	slow.Wait()
	join(t, submit(t.Context(), t, e, held(known, record)))
}

func TestAGrammarThatLeftTheCacheHoldsUpOnlyItsOwnRequest(t *testing.T) {
	tryALateGrammar(t, tiny(t), tinyDraft(t))
}

func tryALateGrammar(t *testing.T, o Options, drafter string) {
	plain, r := greedy(randomPrompt(1, 5), 30), held(seeded(randomPrompt(0, 9), 60, 1), record)
	r.PromptLogprobs, r.Logprobs = new(1), new(1)
	want := generate(t, mustOpen(t, o), r)

	e, proceed := mustOpen(t, o.drafting(drafter, 3)), make(chan struct{})
	slow := r
	slow.Format = grammar.NewFormat(func() (*grammar.Rule, error) {
		<-proceed
		return grammar.Read(record.Format)
	})
	// Neither job is compiled before it is queued.
	waiting := must(e.newJob(slow, [][]int32{slow.Prompt}, 1))(t)
	neighbour := must(e.newJob(plain, [][]int32{plain.Prompt}, 1))(t)
	if err := e.mailbox.submit(t.Context(), waiting, neighbour); err != nil {
		t.Fatal(err)
	}
	first := join(t, neighbour.streams()[0])
	close(proceed)
	got := join(t, waiting.streams()[0])
	newJudge(t, o).requireEqual(t, []Request{r}, []Delta{got}, want)
	used, s := total([]Delta{first, got}), e.Stats()
	if len(got.Logprobs) != len(got.Tokens) || int(s.PromptTokens) != used.PromptTokens ||
		int(s.GenerationTokens) != used.CompletionTokens {
		t.Errorf("%d log-probabilities and the counters %+v do not fit %+v", len(got.Logprobs), s, used)
	}
}

// order notes what a step asks of its device.
type order struct {
	device.Device
	calls []string
}

func (o *order) wrap(dev device.Device) device.Device { o.Device = dev; return o }
func (o *order) note(call string)                     { o.calls = append(o.calls, call) }
func (o *order) SetBatch(b device.Batch)              { o.note("pass"); o.Device.SetBatch(b) }
func (o *order) Mask(op device.Mask)                  { o.note("mask"); o.Device.Mask(op) }
func (o *order) Peek(b device.Buffer, bytes int)      { o.note("peek"); o.Device.Peek(b, bytes) }
func (o *order) Peeked(dst []byte) error              { o.note("peeked"); return o.Device.Peeked(dst) }
func (o *order) Laps(laps []time.Duration) error      { o.note("end"); return o.Device.Laps(laps) }

func TestMasksAreMadeOnceThePassIsEnqueuedAndOnlyForFormats(t *testing.T) {
	dir := cycles(t, modeltest.Options{})
	var work order
	e := mustOpen(t, Options{Model: dir}.drafting(dir, 2), work.wrap)
	for want, r := range map[string]Request{
		"pass end pass pass pass end":                       recite(phrase, 4),
		"pass mask end pass pass peek pass peeked mask end": held(recite(phrase, 4), chant),
	} {
		work.calls = nil
		if generate(t, e, r); strings.Join(work.calls, " ") != want {
			t.Errorf("the calls were %v, want %s", work.calls, want)
		}
	}
}
