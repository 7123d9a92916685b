package server_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"net/http"
	"strings"
	"testing"

	"hunch/internal/model/modeltest"
	"hunch/server"
)

var routes = map[string]string{completions: `"prompt":"Q"`, chats: `"messages":[{"role":"user","content":"Q"}]`}

func TestBadFieldsAreNamed(t *testing.T) {
	s := newSite(t, tinyModel(t), server.Options{})
	for name, values := range map[string][]string{
		"model":          {`7`},
		"max_tokens":     {`0`, `-1`, `1.5`, `"8"`, `256`, `9223372036854775807`},
		"temperature":    {`-1`, `"hot"`, `1e999`},
		"top_p":          {`0`, `1.5`},
		"top_k":          {`-2`, `0.5`},
		"min_p":          {`-0.1`, `2`},
		"seed":           {`18446744073709551616`, `"1"`},
		"stop":           {`""`, `["a",""]`, `[null]`, `7`, `[7]`},
		"stop_token_ids": {`[320]`, `[-1]`, `[4294967297]`, `[null]`, `5`},
		"stream":         {`"true"`},
		"stream_options": {`true`},
		"ignore_eos":     {`1`},

		"n":                      {`0`, `-1`, `100000`, `9223372036854775807`},
		"best_of":                {`2`},
		"echo":                   {`1`},
		"suffix":                 {`"x"`},
		"logprobs":               {`"5"`, `1.5`},
		"top_logprobs":           {`1`},
		"prompt_logprobs":        {`1`},
		"logit_bias":             {`{"999999":1}`, `{"-1":1}`, `{"a":1}`, `{"5":"x"}`, `[5]`},
		"presence_penalty":       {`2.5`},
		"frequency_penalty":      {`-2.5`},
		"repetition_penalty":     {`-1`, `0`},
		"min_tokens":             {`-1`, `256`},
		"allowed_token_ids":      {`[]`, `[320]`},
		"truncate_prompt_tokens": {`0`, `-2`},
		"continue_final_message": {`1`},
		"num_speculative_tokens": {`-1`, `1.5`, `"3"`},
		"prediction":             {`"text"`},
		"response_format":        {`"json"`, `[]`},
		"tools":                  {`[{"type":"function","function":{"name":"f"}}]`},
		"tool_choice":            {`"required"`, `{"type":"function","function":{"name":"f"}}`},
		"chat_template":          {`"{{ messages }}"`},
		"guided_regex":           {`"a("`, `7`},
		"guided_choice":          {`[]`, `"a"`, `[1]`},
		"guided_json":            {`7`, `"{"`, `{"type":"date"}`},
		"guided_grammar":         {`"root ::= other"`},
		"bad_words":              {`"a"`, `[""]`, `[null]`},
		"reasoning_effort":       {`"much"`, `1`},
		"include_reasoning":      {`0`},
		"temprature":             {`0`},
		"Temperature":            {`0`},
	} {
		for path, input := range routes {
			for _, value := range values {
				t.Run(name+"="+value, func(t *testing.T) {
					s.post(t, path, fmt.Sprintf(`{%s,"stream":true,%q:%s}`, input, name, value)).
						expectError(t, http.StatusBadRequest, name, name)
				})
			}
		}
	}
	expect(t, "steps taken for refused requests", s.engine.Stats().Steps, 0)
	expect(t, "the next request's tokens", len(s.whole(t, completions, greedy).Tokens), 24)
}

func TestBadInputIsNamed(t *testing.T) {
	s := newSite(t, tinyModel(t), server.Options{})
	for _, prompt := range []string{
		`null`, `""`, `[]`, `[[]]`, `[""]`, `7`, `{}`, `[320]`, `[-1]`, `[1,null]`, `[null]`, `[1.5]`, `[1,"a"]`,
		`[4294967297]`, `["a",null]`, `["a",""]`, `[[1],[320]]`, `["a",1]`, `[[[1]]]`,
	} {
		t.Run("prompt="+prompt, func(t *testing.T) {
			s.post(t, completions, `{"prompt":`+prompt+`}`).expectError(t, http.StatusBadRequest, "prompt", "prompt")
		})
	}
	for messages, param := range map[string]string{
		`null`:                              "messages",
		`[]`:                                "messages",
		`"hello"`:                           "messages",
		`[null]`:                            "messages[0]",
		`[{"role":"user"},"hello"]`:         "messages[1]",
		`[{"content":"A"}]`:                 "messages[0].role",
		`[{"role":"chef","content":"A"}]`:   "messages[0].role",
		`[{"role":"user","content":7}]`:     "messages[0].content",
		`[{"role":"user","contents":"A"}]`:  "messages[0].contents",
		`[{"role":"user","content":["A"]}]`: "messages[0].content[0]",

		`[{"role":"assistant","tool_calls":[{"id":"1"}]}]`: "messages[0].tool_calls[0].function",

		`[{"role":"user","content":[{"type":"text"}]}]`:                              "messages[0].content[0].text",
		`[{"role":"user","content":[{"type":"image_url","image_url":{"url":"x"}}]}]`: "messages[0].content[0].type",
	} {
		t.Run("messages="+messages, func(t *testing.T) {
			s.post(t, chats, `{"messages":`+messages+`}`).expectError(t, http.StatusBadRequest, param, param)
		})
	}
	for _, body := range []string{``, `{`, `null`, `[]`, `{"prompt":"Q"} x`, strings.Repeat("[", 100_000)} {
		s.post(t, completions, body).expectError(t, http.StatusBadRequest, "", "JSON")
	}
	s.post(t, completions, with(greedy, fields{"stream_options": fields{"usage": true}})).
		expectError(t, http.StatusBadRequest, "stream_options.usage")
	expect(t, "the next request's tokens", len(s.whole(t, completions, greedy).Tokens), 24)
}

func TestNeutralValuesChangeNothing(t *testing.T) {
	s := newSite(t, tinyModel(t), server.Options{})
	const neutral = `"n":1,"best_of":1,"echo":false,"logprobs":null,"top_logprobs":0,"logit_bias":{ },"suffix":"",
		"presence_penalty":0.0,"frequency_penalty":0,"repetition_penalty":1.0,"min_tokens":0,"use_beam_search":false,
		"response_format":{"type":"text"},"tools":[],"tool_choice":"none","user":"u","cache_salt":"s","store":false,
		"model":null,"stop":null,"seed":null,"stream":null,"stream_options":null,"unheard_of":null,
		"verbosity":"low","prompt_cache_options":{"mode":"explicit"},"bad_words":[],"structured_outputs":{},
		"chat_template":"","documents":[],"vllm_xargs":{},"thinking_token_budget":-1,"top_k":-1.0`
	for path, input := range routes {
		body := `{"temperature":0,"max_tokens":8,"return_token_ids":true,` + input
		expect(t, path, join(s.post(t, path, body+","+neutral+"}").reply(t, http.StatusOK)),
			join(s.post(t, path, body+"}").reply(t, http.StatusOK)))
	}
}

func TestOneTokenTooLong(t *testing.T) {
	s := newSite(t, tinyModel(t), server.Options{})
	const words = "maximum context length"
	s.post(t, completions, fields{"stream": true, "prompt": strings.Repeat("Q", 250), "max_tokens": 7}).
		expectError(t, http.StatusBadRequest, "max_tokens", words, "256", "257")
	s.post(t, completions, fields{"stream": true, "prompt": strings.Repeat("Q", 257)}).
		expectError(t, http.StatusBadRequest, "prompt", words, "256", "257")
	s.post(t, chats, fields{"stream": true, "messages": userSays(strings.Repeat("Q", 256))}).
		expectError(t, http.StatusBadRequest, "messages", words)
	s.post(t, chats, fields{"stream": true, "messages": userSays("Q"), "max_completion_tokens": 256}).
		expectError(t, http.StatusBadRequest, "max_completion_tokens", words)
}

func TestOtherStatuses(t *testing.T) {
	const limit = 1000
	s := newSite(t, tinyModel(t), server.Options{ModelNames: []string{"tiny"}, MaxBodyBytes: limit})
	s.post(t, completions, with(greedy, fields{"model": "gpt-4"})).
		expectError(t, http.StatusNotFound, "model", "gpt-4", "tiny")
	s.post(t, "/completions", greedy).expectError(t, http.StatusNotFound, "", "/completions")

	wrongMethod := s.send(t, http.MethodGet, completions, "")
	wrongMethod.expectError(t, http.StatusMethodNotAllowed, "", "POST")
	expect(t, "Allow", wrongMethod.header.Get("Allow"), "POST")

	atLimit := fmt.Sprintf("%-*s", limit, encode(t, greedy))
	s.post(t, completions, atLimit+" ").expectError(t, http.StatusRequestEntityTooLarge, "", "1000 bytes")
	s.post(t, completions, atLimit).reply(t, http.StatusOK)
}

func TestNonFiniteLogitsFailOnlyTheirRequest(t *testing.T) {
	const poison = 7
	options := tinyModel(t)
	options.Model = modeltest.Write(t, "llama", modeltest.Options{Edit: func(tensors map[string]modeltest.Tensor) {
		embedding := tensors["model.embed_tokens.weight"]
		binary.LittleEndian.PutUint32(embedding.Data[poison*embedding.Shape[1]*4:],
			math.Float32bits(float32(math.NaN())))
	}})
	s := newSite(t, options, server.Options{})
	poisoned := with(greedy, fields{"prompt": []int{poison}})

	s.post(t, completions, poisoned).expectError(t, http.StatusInternalServerError, "", "finite")
	chunks := s.post(t, completions, with(poisoned, fields{"stream": true})).chunks(t)
	chunks[len(chunks)-1].expectError(t, http.StatusInternalServerError, "", "finite")
	expect(t, "failures counted", s.metrics(t)["hunch_request_failure_total"], 2)
	expect(t, "the next request", s.whole(t, completions, with(greedy, fields{"max_tokens": 1})).Finish, "length")
}
