package server_test

import (
	"net/http"
	"testing"

	"hunch/engine"
	"hunch/internal/model/modeltest"
	"hunch/server"
)

// FuzzRequests holds that no body is the server's fault.
func FuzzRequests(f *testing.F) {
	dir := modeltest.Write(f, "llama", modeltest.Options{Layers: 1})
	modeltest.WriteJSON(f, dir, "tokenizer_config.json", fields{"chat_template": toolTemplate})
	options := hermesServer
	options.MaxChoices, options.RequestMetrics = 4, server.DetailedMetrics
	s := newSite(f, engine.Options{
		Model: dir, Device: "cpu", MaxModelLen: 96, MaxNumSeqs: 4, Speculation: engine.Speculation{Model: "ngram"},
	}, options)

	f.Add(`{"prompt":["a",[1,2]],"n":2,"echo":true,"stop":["b"],"max_tokens":3,"truncate_prompt_tokens":-1,"top_k":2}`)
	f.Add(`{"prompt":[1],"stream":true,"stream_options":{"include_usage":true},"return_steps":true,"top_p":0.5}`)
	f.Add(`{"messages":[{"role":"user","content":[{"type":"text","text":"a"}]}],"tools":[{"function":{"name":"f"}}],` +
		`"prediction":{"type":"content","content":"a"},"num_speculative_tokens":2,"max_completion_tokens":4}`)
	f.Add(`{"messages":[{"role":"assistant","tool_calls":[{"function":{"name":"f","arguments":"{}"}}]}],` +
		`"continue_final_message":true,"chat_template_kwargs":{"a":[1.0]},"max_tokens":1}`)
	f.Add(`{"prompt":"ab","echo":true,"max_tokens":0,"logprobs":2,"prompt_logprobs":1,"logit_bias":{"3":-100}}`)
	f.Add(`{"prompt":"a","min_tokens":2,"allowed_token_ids":[3,319],"repetition_penalty":1.5,"presence_penalty":1}`)
	f.Add(`{"tokens":[1,318]}`)
	f.Add(`{"input":[{"role":"user","content":"a"},{"type":"reasoning","summary":[]},{"type":"custom_tool_call",` +
		`"name":"f","input":"a"},{"type":"function_call_output","output":[]}],"max_output_tokens":3,"stream":true,` +
		`"tools":[{"type":"namespace","name":"n","tools":[{"name":"f"}]}],"tool_choice":"none"}`)
	f.Add(`{"system":"a","messages":[{"role":"user","content":[{"type":"tool_result","tool_use_id":"1"}]},` +
		`{"role":"system","content":"b"},{"role":"assistant","content":"c"}],"max_tokens":9,"stop_sequences":["a"]}`)
	paths := []string{completions, chats, "/tokenize", "/detokenize", responses, messages, countTokens}
	f.Fuzz(func(t *testing.T, body string) {
		for _, path := range paths {
			if r := s.post(t, path, body); r.status >= http.StatusInternalServerError {
				t.Errorf("%s: %s", path, r.text(t, r.status, ""))
			} else {
				r.text(t, r.status, "") // which fails if a panic cuts it short
			}
		}
	})
}
