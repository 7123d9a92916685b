package hub

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// recordWaits returns at once from each wait before a retry. Only one request may be retrying at a time.
func recordWaits(t *testing.T) *[]time.Duration {
	waits := new([]time.Duration)
	waitToRetry = func(_ context.Context, d time.Duration) error {
		*waits = append(*waits, d)
		return nil
	}
	t.Cleanup(func() { waitToRetry = sleep })
	return waits
}

// beBusy refuses so many of the requests whose path has a part.
func (h *mockHub) beBusy(part string, times int32, status int, header ...string) {
	var seen atomic.Int32
	h.change(func() {
		h.onHub = func(w http.ResponseWriter, r *http.Request) bool {
			if !strings.Contains(r.URL.Path, part) || seen.Add(1) > times {
				return false
			}
			for i := 0; i < len(header); i += 2 {
				w.Header().Add(header[i], header[i+1])
			}
			w.WriteHeader(status)
			return true
		}
	})
}

func TestBusyHubIsAskedAgainWhenItSays(t *testing.T) {
	h, waits := newMockHub(t), recordWaits(t)
	for _, c := range []struct {
		status int
		header []string
		want   time.Duration
	}{
		{429, []string{"Retry-After", "7"}, 7 * time.Second},
		{503, []string{"Retry-After", "7"}, 7 * time.Second},
		{429, []string{"RateLimit", `"api";r=0;t=55`}, 55 * time.Second},
		{429, []string{"RateLimit", `"day";r=90;t=8000, "api";t=55;r=0`, "Retry-After", "7"}, 55 * time.Second},
		{502, []string{"RateLimit", `"api";r=499;t=55`}, 0},
		{429, []string{"Retry-After", "soon"}, 0},
		{429, []string{"Retry-After", "Sun, 06 Nov 1994 08:49:37 GMT"}, 0},
	} {
		for _, part := range []string{"/revision/", "/tree/", "/" + weightsFile} {
			h.beBusy(part, 2, c.status, c.header...)
			*waits = nil
			var log strings.Builder
			dir := resolve(t, Options{CacheDir: t.TempDir(), Progress: &log})
			expect(t, "weights", read(t, dir, weightsFile), weights)
			if got := *waits; len(got) != 2 || got[0].Truncate(time.Second) != c.want || got[1] < got[0] {
				t.Errorf("%s with %q: waited %v, want twice %v", part, c.header, got, c.want)
			}
			expect(t, "notes", strings.Count(log.String(), "trying again in"), 2)
		}
	}
}

func TestRetryAfterMayBeADate(t *testing.T) {
	then := time.Now().Add(100 * time.Hour).UTC().Format(http.TimeFormat)
	expect(t, "wait", askedWait(http.Header{"Retry-After": {then}}).Round(time.Hour), 100*time.Hour)
}

func TestRetriesEnd(t *testing.T) {
	h, waits := newMockHub(t), recordWaits(t)
	h.beBusy("/", 100, 500)
	expectFailure(t, repo, Options{}, ErrOffline, "500 Internal Server Error")
	expect(t, "requests", len(h.taken()), 1+maxStalls)

	*waits = nil
	h.beBusy("/", 100, 429, "Retry-After", "3600")
	expectFailure(t, repo, Options{}, ErrOffline, "429", "a wait of 1h0m0s")

	h.beBusy("/", 0, 0)
	dir := resolve(t, Options{})
	h.beBusy("/", 100, 429, "Retry-After", "60")
	expect(t, "the cached copy", resolve(t, Options{}), dir)
	expect(t, "waits", len(*waits), 0)
}

func TestUpdateThatFailsLeavesOneWholeCommit(t *testing.T) {
	h := newMockHub(t)
	sizing := Options{SkipWeights: true, WeightsFollow: true}
	old := resolve(t, sizing)
	expect(t, "downloads of weights before a first start is sized", len(h.ranges()), 0)

	h.change(func() {
		h.commits[second], h.branches["main"] = checkpoint(), second
		h.commits[second][configFile], h.commits[second][weightsFile] = "newer", "newer weights"
	})
	expect(t, "weights after the branch moved", resolve(t, Options{Revision: Commit(old)}), old)

	h.beBusy("/"+weightsFile, 100, 503)
	var log strings.Builder
	sizing.Progress = &log
	expect(t, "folder", resolve(t, sizing), old)
	expect(t, "it says so", strings.Contains(log.String(), "Using the cached copy"), true)

	h.beBusy("/", 0, 0)
	expect(t, "weights once the hub is back", read(t, resolve(t, sizing), weightsFile), "newer weights")
}

func TestImplicitTokenCanBeDisabled(t *testing.T) {
	h := newMockHub(t)
	t.Setenv("HF_TOKEN", "secret")
	t.Setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
	resolve(t, Options{})
	for _, r := range h.taken() {
		expect(t, "authorization", r.Header.Get("Authorization"), "")
	}
	expectFailure(t, "owner/private", Options{}, ErrNotFound, "unset HF_HUB_DISABLE_IMPLICIT_TOKEN")
}
