package hub

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

func (h *mockHub) partialWeights() string { return h.cached("blobs", sha256Of(weights)+".incomplete") }

func (h *mockHub) overrideStorage(handle func(http.ResponseWriter, *http.Request) bool) {
	h.change(func() { h.onStorage = handle })
}

// sendPart answers for the rest of the weights but sends only size bytes, and returns false if no more are left.
func sendPart(w http.ResponseWriter, r *http.Request, size int) bool {
	var offset int
	_, _ = fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-", &offset)
	if offset+size >= len(weights) {
		return false
	}
	w.Header().Set("Content-Length", fmt.Sprint(len(weights)-offset))
	if offset > 0 {
		w.WriteHeader(http.StatusPartialContent)
	}
	_, _ = io.WriteString(w, weights[offset:offset+size])
	w.(http.Flusher).Flush()
	return true
}

func TestResumesFromWhatIsOnDisk(t *testing.T) {
	for name, c := range map[string]struct {
		onDisk string
		want   []string
	}{
		"a start":         {weights[:777], []string{"bytes=777-"}},
		"all of it":       {weights, nil},
		"a damaged start": {"x" + weights[1:777], []string{"bytes=777-", ""}},
		"too much":        {weights + "x", []string{""}},
	} {
		t.Run(name, func(t *testing.T) {
			h := newMockHub(t)
			write(t, h.partialWeights(), c.onDisk)
			expect(t, "weights", read(t, resolve(t, Options{}), weightsFile), weights)
			expect(t, "ranges", h.ranges(), c.want)
		})
	}
}

func TestServerThatIgnoresRanges(t *testing.T) {
	h := newMockHub(t)
	write(t, h.partialWeights(), weights[:777])
	h.overrideStorage(func(_ http.ResponseWriter, r *http.Request) bool { r.Header.Del("Range"); return false })
	expect(t, "weights", read(t, resolve(t, Options{}), weightsFile), weights)
	expect(t, "ranges", h.ranges(), []string{"bytes=777-"})
}

func TestGoesOnForAsLongAsBrokenConnectionsGetFurther(t *testing.T) {
	const part = 10_000 // which takes more attempts than maxStalls
	h := newMockHub(t)
	h.overrideStorage(func(w http.ResponseWriter, r *http.Request) bool { return sendPart(w, r, part) })
	expect(t, "weights", read(t, resolve(t, Options{}), weightsFile), weights)
	want := []string{""}
	for offset := part; offset < len(weights); offset += part {
		want = append(want, fmt.Sprintf("bytes=%d-", offset))
	}
	expect(t, "ranges", h.ranges(), want)
}

func TestSilenceInADownloadIsRetried(t *testing.T) {
	h := newMockHub(t)
	resolve(t, Options{SkipWeights: true})
	t.Setenv("HF_HUB_DOWNLOAD_TIMEOUT", "0.3")
	h.overrideStorage(func(w http.ResponseWriter, r *http.Request) bool {
		cut := sendPart(w, r, 60_000)
		if cut {
			<-r.Context().Done()
		}
		return cut
	})
	expect(t, "weights", read(t, resolve(t, Options{}), weightsFile), weights)
}

func TestFailedUpdateKeepsThePreviousCopyAndItsProgress(t *testing.T) {
	h := newMockHub(t)
	h.change(func() {
		h.commits[second] = contents{configFile: "{}", weightsFile: "older weights"}
		h.branches["main"] = second
	})
	previous := resolve(t, Options{})

	h.change(func() { h.branches["main"] = first })
	h.overrideStorage(func(w http.ResponseWriter, r *http.Request) bool {
		if r.Header.Get("Range") == "" {
			return sendPart(w, r, 777)
		}
		w.WriteHeader(http.StatusBadGateway)
		return true
	})
	// A server asks for the settings first and for the weights later.
	resolve(t, Options{SkipWeights: true})
	expect(t, "folder", resolve(t, Options{}), previous)
	message := expectFailure(t, repo, Options{CacheDir: t.TempDir()}, ErrOffline, weightsFile, "502")
	expect(t, "the signed address is in the error", strings.Contains(message, "signature"), false)

	h.overrideStorage(nil)
	h.taken()
	expect(t, "weights", read(t, resolve(t, Options{}), weightsFile), weights)
	expect(t, "ranges", h.ranges(), []string{"bytes=777-"})
}

func TestWrongBytesNeverEnterTheCache(t *testing.T) {
	for _, name := range []string{configFile, weightsFile} {
		h := newMockHub(t)
		h.change(func() {
			h.onHub = func(w http.ResponseWriter, r *http.Request) bool {
				if filepath.Base(r.URL.Path) != name {
					return false
				}
				_, _ = io.WriteString(w, "x"+checkpoint()[name][1:])
				return true
			}
		})
		expectFailure(t, repo, Options{}, ErrCorrupt, name, "hash")
		h.change(func() { h.onHub = nil })
		expect(t, name+" on the next try", read(t, resolve(t, Options{}), name), checkpoint()[name])
	}
}

func TestTruncatedBlobIsFetchedAgain(t *testing.T) {
	h := newMockHub(t)
	dir := resolve(t, Options{})
	write(t, h.cached("blobs", sha256Of(weights)), weights[:5])
	resolve(t, Options{})
	expect(t, "weights", read(t, dir, weightsFile), weights)
}

func TestManyAtOnceDownloadOnce(t *testing.T) {
	h := newMockHub(t)
	failures := make([]error, 8)
	var all sync.WaitGroup
	for i := range failures {
		all.Go(func() { _, failures[i] = Resolve(t.Context(), repo, Options{}) })
	}
	all.Wait()
	must(t, errors.Join(failures...))
	expect(t, "downloads", h.ranges(), []string{""})
	expect(t, "weights", read(t, h.cached("snapshots", first), weightsFile), weights)
}

// cancelOn ends a context when a line with these words is written.
type cancelOn struct {
	words  string
	cancel context.CancelFunc
}

func (c cancelOn) Write(line []byte) (int, error) {
	if strings.Contains(string(line), c.words) {
		c.cancel()
	}
	return len(line), nil
}

func TestWaitingForAnotherProcessCanBeCancelled(t *testing.T) {
	h := newMockHub(t)
	path := filepath.Join(h.home, "hub", ".locks", repoFolder, sha256Of(weights)+".lock")
	lock, err := lockFile(t.Context(), path, func() {})
	must(t, err)
	defer lock.Close()

	ctx, cancel := context.WithCancel(t.Context())
	_, err = Resolve(ctx, repo, Options{Progress: cancelOn{"Waiting for another process", cancel}})
	expect(t, "cancelled", errors.Is(err, context.Canceled), true)
	expect(t, "downloads", len(h.ranges()), 0)
}

func TestProgressInALog(t *testing.T) {
	h := newMockHub(t)
	resolve(t, Options{SkipWeights: true})
	write(t, h.partialWeights(), weights[:25_000])
	var log strings.Builder
	resolve(t, Options{Progress: &log})
	expect(t, "log", log.String(), "Downloading model.safetensors: 25% of 100.0 KB\nDownloaded model.safetensors\n")
}
