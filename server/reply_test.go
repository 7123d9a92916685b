package server_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"hunch/engine"
	"hunch/internal/model/modeltest"
	"hunch/server"
)

func TestWireFormat(t *testing.T) {
	s := newSite(t, tinyModel(t), server.Options{ModelNames: []string{"tiny", "alias"}})
	for _, route := range []struct {
		path, idPrefix, whole, chunk string
		input                        fields
		wholeKey, chunkKey           string
	}{
		{completions, "cmpl-", "text_completion", "text_completion", fields{"prompt": "Q"}, "text", "text"},
		{
			chats, "chatcmpl-", "chat.completion", "chat.completion.chunk", fields{"messages": userSays("Q")},
			"message", "delta",
		},
	} {
		t.Run(route.whole, func(t *testing.T) {
			request := with(route.input, fields{"model": "alias", "max_tokens": 9, "ignore_eos": true})
			checkEnvelope := func(r reply, object string) {
				t.Helper()
				if !strings.HasPrefix(r.ID, route.idPrefix) || r.Object != object || r.Model != "tiny" ||
					r.Created == 0 || r.Fingerprint != "hunch" {
					t.Errorf("wrong envelope for a %s: %+v", object, r)
				}
			}
			checkKeys := func(data, textKey string) {
				t.Helper()
				got := decode[struct{ Choices []fields }](t, data).Choices[0]
				want := fields{"index": 0.0, "logprobs": nil, "finish_reason": "length", textKey: got[textKey]}
				expect(t, "choice", got, want)
			}

			text := s.post(t, route.path, request).text(t, http.StatusOK, "application/json")
			whole := decode[reply](t, text)
			checkEnvelope(whole, route.whole)
			checkKeys(text, route.wholeKey)
			expect(t, "usage", *whole.Usage, usage{whole.Usage.Prompt, 9, whole.Usage.Prompt + 9})

			request["stream"] = true
			events := s.post(t, route.path, with(request, fields{"max_tokens": 1})).
				text(t, http.StatusOK, "text/event-stream")
			checkKeys(strings.TrimSuffix(strings.TrimPrefix(events, "data: "), "data: [DONE]\n\n"), route.chunkKey)

			chunks := s.post(t, route.path, with(request, fields{"max_tokens": 200})).chunks(t)
			for i, chunk := range chunks {
				checkEnvelope(chunk, route.chunk)
				if chunk.ID != chunks[0].ID || chunk.ID == whole.ID || chunk.Usage != nil || len(chunk.Choices) != 1 {
					t.Fatalf("chunk %d: %+v", i, chunk)
				}
				expect(t, "has a finish reason", chunk.Choices[0].FinishReason != "", i == len(chunks)-1)
				expect(t, "has the role", chunk.Choices[0].Delta.Role == "assistant", i == 0 && route.path == chats)
			}
			expect(t, "the message has the role", whole.Choices[0].Message.Role == "assistant", route.path == chats)
		})
	}
}

func TestUsageInStreams(t *testing.T) {
	s := newSite(t, tinyModel(t), server.Options{})
	for _, continuous := range []bool{false, true} {
		chunks := s.post(t, completions, with(greedy, fields{
			"stream": true, "return_token_ids": true,
			"stream_options": fields{"include_usage": true, "continuous_usage_stats": continuous},
		})).chunks(t)
		last := chunks[len(chunks)-1]
		expect(t, "choices beside the final usage", last.Choices, []choice{})
		expect(t, "final usage", last.Usage, &usage{1, 24, 25})

		sent := 0
		for _, chunk := range chunks[:len(chunks)-1] {
			expect(t, "a chunk has tokens", len(chunk.Choices[0].TokenIDs) > 0, true)
			sent += len(chunk.Choices[0].TokenIDs)
			var want *usage
			if continuous {
				want = &usage{1, sent, 1 + sent}
			}
			expect(t, "usage beside a choice", chunk.Usage, want)
		}
	}
}

func TestPromptForms(t *testing.T) {
	s := newSite(t, tinyModel(t), server.Options{})
	for _, prompt := range []any{"A null", []string{"A null"}, spell("A null"), [][]int32{spell("A null")}} {
		got := s.whole(t, completions, with(greedy, fields{"prompt": prompt}))
		expect(t, fmt.Sprintf("ids of %v", prompt), got.Prompt, spell("A null"))
	}
}

func TestChatPrompts(t *testing.T) {
	dir := modeltest.Write(t, "llama", modeltest.Options{})
	modeltest.WriteJSON(t, dir, "tokenizer_config.json", fields{
		"eos_token": "<|end|>",
		"chat_template": "{% if mood is defined %}{{ mood }}{% endif %}" +
			"{% for m in messages %}<|start|>{{ m.role | upper }}:{{ m.content }}<|end|>{% endfor %}" +
			"{% if add_generation_prompt %}<|start|>{% endif %}",
	})
	s := newSite(t, engine.Options{Model: dir, MaxModelLen: 256}, server.Options{})
	for _, c := range []struct{ body, want string }{
		{`{"messages":[{"role":"user","content":"A"}]}`, "^USER:A$^"},
		{`{"messages":[{"role":"user","content":"A"}],"add_generation_prompt":false}`, "^USER:A$"},
		{`{"messages":[{"role":"user","content":"A"}],"chat_template_kwargs":{"mood":"CALM"}}`, "CALM^USER:A$^"},
		{`{"messages":[{"role":"user","content":"A"}],"chat_template_kwargs":{"mood":3}}`, "3^USER:A$^"},
		{`{"messages":[{"role":"user","content":"A"}],"chat_template_kwargs":{"mood":{"Z":1.0,"A":"<"}}}`,
			"{'Z': 1.0, 'A': '<'}^USER:A$^"},
		{`{"messages":[{"role":"user","content":"A"},{"role":"assistant","content":"B "}],` +
			`"continue_final_message":true}`,
			"^USER:A$^ASSISTANT:B "},
		{`{"messages":[{"role":"developer","content":"A"},{"role":"system","content":"B"}]}`, "^SYSTEM:A$^SYSTEM:B$^"},
		{`{"messages":[{"role":"user","content":[{"type":"text","text":"A"},{"type":"text","text":"B"}]}]}`,
			"^USER:A\nB$^"},
		{`{"messages":[{"role":"assistant","content":null,"tool_calls":[],"refusal":null}]}`, "^ASSISTANT:$^"},
	} {
		got := join(s.post(t, chats, `{"max_tokens":1,"return_token_ids":true,`+c.body[1:]).reply(t, http.StatusOK))
		expect(t, c.body, got.Prompt, spell(c.want))
		expect(t, "/tokenize of "+c.body, s.tokenize(t, c.body).Tokens, spell(c.want))
	}
}

func TestOutputLimits(t *testing.T) {
	s := newSite(t, tinyModel(t), server.Options{})
	chat := fields{"messages": userSays("Q")}
	chatPrompt := s.whole(t, chats, with(chat, fields{"max_tokens": 1})).Usage.Prompt
	for _, c := range []struct {
		path string
		body fields
		want int
	}{
		{completions, fields{"prompt": "Q"}, 16},
		{completions, fields{"prompt": "Q", "max_tokens": nil}, 16},
		{completions, fields{"prompt": strings.Repeat("Q", 250)}, 6},
		{completions, fields{"prompt": strings.Repeat("Q", 250), "max_tokens": 6}, 6},
		{chats, chat, 256 - chatPrompt},
		{chats, with(chat, fields{"max_completion_tokens": 3}), 3},
		{chats, with(chat, fields{"max_completion_tokens": 3, "max_tokens": 5}), 3},
	} {
		got := s.whole(t, c.path, with(c.body, fields{"ignore_eos": true}))
		expect(t, fmt.Sprint(c.body), []any{len(got.Tokens), got.Usage.Completion, got.Finish},
			[]any{c.want, c.want, "length"})
	}
}

func TestSamplingFields(t *testing.T) {
	s := newSite(t, tinyModel(t), server.Options{})
	tokens := func(changes fields) []int32 { return s.whole(t, completions, with(greedy, changes)).Tokens }
	best, hot := tokens(nil), fields{"temperature": 1.5, "seed": 0}
	sampled := tokens(hot)

	for _, narrow := range []fields{{"top_k": 1}, {"top_p": 1e-9}, {"min_p": 1}, {"temperature": 1e-30}} {
		expect(t, fmt.Sprint(narrow), tokens(with(hot, narrow)), best)
	}
	for _, neutral := range []fields{nil, {"top_k": 0}, {"top_k": -1}, {"top_p": 1, "min_p": 0}, {"top_p": nil}} {
		expect(t, fmt.Sprint("seed 0 with ", neutral), tokens(with(hot, neutral)), sampled)
	}
	for _, other := range []fields{{"temperature": 0}, {"seed": 1}, {"seed": nil}} {
		expect(t, fmt.Sprint("equals seed 0 with ", other), slices.Equal(tokens(with(hot, other)), sampled), false)
	}
}

func TestEndTokens(t *testing.T) {
	s := newSite(t, tinyModel(t), server.Options{})
	// At this temperature every token is about as likely as any other, so some seed soon draws the end token.
	request := fields{"prompt": "Q", "temperature": 100, "max_tokens": 250, "ignore_eos": true}
	var endless outcome
	for seed := 0; !slices.Contains(endless.Tokens, modeltest.EndID); seed++ {
		if seed == 50 {
			t.Fatal("no seed drew the end token")
		}
		request["seed"] = seed
		endless = s.whole(t, completions, request)
	}
	upTo := func(id int32) []any { return []any{endless.Tokens[:slices.Index(endless.Tokens, id)+1], "stop"} }

	got := s.whole(t, completions, with(request, fields{"ignore_eos": nil}))
	expect(t, "the end token", []any{got.Tokens, got.Finish}, upTo(modeltest.EndID))
	got = s.whole(t, completions, with(request, fields{"stop_token_ids": endless.Tokens[5:6]}))
	expect(t, "stop_token_ids", []any{got.Tokens, got.Finish}, upTo(endless.Tokens[5]))

	got = s.whole(t, completions, with(request, fields{"skip_special_tokens": false}))
	expect(t, "the end token is spelt, by default and on request",
		[]bool{strings.Contains(endless.Text, "<|end|>"), strings.Contains(got.Text, "<|end|>")}, []bool{false, true})
}

// The tiny model's tokens are mostly single bytes, so its text is full of characters that are split or broken.
func TestStreamedTextEqualsWholeAtEveryCut(t *testing.T) {
	plain := newSite(t, tinyModel(t), server.Options{})
	drafting := newSite(t, withDraft(t, tinyModel(t), 3), server.Options{})
	splitCharacter := func(r rune) bool { return r >= utf8.RuneSelf && r != utf8.RuneError }
	request := with(greedy, fields{"temperature": 1})
	for seed := 0; request["seed"] == nil; seed++ {
		if seed == 200 {
			t.Fatal("no seed drew a character of several tokens")
		}
		if strings.ContainsFunc(plain.whole(t, completions, with(request, fields{"seed": seed})).Text, splitCharacter) {
			request["seed"] = seed
		}
	}
	for length := 1; length <= 24; length++ {
		request["max_tokens"] = length
		want := plain.whole(t, completions, request)
		expect(t, "streamed", plain.streamed(t, completions, request), want)
		expect(t, "streamed with drafts", drafting.streamed(t, completions, request), want)
	}
	expect(t, "drafts were accepted", drafting.engine.Stats().Speculation.AcceptedTokens > 0, true)
}

func TestStopStrings(t *testing.T) {
	full := newSite(t, tinyModel(t), server.Options{}).whole(t, completions, greedy).Text
	characters := []rune(full)
	for _, draftLength := range []int{1, 4, 8} {
		s := newSite(t, withDraft(t, tinyModel(t), draftLength), server.Options{})
		check := func(changes fields, text, finish string) {
			t.Helper()
			got := s.whole(t, completions, with(greedy, changes))
			expect(t, fmt.Sprintf("%#v", changes), []string{got.Text, got.Finish}, []string{text, finish})
			expect(t, fmt.Sprintf("%#v streamed", changes), s.streamed(t, completions, with(greedy, changes)), got)
		}
		for i := 0; i+3 < len(characters); i += 2 {
			stop := string(characters[i : i+3])
			before, _, _ := strings.Cut(full, stop)
			check(fields{"stop": stop}, before, "stop")
			check(fields{"stop": []string{"never", stop}, "include_stop_str_in_output": true}, before+stop, "stop")
		}
		// The reply ends in the first half of this one, which was held back and must not be lost.
		check(fields{"stop": string(characters[len(characters)-3:]) + "never"}, full, "length")
		expect(t, "drafts were accepted", s.engine.Stats().Speculation.AcceptedTokens > 0, true)
	}
}

func TestSyntheticRunsSaySo(t *testing.T) {
	options := withDraft(t, tinyModel(t), 3)
	options.LoadFormat, options.SkipTokenizerInit, options.Speculation.SyntheticAcceptance = "dummy", true, new(0.72)
	s := newSite(t, options, server.Options{})

	request := with(greedy, fields{"prompt": []int{1, 2, 3}})
	whole := s.post(t, completions, request).reply(t, http.StatusOK)
	expect(t, "token ids, unasked", len(whole.Choices[0].TokenIDs), 24)
	for _, r := range append(s.post(t, completions, with(request, fields{"stream": true})).chunks(t), whole) {
		expect(t, "fingerprint", r.Fingerprint, "hunch-dummy-weights-synthetic-acceptance-0.72")
	}
	metrics := s.metrics(t)
	expect(t, "metrics", []float64{metrics["hunch_dummy_weights"], metrics["hunch_synthetic_acceptance"]},
		[]float64{1, 0.72})

	s.post(t, completions, greedy).expectError(t, http.StatusBadRequest, "prompt", "--skip-tokenizer-init")
	s.post(t, chats, fields{"messages": userSays("Q")}).
		expectError(t, http.StatusBadRequest, "messages", "--skip-tokenizer-init")
}

func TestModelsAndHealth(t *testing.T) {
	options := tinyModel(t)
	for _, names := range [][]string{nil, {"tiny", "alias"}} {
		s := newSite(t, options, server.Options{ModelNames: names})
		if names == nil {
			names = []string{options.Model}
		}
		list := decode[struct {
			Object string
			Data   []fields
		}](t, s.send(t, http.MethodGet, "/v1/models", "").text(t, http.StatusOK, "application/json"))
		expect(t, "list", []any{list.Object, len(list.Data)}, []any{"list", len(names)})
		for i, card := range list.Data {
			expect(t, "card", card, fields{
				"id": names[i], "object": "model", "created": card["created"], "owned_by": "hunch",
				"root": options.Model, "max_model_len": 256.0,
			})
		}
		s.send(t, http.MethodGet, "/health", "").text(t, http.StatusOK, "")
		s.send(t, http.MethodHead, "/health", "").text(t, http.StatusOK, "")
	}
}
