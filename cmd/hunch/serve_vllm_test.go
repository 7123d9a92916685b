package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"hunch/internal/model/modeltest"
)

func TestAServerWithVLLMsFlags(t *testing.T) {
	spans := make(chan string, 8)
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // A part of it fails the test.
		spans <- string(body)
	}))
	defer collector.Close()
	t.Setenv("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "http/protobuf")
	p := newProcess(t, modeltest.Write(t, "llama", modeltest.Options{}), "--async-scheduling", "--root-path", "/llm/",
		"--api-key", "key", "--admin-api-key", "admin", "--otlp-traces-endpoint", collector.Listener.Addr().String(),
		"--max-model-len", "auto", "--hf-overrides.max_position_embeddings", "96", "--max-logprobs", "-1",
		"--override-generation-config", `{"max_new_tokens": 3}`,
		"--chat-template", "{{ 'A' if enable_thinking else 'B' }}",
		"--default-chat-template-kwargs.enable_thinking=true")
	p.await(t, "--async-scheduling has no effect")
	p.await(t, "serving")

	for _, root := range []string{"", "/llm"} {
		p.key = ""
		p.send(t, root+"/live", "").has(t, http.StatusOK, "")
		p.send(t, root+"/v1/models", "").has(t, http.StatusUnauthorized, "--api-key")
		p.key = "key"
		p.send(t, root+"/admin/speculation", "").has(t, http.StatusUnauthorized, "--admin-api-key")
		p.send(t, root+"/v1/models", "").has(t, http.StatusOK, `"max_model_len":96`)
	}
	p.send(t, "/llmx/v1/models", "").has(t, http.StatusNotFound, "no route")
	p.send(t, "/llm/v1/completions", `{"prompt": "a", "ignore_eos": true, "logprobs": 21}`).
		has(t, http.StatusOK, `"completion_tokens":3`)
	const chat = `{"messages": [{"role": "user", "content": "a"}], "return_token_ids": true`
	p.send(t, "/v1/chat/completions", chat+`}`).has(t, http.StatusOK, `"prompt_token_ids":[65]`)
	p.send(t, "/v1/chat/completions", chat+`, "reasoning_effort": "none"}`).
		has(t, http.StatusOK, `"prompt_token_ids":[66]`)
	p.await(t, "request")
	p.stop(t)

	collector.Close() // which waits for its handlers
	close(spans)
	var sent strings.Builder
	for batch := range spans {
		sent.WriteString(batch)
	}
	if !strings.Contains(sent.String(), "/v1/completions") {
		t.Errorf("the collector got %q", sent.String())
	}
}

func TestADryRunTakesOverrides(t *testing.T) {
	expectOutput(t, []string{
		"../../testdata/shapes/llama-3.3-70b-awq", "--dry-run", "--gpu-memory", "80GiB", "-tp", "4",
		"--rope-scaling", `{"rope_type": "yarn", "factor": 2, "original_max_position_embeddings": 131072}`,
	}, "full length of 262144 tokens")
}
