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
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"hunch/engine"
	"hunch/internal/model/modeltest"
	"hunch/server"
)

var (
	soakTime    = flag.Duration("soak", 2*time.Second, "how long TestSoak sends requests")
	soakClients = flag.Int("clients", 16, "how many it sends at once")
)

// On a GPU other company in a batch changes the order of sums, so a reply may part from its reference at a near-tie:
// a greedy token whose logit is this near the best. It is twice the bound of one logit in testdata/bounds.json.
const nearTie = 2 * 0.08

// errand is a request with the reply that it gets alone and without speculation.
type errand struct {
	path string
	body fields
	want []outcome
	// likeliest has the reference's best tokens at each position, where near-ties are allowed.
	likeliest []map[int32]fields
}

func newErrands(t *testing.T, model engine.Options) []errand {
	reference, random := newSite(t, model, server.Options{}), rand.New(rand.NewPCG(1, 2))
	extras := []fields{{"temperature": 0}, {"n": 2}, {"stop": "e"}, {"num_speculative_tokens": 1}, {"cache_salt": "s"}}
	exact := modeltest.DeviceName() == "cpu"
	if exact { // Under these the logits alone do not show a near-tie.
		extras = append(extras, fields{"top_p": 0.8}, fields{"frequency_penalty": 0.7}, fields{"min_tokens": 1})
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
		if !exact {
			e.body["temperature"] = 0
		}
		e.want, _ = byChoice(reference.post(t, e.path, e.body).reply(t, http.StatusOK))
		if first := e.want[0]; !exact {
			// A greedy request's choices are alike, so the first stands for all.
			e.want = slices.Repeat(e.want[:1], len(e.want))
			whole := slices.Concat(first.Prompt, first.Tokens)
			scoring := fields{"prompt": whole, "max_tokens": 1, "prompt_logprobs": 20}
			scored := reference.post(t, completions, scoring).reply(t, http.StatusOK)
			e.likeliest = scored.Choices[0].PromptLogprobs[len(first.Prompt):]
		}
		errands = append(errands, e)
	}
	return errands
}

// partsAtNearTie reports whether the first token that differs from the reference's was nearly as likely.
func (e errand) partsAtNearTie(got outcome) bool {
	want := e.want[0].Tokens
	for i := range min(len(got.Tokens), len(e.likeliest)) {
		if got.Tokens[i] != want[i] {
			own, listed := e.likeliest[i][got.Tokens[i]]["logprob"].(float64)
			return listed && got.Finish != "" && e.likeliest[i][want[i]]["logprob"].(float64)-own <= nearTie
		}
	}
	return false
}

// tally counts replies that were checked, and the choices among them that met a near-tie.
type tally struct{ replies, nearTies atomic.Int64 }

// run sends the request, and checks the reply unless patience runs out first. Unlike site.send it keeps nothing.
func (e errand) run(t *testing.T, s site, count *tally, stream bool, patience time.Duration) (answered bool) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	body := strings.NewReader(encode(t, with(e.body, fields{"stream": stream})))
	var replies []reply
	r, err := s.do(ctx, http.MethodPost, e.path, body)
	if err == nil {
		defer r.body.Close()
		lines := bufio.NewScanner(r.body)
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
	count.replies.Add(1)
	for i := range got {
		if e.partsAtNearTie(got[i]) {
			count.nearTies.Add(1)
			got[i] = e.want[0]
		}
	}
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
	model := tinyModel(t)
	model.MaxNumSeqs, model.BlockSize, model.NumBlocks = *soakClients, 16, 2*max(*soakClients, 16)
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
	var all sync.WaitGroup
	end := time.Now().Add(duration)
	for client := range uint64(*soakClients) {
		all.Go(func() {
			random := rand.New(rand.NewPCG(client, 0))
			for first := true; first || time.Now().Before(end) && !t.Failed(); first = false {
				e, stream := errands[random.IntN(len(errands))], random.IntN(2) == 0
				if random.IntN(4) == 0 {
					e.run(t, s, &count, stream, time.Duration(random.IntN(200))*time.Millisecond)
				} else if !e.run(t, s, &count, stream, 2*time.Minute) {
					t.Errorf("%v got no reply", e.body)
				}
			}
		})
	}
	all.Wait()

	s.client.CloseIdleConnections()
	s.await(t, "every block is free and every goroutine has ended", func(stats engine.Stats) bool {
		return stats.Running+stats.Waiting == 0 && stats.CacheUsage == 0 && runtime.NumGoroutine() <= goroutines
	})
	stats, growth := s.engine.Stats(), int64(heapInUse()-heap)
	t.Logf("%d replies, %d near-ties", count.replies.Load(), count.nearTies.Load())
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
