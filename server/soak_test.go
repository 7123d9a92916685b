package server_test

import (
	"context"
	"flag"
	"math/rand/v2"
	"net"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"time"

	"hunch/engine"
	"hunch/server"
)

var (
	soakTime    = flag.Duration("soak", 2*time.Second, "how long TestSoak sends requests")
	soakClients = flag.Int("clients", 16, "how many it sends at once")
)

func heapInUse() uint64 {
	runtime.GC()
	runtime.GC() // which empties the pools
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return memory.HeapAlloc
}

// TestSoak sends mixed requests, some of which leave early, to a cache that holds few. `make soak` prolongs it.
func TestSoak(t *testing.T) {
	model := tinyModel(t)
	model.MaxNumSeqs, model.BlockSize, model.NumBlocks = *soakClients, 16, 2*max(*soakClients, 16)
	model.Deterministic = true // so that on a GPU too a reply must equal its reference
	var errands []errand
	if !t.Run("reference", func(t *testing.T) { errands = newErrands(t, model) }) {
		return
	}
	for _, policy := range []string{"adaptive", "fixed"} {
		t.Run(policy, func(t *testing.T) {
			options := withDraft(t, model, 4)
			options.Speculation.Policy = policy
			soak(t, newSite(t, options, server.Options{}), errands, *soakTime/2)
		})
	}
}

func soak(t *testing.T, s site, errands []errand, duration time.Duration) {
	// Connections are kept, or else reset: thousands that linger would use up the ports.
	transport := s.client.Transport.(*http.Transport)
	transport.MaxIdleConnsPerHost = *soakClients
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err == nil {
			_ = conn.(*net.TCPConn).SetLinger(0) // It is only a precaution.
		}
		return conn, err
	}
	goroutines, heap := runtime.NumGoroutine(), heapInUse()

	var count tally
	// The fixed policy drafts with the model alone, and never declines. A slow machine gets longer to show it.
	sampled := func() bool {
		return s.engine.Info().SpeculativePolicy != "fixed" || count.accepted.Load() > 0 && count.rejected.Load() > 0
	}
	start := time.Now()
	goesOn := func() bool {
		return !t.Failed() && (time.Since(start) < duration || !sampled() && time.Since(start) < time.Minute)
	}
	together(*soakClients, func(client int) {
		random := rand.New(rand.NewPCG(uint64(client), 0))
		for first := true; first || goesOn(); first = false {
			runErrand(t, s, errands, random, &count)
		}
	})
	expect(t, "rejection sampling both accepted and rejected", sampled(), true)

	s.client.CloseIdleConnections()
	s.await(t, "every block is free and every goroutine has ended", func(stats engine.Stats) bool {
		return stats.Running+stats.Waiting == 0 && stats.CacheUsage == 0 && runtime.NumGoroutine() <= goroutines
	})
	stats, growth := s.engine.Stats(), int64(heapInUse()-heap)
	t.Logf("%d replies", count.replies.Load())
	t.Logf("unseeded drafts: %d with an acceptance, %d with a rejection", count.accepted.Load(), count.rejected.Load())
	t.Logf("%d choices abandoned, %d preemptions, %d drafted tokens accepted; the heap grew by %d KiB",
		stats.Finished.Abort, stats.Preemptions, stats.Speculation.AcceptedTokens, growth>>10)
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
	// These take every place until all the streams are open.
	blockers := make([]net.Conn, options.MaxNumSeqs)
	for i := range blockers {
		blockers[i] = s.begin(t, with(endless, fields{"stream": false}))
	}
	s.await(t, "every place is taken", func(stats engine.Stats) bool { return stats.Running == options.MaxNumSeqs })
	open := make([]net.Conn, streams)
	for i := range open {
		open[i] = s.begin(t, with(recite, fields{"stream": true}))
	}
	s.await(t, "all are open", func(stats engine.Stats) bool { return stats.Waiting >= streams })
	for _, blocker := range blockers {
		blocker.Close()
	}
	for _, conn := range open {
		expect(t, "text", join(responseOn(t, conn).chunks(t)...).Text, strings.Join(sixWords, ""))
	}
}
