// Package compat_test is a program written against the first release, which every later one must build and run. Like
// any other program it imports only engine and server. compat/README.md has the rules.
package compat_test

import (
	"encoding/json"
	"errors"
	"io"
	"net/http/httptest"
	"strings"
	"testing"

	"hunch/engine"
	"hunch/server"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// options name a model in a cache that the release downloaded. It drafts for itself, so drafts are accepted.
func options(t *testing.T) engine.Options {
	t.Setenv("HF_HUB_OFFLINE", "1")
	return engine.Options{
		Model: "example/tiny", DownloadDir: "testdata/cache", LoadFormat: "dummy", Device: "cpu", MaxModelLen: 128,
		Speculation: engine.Speculation{Model: "example/tiny", Policy: "fixed", Tokens: 3},
	}
}

func open(t *testing.T) *engine.Engine {
	t.Helper()
	e, err := engine.Open(t.Context(), options(t))
	check(t, err)
	t.Cleanup(func() { check(t, e.Close()) })
	return e
}

func greet(t *testing.T, e *engine.Engine) *engine.Stream {
	t.Helper()
	text, err := e.RenderChat(engine.Chat{Messages: []engine.Message{{Role: "user", Content: "hello"}}})
	check(t, err)
	prompt, err := e.Encode(text, engine.EncodeOptions{})
	check(t, err)
	stream, err := e.Generate(t.Context(),
		engine.Request{Prompt: prompt, MaxTokens: 9, Temperature: new(0.0), IgnoreEOS: true})
	check(t, err)
	return stream
}

func TestGenerate(t *testing.T) {
	e := open(t)
	drafted, err := greet(t, e).Collect()
	check(t, err)
	u := drafted.Usage
	if u.PromptTokens != 21 || u.CompletionTokens != 9 || drafted.Finish != engine.FinishLength {
		t.Errorf("the reply is %+v", drafted)
	}
	if u.AcceptedTokens == 0 || u.AcceptedTokens > u.DraftTokens {
		t.Errorf("%d of %d drafted tokens were accepted", u.AcceptedTokens, u.DraftTokens)
	}
	if text, err := e.Decode(drafted.Tokens, engine.DecodeOptions{}); err != nil || text == "" || text != drafted.Text {
		t.Errorf("the tokens of %q spell %q, %v", drafted.Text, text, err)
	}

	check(t, e.SetSpeculation(false))
	plain := ""
	for stream := greet(t, e); ; {
		delta, err := stream.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		check(t, err)
		plain += delta.Text
	}
	if plain != drafted.Text {
		t.Errorf("the text is %q without drafts, and %q with them", plain, drafted.Text)
	}
	s := e.Stats()
	if s.GenerationTokens != 18 || s.Finished.Length != 2 || s.Speculation.AcceptedTokens != uint64(u.AcceptedTokens) {
		t.Errorf("the counts are %+v", s)
	}
}

func TestErrors(t *testing.T) {
	e := open(t)
	_, err := e.Generate(t.Context(), engine.Request{Prompt: []int32{1}, TopP: new(2.0)})
	if refusal, ok := errors.AsType[*engine.RequestError](err); !ok || refusal.Field != "top_p" {
		t.Errorf("a bad request gets %#v", err)
	}
	check(t, e.Close())
	<-e.Done()
	if _, err := e.Generate(t.Context(), engine.Request{Prompt: []int32{1}}); !errors.Is(err, engine.ErrClosed) {
		t.Errorf("a closed engine gives %v", err)
	}
}

func TestPlanAndEvaluate(t *testing.T) {
	o := options(t)
	o.NumBlocks, o.BlockSize = 12, 32
	plan, err := engine.PlanMemory(t.Context(), o, engine.PlanOptions{})
	if err != nil || plan.NumBlocks != 12 || plan.MaxModelLen != 128 || plan.Weights == 0 {
		t.Errorf("the plan is %+v, %v", plan, err)
	}
	q, err := engine.Evaluate(t.Context(), o, engine.Evaluation{Text: "hello there", Against: &o})
	check(t, err)
	if q.Tokens != 10 || q.Against.Perplexity != q.Perplexity || q.Against.Top1Agreement != 1 {
		t.Errorf("against itself, the model has %+v and %+v", q, q.Against)
	}
}

func TestServe(t *testing.T) {
	e := open(t)
	want, err := greet(t, e).Collect()
	check(t, err)
	web := httptest.NewServer(server.New(e, server.Options{ModelNames: []string{"mine"}}))
	defer web.Close()

	response, err := web.Client().Post(web.URL+"/v1/chat/completions", "application/json", strings.NewReader(
		`{"model": "mine", "messages": [{"role": "user", "content": "hello"}],
			"max_tokens": 9, "temperature": 0, "ignore_eos": true}`))
	check(t, err)
	defer response.Body.Close()
	var reply struct {
		Choices []struct{ Message struct{ Content string } }
	}
	check(t, json.NewDecoder(response.Body).Decode(&reply))
	if len(reply.Choices) != 1 || reply.Choices[0].Message.Content != want.Text {
		t.Errorf("the server answers %s with %+v, and the engine %q", response.Status, reply, want.Text)
	}
}
