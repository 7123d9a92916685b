package engine

import (
	"errors"
	"fmt"
	"slices"

	"github.com/rs/zerolog"

	"hunch/internal/device"
	"hunch/proposer"
	"hunch/sampler"
	"hunch/scorer"
)

// loop is the state of the one goroutine that owns the device.
type loop struct {
	device  device.Device
	watch   stopwatch
	mailbox *mailbox
	log     zerolog.Logger

	scheduler *scheduler
	policy    policy
	draft     *proposer.Draft // nil without a draft model
	scorer    *scorer.Scorer
	sampler   *sampler.Sampler

	slots  slots
	ranker ranker
	runs   []sampler.Run
	took   StepTimes // by the latest step
	stats  Stats
	// news lists the sequences that have something to send.
	news []*sequence
}

// run takes steps until the mailbox is shut, by Close or for a failure of the device. Then it ends every request.
func (l *loop) run() {
	for {
		cancelled, err := l.mailbox.receive(l.scheduler)
		if err != nil {
			l.endAll(err)
			return
		}
		l.abort(cancelled)
		if l.scheduler.idle() {
			<-l.mailbox.wake
		} else if err := l.step(); err != nil {
			l.log.Error().Err(err).Msg("the device failed; every request ends")
			l.mailbox.shut(fmt.Errorf("the device failed: %w", err))
		}
	}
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
	for i := 0; i < len(verdict) && !w.ended(); i++ {
		w.push(verdict[i])
	}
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
			seq.unwatch()
		}
	}
	clear(l.news)
	l.news = l.news[:0]
}
