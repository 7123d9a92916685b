package server

import (
	"context"
	"net/http"

	"golang.org/x/sync/semaphore"

	"hunch/engine"
	"hunch/server/internal/wire"
)

// A quota is an amount of something that all requests share.
type quota struct {
	size int64
	free *semaphore.Weighted
}

func newQuota(size int64) *quota { return &quota{size, semaphore.NewWeighted(size)} }

// A claim is one request's part of a quota. One that wants more than there is takes all of it, and so goes alone.
type claim struct {
	quota *quota
	size  int64
}

// tryRaise makes the claim this large, if that needs no wait.
func (c *claim) tryRaise(size int64) bool {
	size = min(size, c.quota.size)
	if size > c.size && !c.quota.free.TryAcquire(size-c.size) {
		return false
	}
	c.size = max(c.size, size)
	return true
}

// await makes an empty claim this large, first come first served.
func (c *claim) await(ctx context.Context, size int64) error {
	size = min(size, c.quota.size)
	if err := c.quota.free.Acquire(ctx, size); err != nil {
		return err
	}
	c.size = size
	return nil
}

func (c *claim) release() {
	if c.size > 0 {
		c.quota.free.Release(c.size)
		c.size = 0
	}
}

// A ticket is what a job holds for as long as it runs or waits.
type ticket struct {
	choices, tokens claim
	// keptBytes is what the job's reply and its format keep of the request, whose body had bodyBytes.
	keptBytes, bodyBytes int
}

func (s *server) newTicket() *ticket {
	return &ticket{choices: claim{quota: s.choices}, tokens: claim{quota: s.tokens}}
}

func (t *ticket) holdChoices(count int) error {
	if !t.choices.tryRaise(int64(count)) {
		return tooBusy("the server is at its limit of %d requests at once (--max-concurrent-requests)",
			t.choices.quota.size)
	}
	return nil
}

// holdTokens covers all that can be large in a waiting request. A stop string's table has an entry for each byte.
func (t *ticket) holdTokens(r engine.Request, prompts [][]int32) error {
	count := len(r.Prediction) + len(r.LogitBias) + len(r.AllowedTokens) + len(r.StopTokens)
	count += t.keptBytes / 4 // the size of an id
	for _, prompt := range prompts {
		count += len(prompt)
	}
	for _, stop := range r.Stop {
		count += len(stop)
	}
	if !t.tokens.tryRaise(int64(count)) {
		return tooBusy("the requests that are running or waiting are at their limit of %d tokens of input "+
			"(--max-concurrent-requests raises it)", t.tokens.quota.size)
	}
	return nil
}

func (t *ticket) release() {
	t.choices.release()
	t.tokens.release()
}

// tooBusy is the refusal of a request that may well succeed later.
func tooBusy(format string, args ...any) error {
	return wire.Errorf(http.StatusTooManyRequests, "", format+": try again shortly", args...)
}
