package server_test

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"hunch/engine"
	"hunch/server"
)

// errand is a request with the reply that it gets alone and without speculation.
type errand struct {
	path string
	body fields
	want []outcome
}

func newErrands(t *testing.T, model engine.Options) []errand {
	reference, random := newSite(t, model, server.Options{}), rand.New(rand.NewPCG(1, 2))
	extras := []fields{
		{"temperature": 0}, {"n": 2}, {"stop": "e"}, {"num_speculative_tokens": 1}, {"cache_salt": "s"},
		{"top_p": 0.8}, {"frequency_penalty": 0.7}, {"min_tokens": 1},
	}
	var errands []errand
	for i := range 3 * len(extras) {
		// Prompts share beginnings and repeat themselves, for the prefix cache and for lookup.
		text := strings.Repeat("one two three ", 1+random.IntN(9)) + fmt.Sprint(i)
		e := errand{path: completions, body: fields{"prompt": text}}
		if i%3 == 0 {
			e = errand{path: chats, body: fields{"messages": userSays(text)}}
		}
		// Some outputs are long enough to pass what admission expects of them, and so to cause preemptions.
		e.body = with(with(e.body, extras[i%len(extras)]),
			fields{"seed": i, "max_tokens": 1 + random.IntN(120), "return_token_ids": true})
		e.want, _ = byChoice(reference.post(t, e.path, e.body).reply(t, http.StatusOK))
		errands = append(errands, e)
	}
	return errands
}

// tally counts replies that were checked, and the drafts of unseeded requests that had a token accepted or rejected.
type tally struct{ replies, accepted, rejected atomic.Int64 }

// fetch returns a reply or its chunks, or false if patience runs out first. Unlike caller.send it keeps nothing.
func (c caller) fetch(t *testing.T, path string, body fields, patience time.Duration) (replies []reply, answered bool) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	r, err := c.do(ctx, http.MethodPost, path, strings.NewReader(encode(t, body)))
	var text []byte
	if err == nil {
		defer r.body.Close()
		text, err = io.ReadAll(r.body)
	}
	if ctx.Err() != nil {
		return nil, false
	}
	expect(t, "the error", err, nil)
	for line := range strings.Lines(string(text)) {
		if data := strings.TrimPrefix(line, "data: "); strings.HasPrefix(data, "{") {
			replies = append(replies, decode[reply](t, data))
		}
	}
	return replies, true
}

// judge holds a reply to the reference's.
func (e errand) judge(t *testing.T, got []outcome, _ *tally) {
	expect(t, fmt.Sprint(e.body), got, e.want)
}

// unseeded is sampled and has no seed, so its drafts are verified by rejection sampling and not by matching.
var unseeded = errand{path: chats, body: fields{
	"messages": userSays("one two three one two three"), "temperature": 1, "top_k": 3, "max_tokens": 30,
	"ignore_eos": true, "logprobs": true, "top_logprobs": 3, "return_steps": true,
}}

// judgeUnseeded has no reference, but whatever the draft proposed, each token must be within the target's top_k.
func judgeUnseeded(t *testing.T, choices []outcome, count *tally) {
	if len(choices) != 1 || len(choices[0].Logprobs.Content) != 30 || choices[0].Finish != "length" {
		t.Errorf("an unseeded reply is not one of 30 tokens: %+v", choices)
		return
	}
	for _, token := range choices[0].Logprobs.Content {
		if token.Logprob < token.Top[2].Logprob {
			t.Errorf("an unseeded reply has a token from outside top_k: %+v", token)
		}
	}
	for _, step := range choices[0].Steps {
		if step["accepted"] != 0.0 {
			count.accepted.Add(1)
		}
		if step["accepted"] != step["drafted"] {
			count.rejected.Add(1)
		}
	}
}

// runErrand sends a random one, and in one case of four may leave early.
func runErrand(t *testing.T, s site, errands []errand, random *rand.Rand, count *tally) {
	e, judge := unseeded, judgeUnseeded
	if random.IntN(4) > 0 {
		e = errands[random.IntN(len(errands))]
		judge = e.judge
	}
	patience, impatient := 2*time.Minute, random.IntN(4) == 0
	if impatient {
		patience = time.Duration(random.IntN(200)) * time.Millisecond
	}
	if replies, ok := s.fetch(t, e.path, with(e.body, fields{"stream": random.IntN(2) == 0}), patience); ok {
		got, _ := byChoice(replies...)
		judge(t, got, count)
		count.replies.Add(1)
	} else if !impatient {
		t.Errorf("%v got no reply", e.body)
	}
}
