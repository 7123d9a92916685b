package engine

import (
	"time"

	"github.com/rs/zerolog"

	"hunch/engine/internal/schedule"
	"hunch/internal/device"
	"hunch/internal/tokens"
	"hunch/sampler"
	"hunch/scorer"
)

// loop is the state of the one goroutine that owns the device.
type loop struct {
	device  device.Device
	mailbox *mailbox
	log     zerolog.Logger
	onStep  func(StepReport) // may be nil
	// watchdog runs during each step.
	watchdog      *time.Timer
	stepTimeout   time.Duration
	prefixCaching bool

	scheduler   *schedule.Scheduler
	speculation speculation
	scorer      *scorer.Scorer
	sampler     *sampler.Sampler
	masker      masker
	audience    audience

	slots *tokens.Slots
	parts []part
	runs  []sampler.Run
	// The latest step began and took these times.
	began time.Time
	took  StepTimes
	stats Stats
	// news lists the choices that have something to send.
	news []*choice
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
	if l.scheduler.Idle() {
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
	for _, cancellation := range cancelled {
		for _, c := range cancellation.job.choices {
			if !c.ended() {
				l.fail(c, cancellation.cause)
				l.stats.Finished.Abort++
			}
		}
	}
	l.report()
}

func (l *loop) endAll(cause error) {
	for _, sequence := range l.scheduler.Sequences() {
		l.fail(sequence.Owner.(*choice), cause)
		l.stats.Finished.Error++
	}
	l.report()
}

func (l *loop) fail(c *choice, cause error) {
	c.failure = cause
	l.scheduler.Remove(c.sequence)
	l.news = append(l.news, c)
}

// report publishes the statistics and then the news, so that whoever sees a token also finds it counted.
func (l *loop) report() {
	l.stats.Running, l.stats.Waiting = l.scheduler.Load()
	l.stats.CacheUsage = l.scheduler.CacheUsage()
	l.mailbox.publish(l.stats)
	for _, c := range l.news {
		// A step that panicked has left its news, so a choice can be listed twice.
		if c.sequence == nil {
			continue
		}
		if c.send(); !c.ended() {
			continue
		}
		if c.release(); c.job.open == 0 {
			l.mailbox.forget(c.job)
		}
	}
	clear(l.news)
	l.news = l.news[:0]
}
