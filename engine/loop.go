package engine

import (
	"errors"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"hunch/internal/device"
	"hunch/proposer"
	"hunch/sampler"
	"hunch/scorer"
)

// loop is the state of the one goroutine that owns the device.
type loop struct {
	device  device.Device
	watch   device.Stopwatch
	mailbox *mailbox
	log     zerolog.Logger
	onStep  func(StepReport) // may be nil
	// watchdog runs during each step.
	watchdog    *time.Timer
	stepTimeout time.Duration

	scheduler *scheduler
	policy    policy
	policies  struct{ opened, fixed policy }
	draft     drafter // nil if only lookup drafts
	scorer    *scorer.Scorer
	sampler   *sampler.Sampler

	slots  slots
	ranker ranker
	runs   []sampler.Run
	// The latest step began and took these times.
	began time.Time
	took  StepTimes
	stats Stats
	// news lists the sequences that have something to send.
	news []*sequence
}

// drafter is a draft model or a speculator.
type drafter interface {
	Add(job proposer.Job)
	Propose()
}

// run takes steps until the mailbox is shut, by Close or for a failure. Then it ends every request.
func (l *loop) run() {
	for going := true; going; {
		going = l.turn()
	}
}

// turn reads the mail, and then takes a step or waits for more. It reports whether the loop goes on.
func (l *loop) turn() bool {
	l.began = time.Now()
	cancelled, err := l.mailbox.receive(l.scheduler)
	if err != nil {
		l.endAll(err)
		return false
	}
	l.tune()
	l.abort(cancelled)
	if l.scheduler.idle() {
		<-l.mailbox.wake
	} else if err := l.guardedStep(); err != nil {
		l.log.Error().Err(err).Msg("every request ends")
		l.mailbox.shut(err)
	}
	return true
}

func (l *loop) abort(cancelled []cancellation) {
	if len(cancelled) == 0 {
		return
	}
	for _, c := range cancelled {
		if !c.sequence.ended() {
			l.fail(c.sequence, c.cause)
			l.stats.Finished.Abort++
		}
	}
	l.report()
}

func (l *loop) endAll(cause error) {
	for _, seq := range slices.Concat(l.scheduler.running, l.scheduler.waiting) {
		l.fail(seq, cause)
		l.stats.Finished.Error++
	}
	l.report()
}

func (l *loop) fail(seq *sequence, cause error) {
	seq.failure = cause
	l.scheduler.remove(seq)
	l.news = append(l.news, seq)
}

// begin notes a sequence's first step.
func (l *loop) begin(seq *sequence) {
	seq.begun, seq.usage.CachedTokens = true, seq.target.valid
	seq.stream.begin()
	if seq.target.chain != nil {
		l.stats.PrefixQueries += uint64(seq.prompt)
		l.stats.PrefixHits += uint64(seq.target.valid)
	}
}

// extend pushes a run's accepted drafts and the target's token after them, for as long as the output goes on.
func (l *loop) extend(w *work, verdict []int32) {
	before := len(w.tokens)
	if w.uncached = false; w.spoiled {
		verdict = []int32{device.Invalid}
	}
	w.pushAll(verdict)
	l.news = append(l.news, w.sequence)

	w.emitted, w.accepted = len(w.tokens)-before, len(verdict)-1
	if w.logprobs.wanted {
		// Logits that gave a token are finite.
		w.logprobs.add(l.ranker.host[w.ranks.output:], w.emitted)
	}
	w.usage.count(w)
	if w.trace {
		w.steps = append(w.steps, Step{w.emitted, w.drafts, w.accepted, l.took.Propose, l.took.Score, l.took.Verify})
	}
	l.stats.GenerationTokens += uint64(w.emitted)
	l.stats.Speculation.count(w)
	if before == w.prompt {
		l.stats.PromptTokens += uint64(w.prompt)
	}

	switch {
	case w.finish == FinishStop:
		l.stats.Finished.Stop++
	case w.finish == FinishLength:
		l.stats.Finished.Length++
	case errors.Is(w.failure, errNonFinite):
		l.stats.Finished.NonFinite++
		l.log.Error().Int("position", len(w.tokens)).Msg("a request failed on logits that are not finite")
	case w.failure != nil:
		l.stats.Finished.Error++
		if bug, ok := errors.AsType[*panicError](w.failure); ok {
			l.log.Error().Err(bug).Bytes("stack", bug.stack).Msg("a request failed")
		}
	}
}

// report publishes the statistics and then the news, so that whoever sees a token also finds it counted.
func (l *loop) report() {
	l.stats.Running, l.stats.Waiting = len(l.scheduler.running), len(l.scheduler.waiting)
	l.stats.CacheUsage = l.scheduler.pool.usage()
	l.mailbox.publish(l.stats)
	for _, seq := range l.news {
		seq.send()
		if seq.ended() {
			l.mailbox.forget(seq)
		}
	}
	clear(l.news)
	l.news = l.news[:0]
}
