package hub

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"
)

const (
	// maxStalls is how many attempts in a row may get no further before a request is given up.
	maxStalls = 5
	// The hub counts requests in windows of five minutes. With a cached copy to start from, that is not worth the wait.
	longestWait, longestWaitWithCopy = 10 * time.Minute, 2 * time.Second
)

// Tests replace these.
var (
	firstRetryDelay = 500 * time.Millisecond // doubles with each stall
	waitToRetry     = sleep
)

// busyError is an answer that asks to try again: not before wait, if the server said when.
type busyError struct {
	host, status string
	wait         time.Duration
}

func (e busyError) Error() string {
	return fmt.Sprintf("%v: %s answered %s", ErrOffline, e.host, e.status)
}

func (busyError) Unwrap() error { return ErrOffline }

// pause waits before another attempt, or returns why there will be none.
func (c *client) pause(ctx context.Context, failure error, stalls int) error {
	busy, isBusy := errors.AsType[busyError](failure)
	wait := max(firstRetryDelay<<stalls, busy.wait)
	switch {
	case !errors.Is(failure, ErrOffline) || stalls == maxStalls:
		return failure
	case busy.wait > c.longestWait:
		return fmt.Errorf("%w, and asks for a wait of %s", failure, busy.wait.Round(time.Second))
	case isBusy && wait > c.longestWait:
		return failure
	case isBusy:
		c.progress.note(fmt.Sprintf("%s answered %s: trying again in %s",
			busy.host, busy.status, wait.Round(100*time.Millisecond)))
	}
	return waitToRetry(ctx, wait)
}

var (
	quotaSpent = regexp.MustCompile(`;\s*r=0\b`)
	quotaReset = regexp.MustCompile(`;\s*t=(\d+)`)
)

// askedWait is the longest that Retry-After or RateLimit asks for. The hub sends RateLimit with every answer, as
// "api";r=0;t=55, so it counts only for a quota that is spent.
func askedWait(header http.Header) time.Duration {
	after := header.Get("Retry-After")
	wait, _ := time.ParseDuration(after + "s")
	if then, err := http.ParseTime(after); err == nil {
		wait = time.Until(then)
	}
	for quota := range strings.SplitSeq(strings.Join(header.Values("RateLimit"), ","), ",") {
		if reset := quotaReset.FindStringSubmatch(quota); reset != nil && quotaSpent.MatchString(quota) {
			untilReset, _ := time.ParseDuration(reset[1] + "s")
			wait = max(wait, untilReset)
		}
	}
	return wait
}
