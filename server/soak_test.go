package server_test

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"hunch/engine"
	"hunch/server"
)

var soakTime = flag.Duration("soak", 2*time.Second, "how long TestSoak sends requests")

// errand is a request with the reply that it gets alone and without speculation.
type errand struct {
	path string
	body fields
	want []outcome
}

func newErrands(t *testing.T, model engine.Options) []errand {
	reference, random := newSite(t, model, server.Options{}), rand.New(rand.NewPCG(1, 2))
	extras := []fields{
		{"temperature": 0}, {"top_p": 0.8}, {"n": 2}, {"frequency_penalty": 0.7}, {"stop": "e"}, {"min_tokens": 1},
		{"num_speculative_tokens": 1}, {"cache_salt": "s"},
	}
	var errands []errand
	for i := range 3 * len(extras) {
		// Prompts share beginnings and repeat themselves, for the prefix cache and for lookup.
		text := strings.Repeat("one two three ", 1+random.IntN(9)) + fmt.Sprint(i)
		e := errand{path: completions, body: fields{"prompt": text}}
		if i%3 == 0 {
			e = errand{path: chats, body: fields{"messages": userSays(text)}}
		}
		e.body = with(with(e.body, extras[i%len(extras)]),
			fields{"seed": i, "max_tokens": 1 + random.IntN(60), "return_token_ids": true})
		e.want, _ = byChoice(reference.post(t, e.path, e.body).reply(t, http.StatusOK))
		errands = append(errands, e)
	}
	return errands
}

// run sends the request, and checks the reply unless patience runs out first. Unlike site.send it keeps nothing.
func (e errand) run(t *testing.T, s site, stream bool, patience time.Duration) (answered bool) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	body := strings.NewReader(encode(t, with(e.body, fields{"stream": stream})))
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, s.URL+e.path, body)
	var replies []reply
	r, err := s.Client().Do(request)
	if err == nil {
		defer r.Body.Close()
		lines := bufio.NewScanner(r.Body)
		for lines.Scan() {
			if data := strings.TrimPrefix(lines.Text(), "data: "); strings.HasPrefix(data, "{") && ctx.Err() == nil {
				replies = append(replies, decode[reply](t, data))
			}
		}
		err = lines.Err()
	}
	if ctx.Err() != nil {
		return false
	}
	got, _ := byChoice(replies...)
	expect(t, fmt.Sprint(e.body, " with the error ", err), got, e.want)
	return true
}

func heapInUse() uint64 {
	runtime.GC()
	runtime.GC() // which empties the pools
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return memory.HeapAlloc
}

// TestSoak sends mixed requests, some of which leave early, to a cache that holds few. `make soak` prolongs it.
func TestSoak(t *testing.T) {
	errands := newErrands(t, tinyModel(t))
	for _, policy := range []string{"adaptive", "fixed"} {
		t.Run(policy, func(t *testing.T) {
			options := withDraft(t, tinyModel(t), 4)
			options.Speculation.Policy, options.BlockSize, options.NumBlocks = policy, 16, 32
			soak(t, newSite(t, options, server.Options{}), errands, *soakTime/2)
		})
	}
}

func soak(t *testing.T, s site, errands []errand, duration time.Duration) {
	const clients = 16
	goroutines, heap := runtime.NumGoroutine(), heapInUse()

	var answered atomic.Int64
	var all sync.WaitGroup
	end := time.Now().Add(duration)
	for client := range uint64(clients) {
		all.Go(func() {
			random := rand.New(rand.NewPCG(client, 0))
			for first := true; first || time.Now().Before(end) && !t.Failed(); first = false {
				e, stream := errands[random.IntN(len(errands))], random.IntN(2) == 0
				if random.IntN(4) == 0 {
					e.run(t, s, stream, time.Duration(random.IntN(200))*time.Millisecond)
				} else if answered.Add(1); !e.run(t, s, stream, 2*time.Minute) {
					t.Errorf("%v got no reply", e.body)
				}
			}
		})
	}
	all.Wait()

	s.Client().CloseIdleConnections()
	s.await(t, "every block is free and every goroutine has ended", func(stats engine.Stats) bool {
		return stats.Running+stats.Waiting == 0 && stats.CacheUsage == 0 && runtime.NumGoroutine() <= goroutines
	})
	stats, growth := s.engine.Stats(), int64(heapInUse()-heap)
	t.Logf("%d replies, %d choices abandoned, %d preemptions, %d drafted tokens accepted; the heap grew by %d KiB",
		answered.Load(), stats.Finished.Abort, stats.Preemptions, stats.Speculation.AcceptedTokens, growth>>10)
	expect(t, "the heap grew by under 4 MiB", growth < 4<<20, true)
	expect(t, "failures", stats.Finished.Error+stats.Finished.NonFinite, 0)
}

func TestThousandsOfOpenStreams(t *testing.T) {
	const streams = 2000
	if testing.Short() {
		t.Skip("opens 2,000 connections")
	}
	options := parrot(t, sixWords...)
	options.MaxModelLen = longContext
	s := newSite(t, options, server.Options{})
	// This takes every place until all the streams are open.
	blocker := s.begin(t, with(endless, fields{"n": options.MaxNumSeqs, "stream": false}))
	s.await(t, "every place is taken", func(stats engine.Stats) bool { return stats.Running == options.MaxNumSeqs })
	open := make([]net.Conn, streams)
	for i := range open {
		open[i] = s.begin(t, with(recite, fields{"stream": true}))
	}
	s.await(t, "all are open", func(stats engine.Stats) bool { return stats.Waiting >= streams })
	blocker.Close()
	for _, conn := range open {
		r, err := http.ReadResponse(bufio.NewReader(conn), nil)
		if err != nil {
			t.Fatal(err)
		}
		expect(t, "text", join(response{r.StatusCode, r.Header, r.Body}.chunks(t)...).Text, strings.Join(sixWords, ""))
		r.Body.Close()
	}
}
